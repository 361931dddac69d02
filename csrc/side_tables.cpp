#include "side_tables.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "api/plugin.h"
#include "heap.h"
#include "journal.h"

// As in table.cpp, a name that api/plugin.h does not define is found here.
namespace ortintrospect::side_unanswered {
#define SLOT(table, slot, name, since, returns) constexpr std::nullptr_t name = nullptr;
#include "side_slots.inc"
#undef SLOT
}  // namespace ortintrospect::side_unanswered

namespace ortintrospect::side_api {
using namespace side_unanswered;
}

namespace ortintrospect {
namespace {

// The tables lie end to end in one array, each with spare slots for later headers.
constexpr size_t kTables = 4;
constexpr size_t kTableSize = 256;

constexpr size_t place_of(SideTable table, size_t slot) {
  return (static_cast<size_t>(table) * kTableSize) + slot;
}

struct Slot {
  size_t place;
  std::string_view name, since, returns;
};

constexpr Slot kSlots[] = {
#define SLOT(table, slot, name, since, returns) {place_of(SideTable::k##table, slot), #name, #since, returns},
#include "side_slots.inc"
#undef SLOT
};

Slot slot_at(size_t place) {
  const auto* found = std::find_if(std::begin(kSlots), std::end(kSlots),
                                   [&](const Slot& slot) { return slot.place == place; });
  return found != std::end(kSlots) ? *found : Slot{place, "a newer function of a side table", "", "status"};
}

[[gnu::noinline]] OrtStatus* refuse(size_t place) noexcept {
  const heap::Scope ours(heap::Mode::kOff);
  const Slot slot = slot_at(place);
  journal::note("unanswered", slot.name, slot.since);
  if (slot.returns != "status") return nullptr;
  const std::string message = "ortintrospect does not implement " + std::string(slot.name);
  return make_status(ORT_NOT_IMPLEMENTED, message.c_str());
}

template <size_t place>
OrtStatus* refusal() noexcept {
  return refuse(place);
}

template <size_t place, auto function, typename Result, typename... Arguments>
Result answer(Arguments... arguments) noexcept {
  const heap::Scope ours(heap::Mode::kOff);
  const Slot slot = slot_at(place);
  journal::note("call", slot.name, slot.since);
  return function(arguments...);
}

template <size_t place, auto function, typename Result, typename... Arguments>
void install(void** tables, Result (* /*signature*/)(Arguments...)) {
  tables[place] = reinterpret_cast<void*>(answer<place, function, Result, Arguments...>);
}

template <size_t place, auto function>
void install(void** /*tables*/, std::nullptr_t) {}

template <size_t... places>
std::array<void*, sizeof...(places)> make_tables(std::index_sequence<places...> /*all*/) {
  std::array<void*, sizeof...(places)> tables{reinterpret_cast<void*>(refusal<places>)...};
#define SLOT(table, slot, name, since, returns) \
  install<place_of(SideTable::k##table, slot), side_api::name>(tables.data(), side_api::name);
#include "side_slots.inc"
#undef SLOT
  return tables;
}

}  // namespace

const void* side_table(SideTable table) {
  static const auto tables = make_tables(std::make_index_sequence<kTables * kTableSize>());
  return static_cast<const void*>(&tables[place_of(table, 0)]);
}

}  // namespace ortintrospect
