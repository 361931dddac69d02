// Landlock refuses the writes. It cannot say what it refused, and before its 8th version it binds only one
// thread. So a seccomp filter, which binds them all, first passes each call of `kCalls` to a thread of ours
// that judges it and writes the journal. Neither needs root.
#include "confinement.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <future>
#include <thread>

#include "linux/access.h"
#include "linux/descriptor.h"

// The kernel's numbers and structs are spelt out, because the headers at hand may be older than the kernel.
namespace ortintrospect::confinement {
namespace {

namespace landlock {

constexpr long kCreateRuleset = 444, kAddRule = 445, kRestrictSelf = 446;
constexpr uint64_t kWriteFile = 1U << 1U, kRemoveAndMake = 0x1FFU << 4U, kRefer = 1U << 13U,
                   kTruncate = 1U << 14U;
constexpr uint64_t kBindAndConnectTcp = 3, kSignals = 2;
constexpr unsigned kAskVersion = 1, kPathBeneath = 1, kAllThreads = 1U << 3U;

struct Ruleset {
  uint64_t files, network, scopes;
};

struct [[gnu::packed]] PathBeneath {
  uint64_t allowed;
  int32_t folder;
};

void allow(const Descriptor& ruleset, const std::string& path, uint64_t rights) {
  const Descriptor folder(open(path.c_str(), O_PATH | O_CLOEXEC));
  const PathBeneath rule{rights, folder.number()};
  syscall(kAddRule, ruleset.number(), kPathBeneath, &rule, 0);
}

// Does nothing where the kernel lacks Landlock. It must allow all that access.cpp does.
void apply() {
  const long version = syscall(kCreateRuleset, nullptr, 0, kAskVersion);
  if (version < 1) return;
  const uint64_t content = kWriteFile | (version >= 3 ? kTruncate : 0);
  const Ruleset handled{content | kRemoveAndMake | (version >= 2 ? kRefer : 0),
                        version >= 4 && !permissions().network ? kBindAndConnectTcp : 0,
                        version >= 6 ? kSignals : 0};
  const Descriptor ruleset(syscall(kCreateRuleset, &handled, sizeof handled, 0));
  for (const auto& folder : permissions().folders) allow(ruleset, folder, handled.files);
  allow(ruleset, "/dev/shm", handled.files);
  allow(ruleset, "/dev", content);
  allow(ruleset, "/proc", content);
  syscall(kRestrictSelf, ruleset.number(), version >= 8 ? kAllThreads : 0);
}

}  // namespace landlock

namespace seccomp {

#ifdef __aarch64__
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#endif
constexpr uint32_t kNotify = 0x7FC00000U, kContinue = 1;
// For all threads, without slowing speculation, with a listener, and with an errno if a thread cannot follow.
constexpr unsigned kFlags = 1U | 4U | 8U | 16U;
// io_uring_setup and openat2 keep their operands out of a filter's sight. Their users do without them.
constexpr std::array kHidingCalls{425U, 437U};

struct Notification {
  uint64_t id;
  uint32_t thread, flags;
  seccomp_data call;
};

struct Response {
  uint64_t id;
  int64_t value;
  int32_t error;
  uint32_t flags;
};

constexpr auto kReceive = _IOWR('!', 0, Notification);
constexpr auto kSend = _IOWR('!', 1, Response);

class Filter {
 public:
  Filter() {
    load(offsetof(seccomp_data, arch));
    steps_.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, kArchitecture});
    give(SECCOMP_RET_ALLOW);
    load(offsetof(seccomp_data, nr));
    for (const uint32_t number : kHidingCalls) give_if(BPF_JEQ, number, SECCOMP_RET_ERRNO | ENOSYS);
    for (const auto& call : kCalls) {
      if (call.number() != kAbsent) add(call);
    }
    give(SECCOMP_RET_ALLOW);
  }

