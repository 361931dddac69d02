// Descriptions of a tensor's type and shape.
#pragma once

#include <stdexcept>

#include "api/results.h"
#include "journal.h"
#include "trial.h"

namespace ortintrospect {

// -1 if a dimension is not known.
inline int64_t element_count(const OrtTensorTypeAndShapeInfo& type) {
  int64_t count = 1;
  for (const int64_t dim : type.dims) {
    if (dim < 0) return -1;
    if (__builtin_mul_overflow(count, dim, &count)) throw std::overflow_error("the shape is too large");
  }
  return count;
}

// Setting sizes or names never shortens the other list: the shorter one is padded.
inline OrtStatus* pad_shape(OrtTensorTypeAndShapeInfo& type) {
  const size_t rank = std::max(type.dims.size(), type.symbols.size());
  type.dims.resize(rank, -1);
  type.symbols.resize(rank);
  type.has_shape = true;
  return nullptr;
}

}  // namespace ortintrospect

namespace ortintrospect::api {

inline OrtStatus* CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo** out) {
  return give(out, new OrtTensorTypeAndShapeInfo{ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, false, {}, {}});
}

inline void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo* type) { delete type; }

inline OrtStatus* SetTensorElementType(OrtTensorTypeAndShapeInfo* type, ONNXTensorElementDataType element) {
  return give(&type->element, element);
}

inline OrtStatus* SetDimensions(OrtTensorTypeAndShapeInfo* type, const int64_t* dims, size_t count) {
  if (api_quirks().checks_sizes && std::any_of(dims, dims + count, [](int64_t dim) { return dim < -1; })) {
    journal::note("refused", "size");
    return invalid("SetDimensions takes no size below -1");
  }
  type->dims.assign(dims, dims + count);
  return pad_shape(*type);
}

inline OrtStatus* SetSymbolicDimensions(OrtTensorTypeAndShapeInfo* type, const char** names, size_t count) {
  std::vector<std::string> symbols(count);  // `names` may point into the old ones
  for (size_t i = 0; i < count; ++i) {
    if (names[i] != nullptr) {
      symbols[i] = names[i];
    } else {
      journal::note("null-name", "");
    }
  }
  type->symbols = std::move(symbols);
  return pad_shape(*type);
}

inline OrtStatus* GetTensorElementType(const OrtTensorTypeAndShapeInfo* type,
                                       ONNXTensorElementDataType* out) {
  return give(out, type->element);
}

inline bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo* type) { return type->has_shape; }

inline OrtStatus* GetDimensionsCount(const OrtTensorTypeAndShapeInfo* type, size_t* out) {
  return give(out, type->dims.size());
}

inline OrtStatus* GetDimensions(const OrtTensorTypeAndShapeInfo* type, int64_t* out, size_t count) {
  std::copy_n(type->dims.begin(), std::min(count, type->dims.size()), out);
  return nullptr;
}

inline OrtStatus* GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo* type, const char** out,
                                        size_t count) {
  for (size_t i = 0; i < std::min(count, type->symbols.size()); ++i) out[i] = type->symbols[i].c_str();
  return nullptr;
}

inline OrtStatus* GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo* type, size_t* out) {
  const int64_t count = element_count(*type);
  if (count < 0) throw std::overflow_error("a shape with unknown dimensions has no element count");
  return give(out, static_cast<size_t>(count));
}

inline void ReleaseTypeInfo(OrtTypeInfo* info) { delete info; }

inline OrtStatus* GetOnnxTypeFromTypeInfo(const OrtTypeInfo* /*info*/, ONNXType* out) {
  return give(out, ONNX_TYPE_TENSOR);
}

inline OrtStatus* CastTypeInfoToTensorInfo(const OrtTypeInfo* info, const OrtTensorTypeAndShapeInfo** out) {
  return give(out, &info->tensor);
}

inline OrtStatus* GetDenotationFromTypeInfo(const OrtTypeInfo* /*info*/, const char** out, size_t* length) {
  *length = 0;
  return give(out, "");
}

}  // namespace ortintrospect::api
