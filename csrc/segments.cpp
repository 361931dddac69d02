#include "segments.h"

#include <algorithm>

namespace ortintrospect {

bool LoadedObject::holds(uintptr_t address) const {
  return std::any_of(segments.begin(), segments.end(),
                     [&](const Segment& each) { return each.holds(address); });
}

std::vector<Segment>& library_constants() {
  static std::vector<Segment> segments;
  return segments;
}

std::string_view constants_at(uintptr_t address) {
  for (const auto& segment : library_constants()) {
    if (segment.holds(address)) {
      return {reinterpret_cast<const char*>(address), segment.end - address};
    }
  }
  return {};
}

}  // namespace ortintrospect
