// Notes which functions of the real ONNX Runtime's OrtApi a library calls. Each call is passed on as it is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "segments.h"

namespace ortintrospect::api_watch {

// Watch each library that ONNX Runtime registers from now on. The runtime's file is `path`, and its release
// 1.`release`. Only functions that came after 1.`oldest` are watched. A second call does nothing.
void hook(const std::string& path, uint32_t oldest, uint32_t release);

// Keep all ops but those of this name from the runtime, which builds each op's schema anew for every session.
// This is the one call that is not passed on.
void register_only(std::string name);

// Write to the journal which of those functions have not returned. Safe in a signal handler.
void note_unfinished_calls();

// Each platform has these. The first sends what the runtime looks up in a library through `on_lookup`.
void redirect_lookups(const LoadedObject& runtime);
// Copy bytes over constants of the runtime. False if they cannot be written.
bool overwrite_constants(const LoadedObject& runtime, const void* target, const void* source, size_t size);

// Gives what the runtime is to call in place of the library's `symbol`.
void* on_lookup(const char* name, void* symbol);

}  // namespace ortintrospect::api_watch
