// No DLL's basic blocks are found, so nothing asks for a breakpoint here.
#include "breakpoints.h"

namespace ortintrospect::breakpoints {

bool add(const std::string& /*path*/, const std::vector<uintptr_t>& /*addresses*/) { return false; }

std::vector<uintptr_t> take_hits() { return {}; }

}  // namespace ortintrospect::breakpoints
