// Tensors: those of attributes and constant inputs, and those that a constructor makes for itself.
#pragma once

#include <array>
#include <memory>

#include "api/memory.h"
#include "api/types.h"

namespace ortintrospect {

inline size_t size_in_bytes(const OrtTensorTypeAndShapeInfo& type) {
  // By element type, from 0. A string has no fixed size.
  constexpr std::array<size_t, 27> kBits{0,  32,  8,  8, 16, 16, 32, 64, 0, 8, 16, 64, 32, 64,
                                         64, 128, 16, 8, 8,  8,  8,  4,  4, 4, 2,  2,  8};
  size_t bits = 0;
  if (__builtin_mul_overflow(element_count(type), kBits.at(type.element), &bits)) {
    throw std::invalid_argument("the shape is negative or too large");
  }
  return (bits + 7) / 8;
}

inline std::unique_ptr<OrtValue> empty_tensor(const int64_t* dims, size_t rank,
                                              ONNXTensorElementDataType type) {
  auto value = std::make_unique<OrtValue>();
  value->type = {type, true, {dims, dims + rank}, std::vector<std::string>(rank)};
  return value;
}

inline size_t total_length(const std::vector<std::string>& strings) {
  size_t length = 0;
  for (const auto& text : strings) length += text.size();
  return length;
}

inline OrtStatus* check_string_index(const OrtValue* value, size_t index) {
  return index < value->strings.size() ? nullptr : invalid("element index is out of bounds");
}

}  // namespace ortintrospect

namespace ortintrospect::api {

inline OrtStatus* CreateTensorAsOrtValue(OrtAllocator* /*allocator*/, const int64_t* dims, size_t rank,
                                         ONNXTensorElementDataType type, OrtValue** out) {
  auto value = empty_tensor(dims, rank, type);
  value->bytes.resize(size_in_bytes(value->type));
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) value->strings.resize(element_count(value->type));
  return give(out, value.release());
}

inline OrtStatus* CreateTensorWithDataAsOrtValue(const OrtMemoryInfo* /*memory*/, void* data, size_t size,
                                                 const int64_t* dims, size_t rank,
                                                 ONNXTensorElementDataType type, OrtValue** out) {
  auto value = empty_tensor(dims, rank, type);
  if (size < size_in_bytes(value->type)) return invalid("not enough space for the tensor");
  value->borrowed = data;
  return give(out, value.release());
}

inline void ReleaseValue(OrtValue* value) { delete value; }

inline OrtStatus* IsTensor(const OrtValue* /*value*/, int* out) { return give(out, 1); }

inline OrtStatus* IsSparseTensor(const OrtValue* /*value*/, int* out) { return give(out, 0); }

inline OrtStatus* HasValue(const OrtValue* /*value*/, int* out) { return give(out, 1); }

inline OrtStatus* GetValueType(const OrtValue* /*value*/, ONNXType* out) {
  return give(out, ONNX_TYPE_TENSOR);
}

inline OrtStatus* GetTypeInfo(const OrtValue* value, OrtTypeInfo** out) {
  return give(out, new OrtTypeInfo{value->type});
}

inline OrtStatus* GetTensorTypeAndShape(const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
  return give(out, new OrtTensorTypeAndShapeInfo(value->type));
}

inline OrtStatus* GetTensorElementTypeAndShapeDataReference(const OrtValue* value,
                                                            ONNXTensorElementDataType* element,
                                                            const int64_t** dims, size_t* rank) {
  *element = value->type.element;
  *rank = value->type.dims.size();
  return give(dims, *rank == 0 ? nullptr : value->type.dims.data());
}

inline OrtStatus* GetTensorMemoryInfo(const OrtValue* /*value*/, const OrtMemoryInfo** out) {
  return give(out, cpu_memory());
}

inline OrtStatus* GetTensorSizeInBytes(const OrtValue* value, size_t* out) {
  return give(out, size_in_bytes(value->type));
}

inline OrtStatus* GetTensorMutableData(OrtValue* value, void** out) { return give(out, value->data()); }

inline OrtStatus* GetTensorData(const OrtValue* value, const void** out) {
  return give(out, const_cast<OrtValue*>(value)->data());
}

inline OrtStatus* TensorAt(OrtValue* value, const int64_t* location, size_t rank, void** out) {
  const auto& dims = value->type.dims;
  if (rank != dims.size()) return invalid("location dimensions do not match shape size");
  int64_t index = 0;
  for (size_t i = 0; i < rank; ++i) {
    if (location[i] < 0 || location[i] >= dims[i]) return invalid("invalid location range");
    index = (index * dims[i]) + location[i];
  }
  const size_t width = size_in_bytes({value->type.element, true, {}, {}});
  return give(out, static_cast<char*>(value->data()) + (index * width));
}

inline OrtStatus* GetStringTensorDataLength(const OrtValue* value, size_t* out) {
  if (value->type.element != ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    return make_status(ORT_FAIL, "the tensor does not hold strings");
  }
  return give(out, total_length(value->strings));
}

inline OrtStatus* GetStringTensorContent(const OrtValue* value, void* out, size_t size, size_t* offsets,
                                         size_t count) {
  if (count != value->strings.size() || size < total_length(value->strings)) {
    return make_status(ORT_FAIL, "the buffers do not fit the tensor");
  }
  size_t offset = 0;
  for (const auto& text : value->strings) {
    *offsets++ = offset;
    offset += text.copy(static_cast<char*>(out) + offset, text.size());
  }
  return nullptr;
}

inline OrtStatus* GetStringTensorElementLength(const OrtValue* value, size_t index, size_t* out) {
  if (auto* refusal = check_string_index(value, index)) return refusal;
  return give(out, value->strings[index].size());
}

inline OrtStatus* GetStringTensorElement(const OrtValue* value, size_t size, size_t index, void* out) {
  if (auto* refusal = check_string_index(value, index)) return refusal;
  if (size < value->strings[index].size()) return make_status(ORT_FAIL, "the buffer is too small");
  value->strings[index].copy(static_cast<char*>(out), size);
  return nullptr;
}

inline OrtStatus* FillStringTensor(OrtValue* value, const char* const* strings, size_t count) {
  if (count != value->strings.size()) return invalid("input array doesn't equal tensor size");
  std::copy_n(strings, count, value->strings.begin());
  return nullptr;
}

inline OrtStatus* FillStringTensorElement(OrtValue* value, const char* text, size_t index) {
  if (auto* refusal = check_string_index(value, index)) return refusal;
  return give(&value->strings[index], text);
}

}  // namespace ortintrospect::api
