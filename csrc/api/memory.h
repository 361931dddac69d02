// Allocators and memory descriptions. Whatever the device, the memory is the CPU's.
#pragma once

#include "api/results.h"
#include "heap.h"

namespace ortintrospect {

inline const OrtMemoryInfo* cpu_memory() {
  static const auto* info = new OrtMemoryInfo;
  return info;
}

inline OrtAllocator* cpu_allocator() {
  constexpr uint32_t kVersionWithReserve = 18;
  constexpr auto allocate = [](OrtAllocator*, size_t size) {
    return size == 0 ? nullptr : heap::allocate(size);
  };
  static OrtAllocator allocator{kVersionWithReserve, allocate,
                                [](OrtAllocator*, void* memory) { heap::release(memory); },
                                [](const OrtAllocator*) { return cpu_memory(); }, allocate};
  return &allocator;
}

}  // namespace ortintrospect

namespace ortintrospect::api {

inline OrtStatus* GetAllocatorWithDefaultOptions(OrtAllocator** out) { return give(out, cpu_allocator()); }

inline OrtStatus* KernelInfoGetAllocator(const OrtKernelInfo* /*info*/, OrtMemType /*type*/,
                                         OrtAllocator** out) {
  return give(out, cpu_allocator());
}

inline void ReleaseAllocator(OrtAllocator* /*allocator*/) {}

inline OrtStatus* AllocatorAlloc(OrtAllocator* allocator, size_t size, void** out) {
  *out = allocator->Alloc(allocator, size);
  return *out == nullptr && size != 0 ? make_status(ORT_RUNTIME_EXCEPTION, "out of memory") : nullptr;
}

inline OrtStatus* AllocatorFree(OrtAllocator* allocator, void* memory) {
  allocator->Free(allocator, memory);
  return nullptr;
}

inline OrtStatus* AllocatorGetInfo(const OrtAllocator* allocator, const OrtMemoryInfo** out) {
  return give(out, allocator->Info(allocator));
}

inline OrtStatus* CreateCpuMemoryInfo(OrtAllocatorType allocator, OrtMemType type, OrtMemoryInfo** out) {
  return give(out, new OrtMemoryInfo{"Cpu", allocator, 0, type});
}

inline OrtStatus* CreateMemoryInfo(const char* name, OrtAllocatorType allocator, int id, OrtMemType type,
                                   OrtMemoryInfo** out) {
  const bool on_host = std::strcmp(name, "Cpu") == 0 || std::strstr(name, "Pinned") != nullptr;
  const auto device = on_host ? OrtMemoryInfoDeviceType_CPU : OrtMemoryInfoDeviceType_GPU;
  return give(out, new OrtMemoryInfo{name, allocator, id, type, device});
}

inline OrtStatus* CreateMemoryInfo_V2(const char* name, OrtMemoryInfoDeviceType device, uint32_t vendor,
                                      int32_t id, OrtDeviceMemoryType type, size_t /*alignment*/,
                                      OrtAllocatorType allocator, OrtMemoryInfo** out) {
  return give(out, new OrtMemoryInfo{name, allocator, id, OrtMemTypeDefault, device, type, vendor});
}

inline void ReleaseMemoryInfo(OrtMemoryInfo* info) { delete info; }

inline OrtStatus* CompareMemoryInfo(const OrtMemoryInfo* first, const OrtMemoryInfo* second, int* out) {
  const bool same = first->name == second->name && first->id == second->id &&
                    first->allocator_type == second->allocator_type &&
                    first->memory_type == second->memory_type;
  return give(out, same ? 0 : -1);
}

inline OrtStatus* MemoryInfoGetName(const OrtMemoryInfo* info, const char** out) {
  return give(out, info->name.c_str());
}

inline OrtStatus* MemoryInfoGetId(const OrtMemoryInfo* info, int* out) { return give(out, info->id); }

inline OrtStatus* MemoryInfoGetMemType(const OrtMemoryInfo* info, OrtMemType* out) {
  return give(out, info->memory_type);
}

inline OrtStatus* MemoryInfoGetType(const OrtMemoryInfo* info, OrtAllocatorType* out) {
  return give(out, info->allocator_type);
}

inline void MemoryInfoGetDeviceType(const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) {
  *out = info->device;
}

inline OrtDeviceMemoryType MemoryInfoGetDeviceMemType(const OrtMemoryInfo* info) {
  return info->device_memory;
}

inline uint32_t MemoryInfoGetVendorId(const OrtMemoryInfo* info) { return info->vendor; }

}  // namespace ortintrospect::api
