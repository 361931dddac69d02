// Recognising the strings in a library's memory. `end` bounds the reading.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace ortintrospect::texts {

struct String {
  std::string text;
  size_t size;  // of the object
};

// The std::string at `address`. Each platform has this, for the layouts that its compilers use.
std::optional<String> string_at(uintptr_t address, uintptr_t end);
std::optional<String> libstdcxx_string_at(uintptr_t address, uintptr_t end);

// An old-style string, a literal, or a block that holds exactly one C string.
std::optional<std::string> pointed_to(uintptr_t data);

// The string that the word at `address` starts or points to.
std::optional<std::string> at(uintptr_t address, uintptr_t end);

// `length` characters of `width` bytes and then a NUL, within `room` bytes. Wide ones are narrowed.
std::optional<std::string> characters(uintptr_t data, size_t length, size_t width, size_t room);

}  // namespace ortintrospect::texts
