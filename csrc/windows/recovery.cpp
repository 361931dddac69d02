// Every fault ends the process here.
#include "recovery.h"

namespace ortintrospect::recovery {

void begin(const std::string& /*path*/) {}

uint64_t end() { return 0; }

}  // namespace ortintrospect::recovery
