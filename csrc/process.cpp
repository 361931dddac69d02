#include "process.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <memory>
#include <system_error>
#include <utility>

#include "journal.h"

namespace ortintrospect {
namespace {

struct Unmap {
  void operator()(char* memory) const { munmap(memory, kPageSize); }
};
using Page = std::unique_ptr<char, Unmap>;

Page map_page(int descriptor) {
  void* memory = mmap(nullptr, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return Page(static_cast<char*>(memory));
}

char* page = nullptr;  // never unmapped at exit, when a library's destructors may still write the journal

void set_field(size_t index, std::string_view text) {
  if (page == nullptr) return;
  *std::copy_n(text.begin(), std::min(text.size(), kFieldSize - 1), page + (index * kFieldSize)) = '\0';
}

}  // namespace

// Where the kernel refuses these three, the worker still runs, and only cleans up less well.
void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void die_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

void forbid_core_files() {
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
}

void attach_page(int descriptor) {
  const Page inherited(std::exchange(page, map_page(descriptor).release()));
  journal::attach(page + (2 * kFieldSize));
}

void set_stage(std::string_view stage) {
  set_field(0, stage);
  set_op("");
}

void set_op(std::string_view op) { set_field(1, op); }

std::string read_journal_of(int descriptor) {
  return journal::read_from(map_page(descriptor).get() + (2 * kFieldSize));
}

}  // namespace ortintrospect
