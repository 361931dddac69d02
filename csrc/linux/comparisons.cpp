#include "comparisons.h"

#include <functional>

namespace ortintrospect::comparisons {
namespace {

size_t on_hash(const void* bytes, size_t size, size_t seed) {
  note_hashed(bytes, size);
  return std::_Hash_bytes(bytes, size, seed);
}

}  // namespace

void hook_hashing(const LoadedObject& object) {
  if (!object.is_runtime()) object.redirect({{"_ZSt11_Hash_bytesPKvmm", untyped(on_hash)}});
}

}  // namespace ortintrospect::comparisons
