#include "texts.h"

namespace ortintrospect::texts {

std::optional<String> string_at(uintptr_t address, uintptr_t end) {
  return libstdcxx_string_at(address, end);
}

}  // namespace ortintrospect::texts
