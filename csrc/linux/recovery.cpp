#include "recovery.h"

#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "segments.h"

namespace ortintrospect::recovery {
namespace {

constexpr int kMostRecoveries = 64;  // Each leaks what the kernel had allocated.

const LoadedObject* library = nullptr;
pid_t process = 0;  // A child that the library forks must end when it asks to.
std::atomic<bool> is_on = false;
std::atomic<int> recoveries = 0;
std::atomic<uint64_t> first_place = 0;

#ifdef __x86_64__
constexpr int kMostFrames = 48;
constexpr int kTellingFrames = 3;
// The registers that a function keeps for its caller: their numbers in DWARF and in a signal's context.
constexpr std::array<std::array<int, 2>, 6> kKept{
    {{3, REG_RBX}, {6, REG_RBP}, {12, REG_R12}, {13, REG_R13}, {14, REG_R14}, {15, REG_R15}}};

struct Walk {
  int frames = 0;  // from the one that faulted
  int own_frames = 0;
  uint64_t place = 0;
  bool has_caller = false;
  mcontext_t caller{};
};

_Unwind_Reason_Code visit(_Unwind_Context* frame, void* state) {
  constexpr uint64_t kMixer = 1'000'003;
  auto& walk = *static_cast<Walk*>(state);
  int has_faulted = 0;
  const uintptr_t address = _Unwind_GetIPInfo(frame, &has_faulted);
  if (walk.frames == 0 && has_faulted == 0 && !library->holds(address)) return _URC_NO_REASON;  // our own
  ++walk.frames;
  if (library->holds(address)) {
    if (++walk.own_frames <= kTellingFrames) walk.place = (walk.place * kMixer) + (address - library->base);
    return walk.frames < kMostFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
  }
  // The fault may be in a function like memcpy. One that is deeper in other code may hold its locks.
  if (walk.own_frames == 0) return walk.frames == 1 ? _URC_NO_REASON : _URC_END_OF_STACK;
  auto& registers = walk.caller.gregs;
  for (const auto& [number, index] : kKept)
    registers[index] = static_cast<greg_t>(_Unwind_GetGR(frame, number));
  registers[REG_RSP] = static_cast<greg_t>(_Unwind_GetCFA(frame));
  registers[REG_RIP] = static_cast<greg_t>(address);
  registers[REG_RAX] = 0;
  walk.has_caller = true;
  return _URC_END_OF_STACK;
}
#endif

// Returns only if the process cannot go on.
void try_leaving_library() {
  ucontext_t context{};
  if (getcontext(&context) == 0 && leave_library(&context)) setcontext(&context);
}

[[noreturn]] void on_exit_call(int status) {
  try_leaving_library();
  std::exit(status);
}

[[noreturn]] void on_abort_call() {
  try_leaving_library();
  std::abort();
}

}  // namespace

void begin(const std::string& path) {
  for (const auto& object : library == nullptr ? loaded_objects() : std::vector<LoadedObject>()) {
    if (!object.is_file(path)) continue;
    library = new LoadedObject(object);
    object.redirect({
        {"exit", untyped(on_exit_call)},
        {"abort", untyped(on_abort_call)},
        {"__assert_fail", untyped(on_abort_call)},
    });
  }
  process = getpid();
  is_on = library != nullptr;
}

uint64_t end() {
  is_on = false;
  return first_place.exchange(0);
}

bool leave_library([[maybe_unused]] void* context) {
  if (!is_on || getpid() != process || ++recoveries > kMostRecoveries) return false;
#ifdef __x86_64__
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext;
  Walk walk;
  walk.caller = registers;
  _Unwind_Backtrace(visit, &walk);
  if (!walk.has_caller) return false;
  uint64_t none = 0;
  first_place.compare_exchange_strong(none, walk.place);
  registers = walk.caller;
  return true;
#else
  return false;
#endif
}

}  // namespace ortintrospect::recovery
