// Noting where foreign code looks at the machine, as it does to find a device or a setting.
#pragma once

#include "segments.h"

namespace ortintrospect::lookups {

// For an object's imports. The journal then names each environment variable and absolute path that it asks
// about while it is watched.
Replacements replacements();

// While this is on, the journal names the variables that any code reads, as a library's initialisers do.
// The object that holds the address `spared` is left alone.
void note_all_variables(bool on, const void* spared);

// From now on, watched code finds no file at an absolute path.
void hide_files();

}  // namespace ortintrospect::lookups
