// The ELF objects in this process: where they lie, what they need, and which functions they import.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ortintrospect {

struct Segment {
  uintptr_t start, end;
  bool writable, executable;

  [[nodiscard]] bool holds(uintptr_t address) const { return address >= start && address < end; }
};

using Replacements = std::map<std::string_view, void*>;  // functions, by the names that they stand in for

template <typename Function>
void* untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

struct LoadedObject {
  std::string path;
  uintptr_t base = 0;
  uintptr_t dynamic = 0;  // the address of its dynamic section
  Segment relro{};        // what the loader made read-only after relocating it
  std::vector<Segment> segments;

  [[nodiscard]] bool holds(uintptr_t address) const;
  [[nodiscard]] std::vector<std::string> needed() const;
  [[nodiscard]] bool imports(std::string_view name) const;  // and cannot load without
  // Make its calls to the named functions of other objects go to ours.
  void redirect(const Replacements& replacements) const;
  // Make the loader give ours to whatever it links to the named functions of this object from now on.
  void replace_exports(const Replacements& replacements) const;
  [[nodiscard]] bool is_c_runtime() const { return path.find("/libc.so") != std::string::npos; }
  [[nodiscard]] bool is_cxx_runtime() const { return path.find("/libstdc++") != std::string::npos; }
};

std::vector<LoadedObject> loaded_objects();

// The code and constants of the library and of the dependencies that came with it, its own first.
std::vector<Segment>& library_constants();

// The bytes from `address` to the end of its segment. Empty unless it is in `library_constants`.
std::string_view constants_at(uintptr_t address);

}  // namespace ortintrospect
