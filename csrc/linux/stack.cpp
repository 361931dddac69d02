#include "stack.h"

#include <execinfo.h>
#include <unwind.h>

namespace ortintrospect::stack {
namespace {

constexpr int kNearestCallers = 8;
constexpr uintptr_t kStackSize = uintptr_t{8} << 20U;
constexpr uintptr_t kOurFrames = uintptr_t{64} << 10U;

// In DWARF's numbers.
#ifdef __x86_64__
constexpr std::array kKeptRegisters{3, 6, 12, 13, 14, 15};
#elif defined(__aarch64__)
constexpr std::array kKeptRegisters{19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 72, 73, 74, 75};  // and d8-d11
#else
constexpr std::array<int, 0> kKeptRegisters{};
#endif

using Visit = std::function<bool(const Frame&)>;

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* visit) {
  const Frame frame{_Unwind_GetIP(context), _Unwind_GetCFA(context), context};
  return (*static_cast<const Visit*>(visit))(frame) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

}  // namespace

void walk(const Visit& visit) { _Unwind_Backtrace(visit_frame, const_cast<Visit*>(&visit)); }

std::string kept_registers(const Frame& frame) {
  std::string bytes;
  for (const int number : kKeptRegisters) {
    const uint64_t word = _Unwind_GetGR(static_cast<_Unwind_Context*>(frame.context), number);
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  return bytes;
}

Callers nearest_callers() {
  Callers callers{};
  backtrace(callers.data(), kNearestCallers);
  return callers;
}

bool is_near_or_unused(uintptr_t address) {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return address > here - kStackSize && address < here + kOurFrames;
}

}  // namespace ortintrospect::stack
