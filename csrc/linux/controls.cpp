#include "controls.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>
#include <locale>

namespace ortintrospect::controls {
namespace {

rlimit memory_cap{}, without_cap{};

// Of private, writable memory.
size_t mapped_bytes() {
  std::array<size_t, 6> pages{};
  std::ifstream file("/proc/self/statm");
  file.imbue(std::locale::classic());  // A library may have set one that takes a space for a separator.
  for (auto& count : pages) file >> count;
  return pages.back() * static_cast<size_t>(getpagesize());
}

}  // namespace

// Where the kernel refuses these three, the worker still runs, and only cleans up less well.
void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

void crash_quietly() {
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

void cap_file_size(size_t most) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, most);
  setrlimit(RLIMIT_FSIZE, &limit);
}

void cap_memory(size_t more) {
  getrlimit(RLIMIT_DATA, &without_cap);
  memory_cap = {std::min<rlim_t>(without_cap.rlim_cur, mapped_bytes() + more), without_cap.rlim_max};
  enforce_memory_cap(true);
}

void enforce_memory_cap(bool on) { setrlimit(RLIMIT_DATA, on ? &memory_cap : &without_cap); }

int64_t room_under_memory_cap() { return static_cast<int64_t>(memory_cap.rlim_cur - mapped_bytes()); }

}  // namespace ortintrospect::controls
