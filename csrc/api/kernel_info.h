// What else a constructor can learn about its node, and the built-in ops that it can make to call later.
#pragma once

#include "api/results.h"
#include "journal.h"
#include "trial.h"

namespace ortintrospect {

using Side = std::vector<std::optional<OrtTensorTypeAndShapeInfo>>;

inline OrtStatus* give_name(const Side& side, const std::vector<std::string>& names, const char* prefix,
                            size_t index, char* out, size_t* size) {
  if (index >= side.size()) return invalid("::OrtKernelInfo index is out of bounds");
  if (index < names.size()) return give_text(names[index], out, size);
  return give_text(side[index] ? prefix + std::to_string(index) : "", out, size);
}

inline OrtStatus* give_type(const Side& side, size_t index, OrtTypeInfo** out) {
  if (index >= side.size()) return invalid("::OrtKernelInfo index is out of bounds");
  const auto& type = side[index];
  if (!type) return make_status(ORT_INVALID_GRAPH, "::OrtKernelInfo value does not have a type");
  return give(out, new OrtTypeInfo{*type});
}

}  // namespace ortintrospect

namespace ortintrospect::api {

inline OrtStatus* CopyKernelInfo(const OrtKernelInfo* info, OrtKernelInfo** out) {
  auto* copy = new OrtKernelInfo(*info);
  copy->is_copy = true;
  journal::note("copy", "made");
  return give(out, copy);
}

inline void ReleaseKernelInfo(OrtKernelInfo* info) {
  if (info != nullptr) journal::note("copy", "released");
  delete info;
}

inline OrtStatus* KernelInfo_GetInputCount(const OrtKernelInfo* info, size_t* out) {
  return give(out, info->inputs.size());
}

inline OrtStatus* KernelInfo_GetOutputCount(const OrtKernelInfo* info, size_t* out) {
  return give(out, info->outputs.size());
}

inline OrtStatus* KernelInfo_GetInputName(const OrtKernelInfo* info, size_t index, char* out, size_t* size) {
  return give_name(info->inputs, info->input_names, "input", index, out, size);
}

inline OrtStatus* KernelInfo_GetOutputName(const OrtKernelInfo* info, size_t index, char* out, size_t* size) {
  return give_name(info->outputs, info->output_names, "output", index, out, size);
}

inline OrtStatus* KernelInfo_GetInputTypeInfo(const OrtKernelInfo* info, size_t index, OrtTypeInfo** out) {
  return give_type(info->inputs, index, out);
}

inline OrtStatus* KernelInfo_GetOutputTypeInfo(const OrtKernelInfo* info, size_t index, OrtTypeInfo** out) {
  return give_type(info->outputs, index, out);
}

inline OrtStatus* KernelInfo_GetNodeName(const OrtKernelInfo* info, char* out, size_t* size) {
  return give_text(info->name, out, size);
}

inline OrtStatus* KernelInfo_GetOperatorDomain(const OrtKernelInfo* info, char* out, size_t* size) {
  return give_text(info->domain, out, size);
}

inline OrtStatus* KernelInfo_GetOperatorType(const OrtKernelInfo* info, char* out, size_t* size) {
  return give_text(info->op_type, out, size);
}

inline OrtStatus* KernelInfo_GetOperatorSinceVersion(const OrtKernelInfo* info, int* out) {
  return give(out, info->since_version);
}

inline OrtStatus* KernelInfo_GetConfigEntries(const OrtKernelInfo* /*info*/, OrtKeyValuePairs** out) {
  return give(out, new OrtKeyValuePairs);
}

inline OrtStatus* KernelInfo_GetLogger(const OrtKernelInfo* /*info*/, const OrtLogger** out) {
  static constexpr OrtLogger logger;
  return give(out, &logger);
}

inline OrtStatus* KernelInfoGetConstantInput_tensor(const OrtKernelInfo* info, size_t index, int* is_constant,
                                                    const OrtValue** out) {
  journal::note("constant", std::to_string(index));
  note_call_site();
  const auto found = info->constants.find(index);
  if (found != info->constants.end()) *out = &found->second;
  return give(is_constant, found != info->constants.end() ? 1 : 0);
}

// The value goes into a built-in op that we do not make, so it is counted as part of the kernel's state.
inline OrtStatus* CreateOpAttr(const char* name, const void* data, int count, OrtOpAttrType type,
                               OrtOpAttr** out) {
  const auto* bytes = static_cast<const char*>(data);
  const auto items = static_cast<size_t>(std::max(count, 0));
  std::string value;
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    value.assign(bytes, sizeof(int64_t) * (type == ORT_OP_ATTR_INT ? 1 : items));
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    value.assign(bytes, sizeof(float) * (type == ORT_OP_ATTR_FLOAT ? 1 : items));
  } else if (type == ORT_OP_ATTR_STRING) {
    value.assign(bytes, strnlen(bytes, items));
  } else if (type == ORT_OP_ATTR_STRINGS) {
    for (size_t i = 0; i < items; ++i) (value += static_cast<const char* const*>(data)[i]) += '\0';
  } else {
    return make_status(ORT_FAIL, "Invalid attribute type.");
  }
  note_passed_on(std::move(value));
  return give(out, new OrtOpAttr{name, type, {}});
}

inline void ReleaseOpAttr(OrtOpAttr* attribute) { delete attribute; }

inline OrtStatus* CreateOp(const OrtKernelInfo* info, const char* name, const char* domain, int version,
                           const char** constraints, const ONNXTensorElementDataType* types,
                           int constraint_count, const OrtOpAttr* const* attributes, int attribute_count,
                           int /*inputs*/, int /*outputs*/, OrtOp** out) {
  if (info->is_copy) journal::note("copy", "read");
  std::string described = std::string(domain) + '\n' + name + '\n' + std::to_string(version);
  for (int i = 0; i < constraint_count; ++i) {
    described += '\n' + std::string(constraints[i]) + '=' + std::to_string(types[i]);
  }
  std::string attribute_names;
  for (int i = 0; i < attribute_count; ++i) (attribute_names += attributes[i]->name) += '\n';
  journal::note("inner", described, attribute_names);
  if (api_quirks().missing_ops.count(described) != 0) return make_status(ORT_FAIL, "Kernel not found");
  return give(out, new OrtOp);
}

inline void ReleaseOp(OrtOp* op) { delete op; }

}  // namespace ortintrospect::api
