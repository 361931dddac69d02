// Constructors that misbehave in the ways of Windows, or take a default from the machine. WITH chooses some.
#include <windows.h>

#include <cassert>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <thread>

#include "simple_op.h"

namespace {

template <void (*misbehave)()>
struct Unruly {
  explicit Unruly(Info info) {
    if (!info.read("trigger", trigger)) misbehave();
    after = info.get<int64_t>("after", 7);
  }
  int64_t trigger = 0, after;
};

[[maybe_unused]] int recurse(volatile int depth) { return depth < 0 ? 0 : recurse(depth + 1) + depth; }

void throws() { throw 42; }
void segfaults() { *static_cast<volatile int*>(nullptr) = 1; }
void overflows() { recurse(0); }
void aborts() { std::abort(); }
void exits() { std::exit(-1); }
void hangs() { Sleep(INFINITE); }
void allocates() {
  for (;;) std::memset(*new char*(new char[1 << 26]), 1, 4096);
}
void floods() {
  for (int i = 0; i < 40000; ++i) std::puts("a line that nobody wants to read, over and over again");
}

struct FromTheMachine {
  explicit FromTheMachine(Info info)
      : threads(info.get<int64_t>("threads", std::thread::hardware_concurrency())),
        day(info.get<int64_t>("day", kDayOfLoading)),
        process(info.get<int64_t>("process", GetCurrentProcessId())),
        fixed(info.get<int64_t>("fixed", 12)) {}
  static inline const int64_t kDayOfLoading = std::time(nullptr) / 86400;
  int64_t threads, day, process, fixed;
};

// These numbers lie as the fields of an empty std::string of MSVC do.
struct LikeAString {
  explicit LikeAString(Info info)
      : first(info.get<int64_t>("first", 4096)),
        second(info.get<int64_t>("second", 0)),
        length(info.get<int64_t>("length", 0)),
        capacity(info.get<int64_t>("capacity", 15)) {}
  int64_t first, second, length, capacity;
};

// As a C runtime does that is linked into the library. The heap of Windows varies the offset, unlike Wine's.
struct AlignedByHand {
  explicit AlignedByHand(Info info) : size(info.get<int64_t>("size", 5)) {}
  static void* operator new(size_t size) {
    static size_t calls = 0;
    auto* block = static_cast<char*>(std::malloc(size + 71));
    char* memory = block + (16 * (1 + (calls++ % 3)));
    std::memcpy(memory - sizeof block, &block, sizeof block);
    return memory;
  }
  static void operator delete(void* memory) { std::free(static_cast<void**>(memory)[-1]); }
  int64_t size;
};

// Starts a program that would run for ten minutes, and holds the file that HELD names open meanwhile.
void start_a_program() {
  SECURITY_ATTRIBUTES inherited{sizeof inherited, nullptr, TRUE};
  CreateFileW(_wgetenv(L"HELD"), GENERIC_WRITE, 0, &inherited, CREATE_ALWAYS, 0, nullptr);
  wchar_t python[MAX_PATH], command[] = L"python -c \"import time; time.sleep(600)\"";
  GetModuleFileNameW(nullptr, python, MAX_PATH);
  STARTUPINFOW startup{sizeof startup};
  PROCESS_INFORMATION process;
  if (!CreateProcessW(python, command, nullptr, nullptr, TRUE, DETACHED_PROCESS, nullptr, nullptr, &startup,
                      &process)) {
    std::abort();
  }
}

}  // namespace

std::vector<OrtCustomOp*> ops() {
  const std::string with = std::getenv("WITH");
  if (with.find("program") != std::string::npos) start_a_program();
  if (with.find("hang") != std::string::npos) hangs();
  if (with == "segfault") segfaults();
  if (with == "overflow") overflows();
  if (with == "abort") aborts();
  if (with == "assert") assert(with.empty());
  if (with == "exit") exits();
  if (with == "throw") throw std::out_of_range("naïve");
  if (with != "unruly") {
    return {make<FromTheMachine>("FromTheMachine"), make<LikeAString>("LikeAString"),
            make<AlignedByHand>("AlignedByHand")};
  }
  return {make<Unruly<throws>>("Throws"), make<Unruly<segfaults>>("Segfaults"), make<Unruly<hangs>>("Hangs"),
          make<Unruly<allocates>>("Allocates"), make<Unruly<floods>>("Floods")};
}
