// What a library did, written as it happens to the process's page, so that it survives a crash.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ortintrospect::journal {

// `memory` is zeroed, and has room for a little over 1 MiB.
void attach(void* memory);
void clear();  // and add 1 to the trial's number

// The number by which a host tells one trial from the next, and knows in which one the process ended.
void set_trial(uint64_t number);

// A record is three fields, each ended by a NUL. docs/architecture.md lists the events.
void note(std::string_view event, std::string_view subject, std::string_view detail = "") noexcept;
void note_number(std::string_view event, std::string_view subject, int64_t number) noexcept;
std::string hexadecimal(std::string_view bytes);  // for a field, which cannot hold a NUL

std::string read();
std::string read_from(const void* memory);

}  // namespace ortintrospect::journal
