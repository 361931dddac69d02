// Noting where foreign code looks at the machine, as it does to find a device.
#pragma once

#include "segments.h"

namespace ortintrospect::lookups {

// From now on the journal names each environment variable and absolute path that the object asks about.
void hook(const LoadedObject& object);

}  // namespace ortintrospect::lookups
