// Memory for a kernel's tensors in real ONNX Runtime. Each block lies between two stretches of addresses
// that cannot be touched, so a stray access crashes at the instruction that makes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ortintrospect::fence {

constexpr int kFromRuntime = -1;  // the owner of an output, or of scratch memory. An input's is its index.

struct Block {
  int owner;
  char* data;
  size_t size;
  bool overrun;  // the rest of its last page no longer holds the fill
};

// Send the allocations of ONNX Runtime, whose file is `path`, through us. Its next one must be for a tensor
// of `size` bytes: that shows where it allocates tensors, and how much padding it adds to them.
void hook(const std::string& path, size_t size);

// From here on its tensors are fenced and filled with `fill`. The blocks of earlier runs become untouchable.
void begin(uint8_t fill);
// Stop fencing, and give the blocks made since `begin`.
std::vector<Block> end();

// A block that starts on a page, or that ends where its last page does. Null if there is no room.
char* allocate(int owner, size_t size, bool at_end);

// While this is on, a thread that allocates a tensor waits a moment for another to do so. Two calls of a
// kernel then overlap, however short they are.
void pair_threads(bool on);

struct Stray {
  int owner;
  ptrdiff_t offset;  // from the block's first byte
  size_t size;
  bool is_stale;  // the block is of an earlier run
};

// The block that a faulting address missed. Safe in a signal handler.
std::optional<Stray> explain(uintptr_t address);

}  // namespace ortintrospect::fence
