#include "crash.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "fence.h"
#include "journal.h"
#include "windows/system.h"

// Nothing here may allocate: the heap is often what the library has damaged.
namespace ortintrospect::crash {
namespace {

constexpr int kMostFrames = 48;
constexpr DWORD kAborted = 0x40000015;  // STATUS_FATAL_APP_EXIT

bool is_tracing = false;
HANDLE timer = nullptr;
HANDLE timed_thread = nullptr;

void note_frame(uintptr_t address) {
  static std::array<wchar_t, 2048> wide;
  static std::array<char, 3 * wide.size()> path;
  void* base = nullptr;
  RtlPcToFileHeader(reinterpret_cast<void*>(address), &base);
  if (base == nullptr || GetModuleFileNameW(static_cast<HMODULE>(base), wide.data(), wide.size()) == 0)
    return;
  WideCharToMultiByte(CP_UTF8, 0, wide.data(), -1, path.data(), path.size(), nullptr, nullptr);
  journal::note_number("frame", path.data(),
                       static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(base)));
}

void note_frames(const CONTEXT& context) {
  if (!is_tracing) return;
  int count = 0;
  stack::walk_from(context, [&count](const stack::Frame& frame) {
    note_frame(count == 0 ? frame.address : frame.address - 1);  // from a return address, back into the call
    return ++count < kMostFrames;
  });
}

void note_own_frames() {
  CONTEXT context{};
  RtlCaptureContext(&context);
  note_frames(context);
}

void begin_dying() {
  static std::atomic<DWORD> dying_thread = 0;
  const DWORD earlier = dying_thread.exchange(GetCurrentThreadId());
  if (earlier == GetCurrentThreadId())
    TerminateProcess(GetCurrentProcess(), EXCEPTION_ACCESS_VIOLATION);  // a fault in here
  if (earlier != 0) Sleep(INFINITE);                                    // Another thread came first.
  if (is_tracing && errno == ENOMEM) journal::note("ended", "out of memory");
}

// A delay-loaded DLL is looked for at its first call, and only the exception says which it is.
void name_missing_library(const EXCEPTION_RECORD& record) {
  constexpr DWORD kLibraryNotFound = 0xC06D007E;
  if (record.ExceptionCode != kLibraryNotFound) return;
  struct DelayLoadInfo {
    const void *size, *descriptor, *slot;
    const char* library;
  };
  const char* name = reinterpret_cast<const DelayLoadInfo*>(record.ExceptionInformation[0])->library;
  for (const std::string_view part : {name, " was not found.\n"}) {
    DWORD written = 0;
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), part.data(), part.size(), &written, nullptr);
  }
}

LONG on_exception(EXCEPTION_POINTERS* details) {
  begin_dying();
  const auto& record = *details->ExceptionRecord;
  if (record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION &&
      fence::note_stray(record.ExceptionInformation[1])) {
    journal::note_number("stray", "is_write",
                         record.ExceptionInformation[0] == EXCEPTION_WRITE_FAULT ? 1 : 0);
  }
  name_missing_library(record);
  note_frames(*details->ContextRecord);
  TerminateProcess(GetCurrentProcess(), record.ExceptionCode);
  return EXCEPTION_EXECUTE_HANDLER;
}

// The search for a handler would overflow what is left of the stack, and so would noting its frames.
LONG on_stack_overflow(EXCEPTION_POINTERS* details) {
  const DWORD code = details->ExceptionRecord->ExceptionCode;
  if (code == EXCEPTION_STACK_OVERFLOW) TerminateProcess(GetCurrentProcess(), code);
  return EXCEPTION_CONTINUE_SEARCH;
}

void on_abort(int /*signal*/) {
  begin_dying();
  note_own_frames();
  TerminateProcess(GetCurrentProcess(), kAborted);
}

DWORD wait_for_timer(void* /*unused*/) {
  WaitForSingleObject(timer, INFINITE);
  begin_dying();
  journal::note("ended", "out of time");
  CONTEXT context{};
  context.ContextFlags = CONTEXT_FULL;
  SuspendThread(timed_thread);
  if (GetThreadContext(timed_thread, &context) != 0) note_frames(context);
  return TerminateProcess(GetCurrentProcess(), kAborted);
}

}  // namespace

void end_without_dialog() {
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
  _set_error_mode(_OUT_TO_STDERR);  // for a failed assert
  SetUnhandledExceptionFilter(on_exception);
  static_cast<void>(std::signal(SIGABRT, on_abort));
  AddVectoredExceptionHandler(1, on_stack_overflow);
}

void trace() {
  if (std::exchange(is_tracing, true)) return;
  static_cast<void>(std::atexit(note_own_frames));  // Only foreign code ends a worker with exit.
}

void set_time_limit(double seconds) {
  if (timer == nullptr) {
    timer = CreateWaitableTimerW(nullptr, TRUE, nullptr);
    timed_thread = OpenThread(THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT, FALSE, GetCurrentThreadId());
    CloseHandle(CreateThread(nullptr, 0, wait_for_timer, nullptr, 0, nullptr));
  }
  LARGE_INTEGER due{};
  due.QuadPart = -static_cast<int64_t>(seconds * 1e7);  // from now, in steps of 100 ns
  if (seconds == 0) {
    CancelWaitableTimer(timer);
  } else {
    SetWaitableTimer(timer, &due, 0, nullptr, nullptr, FALSE);
  }
  errno = 0;
}

void set_processor_limit(double /*seconds*/) {}

}  // namespace ortintrospect::crash
