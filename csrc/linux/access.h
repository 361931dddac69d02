// The calls that can change a file or reach the network, and whether a confined process may make one.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "confinement.h"

namespace ortintrospect::confinement {

enum class Effect : uint8_t {
  kNone,
  kOpen,        // a path, with flags in the next argument
  kOverwrite,   // a path, whether or not it exists
  kCreate,      // a path, unless it exists
  kRemove,      // a path, and not what it links to
  kReplace,     // the same, whether or not it exists
  kAlter,       // the mode, owner, times or attributes of a path or, without one, of a descriptor
  kDescriptor,  // it writes to one
  kConnect,     // a socket's address, with its length in the next argument
  kBind,        // the same
  kSend,        // a msghdr, which may hold an address
};

constexpr int kAbsent = -1;

// What a call does to one of its arguments.
struct Operand {
  Effect effect = Effect::kNone;
  int place = kAbsent;
  int folder = kAbsent;  // the place of the descriptor that a relative path starts from
};

// A function of the C library, a system call with the same arguments, or both.
struct Call {
  const char* name;
  int x86_64, aarch64;  // the system call's numbers
  Operand first, second{};

#ifdef __aarch64__
  [[nodiscard]] constexpr int number() const { return aarch64; }
#else
  [[nodiscard]] constexpr int number() const { return x86_64; }
#endif
};

inline constexpr std::array kCalls{
    Call{"open", 2, kAbsent, {Effect::kOpen, 0}},
    Call{"open64", kAbsent, kAbsent, {Effect::kOpen, 0}},
    Call{"__open_2", kAbsent, kAbsent, {Effect::kOpen, 0}},
    Call{"__open64_2", kAbsent, kAbsent, {Effect::kOpen, 0}},
    Call{"openat", 257, 56, {Effect::kOpen, 1, 0}},
    Call{"openat64", kAbsent, kAbsent, {Effect::kOpen, 1, 0}},
    Call{"__openat_2", kAbsent, kAbsent, {Effect::kOpen, 1, 0}},
    Call{"__openat64_2", kAbsent, kAbsent, {Effect::kOpen, 1, 0}},
    Call{"creat", 85, kAbsent, {Effect::kOverwrite, 0}},
    Call{"creat64", kAbsent, kAbsent, {Effect::kOverwrite, 0}},
    Call{"truncate", 76, 45, {Effect::kOverwrite, 0}},
    Call{"truncate64", kAbsent, kAbsent, {Effect::kOverwrite, 0}},

    Call{"mkdir", 83, kAbsent, {Effect::kCreate, 0}},
    Call{"mkdirat", 258, 34, {Effect::kCreate, 1, 0}},
    Call{"mknod", 133, kAbsent, {Effect::kCreate, 0}},
    Call{"mknodat", 259, 33, {Effect::kCreate, 1, 0}},
    Call{"mkfifo", kAbsent, kAbsent, {Effect::kCreate, 0}},
    Call{"mkstemp", kAbsent, kAbsent, {Effect::kCreate, 0}},
    Call{"mkstemp64", kAbsent, kAbsent, {Effect::kCreate, 0}},
    Call{"mkstemps", kAbsent, kAbsent, {Effect::kCreate, 0}},
    Call{"mkostemp", kAbsent, kAbsent, {Effect::kCreate, 0}},
    Call{"mkostemp64", kAbsent, kAbsent, {Effect::kCreate, 0}},
    Call{"symlink", 88, kAbsent, {Effect::kCreate, 1}},
    Call{"symlinkat", 266, 36, {Effect::kCreate, 2, 1}},
    // A second name for a file would let it be changed.
    Call{"link", 86, kAbsent, {Effect::kAlter, 0}, {Effect::kCreate, 1}},
    Call{"linkat", 265, 37, {Effect::kAlter, 1, 0}, {Effect::kCreate, 3, 2}},

    Call{"unlink", 87, kAbsent, {Effect::kRemove, 0}},
    Call{"unlinkat", 263, 35, {Effect::kRemove, 1, 0}},
    Call{"rmdir", 84, kAbsent, {Effect::kRemove, 0}},
    Call{"remove", kAbsent, kAbsent, {Effect::kRemove, 0}},
    Call{"rename", 82, kAbsent, {Effect::kRemove, 0}, {Effect::kReplace, 1}},
    Call{"renameat", 264, 38, {Effect::kRemove, 1, 0}, {Effect::kReplace, 3, 2}},
    Call{"renameat2", 316, 276, {Effect::kRemove, 1, 0}, {Effect::kReplace, 3, 2}},

    Call{"chmod", 90, kAbsent, {Effect::kAlter, 0}},
    Call{"fchmod", 91, 52, {Effect::kAlter, kAbsent, 0}},
    Call{"fchmodat", 268, 53, {Effect::kAlter, 1, 0}},
    Call{"fchmodat2", 452, 452, {Effect::kAlter, 1, 0}},
    Call{"chown", 92, kAbsent, {Effect::kAlter, 0}},
    Call{"lchown", 94, kAbsent, {Effect::kAlter, 0}},
    Call{"fchown", 93, 55, {Effect::kAlter, kAbsent, 0}},
    Call{"fchownat", 260, 54, {Effect::kAlter, 1, 0}},
    Call{"utime", 132, kAbsent, {Effect::kAlter, 0}},
    Call{"utimes", 235, kAbsent, {Effect::kAlter, 0}},
    Call{"utimensat", 280, 88, {Effect::kAlter, 1, 0}},
    Call{"futimens", kAbsent, kAbsent, {Effect::kAlter, kAbsent, 0}},
    Call{"setxattr", 188, 5, {Effect::kAlter, 0}},
    Call{"lsetxattr", 189, 6, {Effect::kAlter, 0}},
    Call{"fsetxattr", 190, 7, {Effect::kAlter, kAbsent, 0}},
    Call{"removexattr", 197, 14, {Effect::kAlter, 0}},
    Call{"lremovexattr", 198, 15, {Effect::kAlter, 0}},
    Call{"fremovexattr", 199, 16, {Effect::kAlter, kAbsent, 0}},

    Call{"write", 1, 64, {Effect::kDescriptor, 0}},
    Call{"writev", 20, 66, {Effect::kDescriptor, 0}},
    Call{"pwrite", 18, 68, {Effect::kDescriptor, 0}},
    Call{"pwrite64", kAbsent, kAbsent, {Effect::kDescriptor, 0}},
    Call{"pwritev", 296, 70, {Effect::kDescriptor, 0}},
    Call{"pwritev2", 328, 287, {Effect::kDescriptor, 0}},
    Call{"ftruncate", 77, 46, {Effect::kDescriptor, 0}},
    Call{"ftruncate64", kAbsent, kAbsent, {Effect::kDescriptor, 0}},
    Call{"fallocate", 285, 47, {Effect::kDescriptor, 0}},
    Call{"sendfile", 40, 71, {Effect::kDescriptor, 0}},
    Call{"copy_file_range", 326, 285, {Effect::kDescriptor, 2}},
    Call{"send", kAbsent, kAbsent, {Effect::kDescriptor, 0}},

    Call{"connect", 42, 203, {Effect::kConnect, 1}},
    Call{"bind", 49, 200, {Effect::kBind, 1}},
    Call{"sendto", 44, 206, {Effect::kDescriptor, 0}, {Effect::kConnect, 4}},
    Call{"sendmsg", 46, 211, {Effect::kDescriptor, 0}, {Effect::kSend, 1}},
    Call{"sendmmsg", 307, 269, {Effect::kDescriptor, 0}, {Effect::kSend, 1}},
};

using Arguments = std::array<uint64_t, 6>;
constexpr pid_t kThisThread = 0;

// Also notes which of the open descriptors lead out of the process, as to a log that a library has opened.
void set_permissions(Permissions permissions, int first_own, int last_own);
const Permissions& permissions();
std::vector<int> outward_descriptors();

// Whether `thread` may make the call, or the system call. It may be a thread of a child process.
bool allows(pid_t thread, const Call& call, const Arguments& arguments) noexcept;
bool allows(pid_t thread, int number, const Arguments& arguments) noexcept;

// Where the kernel does not report a process's calls: refuse them in the C library's place.
void guard_imports();

}  // namespace ortintrospect::confinement
