#include "snapshot.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <string_view>
#include <unordered_set>

#include "heap.h"

namespace ortintrospect {
namespace {

constexpr size_t kWord = sizeof(uintptr_t);
constexpr size_t kMostParts = 512;
constexpr size_t kMostBytes = size_t{1} << 14U;  // of one part
constexpr uintptr_t kLowestAddress = 4096;
constexpr size_t kLongestLiteral = 256;

// libstdc++'s string is {data, length, capacity or 16 bytes of text}. Before C++11 it was a pointer to text
// that follows {length, capacity, references}.
constexpr size_t kStringSize = 4 * kWord;
constexpr size_t kLocalText = 2 * kWord;
constexpr size_t kOldStringHeader = 3 * kWord;

// Reads the library's memory, stack frames included, whatever the sanitizers think of it.
[[gnu::no_sanitize("address", "undefined")]] uintptr_t number_at(uintptr_t address, size_t width = kWord) {
  uintptr_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    number |= uintptr_t{*reinterpret_cast<const volatile uint8_t*>(address + i)} << (8 * i);
  }
  return number;
}

// `length` characters of `width` bytes and then a NUL, within `room` bytes. Wide ones are narrowed.
std::optional<std::string> characters(uintptr_t data, size_t length, size_t width, size_t room) {
  if (length >= room / width || number_at(data + (length * width), width) != 0) return std::nullopt;
  std::string text;
  for (size_t i = 0; i < std::min(length, kMostBytes); ++i) {
    uintptr_t character = number_at(data + (i * width), width);
    if (character == 0) return std::nullopt;
    for (; character != 0; character >>= 8U) text.push_back(static_cast<char>(character));
  }
  return text;
}

std::optional<std::string> new_string_at(uintptr_t address, uintptr_t end) {
  if (end - address < kStringSize) return std::nullopt;
  const uintptr_t data = number_at(address);
  const bool is_local = data == address + kLocalText;
  const auto block = is_local ? std::nullopt : heap::find(data);
  const size_t room = block && block->start == data ? block->size : kStringSize - kLocalText;
  for (const size_t width : {1, 2, 4}) {
    if (!is_local &&
        (!block || block->start != data || room != (number_at(address + kLocalText) + 1) * width)) {
      continue;
    }
    if (auto text = characters(data, number_at(address + kWord), width, room)) return text;
  }
  return std::nullopt;
}

std::optional<std::string> c_string(std::string_view memory) {
  const auto* stop = std::find_if(memory.begin(), memory.end(), [](char c) { return c < ' ' || c > '~'; });
  if (stop == memory.begin() || stop == memory.end() || *stop != '\0') return std::nullopt;
  return std::string(memory.begin(), stop);
}

// An old-style string, a literal, or a block that holds exactly one C string.
std::optional<std::string> pointed_text(uintptr_t data) {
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

// The bytes in use, if {begin, end, capacity} of a vector that owns `block` lie at `address`.
std::optional<size_t> vector_at(uintptr_t address, uintptr_t end, const heap::Block& block) {
  if (end - address < 3 * kWord || number_at(address) != block.start) return std::nullopt;
  const size_t used = number_at(address + kWord) - block.start;
  const bool fits = used <= block.size && number_at(address + (2 * kWord)) == block.start + block.size;
  return fits ? std::optional(used) : std::nullopt;
}

// A low address cannot be told from a number. Libraries and the heap are in the upper half of the address
// space, as the stack is. That space has 47 bits on x86-64, and as few as 39 on aarch64.
bool may_be_address(uintptr_t word) {
  constexpr uintptr_t kAlwaysHigh = uintptr_t{1} << 46U;
  const auto stack = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const uintptr_t upper_half = uintptr_t{1} << static_cast<unsigned>(63 - __builtin_clzll(stack));
  return word >= std::min(upper_half, kAlwaysHigh) && word >> 48U == 0;
}

// An address in a loaded object may be the only trace of a choice: a function, or a virtual table. This
// gives a number for it that is the same wherever the object is loaded.
std::optional<uintptr_t> place_in_object(uintptr_t word) {
  if (!may_be_address(word)) return std::nullopt;
  static const auto objects = loaded_objects();
  for (const auto& object : objects) {
    if (object.holds(word)) return (std::hash<std::string>()(object.path) << 32U) + (word - object.base);
  }
  return std::nullopt;
}

// An address in the heap or on a stack, or one of our own handles, differs from trial to trial.
bool is_passing_address(uintptr_t word) {
  if (heap::is_handle(word)) return true;
  if (!may_be_address(word) || place_in_object(word)) return false;
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(word & ~(static_cast<uintptr_t>(getpagesize()) - 1)), 1,
                 &resident) == 0;
}

class Copier {
 public:
  std::vector<Part> take(uintptr_t kernel) {
    if (const auto block = heap::find(kernel)) follow(0, *block, block->size);
    for (; !waiting_.empty() && parts_.size() < kMostParts; waiting_.pop_front()) copy(waiting_.front());
    return std::move(parts_);
  }

