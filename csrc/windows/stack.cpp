#include "stack.h"

#include "heap.h"
#include "virtual_memory.h"
#include "windows/system.h"

namespace ortintrospect::stack {
namespace {

constexpr uintptr_t kOurFrames = uintptr_t{64} << 10U;

void step_out(CONTEXT& context) {
  DWORD64 base = 0;
  if (auto* function = RtlLookupFunctionEntry(context.Rip, &base, nullptr)) {
    void* handler_data = nullptr;
    DWORD64 frame = 0;
    RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context.Rip, function, &context, &handler_data, &frame,
                     nullptr);
  } else {  // a function that calls none, or a call through a wild pointer
    context.Rip = heap::number_at(context.Rsp);
    context.Rsp += heap::kWord;
  }
}

}  // namespace

void walk_from(CONTEXT context, const std::function<bool(const Frame&)>& visit) {
  while (visit({context.Rip, context.Rsp, &context}) && virtual_memory::is_mapped(context.Rsp)) {
    step_out(context);
    if (context.Rip == 0) return;
  }
}

void walk(const std::function<bool(const Frame&)>& visit) {
  CONTEXT context{};
  RtlCaptureContext(&context);
  walk_from(context, visit);
}

std::string kept_registers(const Frame& frame) {
  const auto& c = *static_cast<const CONTEXT*>(frame.context);
  const std::array<uint64_t, 12> words{c.Rbx, c.Rbp, c.Rsi,      c.Rdi,      c.R12,      c.R13,
                                       c.R14, c.R15, c.Xmm6.Low, c.Xmm7.Low, c.Xmm8.Low, c.Xmm9.Low};
  return {reinterpret_cast<const char*>(words.data()), sizeof words};
}

// A throw reaches us through several frames of the system.
Callers nearest_callers() {
  Callers callers{};
  size_t count = 0;
  walk([&](const Frame& frame) {
    callers[count] = reinterpret_cast<void*>(frame.address);
    return ++count < callers.size();
  });
  return callers;
}

bool is_near_or_unused(uintptr_t address) {
  ULONG_PTR lowest = 0;
  ULONG_PTR highest = 0;
  GetCurrentThreadStackLimits(&lowest, &highest);
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return address >= lowest && address < highest && address < here + kOurFrames;
}

}  // namespace ortintrospect::stack
