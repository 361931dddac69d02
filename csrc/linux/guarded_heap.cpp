#include "guarded_heap.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <new>
#include <set>
#include <utility>

#include "heap.h"
#include "journal.h"
#include "segments.h"
#include "virtual_memory.h"

namespace ortintrospect::guarded_heap {
namespace {

// A block ends in the middle of its slot. Slots take addresses, not memory.
constexpr size_t kSlotSize = size_t{4} << 20U;
constexpr size_t kLargest = kSlotSize / 4;
constexpr size_t kSlots = 4096;
// Each takes two system calls. Further blocks of one run, or of one constructor, are the system's.
constexpr size_t kMostAtOnce = 256;
// So many freed blocks stay untouchable. A new slot costs five times as much as an old one.
constexpr size_t kQuarantined = 64;
constexpr size_t kAlignment = alignof(std::max_align_t);
constexpr size_t kMargin = 128;  // before a block

struct Slot {
  char* data = nullptr;
  size_t size = 0;
  size_t mapped = 0;  // 0: the block is freed
  uint8_t fill = 0;
};

// What `free` uses has no destructor, because it is called until the process ends.
std::array<Slot, kSlots> slots;
size_t slot_count = 0;
std::array<size_t, kMostAtOnce> overrun_sizes;
size_t overrun_count = 0;
std::vector<size_t> ending_sizes;
std::mutex lock;
char* region = nullptr;
std::array<Slot*, kSlots> freed;  // a queue
size_t freed_count = 0;
size_t reused_count = 0;
std::atomic<size_t> allowance = 0;

char* guard_of(const Slot& slot) { return region + ((&slot - slots.data()) * kSlotSize) + (kSlotSize / 2); }

Slot* slot_at(const void* address) {
  const size_t index =
      (reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(region)) / kSlotSize;
  return region != nullptr && index < slot_count ? &slots[index] : nullptr;
}

size_t rounded_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

// Notes a write just before or after the block, and repairs it. Nothing may allocate under the lock.
void check_margins(const Slot& slot) {
  bool is_damaged = false;
  for (const auto& [from, to] :
       {std::pair{slot.data - kMargin, slot.data}, {slot.data + slot.size, guard_of(slot)}}) {
    is_damaged |= std::any_of(from, to, [&](char byte) { return static_cast<uint8_t>(byte) != slot.fill; });
    std::fill(from, to, static_cast<char>(slot.fill));
  }
  if (is_damaged && overrun_count < overrun_sizes.size()) overrun_sizes[overrun_count++] = slot.size;
}

// The advice does nothing but keep Linux from merging the slot's last page with the mapping around it.
// Locking and unlocking that page then takes a third of the time.
Slot* new_slot() {
  Slot& slot = slots[slot_count++];
  madvise(guard_of(slot) - virtual_memory::page_size(), virtual_memory::page_size(), MADV_RANDOM);
  return &slot;
}

// Null if all are in use.
Slot* free_slot() {
  const size_t waiting = freed_count - reused_count;
  if (waiting <= kQuarantined && slot_count < kSlots) return new_slot();
  return waiting > 0 ? freed[reused_count++ % kSlots] : nullptr;
}

// Null if the block is to come from the system's heap.
void* allocate(size_t size, size_t alignment = kAlignment) {
  const size_t page = virtual_memory::page_size();
  const bool is_possible = size <= kLargest && alignment <= page && __builtin_popcountll(alignment) == 1;
  if (allowance == 0 || !is_possible) return nullptr;
  const std::scoped_lock guard(lock);
  Slot* slot = allowance > 0 ? free_slot() : nullptr;
  if (slot == nullptr) {
    allowance = 0;
    return nullptr;
  }
  --allowance;
  const bool at_end = std::count(ending_sizes.begin(), ending_sizes.end(), size) > 0;
  const size_t room = at_end ? size : rounded_up(std::max<size_t>(size, 1), std::max(alignment, kAlignment));
  const size_t mapped = rounded_up(kMargin + room, page);
  if (mprotect(guard_of(*slot) - mapped, mapped, PROT_READ | PROT_WRITE) != 0) return nullptr;
  *slot = {guard_of(*slot) - room, size, mapped, heap::fill_byte()};
  std::memset(slot->data - kMargin, slot->fill, kMargin + room);
  return slot->data;
}

template <void* (*real)(size_t)>
void* on_allocate(size_t size) {
  void* memory = allocate(size);
  return memory != nullptr ? memory : real(size);
}

void* on_calloc(size_t count, size_t size) {
  size_t bytes = 0;
  void* memory = __builtin_mul_overflow(count, size, &bytes) ? nullptr : allocate(bytes);
  return memory != nullptr ? std::memset(memory, 0, bytes) : std::calloc(count, size);
}

void* on_aligned_alloc(size_t alignment, size_t size) {
  void* memory = allocate(size, alignment);
  return memory != nullptr ? memory : aligned_alloc(alignment, size);
}

int on_posix_memalign(void** out, size_t alignment, size_t size) {
  void* memory = alignment >= sizeof(void*) ? allocate(size, alignment) : nullptr;
  if (memory == nullptr) return posix_memalign(out, alignment, size);
  *out = memory;
  return 0;
}

void on_free(void* memory) {
  if (!release(memory)) std::free(memory);
}

void* on_realloc(void* old, size_t size) {
  const Slot* slot = slot_at(old);
  if (slot == nullptr) return std::realloc(old, size);
  void* memory = size == 0 ? nullptr : on_allocate<std::malloc>(size);
  if (memory != nullptr) std::memcpy(memory, old, std::min(size, slot->size));
  if (memory != nullptr || size == 0) release(old);
  return memory;
}

size_t on_usable_size(void* memory) {
  const Slot* slot = slot_at(memory);
  return slot != nullptr ? slot->size : malloc_usable_size(memory);
}

}  // namespace

bool prepare() {
  if (region != nullptr) return true;
  // A sanitizer or a preloaded allocator frees blocks without a call that we could redirect.
  void* libc = dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD);
  if (libc == nullptr || dlsym(libc, "free") != dlsym(RTLD_DEFAULT, "free")) return false;
  const Replacements freeing{{"free", untyped(on_free)},
                             {"realloc", untyped(on_realloc)},
                             {"malloc_usable_size", untyped(on_usable_size)}};
  redirect_everywhere(freeing);
  if (dlsym(RTLD_DEFAULT, "free") != untyped(on_free)) return false;
  for (const auto& object : loaded_objects()) {  // `getline`, for one, enlarges its caller's block.
    if (object.path.find("/libc.so") != std::string::npos) object.redirect(freeing, /*also_its_own=*/true);
  }
  region = virtual_memory::reserve(kSlots * kSlotSize);
  return region != nullptr;
}

