// What the files of this folder share.
#pragma once

#define NOMINMAX
#include <windows.h>

#include <functional>
#include <string>
#include <string_view>

#include "segments.h"
#include "stack.h"

namespace ortintrospect {

std::string to_utf8(std::wstring_view text);
std::wstring to_utf16(std::string_view text);

namespace stack {
void walk_from(CONTEXT context, const std::function<bool(const Frame&)>& visit);
}

namespace heap {
// Allocations fail while `bytes_in_use` would pass `most`.
void set_limit(size_t most);
}  // namespace heap

namespace crash {
// From now on a crash ends the process at once, with its status as the exit code.
void end_without_dialog();
}  // namespace crash

}  // namespace ortintrospect
