#include "linux/access.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <memory>
#include <optional>
#include <set>
#include <stdexcept>

#include "heap.h"
#include "journal.h"
#include "linux/descriptor.h"

namespace ortintrospect::confinement {
namespace {

// The shared memory of OpenMP, of named semaphores and of GPU drivers, and the sockets of those drivers.
constexpr std::array kOfRuntimes{"/dev/shm/__KMP_", "/dev/shm/sem.", "/dev/shm/cuda", "/dev/shm/nccl",
                                 "/dev/shm/hsakmt", "/dev/shm/rocm", "/run/nvidia-",  "/tmp/nvidia-mps/"};
// The C library asks these about users and hosts, and logs to them. It does as well without.
constexpr std::array kSystemServices{"/run/nscd/", "/run/systemd/", "/var/lib/sss/", "/dev/log"};

constexpr uint64_t kWritingFlags = O_ACCMODE | O_TRUNC;

struct Refusal {
  const char* kind;  // write, network or program. Null: it goes unreported.
  std::string target;
};
using Verdict = std::optional<Refusal>;

struct File {
  std::string path;  // without links. It is not absolute for a pipe or a socket that has no name.
  struct stat status;
};

struct Outward {
  int descriptor;
  struct stat status;
  Refusal refusal;
};

// Never freed: other threads may call us while the process ends.
struct State {
  Permissions permissions;
  std::vector<Outward> outward;
};
State* state = nullptr;

bool starts_with(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

template <size_t count>
bool starts_with_any(std::string_view text, const std::array<const char*, count>& starts) {
  return std::any_of(starts.begin(), starts.end(), [&](const char* each) { return starts_with(text, each); });
}

std::string proc_folder(pid_t thread) {
  return thread == kThisThread ? "/proc/thread-self" : "/proc/" + std::to_string(thread);
}

std::string descriptor_path(pid_t thread, int descriptor) {
  return proc_folder(thread) + (descriptor == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(descriptor));
}

// The kernel follows the path, so that links and `..` mean what they do to the call.
std::optional<File> find(const std::string& path, bool follows) {
  const Descriptor opened(open(path.c_str(), O_PATH | O_CLOEXEC | (follows ? 0 : O_NOFOLLOW)));
  File file{std::string(PATH_MAX, '\0'), {}};
  if (fstat(opened.number(), &file.status) != 0) return std::nullopt;
  const auto length =
      readlink(descriptor_path(kThisThread, opened.number()).c_str(), file.path.data(), PATH_MAX);
  file.path.resize(std::max<ssize_t>(length, 0));
  return file;
}

bool is_writable(const std::string& path) {
  const auto holds_it = [&](const std::string& folder) {
    return folder == "/" || starts_with(path + "/", folder + "/");
  };
  const auto& folders = state->permissions.folders;
  return std::any_of(folders.begin(), folders.end(), holds_it) || starts_with_any(path, kOfRuntimes);
}

// A GPU driver names its threads through /proc.
bool is_process_setting(std::string_view path) {
  constexpr std::string_view kProc = "/proc/";
  return starts_with(path, kProc) && path.find_first_of("123456789") == kProc.size();
}

Verdict judge_existing(const File& file, bool is_content) {
  const bool has_name = starts_with(file.path, "/") && file.status.st_nlink != 0;
  const bool is_device = S_ISCHR(file.status.st_mode) || is_process_setting(file.path);
  if (!has_name || is_writable(file.path) || (is_content && is_device)) return std::nullopt;
  return Refusal{"write", file.path};
}

// Without its folder the call fails by itself.
Verdict judge_new(std::string path) {
  path.erase(path.find_last_not_of('/') + 1);
  const size_t slash = path.rfind('/');
  const auto folder = slash == std::string::npos ? std::nullopt : find(path.substr(0, slash + 1), true);
  if (!folder) return std::nullopt;
  const std::string created = (folder->path == "/" ? "" : folder->path) + path.substr(slash);
  if (is_writable(created) || is_process_setting(created)) return std::nullopt;
  return Refusal{"write", created};
}

// A call that would change nothing, such as mkdir of a folder that exists, is left to the kernel.
Verdict judge_path(const std::string& path, Effect effect, uint64_t flags) {
  const bool opens = effect == Effect::kOpen || effect == Effect::kOverwrite;
  if (effect == Effect::kOverwrite) flags = O_WRONLY | O_CREAT;
  const bool creates =
      opens ? (flags & O_CREAT) != 0 : effect == Effect::kCreate || effect == Effect::kReplace;
  const bool is_exclusive = creates && (flags & O_EXCL) != 0;
  const bool changes = opens ? (flags & kWritingFlags) != 0 && !is_exclusive : effect != Effect::kCreate;
  if (!creates && !changes) return std::nullopt;
  if (const auto file = find(path, opens || effect == Effect::kAlter)) {
    return changes ? judge_existing(*file, opens) : std::nullopt;
  }
  return creates ? judge_new(path) : std::nullopt;
}

// One thread's call, whose arguments may point into another process.
class Judge {
 public:
  Judge(pid_t thread, const Arguments& arguments) : thread_(thread), arguments_(arguments) {}

  [[nodiscard]] Verdict of(const Operand& operand) const {
    const uint64_t argument = operand.place == kAbsent ? 0 : arguments_.at(operand.place);
    switch (operand.effect) {
      case Effect::kNone:
        return std::nullopt;
      case Effect::kDescriptor:
        return of_descriptor(static_cast<int>(argument));
      case Effect::kConnect:
      case Effect::kBind:
        return of_address(read(argument, socket_size(operand)), operand.effect == Effect::kBind);
      case Effect::kSend: {
        msghdr message{};
        read(argument, sizeof message).copy(reinterpret_cast<char*>(&message), sizeof message);
        const size_t size = std::min<size_t>(message.msg_namelen, sizeof(sockaddr_storage));
        return of_address(read(reinterpret_cast<uint64_t>(message.msg_name), size), false);
      }
      default:
        const int folder =
            operand.folder == kAbsent ? AT_FDCWD : static_cast<int>(arguments_.at(operand.folder));
        const uint64_t flags = operand.effect == Effect::kOpen ? arguments_.at(operand.place + 1) : 0;
        const std::string path = read_text(argument);
        // An empty path fails by itself, unless it stands for a descriptor. CUDA's driver unlinks one.
        const bool may_be_descriptor = operand.effect == Effect::kAlter
                                           ? operand.folder != kAbsent
                                           : operand.effect == Effect::kOpen && folder != AT_FDCWD;
        if (path.empty() && !may_be_descriptor) return std::nullopt;
        return judge_path(from_folder(folder, path), operand.effect, flags);
    }
  }

  // `address` holds the bytes of a sockaddr.
  [[nodiscard]] Verdict of_address(const std::string& address, bool binds) const {
    sockaddr_storage storage{};
    address.copy(reinterpret_cast<char*>(&storage), sizeof storage);
    const auto family = storage.ss_family;
    if (state->permissions.network || family == AF_UNSPEC || family == AF_NETLINK) return std::nullopt;
    if (family != AF_UNIX) return Refusal{"network", host_and_port(storage)};
    const std::string name = address.substr(std::min(address.size(), offsetof(sockaddr_un, sun_path)));
    if (name.empty()) return std::nullopt;
    if (name.front() == '\0') {  // An abstract name. CUDA's driver listens on one.
      return binds ? std::nullopt : Verdict(Refusal{"network", "@" + name.substr(1)});
    }
    const std::string path = from_folder(AT_FDCWD, name.substr(0, name.find('\0')));
    if (binds) return judge_path(path, Effect::kCreate, 0);
    const auto file = find(path, true);
    if (!file || is_writable(file->path)) return std::nullopt;
    return Refusal{starts_with_any(file->path, kSystemServices) ? nullptr : "network", file->path};
  }

 private:
  static std::string host_and_port(const sockaddr_storage& address) {
    std::array<char, NI_MAXHOST> host{};
    std::array<char, NI_MAXSERV> port{};
    const int error = getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, host.data(),
                                  host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
    if (error != 0) return "a socket of the family " + std::to_string(address.ss_family);
    return std::string(host.data()) + " port " + port.data();
  }

  [[nodiscard]] size_t socket_size(const Operand& operand) const {
    return std::min<size_t>(static_cast<socklen_t>(arguments_.at(operand.place + 1)),
                            sizeof(sockaddr_storage));
  }

  [[nodiscard]] std::string from_folder(int folder, const std::string& path) const {
    if (starts_with(path, "/")) return path;
    return descriptor_path(thread_, folder) + (path.empty() ? "" : "/" + path);
  }

  // The number may have been closed and used again since.
  [[nodiscard]] Verdict of_descriptor(int descriptor) const {
    for (const auto& each : state->outward) {
      struct stat now{};
      if (each.descriptor != descriptor || stat(descriptor_path(thread_, descriptor).c_str(), &now) != 0)
        continue;
      if (now.st_dev == each.status.st_dev && now.st_ino == each.status.st_ino) return each.refusal;
    }
    return std::nullopt;
  }

  // As much as can be read there. Throws if the process does not let us look.
  [[nodiscard]] std::string read(uint64_t address, size_t size) const {
    if (address == 0) return "";
    if (thread_ == kThisThread) return {reinterpret_cast<const char*>(address), size};
    const Descriptor memory(open((proc_folder(thread_) + "/mem").c_str(), O_RDONLY | O_CLOEXEC));
    if (memory.number() < 0) throw std::runtime_error("its memory cannot be read");
    std::string bytes(size, '\0');
    bytes.resize(
        std::max<ssize_t>(pread(memory.number(), bytes.data(), size, static_cast<off_t>(address)), 0));
    return bytes;
  }

  [[nodiscard]] std::string read_text(uint64_t address) const {
    if (thread_ == kThisThread && address != 0) return reinterpret_cast<const char*>(address);
    const std::string bytes = read(address, PATH_MAX);
    return bytes.substr(0, bytes.find('\0'));
  }

  pid_t thread_;
  const Arguments& arguments_;
};

std::vector<int> open_descriptors() {
  std::vector<int> found;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir("/proc/self/fd"), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    if (entry->d_name[0] != '.') found.push_back(std::stoi(entry->d_name));
  }
  return found;
}

ino_t inode_of(int descriptor) noexcept {
  struct stat status{};
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

// A library may keep a copy of the stderr that it was loaded with, which a fork replaces.
const ino_t first_output = inode_of(STDERR_FILENO);

// `inner_pipes` are those that this process reads itself, or that lead to the host.
Verdict judge_descriptor(int descriptor, const struct stat& status, const std::set<ino_t>& inner_pipes) {
  if (S_ISSOCK(status.st_mode)) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return std::nullopt;
    return Judge(kThisThread, {}).of_address({reinterpret_cast<const char*>(&peer), size}, false);
  }
  if (S_ISFIFO(status.st_mode)) {
    if (state->permissions.programs || inner_pipes.count(status.st_ino) != 0) return std::nullopt;
    return Refusal{"program", "one that was started at load"};
  }
  return judge_path(descriptor_path(kThisThread, descriptor), Effect::kOpen, O_WRONLY);
}

}  // namespace

void set_permissions(Permissions permissions, int first_own, int last_own) {
  state = new State{std::move(permissions), {}};
  std::set<ino_t> inner_pipes{first_output, inode_of(STDERR_FILENO)};
  std::vector<int> writable;
  for (const int descriptor : open_descriptors()) {
    const bool is_own = descriptor >= first_own && descriptor <= last_own;
    if (is_own || (static_cast<uint64_t>(fcntl(descriptor, F_GETFL)) & kWritingFlags) == 0) {
      inner_pipes.insert(inode_of(descriptor));
    } else {
      writable.push_back(descriptor);
    }
  }
  for (const int descriptor : writable) {
    struct stat status{};
    if (fstat(descriptor, &status) != 0) continue;
    if (auto refusal = judge_descriptor(descriptor, status, inner_pipes)) {
      state->outward.push_back({descriptor, status, std::move(*refusal)});
    }
  }
}

const Permissions& permissions() { return state->permissions; }

std::vector<int> outward_descriptors() {
  std::vector<int> found;
  found.reserve(state->outward.size());
  for (const auto& each : state->outward) found.push_back(each.descriptor);
  return found;
}

bool allows(pid_t thread, const Call& call, const Arguments& arguments) noexcept {
  const heap::Scope ours(heap::Mode::kOff);
  try {
    const Judge judge(thread, arguments);
    Verdict refusal = judge.of(call.first);
    if (!refusal) refusal = judge.of(call.second);
    if (refusal && refusal->kind != nullptr) journal::note("blocked", refusal->target, refusal->kind);
    return !refusal;
  } catch (const std::exception&) {  // We are out of memory, or the caller is a program that hides its own.
    journal::note("blocked", "one whose calls cannot be read", "program");
    return false;
  }
}

bool allows(pid_t thread, int number, const Arguments& arguments) noexcept {
  const auto* call =
      std::find_if(kCalls.begin(), kCalls.end(), [=](const Call& each) { return each.number() == number; });
  return call == kCalls.end() || allows(thread, *call, arguments);
}

}  // namespace ortintrospect::confinement
