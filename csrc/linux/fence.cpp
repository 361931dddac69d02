#include "fence.h"

#include <cstdlib>
#include <new>

#include "guarded_heap.h"

namespace ortintrospect::fence {
namespace {

// Older releases allocate tensors with the first two of these, and newer ones with the others.
int on_posix_memalign(void** out, size_t alignment, size_t size) {
  int error = 0;
  *out = on_allocate(__builtin_return_address(0), size, false, [&](size_t bytes) {
    void* memory = nullptr;
    error = posix_memalign(&memory, alignment, bytes);
    return memory;
  });
  return error;
}

void on_free(void* memory) {
  if (!release(memory) && !guarded_heap::release(memory)) std::free(memory);
}

void* on_aligned_new(size_t size, std::align_val_t alignment) {
  // Newer releases reach this by a tail call, so the site may be anywhere, even in a kernel. But an object's
  // size is a multiple of its alignment, and that of a padded tensor seldom is.
  constexpr size_t kLeastAlignment = 32;
  const auto step = static_cast<size_t>(alignment);
  return on_allocate(__builtin_return_address(0), size, step >= kLeastAlignment && size % step != 0,
                     [=](size_t bytes) { return ::operator new(bytes, alignment); });
}

void on_aligned_delete(void* memory, std::align_val_t alignment) {
  if (!release(memory)) ::operator delete(memory, alignment);
}

void on_sized_delete(void* memory, size_t /*size*/, std::align_val_t alignment) {
  on_aligned_delete(memory, alignment);
}

}  // namespace

void redirect_tensors(const LoadedObject& runtime) {
  runtime.redirect({
      {"posix_memalign", untyped(on_posix_memalign)},
      {"free", untyped(on_free)},
      {"_ZnwmSt11align_val_t", untyped(on_aligned_new)},
      {"_ZdlPvSt11align_val_t", untyped(on_aligned_delete)},
      {"_ZdlPvmSt11align_val_t", untyped(on_sized_delete)},
  });
}

}  // namespace ortintrospect::fence
