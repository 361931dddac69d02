// The tables that OrtApi hands out beside itself. Plugin providers insist that they exist.
#pragma once

#include <cstdint>

namespace ortintrospect {

enum class SideTable : uint8_t { kOrtEpApi, kOrtModelEditorApi, kOrtCompileApi, kOrtInteropApi };

// It answers the calls in api/plugin.h. Any other is noted, and gives an error status or else zero.
const void* side_table(SideTable table);

}  // namespace ortintrospect
