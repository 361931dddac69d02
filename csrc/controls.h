// The controls of this process that Python's os module lacks.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ortintrospect::controls {

void adopt_orphans();
void die_with_parent();
void crash_quietly();  // with no core file and no dialog

void cap_file_size(size_t most);
void cap_memory(size_t more);      // than the process has now
void enforce_memory_cap(bool on);  // It can be lifted for a while, to report that code has used it up.
int64_t room_under_memory_cap();

}  // namespace ortintrospect::controls
