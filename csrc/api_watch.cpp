// A library gets an OrtApi in two ways. Its entry point is given an OrtApiBase, which we replace, so that
// table is its own and every call counts. A kernel's constructor is given the table that the runtime uses
// too. That one is patched in place, and a call counts unless it returns into the runtime.
#include "api_watch.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <iterator>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "abi.h"
#include "journal.h"
#include "virtual_memory.h"

namespace ortintrospect::api_watch {
namespace {

constexpr size_t kTableSize = 1024;  // A later release has more slots than we know.
constexpr size_t kMostArguments = 12;
constexpr size_t kKeptArguments = 4;

struct Slot {
  std::string_view name;
  uint32_t since;
};

constexpr Slot kSlots[] = {
#define SLOT(name, since, returns) {#name, since},
#include "slots.inc"
#undef SLOT
};
constexpr size_t kKnownSlots = std::size(kSlots);

struct Watched {
  void* function = nullptr;  // the runtime's
  std::atomic<bool> is_noted = false;
  std::atomic<int> unfinished = 0;
  std::array<std::atomic<uintptr_t>, kKeptArguments> arguments{};  // of the latest call
};

LoadedObject runtime;
uint32_t oldest_release = 0;
uint32_t runtime_release = 0;
const OrtApiBase* runtime_base = nullptr;
std::array<Watched, kKnownSlots> watched;
std::array<void*, kTableSize> library_table{};
std::array<std::atomic<bool>, kTableSize> noted_versions;
std::atomic<bool> has_noted_version_string = false;
// The code whose calls count. An earlier list is never freed, because another thread may be reading it.
std::atomic<const std::vector<Segment>*> foreign_code = nullptr;
thread_local void* entry_point = nullptr;  // The runtime calls it right after looking it up.

std::string only_op;
OrtStatus* (*add_to_domain)(OrtCustomOpDomain*, const OrtCustomOp*) = nullptr;  // the runtime's

OrtStatus* on_add_to_domain(OrtCustomOpDomain* domain, const OrtCustomOp* op) {
  return only_op.empty() || only_op == op->GetName(op) ? add_to_domain(domain, op) : nullptr;
}

bool is_foreign(const void* caller) {
  const auto* code = foreign_code.load();
  return code != nullptr && std::any_of(code->begin(), code->end(), [=](const Segment& each) {
           return each.holds(reinterpret_cast<uintptr_t>(caller));
         });
}

// The runtime's providers are in its folder, and their calls are its own.
void find_foreign_code() {
  const std::string folder = runtime.path.substr(0, runtime.path.find_last_of("/\\") + 1);
  auto code = std::make_unique<std::vector<Segment>>();
  for (const auto& object : loaded_objects()) {
    const bool is_ours = object.holds(reinterpret_cast<uintptr_t>(&hook));
    if (is_ours || object.path.rfind(folder, 0) == 0) continue;
    std::copy_if(object.segments.begin(), object.segments.end(), std::back_inserter(*code),
                 [](const Segment& each) { return each.executable; });
  }
  foreign_code = code.release();
}

using Arguments = std::array<uintptr_t, kMostArguments>;

class UnfinishedCall {
 public:
  UnfinishedCall(Watched& slot, const Arguments& arguments) : slot_(slot) {
    for (size_t i = 0; i < kKeptArguments; ++i)
      slot.arguments[i].store(arguments[i], std::memory_order_relaxed);
    ++slot.unfinished;
  }
  UnfinishedCall(const UnfinishedCall&) = delete;
  UnfinishedCall& operator=(const UnfinishedCall&) = delete;
  ~UnfinishedCall() { --slot_.unfinished; }

 private:
  Watched& slot_;
};

// No function of the API takes or returns anything but integers and pointers. So one signature stands for
// all: the words beyond a function's own arguments are read from the caller's frame, and are ignored.
template <typename Indices>
struct Forwarding;

template <size_t... indices>
struct Forwarding<std::index_sequence<indices...>> {
  template <size_t>
  using Word = uintptr_t;

  // `caller` is null for a call through the library's own table.
  [[gnu::noinline]] static uintptr_t forward(size_t number, const void* caller, const Arguments& arguments) {
    Watched& slot = watched[number];
    if (!slot.is_noted && (caller == nullptr || is_foreign(caller)) && !slot.is_noted.exchange(true)) {
      journal::note_number("call", kSlots[number].name, kSlots[number].since);
    }
    const UnfinishedCall call(slot, arguments);
    return reinterpret_cast<uintptr_t (*)(Word<indices>...)>(slot.function)(arguments[indices]...);
  }

  template <size_t number>
  static uintptr_t from_library(Word<indices>... words) {
    return forward(number, nullptr, {words...});
  }