 private:
  struct Span {
    uint64_t place;
    uintptr_t start, end;
    size_t whole_size;  // of the block, where the span does not tell it; otherwise 0
  };

  void follow(uint64_t place, const heap::Block& block, size_t size) {
    if (seen_.insert(block.start).second) {
      const size_t whole_size = size == 0 || size >= kMostBytes ? block.size : 0;
      waiting_.push_back({place, block.start, block.start + std::min(size, kMostBytes), whole_size});
    }
  }

  // The size of the pointer, string or vector at `address`, or 0 for plain data.
  size_t follow_any(uint64_t place, uintptr_t address, uintptr_t end) {
    const uintptr_t word = number_at(address);
    if (word < kLowestAddress) return 0;
    if (auto text = new_string_at(address, end)) {
      parts_.push_back({place, true, std::move(*text)});
      return kStringSize;
    }
    const auto block = heap::find(word);
    if (const auto used = block ? vector_at(address, end, *block) : std::nullopt; block && used) {
      follow(place, *block, *used);
      return 3 * kWord;
    }
    if (auto text = pointed_text(word)) {
      parts_.push_back({place, true, std::move(*text)});
      return kWord;
    }
    if (block) {
      follow(place, *block, block->size);
    } else if (is_passing_address(word)) {
      parts_.push_back({place, false, {}});  // so that it does not pass for a zero
    } else {
      return 0;
    }
    return kWord;
  }

  void copy(const Span span) {
    constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
    std::string bytes(span.end - span.start, '\0');
    heap::copy_unchecked(bytes.data(), reinterpret_cast<const void*>(span.start), bytes.size());
    for (size_t offset = 0; offset + kWord <= bytes.size();) {
      const uint64_t place = ((span.place ^ (span.place >> 29U)) + offset + 1) * kMixer;
      const size_t size = follow_any(place, span.start + offset, span.end);
      bytes.replace(offset, size, size, '\0');
      if (const auto fixed = size == 0 ? place_in_object(number_at(span.start + offset)) : std::nullopt) {
        std::memcpy(&bytes[offset], &*fixed, kWord);
      }
      offset += std::max(size, kWord);
    }
    if (span.whole_size != 0) bytes.append(reinterpret_cast<const char*>(&span.whole_size), kWord);
    parts_.push_back({span.place, false, std::move(bytes)});
  }

  std::deque<Span> waiting_;
  std::unordered_set<uintptr_t> seen_;
  std::vector<Part> parts_;
};

}  // namespace

std::vector<Part> take_snapshot(const void* kernel) {
  return Copier().take(reinterpret_cast<uintptr_t>(kernel));
}

std::optional<std::string> text_at(uintptr_t address, uintptr_t end) {
  auto text = new_string_at(address, end);
  return text ? text : pointed_text(number_at(address));
}

}  // namespace ortintrospect
