// Blocks are hooked at HeapAlloc here, where nothing says which library has asked for one. So none is
// guarded.
#include "guarded_heap.h"

namespace ortintrospect::guarded_heap {

bool prepare() { return false; }

void hook(const std::string& /*path*/) {}

void begin(std::vector<size_t> /*sizes_at_end*/) {}  // NOLINT(performance-unnecessary-value-param)

std::vector<size_t> end() { return {}; }

}  // namespace ortintrospect::guarded_heap
