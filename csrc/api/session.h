// Statuses, domains, session options and the logger: all that registering needs.
#pragma once

#include <array>

#include "api/results.h"
#include "heap.h"
#include "journal.h"
#include "linker.h"
#include "loader.h"
#include "side_tables.h"
#include "table.h"
#include "trial.h"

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

// An entry point may have another library register on its options.
inline OrtStatus* register_from(const Library& library, const std::string& entry,
                                OrtSessionOptions* options) {
  if (!library.exports(entry)) return make_status(ORT_FAIL, ("the library does not export " + entry).c_str());
  const auto failure = library.register_on(options, entry);
  return failure ? make_status(ORT_FAIL, failure->message.c_str()) : nullptr;
}

}  // namespace ortintrospect

namespace ortintrospect::api {

inline OrtStatus* CreateStatus(OrtErrorCode code, const char* message) {
  note_failure_site();
  return make_status(code, message);
}

inline OrtErrorCode GetErrorCode(const OrtStatus* status) { return status->code; }

inline const char* GetErrorMessage(const OrtStatus* status) { return status->message(); }

inline void ReleaseStatus(OrtStatus* status) { release_status(status); }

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

inline OrtStatus* RegisterCustomOpsLibrary(OrtSessionOptions* options, const char* path, void** handle) {
  const Library library(path);
  *handle = linker::open(path);  // a reference of the caller's own, which it may close
  return register_from(library, "RegisterCustomOps", options);
}

inline OrtStatus* RegisterCustomOpsLibrary_V2(OrtSessionOptions* options, const ORTCHAR_T* path) {
  return register_from(Library(linker::to_path(path)), "RegisterCustomOps", options);
}

inline OrtStatus* RegisterCustomOpsUsingFunction(OrtSessionOptions* options, const char* name) {
  const auto owner = name != nullptr ? linker::find_exporter(name) : std::nullopt;
  if (!owner) return invalid("no globally loaded library exports the registration function");
  return register_from(Library(*owner), name, options);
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

// Those of the onnxruntime package, whichever build is installed.
inline OrtStatus* GetAvailableProviders(char*** out, int* count) {
  static std::array<const char*, 2> names{"AzureExecutionProvider", "CPUExecutionProvider"};
  *count = static_cast<int>(names.size());
  return give(out, const_cast<char**>(names.data()));
}

inline OrtStatus* ReleaseAvailableProviders(char** /*names*/, int /*count*/) { return nullptr; }

inline OrtStatus* Logger_LogMessage(const OrtLogger* /*logger*/, OrtLoggingLevel level, const char* message,
                                    const ORTCHAR_T* /*file*/, int /*line*/, const char* /*function*/) {
  if (level >= ORT_LOGGING_LEVEL_WARNING) journal::note("log", message);
  return nullptr;
}

inline OrtStatus* Logger_GetLoggingSeverityLevel(const OrtLogger* /*logger*/, OrtLoggingLevel* out) {
  return give(out, ORT_LOGGING_LEVEL_WARNING);
}

inline const OrtEpApi* GetEpApi() { return static_cast<const OrtEpApi*>(side_table(SideTable::kOrtEpApi)); }

inline const OrtModelEditorApi* GetModelEditorApi() {
  return static_cast<const OrtModelEditorApi*>(side_table(SideTable::kOrtModelEditorApi));
}

inline const OrtCompileApi* GetCompileApi() {
  return static_cast<const OrtCompileApi*>(side_table(SideTable::kOrtCompileApi));
}

inline const OrtInteropApi* GetInteropApi() {
  return static_cast<const OrtInteropApi*>(side_table(SideTable::kOrtInteropApi));
}

}  // namespace ortintrospect::api
