// Noting what a library compares one of our values with. That needs no knowledge of its instructions.
#pragma once

#include <string>

#include "segments.h"

namespace ortintrospect::comparisons {

// Send an object's calls of memcmp, strcmp and their like through us.
void hook(const LoadedObject& object);

// From here on, note in the journal what this thread compares `value` with. An empty one ends that.
void watch(std::string value);

}  // namespace ortintrospect::comparisons
