// Noting what a library compares one of our values with. That needs no knowledge of its instructions.
#pragma once

#include <string>

#include "segments.h"

namespace ortintrospect::comparisons {

// Send an object's calls of memcmp, strcmp and their like through us.
void hook(const LoadedObject& object);

// From here on, note in the journal what this thread compares `value` with. An empty one ends that.
void watch(std::string value);

// A hash table compares nothing unless the hashes are equal, so all that shows is that there is one.
// Each platform has the first of these, which sends an object's hashing to the second.
void hook_hashing(const LoadedObject& object);
void note_hashed(const void* bytes, size_t size);

}  // namespace ortintrospect::comparisons
