#include "heap.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>

#include "journal.h"

namespace ortintrospect::heap {
namespace {

template <typename Allocate>
void* watched(size_t size, bool is_raw, Allocate allocate) {
  const Scope ours(Mode::kOff);
  void* memory = allocate();
  note_allocation(ours.outer(), memory, size, is_raw);
  return memory;
}

template <void* (*real)(size_t)>
void* on_allocate(size_t size) {
  return watched(size, true, [=] { return real(size); });
}

template <void (*real)(void*) noexcept>
void on_free(void* memory) {
  const Scope ours(Mode::kOff);
  const size_t size = ours.outer() == Mode::kQuarantine ? malloc_usable_size(memory) : 0;
  if (may_free(ours.outer(), memory, size)) real(memory);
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
  if (error == EAGAIN && is_watched()) journal::note("capped", "memory");
  return error;
}

void* on_strdup(const char* text) {
  return watched(std::strlen(text) + 1, false, [=] { return strdup(text); });
}

void* on_realloc(void* old, size_t size) {
  if (!is_watched()) return std::realloc(old, size);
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

std::optional<Block> find_payload(uintptr_t address) { return find(address); }

void* allocate(size_t size) { return on_allocate<std::malloc>(size); }

void release(void* memory) { on_free<std::free>(memory); }

// glibc fills with the complement of the low byte, and not at all for 0.
void fill_new_blocks(uint8_t fill) { mallopt(M_PERTURB, static_cast<int>(0x1FFU ^ fill)); }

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

}  // namespace ortintrospect::heap
