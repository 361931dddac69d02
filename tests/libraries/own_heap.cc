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
// Five floats leave room for three more before the guard.
KERNEL(WritesJustPastBlock) {
  Copy()(run);
  std::vector<float> table(5);
  static_cast<volatile float*>(table.data())[5] = 1;
}
KERNEL(ReadsJustPastTinyBlock) {
  Copy()(run);
  std::vector<char> text(3);
  sink = static_cast<volatile char*>(text.data())[3];
}
KERNEL(ReadsBeforeBlock) {
  Copy()(run);
  std::vector<float> table(8);
  sink = static_cast<volatile float*>(table.data())[-1];
}
// Its last block is far past those that get a guard.
KERNEL(WritesPastOneOfManyBlocks) {
  Copy()(run);
  std::vector<std::vector<char>> blocks(3000, std::vector<char>(32));
  std::vector<char> last(21);
  static_cast<volatile char*>(last.data())[21] = 1;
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
  explicit ConstructorOverruns(Info) : table(5) { static_cast<volatile float*>(table.data())[5] = 1; }
  std::vector<float> table;
};

struct ConstructorOverrunsAndRefuses : Copy {
  explicit ConstructorOverrunsAndRefuses(Info info) {
    if (info.integer("mode", 0) != 2) return;
    ConstructorOverruns{info};
    need(false, "unknown mode");
  }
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
KERNEL(SoundTagsAddresses) {
  Copy()(run);
  const volatile auto tagged = reinterpret_cast<uintptr_t>(std::malloc(5)) | 1;
  std::free(reinterpret_cast<void*>(tagged & ~uintptr_t{7}));
}
// Like Eigen, it aligns a block by hand, and relies on room for a pointer before that.
KERNEL(SoundAlignsByHand) {
  Copy()(run);
  for (size_t size = 4; size < 60; size += 4) {
    char* volatile block = static_cast<char*>(std::malloc(size + 16));
    auto* aligned = reinterpret_cast<char*>((uintptr_t(block) & ~uintptr_t{15}) + 16);
    reinterpret_cast<char* volatile*>(aligned)[-1] = block;
    std::memset(aligned, 1, size);
    std::free(block);
  }
}
// It makes more blocks than can be guarded, and another thread frees them.
KERNEL(SoundManyBlocks) {
  Copy()(run);
  std::vector<std::unique_ptr<int>> blocks(20000);
  for (auto& block : blocks) block = std::make_unique<int>();
  std::thread([&] { blocks.clear(); }).join();
}

static void describe() {
  ADD(ReadsFarPastBlock);
  ADD(WritesJustPastBlock);
  ADD(ReadsJustPastTinyBlock);
  ADD(ReadsBeforeBlock);
  ADD(WritesPastOneOfManyBlocks);
  ADD(WritesBeforeBlock);
  ADD(ReadsFreedBlock);
  ADD(ConstructorOverruns);
  ADD(ConstructorOverrunsAndRefuses);
  ADD(SoundAlignsByHand);
  ADD(SoundTagsAddresses);
  ADD(SoundKeepsAddressOfFree);
  ADD(SoundLetsLibcEnlarge);
  ADD(SoundUsesEachAllocator);
  ADD(SoundManyBlocks);
}
