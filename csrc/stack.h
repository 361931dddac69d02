// The frames of this thread's stack.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>

namespace ortintrospect::stack {

struct Frame {
  uintptr_t address;  // in the code
  uintptr_t locals;   // its stack pointer
  void* context;      // the unwinder's
};

// From the innermost frame outwards, while `visit` returns true.
void walk(const std::function<bool(const Frame&)>& visit);

// What the registers hold that a function keeps for its caller.
std::string kept_registers(const Frame& frame);

// Enough return addresses to reach a few calls into the library, from a throw or a call of ours. Then nulls.
using Callers = std::array<void*, 16>;
Callers nearest_callers();

// Whether an address is in the frames near the present one, or in the unused stack below them.
bool is_near_or_unused(uintptr_t address);

}  // namespace ortintrospect::stack
