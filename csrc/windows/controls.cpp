#include "controls.h"

#include <limits>

#include "heap.h"
#include "windows/system.h"

namespace ortintrospect::controls {
namespace {

size_t memory_cap = 0;

}  // namespace

// The host's job object does the work of these two.
void adopt_orphans() {}

void die_with_parent() {}

void crash_quietly() { crash::end_without_dialog(); }

// Windows has no such limit.
void cap_file_size(size_t /*most*/) {}

void cap_memory(size_t more) {
  memory_cap = heap::bytes_in_use() + more;
  enforce_memory_cap(true);
}

void enforce_memory_cap(bool on) { heap::set_limit(on ? memory_cap : std::numeric_limits<size_t>::max()); }

int64_t room_under_memory_cap() { return static_cast<int64_t>(memory_cap - heap::bytes_in_use()); }

}  // namespace ortintrospect::controls
