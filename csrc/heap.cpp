#include "heap.h"

#include <alloca.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <set>

#include "journal.h"

namespace ortintrospect::heap {
namespace {

constexpr size_t kMostFilled = size_t{1} << 16U;         // of one block: touching a huge one is slow
constexpr size_t kMostQuarantined = size_t{256} << 20U;  // in all
constexpr size_t kMostHandles = 4096;
constexpr size_t kDeepStack = size_t{256} << 10U;

thread_local Mode current = Mode::kOff;
uint8_t filler = 0;
size_t quarantined = 0;

std::map<uintptr_t, Block>& blocks() {
  static auto* known = new std::map<uintptr_t, Block>;
  return *known;
}

std::set<uintptr_t>& handles() {
  static thread_local std::set<uintptr_t> given;
  return given;
}

bool fills(Mode mode) { return mode == Mode::kFill || mode == Mode::kTrack; }

template <typename Allocate>
void* watched(size_t size, bool is_raw, Allocate allocate) {
  const Mode mode = current;
  const Scope ours(Mode::kOff);
  void* memory = allocate();
  if (memory == nullptr) {
    if (size != 0 && mode != Mode::kOff) journal::note("capped", "memory");
    return nullptr;
  }
  if (is_raw && fills(mode)) std::memset(memory, filler, std::min(size, kMostFilled));
  const auto start = reinterpret_cast<uintptr_t>(memory);
  if (mode == Mode::kTrack) blocks()[start] = {start, size, false};
  return memory;
}

template <void* (*real)(size_t)>
void* on_allocate(size_t size) {
  return watched(size, true, [=] { return real(size); });
}

template <void (*real)(void*) noexcept>
void on_free(void* memory) {
  const Mode mode = current;
  const Scope ours(Mode::kOff);
  const auto start = reinterpret_cast<uintptr_t>(memory);
  if (mode == Mode::kQuarantine && memory != nullptr && quarantined < kMostQuarantined) {
    const size_t size = malloc_usable_size(memory);
    quarantined += size;
    blocks()[start] = {start, size, true};
    return;
  }
  if (mode == Mode::kTrack) blocks().erase(start);
  real(memory);
}

void* on_calloc(size_t count, size_t size) {
  return watched(count * size, false, [=] { return std::calloc(count, size); });
}

void* on_aligned_alloc(size_t alignment, size_t size) {
  return watched(size, true, [=] { return aligned_alloc(alignment, size); });
}

int on_posix_memalign(void** out, size_t alignment, size_t size) {
  int error = 0;
  watched(size, true, [&] {
    error = posix_memalign(out, alignment, size);
    return error == 0 ? *out : nullptr;
  });
  return error;
}

// A thread's stack counts against the cap on memory.
int on_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                      void* argument) {
  const int error = pthread_create(thread, attributes, start, argument);
  if (error == EAGAIN && current != Mode::kOff) journal::note("capped", "memory");
  return error;
}

void* on_strdup(const char* text) {
  return watched(std::strlen(text) + 1, false, [=] { return strdup(text); });
}

void* on_realloc(void* old, size_t size) {
  if (current == Mode::kOff) return std::realloc(old, size);
  void* memory = allocate(size);
  if (memory != nullptr && old != nullptr) {
    std::memcpy(memory, old, std::min(size, malloc_usable_size(old)));
    release(old);
  }
  return memory;
}

}  // namespace

void hook(const LoadedObject& object) {
  // The sized forms of delete pass a second argument, which can be ignored.
  object.redirect({
      {"malloc", untyped(allocate)},
      {"free", untyped(release)},
      {"calloc", untyped(on_calloc)},
      {"realloc", untyped(on_realloc)},
      {"aligned_alloc", untyped(on_aligned_alloc)},
      {"posix_memalign", untyped(on_posix_memalign)},
      {"pthread_create", untyped(on_pthread_create)},
      {"strdup", untyped(on_strdup)},
      {"_Znwm", untyped(on_allocate < ::operator new>)},
      {"_Znam", untyped(on_allocate < ::operator new[]>)},
      {"_ZdlPv", untyped(on_free < ::operator delete>)},
      {"_ZdlPvm", untyped(on_free < ::operator delete>)},
      {"_ZdaPv", untyped(on_free < ::operator delete[]>)},
      {"_ZdaPvm", untyped(on_free < ::operator delete[]>)},
  });
}

void reset(uint8_t fill) {
  filler = fill;
  blocks().clear();
  handles().clear();
}

void note_handle(const void* handle) {
  if (handle != nullptr && handles().size() < kMostHandles)
    handles().insert(reinterpret_cast<uintptr_t>(handle));
}

bool is_handle(uintptr_t address) { return handles().count(address) != 0; }

bool is_watched() { return current != Mode::kOff; }

Scope::Scope(Mode mode) noexcept : outer_(current) { current = mode; }

Scope::~Scope() { current = outer_; }

std::optional<Block> find(uintptr_t address) {
  auto after = blocks().upper_bound(address);
  if (after == blocks().begin()) return std::nullopt;
  const Block& block = (--after)->second;
  return address - block.start <= block.size ? std::optional(block) : std::nullopt;
}

size_t tracked_bytes() {
  size_t total = 0;
  for (const auto& [start, block] : blocks()) total += block.size;
  return total;
}

void* allocate(size_t size) { return on_allocate<std::malloc>(size); }

void release(void* memory) { on_free<std::free>(memory); }

[[gnu::noinline]] void fill_stack(size_t size) noexcept {
  if (!fills(current)) return;
  void* unused = std::memset(alloca(size), filler, size);
  asm volatile("" : : "r"(unused) : "memory");  // or the compiler drops the memset
}

void fill_everything(uint8_t fill) {
  // glibc fills with the complement of the low byte, and not at all for 0.
  mallopt(M_PERTURB, static_cast<int>(0x1FFU ^ fill));
  filler = fill;
  const Scope filling(Mode::kFill);
  fill_stack(kDeepStack);
}

size_t bytes_in_use() {
  if (void* counter = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes")) {
    return reinterpret_cast<size_t (*)()>(counter)();
  }
#if __GLIBC_PREREQ(2, 33)
  const auto usage = mallinfo2();
#else
  const auto usage = mallinfo();
#endif
  return static_cast<size_t>(usage.uordblks) + static_cast<size_t>(usage.hblkhd);
}

bool has_sanitizer() {
  static const bool is_loaded = dlsym(RTLD_DEFAULT, "__asan_init") != nullptr;
  return is_loaded;
}

[[gnu::no_sanitize("address")]] void copy_unchecked(void* to, const void* from, size_t size) {
  if (!has_sanitizer()) {
    std::memcpy(to, from, size);
    return;
  }
  for (size_t i = 0; i < size; ++i) static_cast<char*>(to)[i] = static_cast<const volatile char*>(from)[i];
}

}  // namespace ortintrospect::heap
