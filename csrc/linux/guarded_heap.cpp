#include "guarded_heap.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <set>
#include <utility>

#include "heap.h"
#include "journal.h"
#include "segments.h"
#include "virtual_memory.h"

namespace ortintrospect::guarded_heap {
namespace {

// A block's pages end in the middle of its slot. Slots take addresses, not memory.
constexpr size_t kSlotSize = size_t{4} << 20U;
constexpr size_t kLargest = kSlotSize / 4;
constexpr size_t kSlots = 4096;
// A guard takes two system calls. So many blocks of one run, or of one constructor, get one. After them,
// small blocks get a cell, which has only margins, and as many large ones again get a guard.
constexpr size_t kMostGuarded = 256;
constexpr size_t kCellSize = 256;
constexpr size_t kCellMargin = 32;
constexpr size_t kCells = 16384;
// So many freed blocks are not used again. A new slot costs five times as much as an old one.
constexpr size_t kQuarantined = 64;
constexpr size_t kAlignment = alignof(std::max_align_t);
constexpr size_t kMargin = 128;  // on a side that has no guard
// A block takes about as long as writing so many bytes. A larger one than kRefused passes our cap at once.
constexpr size_t kDemandOfBlock = 256;
constexpr size_t kRefused = size_t{512} << 20U;

// A slot or a cell, with the block that it holds or last held.
struct Block {
  char* data = nullptr;
  size_t size = 0;
  char* start = nullptr;  // of its margins
  char* end = nullptr;
  size_t mapped = 0;  // 0: it has a cell
  bool is_live = false;
  uint8_t fill = 0;
};

// Equal stretches of addresses, which are used again in the order in which they were freed.
// What `free` uses has no destructor, because it is called until the process ends.
template <size_t kCount, size_t kSize>
struct Pool {
  char* region = nullptr;
  std::array<Block, kCount> blocks{};
  std::array<Block*, kCount> freed{};  // a queue
  size_t used = 0, freed_count = 0, reused_count = 0;

  char* start_of(const Block* block) { return region + ((block - blocks.data()) * kSize); }

  Block* at(const void* address) {
    const size_t index = (reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(region)) / kSize;
    return region != nullptr && index < used ? &blocks[index] : nullptr;
  }

  // Null if all are in use.
  Block* take() {
    const size_t waiting = freed_count - reused_count;
    if (waiting <= kQuarantined && used < kCount) return &blocks[used++];
    return waiting > 0 ? freed[reused_count++ % kCount] : nullptr;
  }

