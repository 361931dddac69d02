// Statuses, domains, session options and the logger: all that registering needs.
#pragma once

#include <array>
#include <new>
#include <type_traits>

#include "api/results.h"
#include "heap.h"
#include "journal.h"
#include "table.h"

struct OrtEpApi;
struct OrtModelEditorApi;
struct OrtCompileApi;
struct OrtInteropApi;

namespace ortintrospect {

// Far past the limit that Python reports. It stops an endless loop from filling the memory.
constexpr size_t kMostAdditions = 1'000'000;

inline OrtStatus* count_addition() {
  static size_t additions = 0;
  return ++additions > kMostAdditions ? make_status(ORT_FAIL, "an absurd number of ops or domains") : nullptr;
}

inline OrtStatus* refuse_in_side_table() noexcept {
  journal::note("unanswered", "a function of a secondary API table");
  return make_status(ORT_NOT_IMPLEMENTED, "ortintrospect implements only the main API table");
}

inline OrtStatus* give_no_entries(OrtKeyValuePairs** out) noexcept {
  const heap::Scope ours(heap::Mode::kOff);
  return give(out, new (std::nothrow) OrtKeyValuePairs);
}

// Plugin providers insist that these tables exist. Until they have a device, they use only one function.
template <typename Table>
const Table* side_table() {
  static const auto table = [] {
    std::array<void*, 512> slots{};
    slots.fill(reinterpret_cast<void*>(refuse_in_side_table));
    if (std::is_same_v<Table, OrtEpApi>)
      slots[kGetEnvConfigEntries] = reinterpret_cast<void*>(give_no_entries);
    return slots;
  }();
  return reinterpret_cast<const Table*>(table.data());
}

}  // namespace ortintrospect

namespace ortintrospect::api {

inline OrtStatus* CreateStatus(OrtErrorCode code, const char* message) { return make_status(code, message); }

inline OrtErrorCode GetErrorCode(const OrtStatus* status) { return status->code; }

inline const char* GetErrorMessage(const OrtStatus* status) { return status->message(); }

inline void ReleaseStatus(OrtStatus* status) { std::free(status); }

inline const char* GetBuildInfoString() { return "ortintrospect"; }

inline OrtStatus* CreateCustomOpDomain(const char* name, OrtCustomOpDomain** out) {
  if (auto* refusal = count_addition()) return refusal;
  *out = new OrtCustomOpDomain{name, {}};
  created_domains().push_back(*out);
  return nullptr;
}

inline OrtStatus* CustomOpDomain_Add(OrtCustomOpDomain* domain, const OrtCustomOp* op) {
  if (auto* refusal = count_addition()) return refusal;
  domain->ops.push_back(op);
  return nullptr;
}

inline OrtStatus* AddCustomOpDomain(OrtSessionOptions* options, OrtCustomOpDomain* domain) {
  if (auto* refusal = count_addition()) return refusal;
  options->domains.push_back(domain);
  return nullptr;
}

inline void ReleaseCustomOpDomain(OrtCustomOpDomain* domain) {
  if (domain != nullptr) domain->released = true;
}

inline OrtStatus* CreateSessionOptions(OrtSessionOptions** out) { return give(out, new OrtSessionOptions); }

inline OrtStatus* CloneSessionOptions(const OrtSessionOptions* options, OrtSessionOptions** out) {
  return give(out, new OrtSessionOptions(*options));
}

inline void ReleaseSessionOptions(OrtSessionOptions* options) { delete options; }

inline OrtStatus* AddSessionConfigEntry(OrtSessionOptions* options, const char* key, const char* value) {
  return give(&options->config.entries[key], value);
}

inline OrtStatus* HasSessionConfigEntry(const OrtSessionOptions* options, const char* key, int* out) {
  return give(out, static_cast<int>(options->config.entries.count(key)));
}

inline OrtStatus* GetSessionConfigEntry(const OrtSessionOptions* options, const char* key, char* out,
                                        size_t* size) {
  const auto found = options->config.entries.find(key);
  if (found == options->config.entries.end()) {
    return invalid("Session config entry '" + std::string(key) + "' was not found.");
  }
  return give_text(found->second, out, size);
}

inline OrtStatus* GetSessionOptionsConfigEntries(const OrtSessionOptions* options, OrtKeyValuePairs** out) {
  return give(out, new OrtKeyValuePairs(options->config));
}

inline void CreateKeyValuePairs(OrtKeyValuePairs** out) { *out = new OrtKeyValuePairs; }

inline void AddKeyValuePair(OrtKeyValuePairs* pairs, const char* key, const char* value) {
  if (key != nullptr && *key != '\0' && value != nullptr) pairs->entries[key] = value;
}

inline void RemoveKeyValuePair(OrtKeyValuePairs* pairs, const char* key) { pairs->entries.erase(key); }

inline const char* GetKeyValue(const OrtKeyValuePairs* pairs, const char* key) {
  const auto found = pairs->entries.find(key);
  return found == pairs->entries.end() ? nullptr : found->second.c_str();
}

inline void GetKeyValuePairs(const OrtKeyValuePairs* pairs, const char* const** keys,
                             const char* const** values, size_t* count) {
  pairs->keys.clear();
  pairs->values.clear();
  for (const auto& [key, value] : pairs->entries) {
    pairs->keys.push_back(key.c_str());
    pairs->values.push_back(value.c_str());
  }
  *keys = pairs->keys.data();
  *values = pairs->values.data();
  *count = pairs->entries.size();
}

inline void ReleaseKeyValuePairs(OrtKeyValuePairs* pairs) { delete pairs; }

inline OrtStatus* GetAvailableProviders(char*** out, int* count) {
  static std::string cpu = "CPUExecutionProvider";
  static char* names = cpu.data();
  *count = 1;
  return give(out, &names);
}

inline OrtStatus* ReleaseAvailableProviders(char** /*names*/, int /*count*/) { return nullptr; }

inline OrtStatus* Logger_LogMessage(const OrtLogger* /*logger*/, OrtLoggingLevel level, const char* message,
                                    const char* /*file*/, int /*line*/, const char* /*function*/) {
  if (level >= ORT_LOGGING_LEVEL_WARNING) journal::note("log", message);
  return nullptr;
}

inline OrtStatus* Logger_GetLoggingSeverityLevel(const OrtLogger* /*logger*/, OrtLoggingLevel* out) {
  return give(out, ORT_LOGGING_LEVEL_WARNING);
}

inline const OrtEpApi* GetEpApi() { return side_table<OrtEpApi>(); }

inline const OrtModelEditorApi* GetModelEditorApi() { return side_table<OrtModelEditorApi>(); }

inline const OrtCompileApi* GetCompileApi() { return side_table<OrtCompileApi>(); }

inline const OrtInteropApi* GetInteropApi() { return side_table<OrtInteropApi>(); }

}  // namespace ortintrospect::api
