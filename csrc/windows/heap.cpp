// Each C runtime, also one that is linked into a library, gets its memory from HeapAlloc. So that is where
// we listen, in the whole process.
#include "heap.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <utility>

#include "windows/system.h"

namespace ortintrospect::heap {
namespace {

constexpr int kNoFill = -1;

// It starts high, because blocks from before our hooks are freed too. Only differences are used.
std::atomic<size_t> in_use = size_t{1} << 48U;
std::atomic<size_t> limit = std::numeric_limits<size_t>::max();
std::atomic<int> fill_of_all = kNoFill;

size_t size_of(HANDLE heap, const void* memory) {
  const size_t size = memory != nullptr ? HeapSize(heap, 0, memory) : 0;
  return size != std::numeric_limits<size_t>::max() ? size : 0;
}

bool has_room(size_t size) {
  if (size <= limit - std::min<size_t>(limit, in_use)) return true;
  errno = ENOMEM;
  return false;
}

// The loader's own threads have no thread-local variables, and a virus scanner's code may run in them.
bool is_loader_thread() {
  constexpr DWORD kThreadLocalStorage = 0x58;  // in the thread's environment block
  return __readgsqword(kThreadLocalStorage) == 0;
}

void* on_allocate(HANDLE heap, DWORD flags, size_t size) {
  if (is_loader_thread()) return HeapAlloc(heap, flags, size);
  const Scope ours(Mode::kOff);
  void* memory = has_room(size) ? HeapAlloc(heap, flags, size) : nullptr;
  const bool is_raw = (flags & HEAP_ZERO_MEMORY) == 0;
  if (memory != nullptr) {
    in_use += size;
    if (is_raw && fill_of_all != kNoFill) std::memset(memory, fill_of_all, size);
  }
  note_allocation(ours.outer(), memory, size, is_raw);
  return memory;
}

BOOL on_free(HANDLE heap, DWORD flags, void* memory) {
  if (is_loader_thread()) return HeapFree(heap, flags, memory);
  const Scope ours(Mode::kOff);
  const size_t size = size_of(heap, memory);
  if (!may_free(ours.outer(), memory, size)) return TRUE;
  in_use -= size;
  return HeapFree(heap, flags, memory);
}

void* on_reallocate(HANDLE heap, DWORD flags, void* old, size_t size) {
  if (is_loader_thread()) return HeapReAlloc(heap, flags, old, size);
  const size_t old_size = size_of(heap, old);
  if (is_watched() && (flags & HEAP_REALLOC_IN_PLACE_ONLY) == 0) {
    void* memory = on_allocate(heap, flags, size);
    if (memory != nullptr) {
      std::memcpy(memory, old, std::min(size, old_size));
      on_free(heap, 0, old);
    }
    return memory;
  }
  void* memory =
      size <= old_size || has_room(size - old_size) ? HeapReAlloc(heap, flags, old, size) : nullptr;
  if (memory != nullptr) in_use += size - old_size;
  return memory;
}

// The block that is wanted lies at a changing offset in the one that the C runtime allocates for it.
void* on_aligned_malloc(size_t size, size_t alignment) {
  const Scope ours(Mode::kOff);
  void* memory = _aligned_malloc(size, alignment);
  note_allocation(ours.outer(), memory, size, true);
  return memory;
}

void on_aligned_free(void* memory) {
  const Scope ours(Mode::kOff);
  if (may_free(ours.outer(), memory, 1)) _aligned_free(memory);
}

void hook_all() {
  static bool is_done = false;
  if (std::exchange(is_done, true)) return;
  redirect_everywhere({
      {"HeapAlloc", untyped(on_allocate)},
      {"HeapFree", untyped(on_free)},
      {"HeapReAlloc", untyped(on_reallocate)},
      {"RtlAllocateHeap", untyped(on_allocate)},
      {"RtlFreeHeap", untyped(on_free)},
      {"RtlReAllocateHeap", untyped(on_reallocate)},
  });
}

}  // namespace

void hook(const LoadedObject& object) {
  hook_all();
  object.redirect({
      // Only those of the C runtime that we use: another has a heap of its own.
      {"api-ms-win-crt-heap-l1-1-0.dll!_aligned_malloc", untyped(on_aligned_malloc)},
      {"api-ms-win-crt-heap-l1-1-0.dll!_aligned_free", untyped(on_aligned_free)},
  });
}

// Code that aligns memory by hand puts the block's address just before it. The offset changes from trial to
// trial, so a copy of the whole block would never be the same twice.
std::optional<Block> find_payload(uintptr_t address) {
  const auto block = find(address);
  if (!block) return block;
  const auto follows_its_address = [&](uintptr_t start) {
    return start >= block->start + kWord && start <= block->start + block->size &&
           number_at(start - kWord) == block->start;
  };
  // MSVC's std::allocator does it for 4 KiB or more.
  constexpr size_t kAlignedFrom = 4096;
  constexpr size_t kAlignment = 32;
  constexpr size_t kAdded = kWord + kAlignment - 1;
  const uintptr_t start = (block->start + kAdded) & ~(kAlignment - 1);
  if (block->size >= kAlignedFrom + kAdded && follows_its_address(start)) {
    return Block{start, block->size - kAdded, block->freed};
  }
  if (address % (2 * kWord) == 0 && follows_its_address(address)) return Block{address, 0, block->freed};
  return block;
}

void* allocate(size_t size) { return on_allocate(GetProcessHeap(), 0, size); }

void release(void* memory) { on_free(GetProcessHeap(), 0, memory); }

void fill_new_blocks(uint8_t fill) {
  hook_all();
  fill_of_all = fill;
}

size_t bytes_in_use() {
  hook_all();
  return in_use;
}

void set_limit(size_t most) { limit = most; }

bool has_sanitizer() { return false; }

}  // namespace ortintrospect::heap
