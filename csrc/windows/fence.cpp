#include "fence.h"

#include <malloc.h>

namespace ortintrospect::fence {
namespace {

void* on_aligned_malloc(size_t size, size_t alignment) {
  return on_allocate(__builtin_return_address(0), size, false,
                     [=](size_t bytes) { return _aligned_malloc(bytes, alignment); });
}

void on_aligned_free(void* memory) {
  if (!release(memory)) _aligned_free(memory);
}

}  // namespace

void redirect_tensors(const LoadedObject& runtime) {
  runtime.redirect(
      {{"_aligned_malloc", untyped(on_aligned_malloc)}, {"_aligned_free", untyped(on_aligned_free)}});
}

}  // namespace ortintrospect::fence
