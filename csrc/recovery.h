// Going on after a kernel has faulted, as if the library's outermost function had returned null. A new
// process costs as much as fifty calls, and most faults of a search are known ones. No destructor runs and no
// lock is released, so what such a process shows later is only a hint. Only on Linux x86-64.
#pragma once

#include <cstdint>
#include <string>

namespace ortintrospect::recovery {

// From here on, recover from a bad access, a division by zero, a failed assertion, and a call of `abort` or
// `exit` in the library at `path`. After some dozens of those, the next one ends the process. All calls in
// one process must name one file.
void begin(const std::string& path);

// Stop that. Gives a number for the place of the first fault since `begin`, or 0 if there was none.
uint64_t end();

// For a signal handler: change its `context` so that the process goes on. False if it cannot.
bool leave_library(void* context);

}  // namespace ortintrospect::recovery
