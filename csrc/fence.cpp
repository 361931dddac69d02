#include "fence.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>
#include <utility>

#include "heap.h"
#include "journal.h"
#include "virtual_memory.h"

namespace ortintrospect::fence {
namespace {

// A slot is a gap, room for the largest block, and another gap. They take addresses, not memory.
constexpr size_t kGap = size_t{64} << 20U;
constexpr size_t kLargest = size_t{64} << 20U;
constexpr size_t kSlotSize = kGap + kLargest + kGap;
constexpr size_t kSlots = 256;
constexpr size_t kMostPadding = 256;
// A fill is a huge float or NaN, and adding to that changes no bit. Without this bit it is a modest one.
constexpr unsigned kHighExponent = 0x40;
constexpr auto kWaitForPartner = std::chrono::microseconds(300);
constexpr auto kUninterrupted = std::chrono::microseconds(5);  // too short for another thread's turn

struct Slot {
  Block block{};
  size_t mapped = 0;  // 0: the slot is free
  size_t run = 0;
  bool is_held = false;  // ONNX Runtime has not freed it
  uint8_t margin = 0;    // what the rest of its last page holds
};

std::array<Slot, kSlots> slots;
std::mutex lock;
char* region = nullptr;
size_t next_slot = 0;  // Slots are used in turn, so that a pointer kept from the last run finds nothing.
size_t run = 0;
uint8_t filler = 0;
std::vector<size_t> ending_sizes;
std::atomic<bool> is_fencing = false;
std::atomic<bool> is_pairing = false;
std::atomic<size_t> meetings = 0;

size_t first_size = 0;
const void* tensor_site = nullptr;
size_t padding = 0;

char* pages_of(size_t index) { return region + (index * kSlotSize) + kGap; }

std::optional<size_t> slot_at(uintptr_t address) {
  const size_t index = (address - reinterpret_cast<uintptr_t>(region)) / kSlotSize;
  return region != nullptr && index < kSlots ? std::optional(index) : std::nullopt;
}

void wait_for_partner() {
  static std::atomic<size_t> arrivals = 0;
  size_t count = ++arrivals;
  if (count % 2 == 0) return;
  const auto start = std::chrono::steady_clock::now();
  auto last_seen = start;  // when the partner had not come yet
  for (auto now = start; arrivals == count && now < start + kWaitForPartner;
       now = std::chrono::steady_clock::now()) {
    last_seen = now;
    if (now > start + (kWaitForPartner / 2))
      std::this_thread::yield();  // The partner may need this processor.
  }
  if (arrivals != count && std::chrono::steady_clock::now() < last_seen + kUninterrupted) ++meetings;
  arrivals.compare_exchange_strong(count, count + 1);  // if nobody came
}

}  // namespace

void hook(const std::string& path, size_t size) {
  first_size = size;
  for (const auto& object : loaded_objects()) {
    if (object.is_file(path)) redirect_tensors(object);
  }
}

void* on_allocate(const void* site, size_t size, bool is_tensor, const std::function<void*(size_t)>& plain) {
  if (tensor_site == nullptr && size >= first_size && size <= first_size + kMostPadding) {
    tensor_site = site;
    padding = size - first_size;
  }
  if ((site != tensor_site && !is_tensor) || size < padding) return plain(size);
  if (is_fencing) {
    const bool at_end = std::count(ending_sizes.begin(), ending_sizes.end(), size - padding) > 0;
    if (void* fenced = allocate(kFromRuntime, size - padding, at_end)) return fenced;
  }
  // The padding would hide a small overflow from AddressSanitizer.
  void* memory = plain(heap::has_sanitizer() ? size - padding : size);
  if (is_pairing) wait_for_partner();
  return memory;
}

bool release(void* memory) {
  const auto index = slot_at(reinterpret_cast<uintptr_t>(memory));
  if (!index) return false;
  const std::scoped_lock guard(lock);
  slots[*index].is_held = false;
  return true;
}

void begin(uint8_t fill, std::vector<size_t> sizes_at_end) {
  const std::scoped_lock guard(lock);
  if (region == nullptr) region = virtual_memory::reserve(kSlots * kSlotSize);
  for (size_t index = 0; index < kSlots; ++index) {
    auto& slot = slots[index];
    if (slot.mapped != 0 && !slot.is_held && virtual_memory::decommit(pages_of(index), slot.mapped)) {
      slot.mapped = 0;
    }
  }
  ++run;
  filler = fill;
  ending_sizes = std::move(sizes_at_end);
  is_fencing = true;
}

std::vector<Block> end() {
  is_fencing = false;
  const std::scoped_lock guard(lock);
  std::vector<Block> blocks;
  for (size_t index = 0; index < kSlots; ++index) {
    const auto& slot = slots[index];
    if (slot.mapped == 0 || (slot.run != run && !slot.is_held)) continue;
    Block& block = blocks.emplace_back(slot.block);
    block.overrun = std::any_of(block.data + block.size, pages_of(index) + slot.mapped,
                                [&](char byte) { return static_cast<uint8_t>(byte) != slot.margin; });
  }
  return blocks;
}

bool mark_constant(int owner, const std::string& content) {
  const std::scoped_lock guard(lock);
  for (auto& slot : slots) {
    Block& block = slot.block;
    if (slot.is_held && slot.run == run && block.owner == kFromRuntime &&
        std::string_view(block.data, block.size) == content) {
      block.owner = owner;
      return true;
    }
  }
  return false;
}

char* allocate(int owner, size_t size, bool at_end) {
  const size_t page = virtual_memory::page_size();
  // ONNX Runtime's own routines may read its padding.
  const size_t needed = std::max<size_t>(size + (owner == kFromRuntime ? padding : 0), 1);
  const size_t mapped = (needed + page - 1) / page * page;
  const std::scoped_lock guard(lock);
  for (size_t tries = 0; region != nullptr && mapped <= kLargest && tries < kSlots; ++tries) {
    const size_t index = next_slot++ % kSlots;
    if (slots[index].mapped != 0) continue;
    char* pages = pages_of(index);
    if (!virtual_memory::commit(pages, mapped)) break;
    char* data = at_end ? pages + mapped - size : pages;
    const auto margin = static_cast<uint8_t>(filler & ~kHighExponent);
    std::memset(pages, margin, mapped);
    std::memset(data, filler, size);
    slots[index] = {{owner, data, size, false}, mapped, run, owner == kFromRuntime, margin};
    return data;
  }
  return nullptr;
}

void pair_threads(bool on) {
  is_pairing = on;
  meetings = 0;
}

size_t count_meetings() { return meetings; }

bool note_stray(uintptr_t address) {
  const auto index = slot_at(address);
  if (!index || slots[*index].block.data == nullptr) return false;
  const auto& slot = slots[*index];
  journal::note_number("stray", "owner", slot.block.owner);
  journal::note_number("stray", "offset",
                       static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(slot.block.data)));
  journal::note_number("stray", "size", static_cast<int64_t>(slot.block.size));
  journal::note_number("stray", "is_stale", slot.mapped == 0 ? 1 : 0);
  return true;
}

}  // namespace ortintrospect::fence
