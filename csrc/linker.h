// The system's loader. Paths are UTF-8 on Windows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

// The characters of a path, in ORT's ABI.
#ifdef _WIN32
using ORTCHAR_T = wchar_t;
#else
using ORTCHAR_T = char;
#endif

namespace ortintrospect::linker {

// Make OrtGetApiBase resolve to ours in all that is loaded from now on, even if it links to ONNX Runtime.
void become_the_runtime();

// As ORT does it. Throws std::runtime_error with the loader's words.
void* open(const std::string& path);
void* find_export(void* handle, const std::string& symbol);
uintptr_t tables_of(void* handle);  // as in LoadedObject

// The library that has `symbol`, among those in which ORT looks for a function by its name alone.
std::optional<std::string> find_exporter(const char* symbol);

std::string to_path(const ORTCHAR_T* path);
std::string file_name(const std::string& path);

}  // namespace ortintrospect::linker
