// Blocks are hooked at HeapAlloc here, where nothing says which library has asked for one. So none is
// guarded.
#include "guarded_heap.h"

namespace ortintrospect::guarded_heap {

bool prepare() { return false; }

void hook(const std::string& /*path*/) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void begin(std::vector<size_t> /*sizes_at_end*/, bool /*guard_before*/) {}

std::vector<size_t> end() { return {}; }

size_t take_demand() { return 0; }

}  // namespace ortintrospect::guarded_heap
