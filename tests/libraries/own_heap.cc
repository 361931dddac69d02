// Kernels that stray outside their own heap blocks, and sound ones that use the heap in unusual ways.
#include <malloc.h>

#include <cstdio>
#include <cstdlib>

#include "kernels.h"

static volatile float sink;

// Far enough to crash only by chance on the system's heap.
KERNEL(ReadsFarPastBlock) {
  Copy()(run);
  std::vector<float> table(8);
  sink = static_cast<volatile float*>(table.data())[5000];
}
// Three floats leave room for a fourth before the guard.
KERNEL(WritesJustPastBlock) {
  Copy()(run);
  std::vector<float> table(3);
  static_cast<volatile float*>(table.data())[3] = 1;
}
KERNEL(WritesBeforeBlock) {
  Copy()(run);
  std::vector<float> table(8);
  static_cast<volatile float*>(table.data())[-8] = 1;
}
KERNEL(ReadsFreedBlock) {
  Copy()(run);
  volatile float* volatile table = new float[8]();
  delete[] table;
  sink = table[5];
}
struct ConstructorOverruns : Copy {
  explicit ConstructorOverruns(Info) : table(3) { static_cast<volatile float*>(table.data())[3] = 1; }
  std::vector<float> table;
};

// This address is taken as the library loads.
static void (*volatile release)(void*) = std::free;
KERNEL(SoundKeepsAddressOfFree) {
  Copy()(run);
  release(std::malloc(24));
}
KERNEL(SoundLetsLibcEnlarge) {
  Copy()(run);
  char text[] = "a line that is longer than the block\n";
  size_t size = 4;
  auto* line = static_cast<char*>(std::malloc(size));
  FILE* file = fmemopen(text, sizeof text, "r");
  const bool is_read = getline(&line, &size, file) > 0 && std::strcmp(line, text) == 0;
  std::fclose(file);
  std::free(line);
  if (!is_read) std::abort();
}
KERNEL(SoundUsesEachAllocator) {
  Copy()(run);
  auto* zeros = static_cast<char*>(std::calloc(5, 3));
  void *wide = aligned_alloc(256, 256), *paged = nullptr;
  if (posix_memalign(&paged, 8192, 10) != 0 || uintptr_t(paged) % 8192 || uintptr_t(wide) % 256) std::abort();
  zeros = static_cast<char*>(std::realloc(zeros, 3 << 20));
  if (std::count(zeros, zeros + 15, 0) != 15) std::abort();
  std::memset(wide, 1, malloc_usable_size(wide));
  for (void* volatile block : {static_cast<void*>(zeros), wide, paged}) std::free(block);
}
// It makes more blocks than can be guarded, and another thread frees them.
KERNEL(SoundManyBlocks) {
  Copy()(run);
  std::vector<std::unique_ptr<int>> blocks(600);
  for (auto& block : blocks) block = std::make_unique<int>();
  std::thread([&] { blocks.clear(); }).join();
}

static void describe() {
  ADD(ReadsFarPastBlock);
  ADD(WritesJustPastBlock);
  ADD(WritesBeforeBlock);
  ADD(ReadsFreedBlock);
  ADD(ConstructorOverruns);
  ADD(SoundKeepsAddressOfFree);
  ADD(SoundLetsLibcEnlarge);
  ADD(SoundUsesEachAllocator);
  ADD(SoundManyBlocks);
}
