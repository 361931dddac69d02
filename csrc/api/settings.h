// Settings that some libraries make while they register. No session follows, so each only succeeds.
#pragma once

#include "linker.h"
#include "objects.h"

namespace ortintrospect::api {

inline OrtStatus* SetSessionExecutionMode(OrtSessionOptions* /*options*/, ExecutionMode /*mode*/) {
  return nullptr;
}
inline OrtStatus* SetSessionGraphOptimizationLevel(OrtSessionOptions* /*options*/,
                                                   GraphOptimizationLevel /*level*/) {
  return nullptr;
}
inline OrtStatus* SetOptimizedModelFilePath(OrtSessionOptions* /*options*/, const ORTCHAR_T* /*path*/) {
  return nullptr;
}
inline OrtStatus* EnableProfiling(OrtSessionOptions* /*options*/, const ORTCHAR_T* /*prefix*/) {
  return nullptr;
}
inline OrtStatus* SetSessionLogId(OrtSessionOptions* /*options*/, const char* /*id*/) { return nullptr; }
inline OrtStatus* SetDeterministicCompute(OrtSessionOptions* /*options*/, bool /*on*/) { return nullptr; }
inline OrtStatus* DisableProfiling(OrtSessionOptions* /*options*/) { return nullptr; }
inline OrtStatus* EnableMemPattern(OrtSessionOptions* /*options*/) { return nullptr; }
inline OrtStatus* DisableMemPattern(OrtSessionOptions* /*options*/) { return nullptr; }
inline OrtStatus* EnableCpuMemArena(OrtSessionOptions* /*options*/) { return nullptr; }
inline OrtStatus* DisableCpuMemArena(OrtSessionOptions* /*options*/) { return nullptr; }
inline OrtStatus* DisablePerSessionThreads(OrtSessionOptions* /*options*/) { return nullptr; }
inline OrtStatus* SetSessionLogVerbosityLevel(OrtSessionOptions* /*options*/, int /*level*/) {
  return nullptr;
}
inline OrtStatus* SetSessionLogSeverityLevel(OrtSessionOptions* /*options*/, int /*level*/) {
  return nullptr;
}
inline OrtStatus* SetIntraOpNumThreads(OrtSessionOptions* /*options*/, int /*count*/) { return nullptr; }
inline OrtStatus* SetInterOpNumThreads(OrtSessionOptions* /*options*/, int /*count*/) { return nullptr; }
inline OrtStatus* AddFreeDimensionOverride(OrtSessionOptions* /*options*/, const char* /*name*/,
                                           int64_t /*size*/) {
  return nullptr;
}
inline OrtStatus* AddFreeDimensionOverrideByName(OrtSessionOptions* /*options*/, const char* /*name*/,
                                                 int64_t /*size*/) {
  return nullptr;
}
inline OrtStatus* AddInitializer(OrtSessionOptions* /*options*/, const char* /*name*/,
                                 const OrtValue* /*value*/) {
  return nullptr;
}

}  // namespace ortintrospect::api
