// Catching what a library throws, which need not come from the C++ runtime that we have.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "heap.h"

namespace ortintrospect::exceptions {

// Runs `call` in a Scope of `mode`. Gives the message of what it throws, or else that object's type.
std::optional<std::string> catch_from(heap::Mode mode, const std::function<void()>& call);

// Have an object's throws call `note_throw_site`.
void hook(const LoadedObject& object);

}  // namespace ortintrospect::exceptions
