#include "texts.h"

#include <algorithm>
#include <string_view>

#include "heap.h"

namespace ortintrospect::texts {
namespace {

using heap::kWord;
using heap::number_at;

constexpr size_t kMostCharacters = size_t{1} << 14U;
constexpr size_t kLongestLiteral = 256;

// libstdc++'s string is {data, length, capacity or 16 bytes of text}. Before C++11 it was a pointer to text
// that follows {length, capacity, references}.
constexpr size_t kStringSize = 4 * kWord;
constexpr size_t kLocalText = 2 * kWord;
constexpr size_t kOldStringHeader = 3 * kWord;

std::optional<std::string> c_string(std::string_view memory) {
  const size_t length =
      std::find_if(memory.begin(), memory.end(), [](char c) { return c < ' ' || c > '~'; }) - memory.begin();
  if (length == 0 || length == memory.size() || memory[length] != '\0') return std::nullopt;
  return std::string(memory.substr(0, length));
}

}  // namespace

std::optional<std::string> characters(uintptr_t data, size_t length, size_t width, size_t room) {
  if (length >= room / width || number_at(data + (length * width), width) != 0) return std::nullopt;
  std::string text;
  for (size_t i = 0; i < std::min(length, kMostCharacters); ++i) {
    uintptr_t character = number_at(data + (i * width), width);
    if (character == 0) return std::nullopt;
    for (; character != 0; character >>= 8U) text.push_back(static_cast<char>(character));
  }
  return text;
}

std::optional<String> libstdcxx_string_at(uintptr_t address, uintptr_t end) {
  if (end - address < kStringSize) return std::nullopt;
  const uintptr_t data = number_at(address);
  const bool is_local = data == address + kLocalText;
  const auto block = is_local ? std::nullopt : heap::find(data);
  if (!is_local && (!block || block->start != data)) return std::nullopt;
  const size_t room = block ? block->size : kStringSize - kLocalText;
  for (const size_t width : {1, 2, 4}) {
    if (!is_local && room != (number_at(address + kLocalText) + 1) * width) continue;
    if (auto text = characters(data, number_at(address + kWord), width, room))
      return String{std::move(*text), kStringSize};
  }
  return std::nullopt;
}

std::optional<std::string> pointed_to(uintptr_t data) {
  const auto block = heap::find(data);
  if (!block) return c_string(constants_at(data).substr(0, kLongestLiteral));
  if (data == block->start + kOldStringHeader) {
    const size_t room = block->size - kOldStringHeader;
    for (const size_t width : {1, 2, 4}) {
      if (room == (number_at(block->start + kWord) + 1) * width) {
        return characters(data, number_at(block->start), width, room);
      }
    }
  }
  const auto text =
      data == block->start ? c_string({reinterpret_cast<char*>(data), block->size}) : std::nullopt;
  return text && text->size() + 1 == block->size ? text : std::nullopt;
}

std::optional<std::string> at(uintptr_t address, uintptr_t end) {
  auto string = string_at(address, end);
  return string ? std::move(string->text) : pointed_to(number_at(address));
}

}  // namespace ortintrospect::texts
