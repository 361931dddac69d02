#include "api_watch.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>

#include "virtual_memory.h"

namespace ortintrospect::api_watch {
namespace {

void* on_dlsym(void* handle, const char* name) { return on_lookup(name, dlsym(handle, name)); }

}  // namespace

void redirect_lookups(const LoadedObject& runtime) { runtime.redirect({{"dlsym", untyped(on_dlsym)}}); }

// A table of functions is relocated, so it was writable until the loader locked the whole pages of `relro`.
bool overwrite_constants(const LoadedObject& runtime, const void* target, const void* source, size_t size) {
  const auto start = reinterpret_cast<uintptr_t>(target);
  if (!runtime.relro.holds(start) || start + size > runtime.relro.end) return false;
  const uintptr_t page_mask = ~(virtual_memory::page_size() - 1);
  auto* pages = reinterpret_cast<void*>(start & page_mask);
  const size_t locked = (runtime.relro.end & page_mask) - (start & page_mask);
  if (mprotect(pages, locked, PROT_READ | PROT_WRITE) != 0) return false;
  std::memcpy(const_cast<void*>(target), source, size);
  mprotect(pages, locked, PROT_READ);
  return true;
}

}  // namespace ortintrospect::api_watch
