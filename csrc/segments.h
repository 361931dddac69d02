// The libraries in this process: where they lie, what they need, and which functions they import.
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

// Functions, by the names that they stand in for. On Windows, `some.dll!name` is only for that DLL's
// function.
using Replacements = std::map<std::string_view, void*>;

template <typename Function>
void* untyped(Function* function) {
  return reinterpret_cast<void*>(function);
}

struct LoadedObject {
  std::string path;
  uintptr_t base = 0;
  uintptr_t tables = 0;  // the address of ELF's dynamic section, or of PE's headers
  Segment relro{};       // what the loader made read-only after relocating it
  std::vector<Segment> segments;

  [[nodiscard]] bool holds(uintptr_t address) const;
  [[nodiscard]] std::vector<std::string> needed() const;
  [[nodiscard]] bool is_file(const std::string& other) const;
  [[nodiscard]] bool is_runtime() const;  // of the language: it allocates and compares on a library's behalf
  // Whether it cannot load without a symbol for which it names no library.
  [[nodiscard]] bool needs_global(std::string_view name) const;
  // Make its calls to the named functions of other objects go to ours. `also_its_own` is for an object that
  // calls its own functions through the loader, so that they can be replaced.
  void redirect(const Replacements& replacements, bool also_its_own = false) const;
};

std::vector<LoadedObject> loaded_objects();

// In each object that is loaded now, and in each later one before its static initialisers run. The object
// that holds the address `spared` is left alone.
void redirect_everywhere(const Replacements& replacements, const void* spared = nullptr);

// The code and constants of the library and of the dependencies that came with it, its own first.
std::vector<Segment>& library_constants();

// The bytes from `address` to the end of its segment. Empty unless it is in `library_constants`.
std::string_view constants_at(uintptr_t address);

}  // namespace ortintrospect
