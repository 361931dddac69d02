// Confinement where the kernel does not pass calls on: each object's calls of the C library come here first.
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "journal.h"
#include "linux/access.h"
#include "linux/descriptor.h"
#include "lookups.h"

namespace ortintrospect::confinement {
namespace {

// All these functions take and return only integers and pointers, so one signature serves.
using Word = uint64_t;
using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word);

constexpr Word kFailed = ~Word{0};

// A function of the C library that does its work through calls within that library, which we cannot redirect.
struct Wrapper {
  const char* name;
  bool (*is_allowed)(const Arguments& arguments, Word last);
  Word failure;
};

bool may_open_stream(const Arguments& arguments, Word /*last*/) {
  const bool writes = std::strpbrk(reinterpret_cast<const char*>(arguments[1]), "wa+") != nullptr;
  const Call opening{"", kAbsent, kAbsent, {Effect::kOverwrite, 0}};
  return !writes || arguments[0] == 0 || allows(kThisThread, opening, arguments);
}

bool may_create(const Arguments& arguments, Word /*last*/) {
  return allows(kThisThread, Call{"", kAbsent, kAbsent, {Effect::kCreate, 0}}, arguments);
}

bool may_call(const Arguments& a, Word last) {
  return allows(kThisThread, static_cast<int>(a[0]), {a[1], a[2], a[3], a[4], a[5], last});
}

bool is_permitted(bool permission, const char* kind, Word name) {
  if (!permission) journal::note("blocked", name == 0 ? "" : reinterpret_cast<const char*>(name), kind);
  return permission;
}

bool may_look_up_host(const Arguments& arguments, Word /*last*/) {
  return is_permitted(permissions().network, "network", arguments[0]);
}

// A new program would have none of these guards.
template <size_t place>
bool may_start(const Arguments& arguments, Word /*last*/) {
  return is_permitted(permissions().programs, "program", arguments[place]);
}

constexpr std::array kWrappers{
    Wrapper{"fopen", may_open_stream, 0},
    Wrapper{"fopen64", may_open_stream, 0},
    Wrapper{"freopen", may_open_stream, 0},
    Wrapper{"freopen64", may_open_stream, 0},
    Wrapper{"mkdtemp", may_create, 0},
    Wrapper{"syscall", may_call, kFailed},
    Wrapper{"getaddrinfo", may_look_up_host, static_cast<Word>(EAI_SYSTEM)},
    Wrapper{"gethostbyname", may_look_up_host, 0},
    Wrapper{"gethostbyname2", may_look_up_host, 0},
    Wrapper{"system", may_start<0>, kFailed},
    Wrapper{"popen", may_start<0>, 0},
    Wrapper{"posix_spawn", may_start<1>, EACCES},
    Wrapper{"posix_spawnp", may_start<1>, EACCES},
    Wrapper{"execl", may_start<0>, kFailed},
    Wrapper{"execle", may_start<0>, kFailed},
    Wrapper{"execlp", may_start<0>, kFailed},
    Wrapper{"execv", may_start<0>, kFailed},
    Wrapper{"execve", may_start<0>, kFailed},
    Wrapper{"execvp", may_start<0>, kFailed},
    Wrapper{"execvpe", may_start<0>, kFailed},
};

constexpr size_t kGuarded = kCalls.size() + kWrappers.size();
std::array<Function, kGuarded> real_functions;

// Never freed: other threads may load objects while the process ends.
Replacements* guards = nullptr;

template <size_t index>
Word guard(Word a, Word b, Word c, Word d, Word e, Word f, Word last) {
  const Arguments arguments{a, b, c, d, e, f};
  const int earlier_error = errno;
  bool is_allowed = false;
  Word failure = kFailed;
  if constexpr (index < kCalls.size()) {
    is_allowed = allows(kThisThread, kCalls[index], arguments);
  } else {
    is_allowed = kWrappers[index - kCalls.size()].is_allowed(arguments, last);
    failure = kWrappers[index - kCalls.size()].failure;
  }
  errno = is_allowed ? earlier_error : EACCES;
  return is_allowed ? real_functions[index](a, b, c, d, e, f, last) : failure;
}

template <size_t... indices>
constexpr std::array<Function, kGuarded> all_guards(std::index_sequence<indices...> /*all*/) {
  return {guard<indices>...};
}

// A stream that was opened at load writes past our guards. It can still be read.
void make_files_read_only() {
  for (const int descriptor : outward_descriptors()) {
    struct stat status{};
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) continue;
    const Descriptor reading(open(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), O_RDONLY));
    lseek(reading.number(), lseek(descriptor, 0, SEEK_CUR), SEEK_SET);
    dup2(reading.number(), descriptor);
  }
}

}  // namespace

void guard_imports() {
  const Replacements noting = lookups::replacements();
  const auto functions = all_guards(std::make_index_sequence<kGuarded>());
  guards = new Replacements;
  for (size_t i = 0; i < kGuarded; ++i) {
    const char* name = i < kCalls.size() ? kCalls[i].name : kWrappers[i - kCalls.size()].name;
    void* real = noting.count(name) != 0 ? noting.at(name) : dlsym(RTLD_DEFAULT, name);
    real_functions[i] = reinterpret_cast<Function>(real);
    // A guard cannot pass on a list of any length, as that of execl.
    const bool is_pointless = permissions().programs && std::string_view(name).substr(0, 4) == "exec";
    if (real != nullptr && !is_pointless) (*guards)[name] = untyped(functions[i]);
  }
  make_files_read_only();
  redirect_everywhere(*guards);
}

void hook(const LoadedObject& object) {
  if (guards != nullptr) object.redirect(*guards);
}

}  // namespace ortintrospect::confinement
