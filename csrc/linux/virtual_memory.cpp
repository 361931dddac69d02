#include "virtual_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace ortintrospect::virtual_memory {
namespace {

char* map(char* address, size_t size, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address != nullptr ? MAP_FIXED : 0);
  void* memory = mmap(address, size, protection, flags, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

}  // namespace

size_t page_size() { return static_cast<size_t>(getpagesize()); }

char* reserve(size_t size) { return map(nullptr, size, PROT_NONE); }

bool commit(char* pages, size_t size) { return map(pages, size, PROT_READ | PROT_WRITE) != nullptr; }

bool decommit(char* pages, size_t size) { return map(pages, size, PROT_NONE) != nullptr; }

char* map_file(int descriptor, size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return static_cast<char*>(memory);
}

void unmap_file(char* memory, size_t size) { munmap(memory, size); }

// Libraries and the heap are in the upper half of the address space, as the stack is. That space has 47 bits
// on x86-64, and as few as 39 on aarch64.
bool may_be_address(uintptr_t word) {
  constexpr uintptr_t kAlwaysHigh = uintptr_t{1} << 46U;
  const auto stack = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const uintptr_t upper_half = uintptr_t{1} << static_cast<unsigned>(63 - __builtin_clzll(stack));
  return word >= std::min(upper_half, kAlwaysHigh) && word >> 48U == 0;
}

bool is_mapped(uintptr_t address) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(address & ~(page_size() - 1)), 1, &resident) == 0;
}

}  // namespace ortintrospect::virtual_memory
