// A copy of a kernel's state that is free of addresses, so that two kernels can be compared.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ortintrospect {

// A heap block or a string. `place` stands for the chain of offsets that leads to it from the kernel.
struct Part {
  uint64_t place;
  bool is_text;
  std::string content;
};

// All that can be reached from `kernel` through blocks that heap.h has tracked, nearest first, up to a
// limit. Pointers are blanked, a string is only its text, and a vector only the items in use. A block
// that is cut short, and a vector that is only reserved, end with their size.
std::vector<Part> take_snapshot(const void* kernel);

}  // namespace ortintrospect
