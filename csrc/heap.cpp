#include "heap.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "journal.h"

namespace ortintrospect::heap {
namespace {

constexpr size_t kMostFilled = size_t{1} << 16U;         // of one block: touching a huge one is slow
constexpr size_t kMostQuarantined = size_t{256} << 20U;  // in all
constexpr size_t kMostHandles = 4096;
constexpr size_t kDeepStack = size_t{256} << 10U;

thread_local Mode current = Mode::kOff;
uint8_t filler = 0;
size_t quarantined = 0;

std::map<uintptr_t, Block>& blocks() {
  static auto* known = new std::map<uintptr_t, Block>;
  return *known;
}

std::set<uintptr_t>& handles() {
  static thread_local std::set<uintptr_t> given;
  return given;
}

bool fills(Mode mode) { return mode == Mode::kFill || mode == Mode::kTrack; }

}  // namespace

void note_allocation(Mode mode, void* memory, size_t size, bool is_raw) {
  if (memory == nullptr) {
    if (size != 0 && mode != Mode::kOff) journal::note("capped", "memory");
    return;
  }
  if (is_raw && fills(mode)) std::memset(memory, filler, std::min(size, kMostFilled));
  const auto start = reinterpret_cast<uintptr_t>(memory);
  if (mode == Mode::kTrack) blocks()[start] = {start, size, false};
}

bool may_free(Mode mode, void* memory, size_t size) {
  const auto start = reinterpret_cast<uintptr_t>(memory);
  if (mode == Mode::kQuarantine && memory != nullptr && quarantined < kMostQuarantined) {
    quarantined += size;
    blocks()[start] = {start, size, true};
    return false;
  }
  if (mode == Mode::kTrack) blocks().erase(start);
  return true;
}

void reset(uint8_t fill) {
  filler = fill;
  blocks().clear();
  handles().clear();
}

uint8_t fill_byte() { return filler; }

void note_handle(const void* handle) {
  if (handle != nullptr && handles().size() < kMostHandles)
    handles().insert(reinterpret_cast<uintptr_t>(handle));
}

bool is_handle(uintptr_t address) { return handles().count(address) != 0; }

bool is_watched() { return current != Mode::kOff; }

Scope::Scope(Mode mode) noexcept : outer_(current) { current = mode; }

Scope::~Scope() { current = outer_; }

std::optional<Block> find(uintptr_t address) {
  auto after = blocks().upper_bound(address);
  if (after == blocks().begin()) return std::nullopt;
  const Block& block = (--after)->second;
  return address - block.start <= block.size ? std::optional(block) : std::nullopt;
}

size_t tracked_bytes() {
  size_t total = 0;
  for (const auto& [start, block] : blocks()) total += block.size;
  return total;
}

[[gnu::noinline]] void fill_stack(size_t size) noexcept {
  if (!fills(current)) return;
  void* unused = std::memset(__builtin_alloca(size), filler, size);
  asm volatile("" : : "r"(unused) : "memory");  // or the compiler drops the memset
}

void fill_everything(uint8_t fill) {
  fill_new_blocks(fill);
  filler = fill;
  const Scope filling(Mode::kFill);
  fill_stack(kDeepStack);
}

[[gnu::no_sanitize("address")]] void copy_unchecked(void* to, const void* from, size_t size) {
  if (!has_sanitizer()) {
    std::memcpy(to, from, size);
    return;
  }
  for (size_t i = 0; i < size; ++i) static_cast<char*>(to)[i] = static_cast<const volatile char*>(from)[i];
}

}  // namespace ortintrospect::heap
