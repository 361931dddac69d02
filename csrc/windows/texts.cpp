#include "texts.h"

#include <algorithm>

#include "heap.h"

namespace ortintrospect::texts {
namespace {

using heap::kWord;
using heap::number_at;

std::optional<std::string> text_in_block(uintptr_t data, size_t length, size_t room, size_t width) {
  const auto block = heap::find_payload(data);
  if (!block || block->start != data || block->size / width != room) return std::nullopt;
  return characters(data, length, width, block->size);
}

// An empty string has little to know it by, and must not hide numbers that lie before a 0 and a 15.
bool has_small_number(uintptr_t address) {
  constexpr uintptr_t kSmall = 4096;
  const auto is_small = [](uintptr_t word) { return word != 0 && word < kSmall; };
  return is_small(number_at(address)) || is_small(number_at(address + kWord));
}

// {16 bytes of text or its address, length, capacity}
std::optional<String> msvc_string_at(uintptr_t address, uintptr_t end) {
  constexpr size_t kSize = 4 * kWord;
  constexpr size_t kLocalBytes = 2 * kWord;
  if (end - address < kSize) return std::nullopt;
  const size_t length = number_at(address + kLocalBytes);
  const size_t room = number_at(address + kLocalBytes + kWord) + 1;
  if (length >= room) return std::nullopt;
  for (const size_t width : {1, 2, 4}) {
    const bool is_local = room == kLocalBytes / width;
    // The capacity of a short wide string is 7 or 3, which are too common as numbers.
    if (is_local && length == 0 && (width != 1 || has_small_number(address))) continue;
    if (is_local && width != 1 && length < 2) continue;
    auto text = is_local ? characters(address, length, width, kLocalBytes)
                         : text_in_block(number_at(address), length, room, width);
    if (text) return String{std::move(*text), kSize};
  }
  return std::nullopt;
}

// {room and a set bit, length, address}, or else twice the length and then up to 22 characters
std::optional<String> libcxx_string_at(uintptr_t address, uintptr_t end) {
  constexpr size_t kSize = 3 * kWord;
  constexpr size_t kShortestSure = 3;  // A shorter text cannot be told from a number.
  if (end - address < kSize) return std::nullopt;
  const size_t first = number_at(address, 1);
  std::optional<std::string> text;
  if (first % 2 == 1) {
    text = text_in_block(number_at(address + (2 * kWord)), number_at(address + kWord), number_at(address) - 1,
                         1);
  } else if (first / 2 >= kShortestSure) {
    text = characters(address + 1, first / 2, 1, kSize - 1);
    if (text && std::any_of(text->begin(), text->end(), [](char c) { return c < ' ' || c > '~'; }))
      text.reset();
  }
  return text ? std::optional(String{std::move(*text), kSize}) : std::nullopt;
}

}  // namespace

std::optional<String> string_at(uintptr_t address, uintptr_t end) {
  for (const auto layout : {msvc_string_at, libstdcxx_string_at, libcxx_string_at}) {
    if (auto string = layout(address, end)) return string;
  }
  return std::nullopt;
}

}  // namespace ortintrospect::texts
