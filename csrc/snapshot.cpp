#include "snapshot.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <unordered_set>

#include "heap.h"
#include "texts.h"
#include "virtual_memory.h"

namespace ortintrospect {
namespace {

using heap::kWord;
using heap::number_at;
using virtual_memory::may_be_address;

constexpr size_t kMostParts = 512;
constexpr size_t kMostBytes = size_t{1} << 14U;  // of one part
constexpr uintptr_t kLowestAddress = 4096;

// The bytes in use, if {begin, end, capacity} of a vector that owns `block` lie at `address`.
std::optional<size_t> vector_at(uintptr_t address, uintptr_t end, const heap::Block& block) {
  if (end - address < 3 * kWord || number_at(address) != block.start) return std::nullopt;
  const size_t used = number_at(address + kWord) - block.start;
  const bool fits = used <= block.size && number_at(address + (2 * kWord)) == block.start + block.size;
  return fits ? std::optional(used) : std::nullopt;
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
  return may_be_address(word) && !place_in_object(word) && virtual_memory::is_mapped(word);
}

class Copier {
 public:
  std::vector<Part> take(uintptr_t kernel) {
    if (const auto block = heap::find_payload(kernel)) follow(0, *block, block->size);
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
    if (auto string = texts::string_at(address, end)) {
      parts_.push_back({place, true, std::move(string->text)});
      return string->size;
    }
    const uintptr_t word = number_at(address);
    if (word < kLowestAddress) return 0;
    const auto block = heap::find_payload(word);
    if (const auto used = block ? vector_at(address, end, *block) : std::nullopt; block && used) {
      follow(place, *block, *used);
      return 3 * kWord;
    }
    if (auto text = texts::pointed_to(word)) {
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

}  // namespace ortintrospect
