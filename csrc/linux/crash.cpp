#include "crash.h"

#include <link.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "api_watch.h"
#include "fence.h"
#include "guarded_heap.h"
#include "journal.h"
#include "recovery.h"

// Nothing here may allocate: the heap is often what the library has damaged.
namespace ortintrospect::crash {
namespace {

constexpr int kMostFrames = 48;

// Notes the frame if this object holds it. `dladdr` would also search all of the object's symbols.
int note_if_held(dl_phdr_info* object, size_t /*size*/, void* frame) {
  const uintptr_t offset = *static_cast<uintptr_t*>(frame) - object->dlpi_addr;
  for (size_t i = 0; i < object->dlpi_phnum; ++i) {
    const auto& header = object->dlpi_phdr[i];
    if (header.p_type == PT_LOAD && offset - header.p_vaddr < header.p_memsz) {
      journal::note_number("frame", object->dlpi_name, static_cast<int64_t>(offset));
      return 1;
    }
  }
  return 0;
}

_Unwind_Reason_Code note_frame(_Unwind_Context* context, void* count) {
  int is_exact = 0;
  uintptr_t address = _Unwind_GetIPInfo(context, &is_exact);
  if (is_exact == 0) --address;  // from the return address, back into the call
  dl_iterate_phdr(note_if_held, &address);
  return ++*static_cast<int*>(count) < kMostFrames ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void note_frames() {
  int count = 0;
  _Unwind_Backtrace(note_frame, &count);
}

#ifdef __aarch64__
// Whether the instruction that faulted is a store. The fault's syndrome would say so too, but emulators
// leave that out.
bool is_store(uint32_t instruction) {
  constexpr uint32_t kLoadBit = 1U << 22U;
  constexpr uint32_t kSignedLoadBit = 1U << 23U;
  if ((instruction & 0x0A000000U) != 0x08000000U) {  // SVE, or the `dc zva` with which memset clears
    return (instruction & 0xFE000000U) == 0xE4000000U || (instruction & 0xFFFFFFE0U) == 0xD50B7420U;
  }
  if ((instruction & 0x3F200C00U) == 0x38200000U) return true;  // an atomic update
  const bool is_one_integer = (instruction & 0x3E000000U) == 0x38000000U;
  return (instruction & (is_one_integer ? kLoadBit | kSignedLoadBit : kLoadBit)) == 0;
}
#endif

void note_access([[maybe_unused]] const ucontext_t* context) {
#ifdef __x86_64__
  constexpr uint64_t kWriteBit = 2;
  const auto error_code = static_cast<uint64_t>(context->uc_mcontext.gregs[REG_ERR]);
  journal::note_number("stray", "is_write", (error_code & kWriteBit) != 0 ? 1 : 0);
#elif defined(__aarch64__)
  journal::note_number("stray", "is_write",
                       is_store(*reinterpret_cast<const uint32_t*>(context->uc_mcontext.pc)) ? 1 : 0);
#endif
}

// After a call through a null or wild pointer, only the return address leads to the caller.
void undo_wild_call([[maybe_unused]] const siginfo_t* info, [[maybe_unused]] ucontext_t* context) {
#ifdef __x86_64__
  auto& registers = context->uc_mcontext.gregs;
  if (info->si_signo != SIGSEGV || reinterpret_cast<greg_t>(info->si_addr) != registers[REG_RIP]) return;
  registers[REG_RIP] = *reinterpret_cast<const greg_t*>(registers[REG_RSP]) - 1;
  registers[REG_RSP] += sizeof(greg_t);
#elif defined(__aarch64__)
  constexpr int kLinkRegister = 30;
  auto& state = context->uc_mcontext;
  if (info->si_signo != SIGSEGV && info->si_signo != SIGBUS) return;
  if (reinterpret_cast<uintptr_t>(info->si_addr) == state.pc) state.pc = state.regs[kLinkRegister] - 4;
#endif
}

bool is_wild_call([[maybe_unused]] const siginfo_t* info, [[maybe_unused]] const void* context) {
#ifdef __x86_64__
  return info->si_signo == SIGSEGV && reinterpret_cast<greg_t>(info->si_addr) ==
                                          static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
#else
  return false;
#endif
}

void on_signal(int number, siginfo_t* info, void* context) {
  const bool is_fault = (number == SIGSEGV || number == SIGFPE) && info->si_code > 0;
  // After a failed allocation, a null pointer is the doing of our cap.
  if (is_fault && errno != ENOMEM && !is_wild_call(info, context) && recovery::leave_library(context)) return;
  static std::atomic<bool> is_dying = false;
  while (is_dying.exchange(true)) pause();  // Another thread came first.
  if (errno == ENOMEM) journal::note("ended", "out of memory");
  if (number == SIGALRM || number == SIGPROF) journal::note("ended", "out of time");
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  if (number == SIGSEGV && (fence::note_stray(address) || guarded_heap::note_stray(address))) {
    note_access(static_cast<const ucontext_t*>(context));
  }
  if (number == SIGSEGV) api_watch::note_unfinished_calls();
  undo_wild_call(info, static_cast<ucontext_t*>(context));
  note_frames();
  static_cast<void>(std::signal(number, SIG_DFL));
  static_cast<void>(std::raise(number));
}

void set_timer(decltype(ITIMER_REAL) which, double seconds) {
  constexpr int64_t kMillion = 1'000'000;
  const auto microseconds = static_cast<int64_t>(seconds * kMillion);
  const itimerval timer{{}, {microseconds / kMillion, microseconds % kMillion}};
  setitimer(which, &timer, nullptr);
}

}  // namespace

void trace() {
  static std::array<char, size_t{1} << 17U> spare_stack;  // for a stack overflow
  const stack_t stack{spare_stack.data(), 0, spare_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigfillset(&action.sa_mask);  // so that a fault in the handler ends the process
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGALRM, SIGPROF}) {
    sigaction(number, &action, nullptr);
  }
  static_cast<void>(std::atexit(note_frames));  // Only foreign code ends a worker with exit.
}

void set_time_limit(double seconds) {
  set_timer(ITIMER_REAL, seconds);
  errno = 0;
}

void set_processor_limit(double seconds) { set_timer(ITIMER_PROF, seconds); }

}  // namespace ortintrospect::crash
