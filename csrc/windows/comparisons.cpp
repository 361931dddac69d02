#include "comparisons.h"

namespace ortintrospect::comparisons {

// MSVC's hash functions are inline, so there is no call to see.
void hook_hashing(const LoadedObject& /*object*/) {}

}  // namespace ortintrospect::comparisons
