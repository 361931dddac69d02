// Pages and addresses, as the system hands them out.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ortintrospect::virtual_memory {

size_t page_size();

// Addresses that cannot be touched, and take no memory. Null if there is no room.
char* reserve(size_t size);
// Within those: new pages that can be touched, and the reverse. False on failure.
bool commit(char* pages, size_t size);
bool decommit(char* pages, size_t size);

// Shared with each other process that maps the file. Throws std::system_error.
char* map_file(int descriptor, size_t size);
void unmap_file(char* memory, size_t size);

// A low address cannot be told from a number, so it does not count.
bool may_be_address(uintptr_t word);
bool is_mapped(uintptr_t address);

}  // namespace ortintrospect::virtual_memory
