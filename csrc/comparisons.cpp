#include "comparisons.h"

#include <strings.h>

#include <algorithm>
#include <cstring>

#include "heap.h"
#include "journal.h"

namespace ortintrospect::comparisons {
namespace {

constexpr size_t kLongest = 256;  // bytes of an operand
constexpr size_t kMostNotes = 512;
constexpr size_t kSmallestPage = 4096;
constexpr size_t kUnbounded = ~size_t{0};

std::string watched;
thread_local size_t notes_left = 0;

[[gnu::no_sanitize("address")]] char byte_at(const void* memory, size_t offset) {
  return static_cast<const volatile char*>(memory)[offset];
}

unsigned without_case(char letter) {
  constexpr unsigned kCaseBit = 0x20;
  return static_cast<unsigned char>(letter) | kCaseBit;
}

// Code may change the case of a word before it compares it. A C string ends this at its NUL.
bool is_ours(const void* operand, size_t size) {
  for (size_t i = 0; i < std::min(size, watched.size()); ++i) {
    if (without_case(byte_at(operand, i)) != without_case(watched[i])) return false;
  }
  return size != 0;
}

// Only `size` bytes are known to be there, but a literal that is compared in part goes on to its NUL.
std::string text_of(const void* operand, size_t size) {
  std::string text;
  for (size_t i = 0; i < kLongest; ++i) {
    if (i >= size && (reinterpret_cast<uintptr_t>(operand) + i) % kSmallestPage == 0) break;
    const char character = byte_at(operand, i);
    if (character < ' ' || character > '~') break;
    text.push_back(character);
  }
  return text;
}

void note(const void* first, const void* second, size_t size, bool is_text) {
  if (notes_left == 0 || !heap::is_watched()) return;
  const heap::Scope ours(heap::Mode::kOff);
  for (const auto& [one, other] : {std::pair{first, second}, std::pair{second, first}}) {
    if (notes_left == 0 || !is_ours(one, size)) continue;
    --notes_left;
    std::string whole(!is_text && size == watched.size() ? std::min(size, kLongest) : 0, '\0');
    heap::copy_unchecked(whole.data(), other, whole.size());
    journal::note("compared", text_of(other, size), journal::hexadecimal(whole));
  }
}

int on_memcmp(const void* first, const void* second, size_t size) {
  note(first, second, size, false);
  return std::memcmp(first, second, size);
}

template <auto real>
auto on_texts(const char* first, const char* second) {
  note(first, second, kUnbounded, true);
  return real(first, second);
}

template <auto real>
int on_prefixes(const char* first, const char* second, size_t size) {
  note(first, second, size, true);
  return real(first, second, size);
}

const char* find_text(const char* text, const char* part) { return std::strstr(text, part); }

}  // namespace

void hook(const LoadedObject& object) {
  object.redirect({
      {"memcmp", untyped(on_memcmp)},
      {"bcmp", untyped(on_memcmp)},
      {"__memcmpeq", untyped(on_memcmp)},
      {"strcmp", untyped(on_texts<strcmp>)},
      {"strcasecmp", untyped(on_texts<strcasecmp>)},
      {"_stricmp", untyped(on_texts<strcasecmp>)},
      {"strstr", untyped(on_texts<find_text>)},
      {"strncmp", untyped(on_prefixes<strncmp>)},
      {"strncasecmp", untyped(on_prefixes<strncasecmp>)},
      {"_strnicmp", untyped(on_prefixes<strncasecmp>)},
  });
  hook_hashing(object);
}

void note_hashed(const void* bytes, size_t size) {
  if (notes_left != 0 && size == watched.size() && is_ours(bytes, size)) journal::note("hashed", "");
}

void watch(std::string value) {
  watched = std::move(value);
  notes_left = watched.empty() ? 0 : kMostNotes;
}

}  // namespace ortintrospect::comparisons
