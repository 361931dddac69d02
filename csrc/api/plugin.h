// The calls of OrtEpApi that a plugin provider makes before it has a device.
#pragma once

#include <new>

#include "api/results.h"

// It is the memory description that it was taken from.
struct OrtMemoryDevice;

namespace ortintrospect {

inline const OrtMemoryInfo& info_of(const OrtMemoryDevice* device) {
  return *reinterpret_cast<const OrtMemoryInfo*>(device);
}

}  // namespace ortintrospect

namespace ortintrospect::side_api {

inline OrtStatus* GetEnvConfigEntries(OrtKeyValuePairs** out) {
  return give(out, new (std::nothrow) OrtKeyValuePairs);
}

inline const OrtMemoryDevice* MemoryInfo_GetMemoryDevice(const OrtMemoryInfo* info) {
  return reinterpret_cast<const OrtMemoryDevice*>(info);
}

inline bool MemoryDevice_AreEqual(const OrtMemoryDevice* first, const OrtMemoryDevice* second) {
  if (first == nullptr || second == nullptr) return false;
  const OrtMemoryInfo& one = info_of(first);
  const OrtMemoryInfo& other = info_of(second);
  return one.device == other.device && one.device_memory == other.device_memory &&
         one.vendor == other.vendor && one.id == other.id;
}

inline OrtMemoryInfoDeviceType MemoryDevice_GetDeviceType(const OrtMemoryDevice* device) {
  return info_of(device).device;
}

inline OrtDeviceMemoryType MemoryDevice_GetMemoryType(const OrtMemoryDevice* device) {
  return info_of(device).device_memory;
}

inline uint32_t MemoryDevice_GetVendorId(const OrtMemoryDevice* device) { return info_of(device).vendor; }

inline uint32_t MemoryDevice_GetDeviceId(const OrtMemoryDevice* device) {
  return static_cast<uint32_t>(info_of(device).id);
}

}  // namespace ortintrospect::side_api
