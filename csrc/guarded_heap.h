// A heap for a library's own blocks in real ONNX Runtime. Each block lies against addresses that cannot
// be touched, and a freed block cannot be touched either. So a stray access has the same effect in every
// process, where the system's heap would let it crash by chance. Only on Linux, with glibc's allocator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ortintrospect::guarded_heap {

// Let all code that is loaded, now or later, free a guarded block. This must come before the library is
// loaded, which may keep the address of `free`. Returns false if there can be no guarded heap here.
bool prepare();

// Send the allocations of the library at `path` through us. Does nothing unless `prepare` has succeeded.
void hook(const std::string& path);

// From here on new blocks have a guard after them, or before them, and a margin on the other side. They are
// aligned as malloc's are, so up to 15 bytes lie before a guard that follows. Tiny ones from `new`, and those
// that have one of `sizes_at_end` are not aligned, and end at the guard itself.
void begin(std::vector<size_t> sizes_at_end, bool guard_before);
// Stop that. Gives the sizes of the blocks whose margins were written to since the last call.
std::vector<size_t> end();

// The bytes that the library has asked for since the last call, with some for each block. Unlike a time, this
// measure of its work is the same on every machine.
size_t take_demand();

// False if the memory is not ours.
bool release(void* memory);

// Write to the journal which block a faulting address missed, if any. Safe in a signal handler.
bool note_stray(uintptr_t address);

}  // namespace ortintrospect::guarded_heap
