#include "journal.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <new>

namespace ortintrospect::journal {
namespace {

constexpr size_t kLongestField = 4096;

struct Page {
  std::atomic<size_t> used;
  std::atomic<bool> overflowed;
  std::array<char, size_t{1} << 20U> text;
};

Page* map_page() {
  void* memory = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return static_cast<Page*>(memory);
}

Page* page = nullptr;

}  // namespace

void detach() {
  if (page != nullptr) munmap(page, sizeof(Page));
  page = map_page();
}

void clear() {
  if (page == nullptr) detach();
  page->used = 0;
  page->overflowed = false;
}

void note(std::string_view event, std::string_view subject, std::string_view detail) noexcept {
  if (page == nullptr) return;
  std::array fields{event, subject, detail};
  size_t size = 0;
  for (auto& field : fields) {
    field = field.substr(0, std::min(field.find('\0'), kLongestField));
    size += field.size() + 1;
  }
  size_t at = page->used;
  do {  // a library may call from several threads
    if (at + size > page->text.size()) {
      page->overflowed = true;
      return;
    }
  } while (!page->used.compare_exchange_weak(at, at + size));
  char* cursor = page->text.data() + at;
  for (const auto field : fields) {
    cursor = std::copy(field.begin(), field.end(), cursor);
    *cursor++ = '\0';
  }
}

std::string read() {
  using namespace std::string_literals;
  if (page == nullptr) return {};
  const std::string text(page->text.data(), std::min<size_t>(page->used, page->text.size()));
  return page->overflowed ? text + "overflow\0\0\0"s : text;
}

}  // namespace ortintrospect::journal
