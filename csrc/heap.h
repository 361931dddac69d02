// Watching a library's allocations: to find what it frees too early, to tell its pointers from its
// numbers, and to decide what its uninitialised memory holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "segments.h"

namespace ortintrospect::heap {

struct Block {
  uintptr_t start;
  size_t size;
  bool freed;
};

enum class Mode : uint8_t {
  kOff,
  kFill,        // fill new blocks
  kTrack,       // and remember the live ones
  kQuarantine,  // remember the blocks that are freed, and keep them from being reused
};

// Send an object's allocations through us. They are watched only in a Scope.
void hook(const LoadedObject& object);

// Forget every block, and choose the byte that new memory is filled with.
void reset(uint8_t fill);
uint8_t fill_byte();

// Sets the mode of this thread. Our own code runs with kOff, even when a library calls it.
class Scope {
 public:
  explicit Scope(Mode mode) noexcept;
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  [[nodiscard]] Mode outer() const { return outer_; }

 private:
  Mode outer_;
};

// For the hooks of each platform, in a Scope of kOff. `mode` is that of the code which called them.
// `memory` is null if there was none. `is_raw`: it may be filled. Only kQuarantine needs the size of a free.
void note_allocation(Mode mode, void* memory, size_t size, bool is_raw);
bool may_free(Mode mode, void* memory, size_t size);

// Whether this thread runs a library's code, in a Scope.
bool is_watched();

// The block that holds `address`, or that ends exactly there.
std::optional<Block> find(uintptr_t address);
// The same, without what an allocator on top of the heap has added to align the memory. The size is 0 if it
// cannot be told.
std::optional<Block> find_payload(uintptr_t address);
size_t tracked_bytes();

// Our own objects whose addresses a library is given, since the last reset.
void note_handle(const void* handle);
bool is_handle(uintptr_t address);

// For memory that we allocate on the library's behalf.
void* allocate(size_t size);
void release(void* memory);

// Fill the unused stack below the caller, if this thread is in a mode that fills.
void fill_stack(size_t size) noexcept;

// For code that runs in no Scope: fill every new block of the process, and the unused stack.
void fill_everything(uint8_t fill);
void fill_new_blocks(uint8_t fill);

// What the whole process has allocated and not freed.
size_t bytes_in_use();

// Whether AddressSanitizer runs in this process.
bool has_sanitizer();

constexpr size_t kWord = sizeof(uintptr_t);

// Reads a library's memory, stack frames included, whatever the sanitizers think of it.
[[gnu::no_sanitize("address", "undefined")]] inline uintptr_t number_at(uintptr_t address,
                                                                        size_t width = kWord) {
  uintptr_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    number |= uintptr_t{*reinterpret_cast<const volatile uint8_t*>(address + i)} << (8 * i);
  }
  return number;
}

// memcpy for a library's memory, in which a sanitizer would forbid the gaps between variables.
void copy_unchecked(void* to, const void* from, size_t size);

}  // namespace ortintrospect::heap
