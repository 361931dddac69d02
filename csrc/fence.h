// Memory for a kernel's tensors in real ONNX Runtime. Each block lies between two stretches of addresses
// that cannot be touched, so a stray access crashes at the instruction that makes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "segments.h"

namespace ortintrospect::fence {

// The owner of an output, or of scratch memory. A fed input's is its index, and a constant's lies below this.
constexpr int kFromRuntime = -1;

struct Block {
  int owner;
  char* data;
  size_t size;
  bool overrun;  // the rest of its last page has been changed
};

// Send the allocations of ONNX Runtime, whose file is `path`, through us. Its next one must be for a tensor
// of `size` bytes: that shows where it allocates tensors, and how much padding it adds to them.
void hook(const std::string& path, size_t size);

// From here on its tensors are fenced and filled with `fill`. Those that have one of `sizes_at_end` end where
// their last page does. The blocks of earlier runs become untouchable, unless it still holds them.
void begin(uint8_t fill, std::vector<size_t> sizes_at_end);
// Stop fencing, and give the blocks that were made since `begin` or are still held.
std::vector<Block> end();

// Give `owner` to the block in which ONNX Runtime holds a constant with this content. False if there is none.
bool mark_constant(int owner, const std::string& content);

// A block that starts on a page, or that ends where its last page does. Null if there is no room.
char* allocate(int owner, size_t size, bool at_end);

// While this is on, a thread that allocates a tensor waits a moment for another to do so. Two calls of a
// kernel then overlap, however short they are.
void pair_threads(bool on);
// How often two threads have since gone on together, each on a processor of its own.
size_t count_meetings();

// Write to the journal which block a faulting address missed, if any. Safe in a signal handler.
bool note_stray(uintptr_t address);

// Each platform has this, which sends the runtime's calls to the two that follow.
void redirect_tensors(const LoadedObject& runtime);
// `plain` is the call that ONNX Runtime made, from `site`. `is_tensor`: that is known whatever the site.
void* on_allocate(const void* site, size_t size, bool is_tensor, const std::function<void*(size_t)>& plain);
// False if the memory is not ours.
bool release(void* memory);

}  // namespace ortintrospect::fence
