// Breakpoints that show which parts of a library's code have run. Each removes itself when it is first hit,
// so code that has run once runs at full speed. Only on Linux.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ortintrospect::breakpoints {

// Put one at each of these addresses in the file at `path`, which is loaded. Each must be the start of an
// instruction. All calls in one process must name one file. Returns false if the code cannot be changed.
bool add(const std::string& path, const std::vector<uintptr_t>& addresses);

// The addresses of those that were hit since the last call.
std::vector<uintptr_t> take_hits();

}  // namespace ortintrospect::breakpoints
