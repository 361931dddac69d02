#include "lookups.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "heap.h"
#include "journal.h"

namespace ortintrospect::lookups {
namespace {

std::atomic<bool> notes_all_variables = false;
bool hides_files = false;

// Notes the path, and gives the one to use. A relative path may be one of our own strings, and these devices
// are on every machine.
const char* noted(const char* path) {
  const std::string_view text = path == nullptr ? "" : path;
  if (text.empty() || text.front() != '/' || !heap::is_watched()) return path;
  if (text == "/dev/null" || text == "/dev/random" || text == "/dev/urandom") return path;
  journal::note("lookup", path, "file");
  return hides_files ? "" : path;
}

// A worker is not a program with more rights than its user, so this is secure_getenv too.
char* on_getenv(const char* name) {
  if (notes_all_variables || heap::is_watched()) journal::note("lookup", name, "variable");
  return std::getenv(name);
}

int on_access(const char* path, int mode) { return access(noted(path), mode); }

int on_stat(const char* path, struct stat* out) { return stat(noted(path), out); }

int on_open(const char* path, int flags, mode_t mode) { return open(noted(path), flags, mode); }

FILE* on_fopen(const char* path, const char* mode) { return std::fopen(noted(path), mode); }

DIR* on_opendir(const char* path) { return opendir(noted(path)); }

Replacements for_variables() {
  return {{"getenv", untyped(on_getenv)}, {"secure_getenv", untyped(on_getenv)}};
}

}  // namespace

// dlopen is left alone, because it searches from the place of its caller.
Replacements replacements() {
  Replacements all{
      {"access", untyped(on_access)}, {"stat", untyped(on_stat)},       {"stat64", untyped(on_stat)},
      {"open", untyped(on_open)},     {"open64", untyped(on_open)},     {"fopen", untyped(on_fopen)},
      {"fopen64", untyped(on_fopen)}, {"opendir", untyped(on_opendir)},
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
