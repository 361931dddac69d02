#include "journal.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>

namespace ortintrospect::journal {
namespace {

constexpr size_t kLongestField = 4096;

struct Page {
  std::atomic<uint64_t> trial;  // first, for a host reads it
  std::atomic<size_t> used;
  std::atomic<bool> overflowed;
  std::array<char, size_t{1} << 20U> text;
};

Page* page = nullptr;

}  // namespace

void attach(void* memory) { page = static_cast<Page*>(memory); }

void clear() {
  if (page == nullptr) return;
  ++page->trial;
  page->used = 0;
  page->overflowed = false;
}

void set_trial(uint64_t number) {
  if (page != nullptr) page->trial = number;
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

void note_number(std::string_view event, std::string_view subject, int64_t number) noexcept {
  std::array<char, 24> digits{};
  std::to_chars(digits.data(), digits.data() + digits.size(), number);
  note(event, subject, digits.data());
}

std::string hexadecimal(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) (text += kDigits[byte / 16]) += kDigits[byte % 16];
  return text;
}

std::string read() { return page != nullptr ? read_from(page) : ""; }

std::string read_from(const void* memory) {
  using namespace std::string_literals;
  const auto* written = static_cast<const Page*>(memory);
  const std::string text(written->text.data(), std::min<size_t>(written->used, written->text.size()));
  return written->overflowed ? text + "overflow\0\0\0"s : text;
}

}  // namespace ortintrospect::journal