  // Gives the listener, or -1 before Linux 5.7 and under a filter that has one already.
  long install() {
    const sock_fprog program{static_cast<uint16_t>(steps_.size()), steps_.data()};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags, &program);
  }

 private:
  // Reading a file, and writing to one that was opened under confinement, need no judging.
  void add(const Call& call) {
    const bool opens = call.first.effect == Effect::kOpen;
    if (!opens && (call.first.effect != Effect::kDescriptor || call.second.effect != Effect::kNone)) {
      give_if(BPF_JEQ, call.number(), kNotify);
      return;
    }
    steps_.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, static_cast<uint32_t>(call.number())});
    const size_t skip = steps_.size();
    steps_.push_back({BPF_JMP | BPF_JA, 0, 0, 0});
    load(offsetof(seccomp_data, args) + (sizeof(uint64_t) * (call.first.place + (opens ? 1 : 0))));
    if (opens) {
      give_if(BPF_JSET, O_ACCMODE | O_CREAT | O_TRUNC, kNotify);
    } else {
      for (const int descriptor : outward_descriptors()) give_if(BPF_JEQ, descriptor, kNotify);
    }
    give(SECCOMP_RET_ALLOW);
    steps_[skip].k = steps_.size() - skip - 1;
  }

  void load(uint32_t offset) { steps_.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, offset}); }

  void give(uint32_t action) { steps_.push_back({BPF_RET | BPF_K, 0, 0, action}); }

  void give_if(uint16_t test, uint32_t value, uint32_t action) {
    steps_.push_back({static_cast<uint16_t>(BPF_JMP | test | BPF_K), 0, 1, value});
    give(action);
  }

  std::vector<sock_filter> steps_;
};

// Answers each call that the filter passes on, for as long as the listener works.
void serve(const Descriptor& listener) {
  while (true) {
    Notification notification{};
    if (ioctl(listener.number(), kReceive, &notification) != 0) {
      if (errno == EINTR || errno == ENOENT) continue;  // The caller has died, or a signal has called it off.
      return;
    }
    Arguments arguments{};
    std::copy_n(notification.call.args, arguments.size(), arguments.begin());
    const bool is_allowed = allows(static_cast<pid_t>(notification.thread), notification.call.nr, arguments);
    Response response{notification.id, 0, is_allowed ? 0 : -EACCES, is_allowed ? kContinue : 0};
    ioctl(listener.number(), kSend, &response);
  }
}

}  // namespace seccomp

struct Supervisor {
  int thread = 0;  // if it has descriptors of its own
  bool is_listening = false;
};

// The thread gets its own table of descriptors, so that a library which closes them all spares its copies.
[[noreturn]] void supervise(std::promise<Supervisor> started, int first_own, int last_own) {
  constexpr long kCloseRange = 436;
  constexpr unsigned kUnshare = 2;
  sigset_t all{};
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  const bool has_own_table = syscall(kCloseRange, 0, first_own - 1, kUnshare) == 0;
  if (has_own_table) syscall(kCloseRange, last_own + 1, ~0U, 0);
  {
    const Descriptor listener(seccomp::Filter().install());
    started.set_value({has_own_table ? static_cast<int>(syscall(SYS_gettid)) : 0, listener.number() >= 0});
    if (listener.number() >= 0) seccomp::serve(listener);
  }
  while (true) pause();
}

Supervisor start_supervisor(int first_own, int last_own) {
  std::promise<Supervisor> started;
  auto result = started.get_future();
  try {
    std::thread(supervise, std::move(started), first_own, last_own).detach();
  } catch (const std::system_error&) {  // The system has no thread to spare.
    return {};
  }
  return result.get();
}

}  // namespace

int apply(const Permissions& permissions, int first_own, int last_own) {
  set_permissions(permissions, first_own, last_own);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  landlock::apply();
  const Supervisor supervisor = start_supervisor(first_own, last_own);
  if (!supervisor.is_listening) guard_imports();
  return supervisor.thread;
}

}  // namespace ortintrospect::confinement