  template <size_t number>
  static uintptr_t from_anyone(Word<indices>... words) {
    return forward(number, __builtin_return_address(0), {words...});
  }
};
using Thunks = Forwarding<std::make_index_sequence<kMostArguments>>;

// Fill the library's table, and patch the runtime's. False if that cannot be done.
template <size_t... numbers>
bool install(const OrtApiBase* base, std::index_sequence<numbers...> /*known*/) {
  const std::array from_library{untyped(Thunks::from_library<numbers>)...};
  const std::array from_anyone{untyped(Thunks::from_anyone<numbers>)...};
  const OrtApi* table = base->GetApi(runtime_release);
  const auto start = reinterpret_cast<uintptr_t>(table);
  const auto segment = std::find_if(runtime.segments.begin(), runtime.segments.end(),
                                    [=](const Segment& each) { return each.holds(start); });
  if (segment == runtime.segments.end() || base->GetApi(1) != table) return false;
  std::memcpy(library_table.data(), table, std::min<size_t>(sizeof library_table, segment->end - start));
  auto patched = library_table;
  size_t count = 0;
  for (; count < kKnownSlots && kSlots[count].since <= runtime_release; ++count) {
    if (kSlots[count].name == "CustomOpDomain_Add") {
      void* real = std::exchange(library_table[count], untyped(on_add_to_domain));
      add_to_domain = reinterpret_cast<decltype(add_to_domain)>(real);
    }
    if (kSlots[count].since <= oldest_release || library_table[count] == nullptr) continue;
    watched[count].function = std::exchange(library_table[count], from_library[count]);
    patched[count] = from_anyone[count];
  }
  runtime_base = base;
  return overwrite_constants(runtime, table, patched.data(), count * sizeof(void*));
}

// Not in a template, which would have a flag for each kind of entry point, and patch the table twice.
bool install_once(const OrtApiBase* base) {
  static const bool is_installed = install(base, std::make_index_sequence<kKnownSlots>());
  return is_installed;
}

const OrtApi* get_api(uint32_t version) {
  if (!noted_versions[std::min<size_t>(version, kTableSize - 1)].exchange(true)) {
    journal::note("api", std::to_string(version));
  }
  if (runtime_base->GetApi(version) == nullptr) return nullptr;
  return reinterpret_cast<const OrtApi*>(library_table.data());
}

const char* get_version_string() {
  if (!has_noted_version_string.exchange(true)) journal::note("version", "");
  return runtime_base->GetVersionString();
}

// `call` calls the library's entry point with the OrtApiBase that it is given.
template <typename Call>
OrtStatus* watch_entry_point(const OrtApiBase* base, Call call) {
  static constexpr OrtApiBase kLibraryBase{get_api, get_version_string};
  if (!install_once(base) || base != runtime_base) return call(base);
  OrtStatus* status = call(&kLibraryBase);
  find_foreign_code();
  for (auto& slot : watched) slot.is_noted = false;
  journal::note_number("registered", "", runtime_release);
  return status;
}

OrtStatus* register_ops(OrtSessionOptions* options, const OrtApiBase* base) {
  const auto entry = reinterpret_cast<RegisterCustomOpsFn>(entry_point);
  return watch_entry_point(base, [=](const OrtApiBase* given) { return entry(options, given); });
}

OrtStatus* create_factories(const char* name, const OrtApiBase* base, const OrtLogger* logger,
                            OrtEpFactory** factories, size_t most, size_t* count) {
  const auto entry = reinterpret_cast<CreateEpApiFactoriesFn>(entry_point);
  return watch_entry_point(
      base, [=](const OrtApiBase* given) { return entry(name, given, logger, factories, most, count); });
}

}  // namespace

void hook(const std::string& path, uint32_t oldest, uint32_t release) {
  if (runtime_release != 0) return;
  oldest_release = oldest;
  runtime_release = release;
  for (const auto& object : loaded_objects()) {
    if (!object.is_file(path)) continue;
    runtime = object;
    redirect_lookups(runtime);
  }
}

void register_only(std::string name) { only_op = std::move(name); }

void* on_lookup(const char* name, void* symbol) {
  const bool is_plugin = std::strcmp(name, "CreateEpFactories") == 0;
  if (symbol == nullptr || (!is_plugin && std::strcmp(name, "RegisterCustomOps") != 0)) return symbol;
  entry_point = symbol;
  return is_plugin ? untyped(create_factories) : untyped(register_ops);
}

void note_unfinished_calls() {
  for (size_t number = 0; number < kKnownSlots; ++number) {
    if (watched[number].unfinished == 0) continue;
    uint32_t addresses = 0;  // a bit for each argument that points to memory
    for (size_t i = 0; i < kKeptArguments; ++i) {
      if (virtual_memory::is_mapped(watched[number].arguments[i])) addresses |= 1U << i;
    }
    journal::note_number("unfinished", kSlots[number].name, addresses);
  }
}

}  // namespace ortintrospect::api_watch
