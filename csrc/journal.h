// What a library did, written as it happens to memory that forks share, so that it survives a crash.
#pragma once

#include <string>
#include <string_view>

namespace ortintrospect::journal {

// Stop sharing the journal with the parent process, and start an empty one for this process and its forks.
void detach();
void clear();

// A record is three fields, each ended by a NUL. _native.pyi lists the events.
void note(std::string_view event, std::string_view subject, std::string_view detail = "") noexcept;
std::string read();

}  // namespace ortintrospect::journal
