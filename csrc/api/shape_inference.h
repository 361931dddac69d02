// The context of a shape function, which reads attributes in two steps: it finds one, then names a type.
#pragma once

#include "api/attributes.h"

namespace ortintrospect {

// A list or a string of another type reads as empty. A number of another type is an error.
inline std::optional<std::string> attribute_bytes(const OrtOpAttr& attribute, OrtOpAttrType type) {
  if (type < ORT_OP_ATTR_INT || type > ORT_OP_ATTR_STRINGS) return std::nullopt;
  if (attribute.type != type) {
    return type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_FLOAT ? std::nullopt : std::optional(std::string());
  }
  std::string bytes(attribute.value.bytes.begin(), attribute.value.bytes.end());
  for (const auto& text : attribute.value.strings) {
    bytes.append(text.c_str(), text.size() + (type == ORT_OP_ATTR_STRINGS ? 1 : 0));
  }
  return bytes;
}

}  // namespace ortintrospect

namespace ortintrospect::api {

inline OrtStatus* ShapeInferContext_GetInputCount(const OrtShapeInferContext* context, size_t* out) {
  return give(out, context->inputs.size());
}

inline OrtStatus* ShapeInferContext_GetInputTypeShape(const OrtShapeInferContext* context, size_t index,
                                                      OrtTensorTypeAndShapeInfo** out) {
  return give(out, const_cast<OrtTensorTypeAndShapeInfo*>(&context->inputs.at(index)));
}

inline OrtStatus* ShapeInferContext_SetOutputTypeShape(const OrtShapeInferContext* context, size_t index,
                                                       const OrtTensorTypeAndShapeInfo* type) {
  if (index >= context->outputs.size()) {
    journal::note("refused", "output");
    return invalid("The node has no output " + std::to_string(index) + ".");
  }
  const_cast<OrtShapeInferContext*>(context)->outputs[index] = *type;
  return nullptr;
}

inline OrtStatus* ShapeInferContext_GetAttribute(const OrtShapeInferContext* context, const char* name,
                                                 const OrtOpAttr** out) {
  *out = ask(context->node, name, ORT_OP_ATTR_UNDEFINED);
  return *out == nullptr ? invalid("Attribute does not exist.") : nullptr;
}

inline OrtStatus* ReadOpAttr(const OrtOpAttr* attribute, OrtOpAttrType type, void* out, size_t room,
                             size_t* size) {
  if (attribute == nullptr) return invalid("Invalid attribute.");
  journal::note("ask", attribute->name, std::to_string(type));
  *size = type == ORT_OP_ATTR_INT ? sizeof(int64_t) : 0;
  if (type == ORT_OP_ATTR_FLOAT) *size = sizeof(float);
  auto bytes = attribute_bytes(*attribute, type);
  if (!bytes) return invalid("Attribute has no value of that type.");
  if (type == ORT_OP_ATTR_STRING && api_quirks().counts_nul) bytes->push_back('\0');
  *size = bytes->size();
  if (room < bytes->size()) return invalid("Size of data not large enough to hold the attribute.");
  bytes->copy(static_cast<char*>(out), bytes->size());
  return nullptr;
}

inline OrtStatus* OpAttr_GetName(const OrtOpAttr* attribute, const char** out) {
  return give(out, attribute->name.c_str());
}

inline OrtStatus* OpAttr_GetType(const OrtOpAttr* attribute, OrtOpAttrType* out) {
  return give(out, attribute->type);
}

inline OrtStatus* OpAttr_GetTensorAttributeAsOrtValue(const OrtOpAttr* attribute, OrtValue** out) {
  journal::note("ask", attribute->name, std::to_string(ORT_OP_ATTR_TENSOR));
  if (attribute->type != ORT_OP_ATTR_TENSOR)
    return invalid("This OrtOpAttr instance is not a 'TENSOR' attribute");
  return give(out, new OrtValue(attribute->value));
}

}  // namespace ortintrospect::api
