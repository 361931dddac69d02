#include "texts.h"

#include <algorithm>

#include "heap.h"

namespace ortintrospect::texts {
namespace {

using heap::kWord;
using heap::number_at;

constexpr size_t kLocalBytes = 2 * kWord;

std::optional<std::string> text_in_block(uintptr_t data, size_t length, size_t room, size_t width) {
  const auto block = heap::find_payload(data);
  if (!block || block->start != data || block->size / width != room) return std::nullopt;
  return characters(data, length, width, block->size);
}

// Four numbers can lie as the fields of a short string do, and would then be hidden. So the room after the
// text must be unused, unless the text is long enough to be no accident.
std::optional<std::string> local_text(uintptr_t address, size_t length, size_t width) {
  auto text = characters(address, length, width, kLocalBytes);
  if (!text) return std::nullopt;
  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; };
  if (std::any_of(text->begin(), text->end(), is_control)) return std::nullopt;
  if (width == 1 && length >= 2) return text;
  for (size_t i = (length + 1) * width; i < kLocalBytes; ++i) {
    const uintptr_t byte = number_at(address + i, 1);
    if (byte != 0 && byte != heap::fill_byte()) return std::nullopt;
  }
  return text;
}

// {16 bytes of text or its address, length, capacity}
std::optional<String> msvc_string_at(uintptr_t address, uintptr_t end) {
  constexpr size_t kSize = 4 * kWord;
  if (end - address < kSize) return std::nullopt;
  const size_t length = number_at(address + kLocalBytes);
  const size_t room = number_at(address + kLocalBytes + kWord) + 1;
  if (length >= room) return std::nullopt;
  for (const size_t width : {1, 2, 4}) {
    const bool is_local = room == kLocalBytes / width;
    if (is_local && width != 1 && length < 2) continue;  // Its capacity, 7 or 3, is too common as a number.
    auto text = is_local ? local_text(address, length, width)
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
