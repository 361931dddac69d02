// Emulating another machine, to tell a default from a value that comes from the clock or the processors.
#pragma once

namespace ortintrospect::machine {

// 13 months, and an odd number of days, hours, minutes and seconds. Back, so that no timed wait gets longer.
constexpr int kSecondsBack = (((((400 * 24) + 7) * 60) + 13) * 60) + 17;

// For good, also for libraries that are loaded later: the clocks are far back, the memory and the caches
// are smaller, the host has another name, and there are this many processors.
// The object that holds the address `spared` keeps the functions that it has already called.
void emulate(int processors, const void* spared);

// Whether any code has asked for the number of processors since then, here or in a fork of this process.
bool processors_were_counted();

}  // namespace ortintrospect::machine
