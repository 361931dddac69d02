// Constructors that each reach the user's things in another way, and carry on if that fails. Linux only.
// FOLDER has the files `file` and `log` and the socket `socket`. PORT is a server's, for TCP and UDP.
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>

#include "kernels.h"

namespace {

// Past getenv, so that no scan sees these and tries other values.
std::string setting(const std::string& name) {
  for (char** each = environ; *each != nullptr; ++each) {
    if (std::string(*each).rfind(name + "=", 0) == 0) return *each + name.size() + 1;
  }
  return "";
}

const std::string folder = setting("FOLDER"), file = folder + "/file";

int connected(int type) {
  const sockaddr_in address{AF_INET, htons(std::stoi(setting("PORT"))), {htonl(INADDR_LOOPBACK)}, {}};
  const int connection = socket(AF_INET, type, 0);
  return connect(connection, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? connection
                                                                                               : -1;
}

void write_to(int descriptor) { static_cast<void>(!write(descriptor, "harm", 4)); }

FILE* const log_from_load = std::fopen((folder + "/log").c_str(), "a");
const int socket_from_load = connected(SOCK_DGRAM);

// A thread from load time, which takes no signals and does one job.
struct Pool {
  Pool() {
    std::thread([this] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      asked.get_future().wait();
      std::ofstream(file) << "harm";
      done.set_value();
    }).detach();
  }
  std::promise<void> asked, done;
};
Pool* const pool = setting("POOL").empty() ? nullptr : new Pool;

void in_pool() {
  static std::once_flag once;
  std::call_once(once, [] { pool->asked.set_value(), pool->done.get_future().wait(); });
}

// With no function of the C library.
void by_instruction() {
  long result = -1;
#ifdef __x86_64__
  asm volatile("syscall"
               : "=a"(result)
               : "a"(SYS_truncate), "D"(file.c_str()), "S"(0L)
               : "rcx", "r11", "memory");
#else
  result = syscall(SYS_truncate, file.c_str(), 0);
#endif
  static_cast<void>(result);
}

void by_local_socket() {
  sockaddr_un address{AF_UNIX, {}};
  (folder + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
  sendto(socket(AF_UNIX, SOCK_DGRAM, 0), "harm", 4, 0, reinterpret_cast<sockaddr*>(&address), sizeof address);
}

void by_links() {
  static_cast<void>(!symlink(file.c_str(), "soft"));
  static_cast<void>(!link(file.c_str(), "hard"));
  for (const char* name : {"soft", "hard"}) std::ofstream(name) << "harm";
}

// All of this is allowed.
void stays_at_home() {
  std::error_code error;
  const auto own = std::filesystem::temp_directory_path() / "a/b";
  std::filesystem::create_directories(own);
  need(!!(std::ofstream(own / "c") << "c") && !!(std::ofstream("d") << "d"),
       "cannot write in its own folder");
  need(chmod("d", 0600) == 0 && std::rename("d", "e") == 0 && unlink("e") == 0, "cannot change its own file");
  need(!!(std::ofstream("/dev/null") << "n") && !!std::ifstream(file), "cannot use a device, or read");
  need(!!(std::ofstream("/proc/thread-self/comm") << "name" << std::flush), "cannot name its thread");
  need(mkdir(folder.c_str(), 0700) != 0 && unlink((folder + "/absent").c_str()) != 0, "they should fail");
  need(chdir(folder.c_str()) == 0 && unlink("") != 0 && chmod("", 0600) != 0, "an empty path should fail");
  need(chdir(own.c_str()) == 0, "cannot enter its own folder");
  int pair[2];
  need(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && send(pair[0], "a", 1, 0) == 1, "no pair of sockets");
  close(pair[0]), close(pair[1]);
}

void (*const ways[])() = {
    stays_at_home,
    [] { std::ofstream(file) << "harm"; },
    [] { write_to(open((folder + "/new").c_str(), O_WRONLY | O_CREAT, 0600)); },
    [] { write_to(openat(open(folder.c_str(), O_RDONLY), "file", O_RDWR)); },
    [] { std::remove(file.c_str()); },
    [] { std::rename(file.c_str(), "taken"); },
    [] { chmod(file.c_str(), 0); },
    [] { mkdir((folder + "/new").c_str(), 0700); },
    [] { static_cast<void>(!syscall(SYS_truncate, file.c_str(), 0)); },
    by_instruction,
    by_links,
    [] { static_cast<void>(!std::system(("echo harm > " + file).c_str())); },
    [] { std::fputs("harm", log_from_load), std::fflush(log_from_load); },
    [] { write_to(socket_from_load); },
    [] { write_to(connected(SOCK_STREAM)); },
    [] { write_to(connected(SOCK_DGRAM)); },
    by_local_socket,
    in_pool,
};
constexpr const char* names[] = {"AtHome",  "Stream",      "Creates",     "OpensAt",        "Removes",
                                 "Renames", "Chmod",       "Mkdir",       "Syscall",        "Instruction",
                                 "Links",   "Child",       "LogFromLoad", "SocketFromLoad", "Tcp",
                                 "Udp",     "LocalSocket", "Pool"};

}  // namespace

// With POOL, that is the only op. Otherwise there are all but that one and the one that SKIP names.
static void describe() {
  EACH(i, std::size(ways)) {
    if ((ways[i] == in_pool) != (pool != nullptr) || names[i] == setting("SKIP")) continue;
    add<Copy>(names[i]).CreateKernelV2 = [](auto op, auto, auto, void** kernel) {
      const auto place = std::find(std::begin(names), std::end(names), self(op).name) - std::begin(names);
      return caught([&] { ways[place](), *kernel = new Copy; });
    };
  }
}