  void give_back(Block* block) { freed[freed_count++ % kCount] = block; }
};

Pool<kSlots, kSlotSize> slots;
Pool<kCells, kCellSize> cells;
std::array<size_t, kMostGuarded> overrun_sizes;
size_t overrun_count = 0;
std::vector<size_t> ending_sizes;
std::mutex lock;
std::atomic<bool> is_on = false;
std::atomic<size_t> demand = 0;
bool is_guard_before = false;
size_t guarded_count = 0;  // since `begin`

char* guard_of(const Block* block) { return slots.start_of(block) + (kSlotSize / 2); }

Block* block_at(const void* address) {
  Block* block = slots.at(address);
  return block != nullptr ? block : cells.at(address);
}

size_t rounded_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

// Notes a write just before or after the block, and repairs it. Nothing may allocate under the lock.
void check_margins(const Block& block) {
  const auto fill = static_cast<char>(block.fill);
  for (const auto& [from, to] : {std::pair{block.start, block.data}, {block.data + block.size, block.end}}) {
    if (std::count(from, to, fill) == to - from) continue;
    std::fill(from, to, fill);
    if (overrun_count < overrun_sizes.size()) overrun_sizes[overrun_count++] = block.size;
  }
}

void* filled(Block* block) {
  std::memset(block->start, block->fill, block->end - block->start);
  return block->data;
}

void* allocate_cell(size_t size) {
  Block* block = cells.take();
  if (block == nullptr) return nullptr;
  char* start = cells.start_of(block);
  char* data = start + kCellMargin;
  *block = {data, size, start, data + size + kCellMargin, 0, true, heap::fill_byte()};
  return filled(block);
}

// `room` is the size with the padding that aligns a block before its guard.
void* allocate_slot(size_t size, size_t room, bool at_start) {
  Block* block = slots.take();
  if (block == nullptr) return nullptr;
  const size_t page = virtual_memory::page_size();
  const size_t mapped = rounded_up(kMargin + room, page);
  char* end = guard_of(block);
  // This advice does nothing but keep Linux from merging the slot's last page with the mapping around it.
  // Locking and unlocking that page then takes a third of the time.
  if (block->data == nullptr) madvise(end - page, page, MADV_RANDOM);
  if (mprotect(end - mapped, mapped, PROT_READ | PROT_WRITE) != 0) return nullptr;
  char* start = at_start ? end - mapped : end - room - kMargin;
  char* data = at_start ? start : start + kMargin;
  *block = {data, size, start, start + room + kMargin, mapped, true, heap::fill_byte()};
  ++guarded_count;
  return filled(block);
}

// Null if the block is to come from the system's heap.
void* allocate(size_t size, size_t alignment = kAlignment) {
  if (size < kRefused) demand += kDemandOfBlock + size;
  if (!is_on || size > kLargest || alignment > virtual_memory::page_size()) return nullptr;
  if (__builtin_popcountll(alignment) != 1) return nullptr;
  const std::scoped_lock guard(lock);
  if (std::count(ending_sizes.begin(), ending_sizes.end(), size) > 0) return allocate_slot(size, size, false);
  const bool fits_cell = size <= kCellSize - (2 * kCellMargin) && alignment <= kCellMargin;
  if (fits_cell && guarded_count >= kMostGuarded) return allocate_cell(size);
  if (guarded_count >= 2 * kMostGuarded) return nullptr;
  const size_t room = rounded_up(size, alignment);
  return allocate_slot(size, room, is_guard_before);
}

void* on_malloc(size_t size) {
  void* memory = allocate(size);
  return memory != nullptr ? memory : std::malloc(size);
}

// An object's size is a multiple of its alignment, so a tiny one needs no padding. That does not hold for
// malloc's blocks, which may be a struct with bytes after it, or have a tag in their address.
template <void* (*real)(size_t)>
void* on_new(size_t size) {
  void* memory = allocate(size, size < kAlignment ? 1 : kAlignment);
  return memory != nullptr ? memory : real(size);
}

void* on_calloc(size_t count, size_t size) {
  size_t bytes = 0;
  void* memory = __builtin_mul_overflow(count, size, &bytes) ? nullptr : allocate(bytes);
  return memory != nullptr ? std::memset(memory, 0, bytes) : std::calloc(count, size);
}

void* on_aligned_alloc(size_t alignment, size_t size) {
  void* memory = allocate(size, std::max(alignment, kAlignment));
  return memory != nullptr ? memory : aligned_alloc(alignment, size);
}

int on_posix_memalign(void** out, size_t alignment, size_t size) {
  void* memory = alignment >= sizeof(void*) ? allocate(size, std::max(alignment, kAlignment)) : nullptr;
  if (memory == nullptr) return posix_memalign(out, alignment, size);
  *out = memory;
  return 0;
}

void on_free(void* memory) {
  if (!release(memory)) std::free(memory);
}

void* on_realloc(void* old, size_t size) {
  const Block* block = block_at(old);
  if (block == nullptr) return std::realloc(old, size);
  void* memory = size == 0 ? nullptr : on_malloc(size);
  if (memory != nullptr) std::memcpy(memory, old, std::min(size, block->size));
  if (memory != nullptr || size == 0) release(old);
  return memory;
}

// For the library itself, whose arrays may start as a null pointer.
void* on_own_realloc(void* old, size_t size) {
  return old == nullptr ? on_malloc(size) : on_realloc(old, size);
}

size_t on_usable_size(void* memory) {
  const Block* block = block_at(memory);
  return block != nullptr ? block->size : malloc_usable_size(memory);
}

}  // namespace

bool prepare() {
  if (slots.region != nullptr) return true;
  // A sanitizer or a preloaded allocator frees blocks without a call that we could redirect.
  void* libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
  if (libc == nullptr || dlsym(libc, "free") != dlsym(RTLD_DEFAULT, "free")) return false;
  const Replacements freeing{{"free", untyped(on_free)},
                             {"realloc", untyped(on_realloc)},
                             {"malloc_usable_size", untyped(on_usable_size)}};
  redirect_everywhere(freeing);
  if (dlsym(RTLD_DEFAULT, "free") != untyped(on_free)) return false;
  for (const auto& object : loaded_objects()) {  // `getline`, for one, enlarges its caller's block.
    if (object.path.find("/libc.so") != std::string::npos) object.redirect(freeing, /*also_its_own=*/true);
  }
  cells.region = virtual_memory::reserve(kCells * kCellSize);
  if (cells.region == nullptr || !virtual_memory::commit(cells.region, kCells * kCellSize)) return false;
  slots.region = virtual_memory::reserve(kSlots * kSlotSize);
  return slots.region != nullptr;
}

void hook(const std::string& path) {
  static std::set<uintptr_t> hooked;
  for (const auto& object : loaded_objects()) {
    if (slots.region == nullptr || !object.is_file(path) || !hooked.insert(object.base).second) continue;
    object.redirect({
        {"malloc", untyped(on_malloc)},
        {"calloc", untyped(on_calloc)},
        {"realloc", untyped(on_own_realloc)},
        {"aligned_alloc", untyped(on_aligned_alloc)},
        {"posix_memalign", untyped(on_posix_memalign)},
        {"_Znwm", untyped(on_new < ::operator new>)},
        {"_Znam", untyped(on_new < ::operator new[]>)},
    });
  }
}

void begin(std::vector<size_t> sizes_at_end, bool guard_before) {
  ending_sizes = std::move(sizes_at_end);
  is_guard_before = guard_before;
  guarded_count = 0;
  is_on = slots.region != nullptr;
}

std::vector<size_t> end() {
  const std::scoped_lock guard(lock);
  is_on = false;
  for (const auto& [first, count] :
       {std::pair{slots.blocks.data(), slots.used}, {cells.blocks.data(), cells.used}}) {
    for (const Block* block = first; block != first + count; ++block) {
      if (block->is_live) check_margins(*block);
    }
  }
  return {overrun_sizes.data(), overrun_sizes.data() + std::exchange(overrun_count, 0)};
}

size_t take_demand() { return demand.exchange(0); }

bool release(void* memory) {
  Block* block = block_at(memory);
  if (block == nullptr) return false;
  const std::scoped_lock guard(lock);
  if (!block->is_live || block->data != memory) std::abort();  // as glibc does, where it notices
  check_margins(*block);
  block->is_live = false;
  if (block->mapped == 0) {
    cells.give_back(block);
    return true;
  }
  char* pages = guard_of(block) - block->mapped;
  if (block->mapped > virtual_memory::page_size()) {
    virtual_memory::decommit(pages, block->mapped);
  } else {
    mprotect(pages, block->mapped, PROT_NONE);  // The page stays, for the slot's next block.
  }
  slots.give_back(block);
  return true;
}

bool note_stray(uintptr_t address) {
  const Block* block = slots.at(reinterpret_cast<void*>(address));
  if (block == nullptr) return false;
  const auto offset = static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(block->data));
  journal::note_number("stray", "offset", offset);
  journal::note_number("stray", "size", static_cast<int64_t>(block->size));
  journal::note_number("stray", "is_stale", block->is_live ? 0 : 1);
  return true;
}

}  // namespace ortintrospect::guarded_heap
