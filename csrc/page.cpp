#include "page.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "journal.h"
#include "virtual_memory.h"

namespace ortintrospect {
namespace {

struct Unmap {
  void operator()(char* memory) const { virtual_memory::unmap_file(memory, kPageSize); }
};
using Page = std::unique_ptr<char, Unmap>;

Page map_page(int descriptor) { return Page(virtual_memory::map_file(descriptor, kPageSize)); }

char* page = nullptr;  // never unmapped at exit, when a library's destructors may still write the journal

void set_field(size_t index, std::string_view text) {
  if (page == nullptr) return;
  *std::copy_n(text.begin(), std::min(text.size(), kFieldSize - 1), page + (index * kFieldSize)) = '\0';
}

}  // namespace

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
