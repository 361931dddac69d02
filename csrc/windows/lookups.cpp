#include "lookups.h"

#include <atomic>
#include <cstdlib>
#include <tuple>

#include "heap.h"
#include "journal.h"
#include "windows/system.h"

namespace ortintrospect::lookups {
namespace {

std::atomic<bool> notes_all_variables = false;
bool hides_files = false;

std::string text_of(const char* text) { return text; }

std::string text_of(const wchar_t* text) { return to_utf8(text); }

// A relative path may be one of our own strings.
bool is_absolute(std::string_view path) { return path.find_first_of("\\/") == 0 || path.find(':') == 1; }

enum class Kind : uint8_t { kVariable, kPath };

// The name is the argument at `place`.
template <Kind kind, auto real, size_t place, typename... Arguments>
auto on_lookup(Arguments... arguments) {
  std::tuple passed(arguments...);
  auto& name = std::get<place>(passed);
  if (name != nullptr && (heap::is_watched() || (kind == Kind::kVariable && notes_all_variables))) {
    const heap::Scope ours(heap::Mode::kOff);
    const std::string text = text_of(name);
    if (kind == Kind::kVariable) journal::note("lookup", text, "variable");
    if (kind == Kind::kPath && is_absolute(text)) {
      journal::note("lookup", text, "file");
      while (hides_files && *name != 0) ++name;  // to the empty path at its end
    }
  }
  return std::apply(real, passed);  // NOLINT(clang-analyzer-*): a null name is the library's own mistake
}

template <Kind kind, auto real, size_t place, typename Result, typename... Arguments>
void* noting(Result (* /*signature*/)(Arguments...)) {
  return untyped(&on_lookup<kind, real, place, Arguments...>);
}

template <auto real, size_t place = 0>
void* noting_variable() {
  return noting<Kind::kVariable, real, place>(real);
}

template <auto real>
void* noting_path() {
  return noting<Kind::kPath, real, 0>(real);
}

// Each of these has an overload that is a template.
errno_t narrow_getenv_s(size_t* size, char* out, size_t room, const char* name) {
  return getenv_s(size, out, room, name);
}

errno_t wide_getenv_s(size_t* size, wchar_t* out, size_t room, const wchar_t* name) {
  return _wgetenv_s(size, out, room, name);
}

Replacements for_variables() {
  return {
      {"getenv", noting_variable<getenv>()},
      {"_wgetenv", noting_variable<_wgetenv>()},
      {"getenv_s", noting_variable<narrow_getenv_s, 3>()},
      {"_wgetenv_s", noting_variable<wide_getenv_s, 3>()},
      {"api-ms-win-crt-environment-l1-1-0.dll!_dupenv_s", noting_variable<_dupenv_s, 2>()},
      {"api-ms-win-crt-environment-l1-1-0.dll!_wdupenv_s", noting_variable<_wdupenv_s, 2>()},
      {"GetEnvironmentVariableA", noting_variable<GetEnvironmentVariableA>()},
      {"GetEnvironmentVariableW", noting_variable<GetEnvironmentVariableW>()},
  };
}

}  // namespace

// The C runtime's functions for files end in those of the system.
Replacements replacements() {
  Replacements all{
      {"CreateFileA", noting_path<CreateFileA>()},
      {"CreateFileW", noting_path<CreateFileW>()},
      {"CreateFile2", noting_path<CreateFile2>()},
      {"GetFileAttributesA", noting_path<GetFileAttributesA>()},
      {"GetFileAttributesW", noting_path<GetFileAttributesW>()},
      {"GetFileAttributesExW", noting_path<GetFileAttributesExW>()},
      {"FindFirstFileExW", noting_path<FindFirstFileExW>()},
  };
  all.merge(for_variables());
  return all;
}

void note_all_variables(bool on, const void* spared) {
  if (on) redirect_everywhere(for_variables(), spared);
  notes_all_variables = on;
}

void hide_files() { hides_files = true; }

}  // namespace ortintrospect::lookups
