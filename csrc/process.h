// The few process controls that Python's os module lacks, and the page that says what a worker is doing.
#pragma once

#include <cstddef>
#include <string_view>

namespace ortintrospect {

void adopt_orphans();
void die_with_parent();
void forbid_core_files();

void map_stage(int descriptor, size_t size);
void set_stage(std::string_view doing, std::string_view op);

}  // namespace ortintrospect
