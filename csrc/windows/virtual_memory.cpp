#include "virtual_memory.h"

#include <io.h>

#include <system_error>

#include "windows/system.h"

namespace ortintrospect::virtual_memory {

size_t page_size() { return 4096; }

char* reserve(size_t size) {
  return static_cast<char*>(VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS));
}

bool commit(char* pages, size_t size) {
  return VirtualAlloc(pages, size, MEM_COMMIT, PAGE_READWRITE) != nullptr;
}

bool decommit(char* pages, size_t size) { return VirtualFree(pages, size, MEM_DECOMMIT) != 0; }

char* map_file(int descriptor, size_t size) {
  auto* file = reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
  HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READWRITE, 0, static_cast<DWORD>(size), nullptr);
  void* memory = mapping != nullptr ? MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size) : nullptr;
  const auto error = static_cast<int>(GetLastError());
  if (mapping != nullptr) CloseHandle(mapping);
  if (memory == nullptr) throw std::system_error(error, std::system_category(), "MapViewOfFile");
  return static_cast<char*>(memory);
}

void unmap_file(char* memory, size_t /*size*/) { UnmapViewOfFile(memory); }

// Windows puts heaps and stacks anywhere above 4 GiB.
bool may_be_address(uintptr_t word) { return word >> 32U != 0 && word >> 47U == 0; }

bool is_mapped(uintptr_t address) {
  MEMORY_BASIC_INFORMATION pages{};
  return VirtualQuery(reinterpret_cast<void*>(address), &pages, sizeof pages) != 0 &&
         pages.State == MEM_COMMIT;
}

}  // namespace ortintrospect::virtual_memory
