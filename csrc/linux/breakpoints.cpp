#include "breakpoints.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <thread>

#include "segments.h"
#include "virtual_memory.h"

namespace ortintrospect::breakpoints {
namespace {

#ifdef __aarch64__
using Instruction = uint32_t;
constexpr Instruction kTrap = 0xD4200000;  // brk #0
constexpr uintptr_t kPastTrap = 0;         // where the signal finds the program counter
auto& program_counter(ucontext_t* context) { return context->uc_mcontext.pc; }
#elif defined(__x86_64__)
using Instruction = uint8_t;
constexpr Instruction kTrap = 0xCC;  // int3
constexpr uintptr_t kPastTrap = 1;
auto& program_counter(ucontext_t* context) { return context->uc_mcontext.gregs[REG_RIP]; }
#else
using Instruction = uint8_t;
constexpr Instruction kTrap = 0;  // None is known, so no breakpoint is added.
constexpr uintptr_t kPastTrap = 0;
auto& program_counter(ucontext_t* context) { return context->uc_flags; }
#endif

struct Breakpoint {
  uintptr_t address;
  Instruction original;
  bool is_hit;

  bool operator<(const Breakpoint& other) const { return address < other.address; }
};

// It is never destroyed, because the library's code runs until the process ends.
struct Table {
  uintptr_t base = 0;
  std::vector<Segment> code;
  std::vector<Breakpoint> sorted;  // One that is hit stays, for another thread may have met it too.
  std::vector<uintptr_t> hits;     // It has room for all, so the handler does not allocate.
  struct sigaction earlier{};
}* table = nullptr;

// A lock that a signal handler can take.
class SpinLock {
 public:
  SpinLock() {
    while (is_held_.exchange(true)) std::this_thread::yield();
  }
  ~SpinLock() { is_held_ = false; }
  SpinLock(const SpinLock&) = delete;
  SpinLock& operator=(const SpinLock&) = delete;

 private:
  static inline std::atomic<bool> is_held_ = false;
};

[[gnu::no_sanitize("address")]] Instruction exchange(uintptr_t address, Instruction instruction) {
  auto* place = reinterpret_cast<Instruction*>(address);
  const Instruction before = __atomic_exchange_n(place, instruction, __ATOMIC_RELAXED);
  __builtin___clear_cache(reinterpret_cast<char*>(place), reinterpret_cast<char*>(place + 1));
  return before;
}

// False if there has never been one at that address.
bool remove(uintptr_t address) {
  const SpinLock lock;
  const auto found =
      std::lower_bound(table->sorted.begin(), table->sorted.end(), Breakpoint{address, 0, false});
  if (found == table->sorted.end() || found->address != address) return false;
  if (!found->is_hit) table->hits.push_back(address - table->base);
  found->is_hit = true;
  exchange(address, found->original);
  return true;
}

void on_trap(int number, siginfo_t* /*info*/, void* context) {
  auto& counter = program_counter(static_cast<ucontext_t*>(context));
  if (remove(counter - kPastTrap)) {
    counter -= kPastTrap;
    return;
  }
  sigaction(number, &table->earlier, nullptr);  // The trap is the library's own.
  static_cast<void>(std::raise(number));
}

bool prepare(const std::string& path) {
  const auto objects = loaded_objects();
  const auto library =
      std::find_if(objects.begin(), objects.end(), [&](const auto& each) { return each.is_file(path); });
  if (library == objects.end()) return false;
  std::vector<Segment> code;
  for (const auto& segment : library->segments) {
    if (!segment.executable) continue;
    const uintptr_t start = segment.start & ~(virtual_memory::page_size() - 1);
    const int everything = PROT_READ | PROT_WRITE | PROT_EXEC;
    // A breakpoint is removed while other threads run the code, so that must stay executable.
    // NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec)
    if (mprotect(reinterpret_cast<void*>(start), segment.end - start, everything) != 0) return false;
    code.push_back(segment);
  }
  table = new Table{library->base, code, {}, {}, {}};
  struct sigaction action{};
  action.sa_sigaction = on_trap;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
  sigfillset(&action.sa_mask);
  return sigaction(SIGTRAP, &action, &table->earlier) == 0;
}

}  // namespace

bool add(const std::string& path, const std::vector<uintptr_t>& addresses) {
  if (kTrap == 0 || (table == nullptr && !prepare(path))) return false;
  const SpinLock lock;
  const auto& known = table->sorted;
  std::vector<Breakpoint> added;
  for (const uintptr_t offset : addresses) {
    const uintptr_t address = table->base + offset;
    const auto holds = [=](const Segment& each) { return each.holds(address); };
    if (std::none_of(table->code.begin(), table->code.end(), holds)) continue;
    if (std::binary_search(known.begin(), known.end(), Breakpoint{address, 0, false})) continue;
    if (const Instruction original = exchange(address, kTrap); original != kTrap) {
      added.push_back({address, original, false});
    }
  }
  std::sort(added.begin(), added.end());
  std::vector<Breakpoint> all(known.size() + added.size());
  std::merge(known.begin(), known.end(), added.begin(), added.end(), all.begin());
  table->hits.reserve(all.size());
  table->sorted = std::move(all);
  return true;
}

std::vector<uintptr_t> take_hits() {
  if (table == nullptr) return {};
  const SpinLock lock;
  std::vector<uintptr_t> hits = table->hits;
  table->hits.clear();
  return hits;
}

}  // namespace ortintrospect::breakpoints
