// The page that a process shares with its host. It outlives a crash.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ortintrospect {

// It is a file of kPageSize bytes that holds the stage, the op and the journal. _process has the same sizes.
constexpr size_t kFieldSize = 4096;
constexpr size_t kPageSize = size_t{2} << 20U;

void attach_page(int descriptor);
void set_stage(std::string_view stage);  // and forget the op
void set_op(std::string_view op);

// The journal on another process's page.
std::string read_journal_of(int descriptor);

}  // namespace ortintrospect
