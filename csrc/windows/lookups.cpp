#include "lookups.h"

#include <cstdlib>

#include "heap.h"
#include "journal.h"
#include "windows/system.h"

namespace ortintrospect::lookups {
namespace {

std::string text_of(const char* text) { return text; }

std::string text_of(const wchar_t* text) { return to_utf8(text); }

// A relative path may be one of our own strings.
bool is_absolute(std::string_view path) { return path.find_first_of("\\/") == 0 || path.find(':') == 1; }

template <bool is_path, auto real, typename Character, typename... Rest>
auto on_lookup(const Character* name, Rest... rest) {
  if (name != nullptr && heap::is_watched()) {
    const heap::Scope ours(heap::Mode::kOff);
    const std::string text = text_of(name);
    if (!is_path || is_absolute(text)) journal::note("lookup", text, is_path ? "file" : "variable");
  }
  return real(name, rest...);
}

template <bool is_path, auto real, typename Result, typename Character, typename... Rest>
void* noting(Result (* /*signature*/)(const Character*, Rest...)) {
  return untyped(&on_lookup<is_path, real, Character, Rest...>);
}

template <auto real>
void* noting_variable() {
  return noting<false, real>(real);
}

template <auto real>
void* noting_path() {
  return noting<true, real>(real);
}

}  // namespace

// The C runtime's functions for files end in those of the system.
void hook(const LoadedObject& object) {
  object.redirect({
      {"getenv", noting_variable<getenv>()},
      {"_wgetenv", noting_variable<_wgetenv>()},
      {"GetEnvironmentVariableA", noting_variable<GetEnvironmentVariableA>()},
      {"GetEnvironmentVariableW", noting_variable<GetEnvironmentVariableW>()},
      {"CreateFileA", noting_path<CreateFileA>()},
      {"CreateFileW", noting_path<CreateFileW>()},
      {"GetFileAttributesA", noting_path<GetFileAttributesA>()},
      {"GetFileAttributesW", noting_path<GetFileAttributesW>()},
      {"GetFileAttributesExW", noting_path<GetFileAttributesExW>()},
      {"FindFirstFileExW", noting_path<FindFirstFileExW>()},
  });
}

}  // namespace ortintrospect::lookups
