// Writing to the journal where a process was when it crashed, exited or ran out of time.
#pragma once

namespace ortintrospect::crash {

// Call it before a library is loaded, so that one with its own signal handlers keeps them.
void trace();

// End the process, with a trace, unless this is called again within `seconds`. 0: never.
void set_time_limit(double seconds);

// The same for the time that it spends on processors, which a busy machine does not change. Only on Linux.
void set_processor_limit(double seconds);

}  // namespace ortintrospect::crash
