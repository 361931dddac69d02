#include "lookups.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "heap.h"
#include "journal.h"

namespace ortintrospect::lookups {
namespace {

void note(const char* kind, const char* name) {
  if (name != nullptr && heap::is_watched()) journal::note("lookup", name, kind);
}

// A relative path may be one of our own strings, and these devices are on every machine.
void note_path(const char* path) {
  const std::string_view text = path == nullptr ? "" : path;
  if (text.empty() || text.front() != '/') return;
  if (text != "/dev/null" && text != "/dev/random" && text != "/dev/urandom") note("file", path);
}

char* on_getenv(const char* name) {
  note("variable", name);
  return std::getenv(name);
}

int on_access(const char* path, int mode) {
  note_path(path);
  return access(path, mode);
}

int on_stat(const char* path, struct stat* out) {
  note_path(path);
  return stat(path, out);
}

int on_open(const char* path, int flags, mode_t mode) {
  note_path(path);
  return open(path, flags, mode);
}

FILE* on_fopen(const char* path, const char* mode) {
  note_path(path);
  return std::fopen(path, mode);
}

DIR* on_opendir(const char* path) {
  note_path(path);
  return opendir(path);
}

}  // namespace

// dlopen is left alone, because it searches from the place of its caller.
void hook(const LoadedObject& object) {
  object.redirect({
      {"getenv", untyped(on_getenv)},
      {"access", untyped(on_access)},
      {"stat", untyped(on_stat)},
      {"stat64", untyped(on_stat)},
      {"open", untyped(on_open)},
      {"open64", untyped(on_open)},
      {"fopen", untyped(on_fopen)},
      {"fopen64", untyped(on_fopen)},
      {"opendir", untyped(on_opendir)},
  });
}

}  // namespace ortintrospect::lookups
