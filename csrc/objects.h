// What lies behind the handles that we give to a library.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "abi.h"

// The message follows the code in one allocation. ORT does the same, so a status that a library got from
// its own copy of ORT can be read too.
struct OrtStatus {
  OrtErrorCode code;

  [[nodiscard]] const char* message() const { return reinterpret_cast<const char*>(this + 1); }
};

// Never freed: static destructors release domains long after the scan, and a release is worth reporting.
struct OrtCustomOpDomain {
  std::string name;
  std::vector<const OrtCustomOp*> ops;
  bool released = false;
};

struct OrtKeyValuePairs {
  std::map<std::string, std::string> entries;
  mutable std::vector<const char*> keys, values;  // lent by GetKeyValuePairs
};

struct OrtSessionOptions {
  std::vector<const OrtCustomOpDomain*> domains;
  OrtKeyValuePairs config;
};

struct OrtLogger {};
struct OrtOp {};

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory_type = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device = OrtMemoryInfoDeviceType_CPU;
  OrtDeviceMemoryType device_memory = OrtDeviceMemoryType_DEFAULT;
  uint32_t vendor = 0;
};

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  bool has_shape = false;
  std::vector<int64_t> dims;         // -1 where symbolic or unknown
  std::vector<std::string> symbols;  // one for each dimension, empty where it has no name
};

struct OrtTypeInfo {
  OrtTensorTypeAndShapeInfo tensor;
};

struct OrtValue {
  OrtTensorTypeAndShapeInfo type;
  std::vector<char> bytes;
  std::vector<std::string> strings;
  void* borrowed = nullptr;  // the library's own buffer, in place of `bytes`

  void* data() {
    if (type.element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) return strings.data();
    return borrowed != nullptr ? borrowed : bytes.data();
  }
};

// Every type of attribute is held as a tensor: numbers in `bytes`, text in `strings`.
struct OrtOpAttr {
  std::string name;
  OrtOpAttrType type;
  OrtValue value;
};

// One node of a model that does not exist. An input or output that the node leaves out is nullopt.
struct OrtKernelInfo {
  std::string domain, op_type;
  int since_version = 1;
  std::vector<OrtOpAttr> attributes;
  std::vector<std::optional<OrtTensorTypeAndShapeInfo>> inputs, outputs;
  std::map<size_t, OrtValue> constants;
  std::string name;
  std::vector<std::string> input_names, output_names;  // made up where they are missing
  std::string withheld;  // a number that is written out, and yet said to be absent
  bool is_copy = false;
};

struct OrtShapeInferContext {
  const OrtKernelInfo* node;
  std::vector<OrtTensorTypeAndShapeInfo> inputs;
  std::vector<std::optional<OrtTensorTypeAndShapeInfo>> outputs;
};

namespace ortintrospect {

inline OrtStatus* make_status(OrtErrorCode code, const char* message) noexcept {
  const size_t length = message != nullptr ? std::strlen(message) : 0;
  void* memory = std::calloc(1, sizeof(OrtStatus) + length + 1);
  if (memory == nullptr) std::abort();  // a null status would mean success
  if (length != 0) std::memcpy(static_cast<char*>(memory) + sizeof(OrtStatus), message, length + 1);
  return new (memory) OrtStatus{code};
}

// The statuses that this thread has released last. They are freed late, for code may still return one.
inline std::array<OrtStatus*, 32>& released_statuses() {
  static thread_local std::array<OrtStatus*, 32> statuses{};
  return statuses;
}

inline bool is_released(const OrtStatus* status) {
  const auto& statuses = released_statuses();
  return std::find(statuses.begin(), statuses.end(), status) != statuses.end();
}

inline void release_status(OrtStatus* status) {
  static thread_local size_t count = 0;
  if (status == nullptr || is_released(status)) return;
  auto& statuses = released_statuses();
  std::free(std::exchange(statuses[count++ % statuses.size()], status));
}

}  // namespace ortintrospect
