// What only ELF's loader allows: changing a function for all who link to it later.
#pragma once

#include "segments.h"

namespace ortintrospect {

// Make the loader give ours to whatever it links to the named functions of this object from now on.
void replace_exports(const LoadedObject& object, const Replacements& replacements);

}  // namespace ortintrospect
