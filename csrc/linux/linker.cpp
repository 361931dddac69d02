#include "linker.h"

#include <dlfcn.h>
#include <link.h>

#include <stdexcept>

#include "table.h"

namespace ortintrospect::linker {

void become_the_runtime() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(recording_api), &self) == 0 ||
      dlopen(self.dli_fname, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD) == nullptr) {
    throw std::runtime_error("cannot export OrtGetApiBase");
  }
  recording_api();
}

void* open(const std::string& path) {
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  const char* why = dlerror();
  throw std::runtime_error(why != nullptr ? why : "dlopen failed");
}

void* find_export(void* handle, const std::string& symbol) { return dlsym(handle, symbol.c_str()); }

uintptr_t tables_of(void* handle) {
  link_map* map = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0)
    throw std::runtime_error("dlinfo failed");
  return reinterpret_cast<uintptr_t>(map->l_ld);
}

std::optional<std::string> find_exporter(const char* symbol) {
  Dl_info owner{};
  const void* function = dlsym(RTLD_DEFAULT, symbol);
  if (function == nullptr || dladdr(function, &owner) == 0) return std::nullopt;
  return owner.dli_fname;
}

std::string to_path(const ORTCHAR_T* path) { return path; }

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace ortintrospect::linker
