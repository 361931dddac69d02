#include "table.h"

#include <array>
#include <atomic>
#include <exception>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "api/attributes.h"
#include "api/kernel_info.h"
#include "api/memory.h"
#include "api/session.h"
#include "api/settings.h"
#include "api/shape_inference.h"
#include "api/tensors.h"
#include "api/types.h"
#include "heap.h"
#include "journal.h"

// A name that api/ does not define is found here instead: qualified lookup follows a using-directive
// only when the namespace itself has no such name.
namespace ortintrospect::unanswered {
#define SLOT(name, since, returns) constexpr std::nullptr_t name = nullptr;
#include "slots.inc"
#undef SLOT
}  // namespace ortintrospect::unanswered

namespace ortintrospect::api {
using namespace unanswered;
}

namespace ortintrospect {
namespace {

// Libraries built with later headers read, or copy, past the slots that we know.
constexpr size_t kTableSize = 1024;
constexpr size_t kOurStackUse = 4096;

struct Slot {
  std::string_view name, since, returns;
};

constexpr Slot kSlots[] = {
#define SLOT(name, since, returns) {#name, #since, returns},
#include "slots.inc"
#undef SLOT
};

enum SlotNumber : uint16_t {
#define SLOT(name, since, returns) k##name,
#include "slots.inc"
#undef SLOT
};

std::array<std::atomic<bool>, kTableSize> called;
uint32_t emulated_minor = 0;
bool refuses_later = false;
std::array<char, 32> emulated_version{};

void record(size_t number) noexcept {
  if (!called[number].exchange(true)) journal::note("call", kSlots[number].name, kSlots[number].since);
}

[[gnu::noinline]] OrtStatus* refuse(size_t number) noexcept {
  const heap::Scope ours(heap::Mode::kOff);
  const bool known = number < std::size(kSlots);
  const std::string name = known ? std::string(kSlots[number].name) : "slot " + std::to_string(number);
  if (!called[number].exchange(true)) journal::note("unanswered", name, known ? kSlots[number].since : "");
  if (known && kSlots[number].returns != "status") return nullptr;
  return make_status(ORT_NOT_IMPLEMENTED, ("ortintrospect does not implement " + name).c_str());
}

// Stands for a function of any signature: the caller removes the arguments, and zero suits every result.
template <size_t number>
OrtStatus* refusal() noexcept {
  return refuse(number);
}

template <size_t number, auto function, typename Result, typename... Arguments>
[[gnu::noinline]] Result guarded(Arguments... arguments) noexcept {
  const heap::Scope ours(heap::Mode::kOff);
  record(number);
  try {
    return function(arguments...);
  } catch (const std::exception& error) {
    if constexpr (std::is_same_v<Result, OrtStatus*>) return make_status(ORT_RUNTIME_EXCEPTION, error.what());
    return Result();
  }
}

// What our frames leave on the stack must not pass for a default in the library's next uninitialised local.
struct StackFiller {
  ~StackFiller() { heap::fill_stack(kOurStackUse); }
};

template <size_t number, auto function, typename Result, typename... Arguments>
Result answer(Arguments... arguments) noexcept {
  const StackFiller afterwards;
  return guarded<number, function, Result>(arguments...);
}

template <size_t number, auto function, typename Result, typename... Arguments>
void install(void** table, Result (* /*signature*/)(Arguments...)) {
  table[number] = reinterpret_cast<void*>(answer<number, function, Result, Arguments...>);
}

template <size_t number, auto function>
void install(void** /*table*/, std::nullptr_t) {}

template <size_t... numbers>
std::array<void*, kTableSize> make_table(std::index_sequence<numbers...> /*all*/) {
  std::array<void*, kTableSize> table{reinterpret_cast<void*>(refusal<numbers>)...};
#define SLOT(name, since, returns) install<k##name, api::name>(table.data(), api::name);
#include "slots.inc"
#undef SLOT
  return table;
}

const OrtApi* get_api(uint32_t version) noexcept {
  const heap::Scope ours(heap::Mode::kOff);
  journal::note("api", std::to_string(version));
  return refuses_later && version > emulated_minor ? nullptr : recording_api();
}

const char* get_version_string() noexcept {
  journal::note("version", "");
  return emulated_version.data();
}

}  // namespace

const OrtApi* recording_api() {
  static const auto table = make_table(std::make_index_sequence<kTableSize>());
  return reinterpret_cast<const OrtApi*>(table.data());
}

void emulate_release(uint32_t minor, uint32_t patch, bool strictly) {
  emulated_minor = minor;
  refuses_later = strictly;
  emulated_version = {};
  ("1." + std::to_string(minor) + "." + std::to_string(patch))
      .copy(emulated_version.data(), emulated_version.size() - 1);
}

void start_recording() {
  journal::clear();
  for (auto& flag : called) flag.store(false, std::memory_order_relaxed);
}

std::vector<const OrtCustomOpDomain*>& created_domains() {
  static auto* domains = new std::vector<const OrtCustomOpDomain*>;
  return *domains;
}

}  // namespace ortintrospect

const OrtApiBase* OrtGetApiBase() {
  static constexpr OrtApiBase base{ortintrospect::get_api, ortintrospect::get_version_string};
  return &base;
}