void hook(const std::string& path) {
  static std::set<uintptr_t> hooked;
  for (const auto& object : loaded_objects()) {
    if (region == nullptr || !object.is_file(path) || !hooked.insert(object.base).second) continue;
    object.redirect({
        {"malloc", untyped(on_allocate<std::malloc>)},
        {"calloc", untyped(on_calloc)},
        {"aligned_alloc", untyped(on_aligned_alloc)},
        {"posix_memalign", untyped(on_posix_memalign)},
        {"_Znwm", untyped(on_allocate < ::operator new>)},
        {"_Znam", untyped(on_allocate < ::operator new[]>)},
    });
  }
}

void begin(std::vector<size_t> sizes_at_end) {
  ending_sizes = std::move(sizes_at_end);
  allowance = region != nullptr ? kMostAtOnce : 0;
}

std::vector<size_t> end() {
  const std::scoped_lock guard(lock);
  allowance = 0;
  for (size_t index = 0; index < slot_count; ++index) {
    if (slots[index].mapped != 0) check_margins(slots[index]);
  }
  return {overrun_sizes.data(), overrun_sizes.data() + std::exchange(overrun_count, 0)};
}

bool release(void* memory) {
  Slot* slot = slot_at(memory);
  if (slot == nullptr) return false;
  const std::scoped_lock guard(lock);
  if (slot->mapped == 0 || slot->data != memory) std::abort();  // as glibc does, where it notices
  check_margins(*slot);
  const size_t mapped = std::exchange(slot->mapped, 0);
  if (mapped > virtual_memory::page_size()) {
    virtual_memory::decommit(guard_of(*slot) - mapped, mapped);
  } else {
    mprotect(guard_of(*slot) - mapped, mapped, PROT_NONE);  // The page stays, for the slot's next block.
  }
  freed[freed_count++ % kSlots] = slot;
  return true;
}

bool note_stray(uintptr_t address) {
  const Slot* slot = slot_at(reinterpret_cast<void*>(address));
  if (slot == nullptr) return false;
  const auto offset = static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(slot->data));
  journal::note_number("stray", "offset", offset);
  journal::note_number("stray", "size", static_cast<int64_t>(slot->size));
  journal::note_number("stray", "is_stale", slot->mapped == 0 ? 1 : 0);
  return true;
}

}  // namespace ortintrospect::guarded_heap
