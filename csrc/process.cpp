#include "process.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace ortintrospect {
namespace {

char* stage = nullptr;
size_t stage_size = 0;

}  // namespace

// Where the kernel refuses these three, the worker still runs, and only cleans up less well.
void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

void forbid_core_files() {
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

void map_stage(int descriptor, size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  stage = static_cast<char*>(memory);
  stage_size = size;
}

void set_stage(std::string_view doing, std::string_view op) {
  if (stage == nullptr) return;
  char* cursor = stage;
  for (const auto field : {doing, op}) {
    cursor = std::copy_n(field.begin(), std::min(field.size(), (stage_size / 2) - 1), cursor);
    *cursor++ = '\0';
  }
}

}  // namespace ortintrospect
