// A constructor's questions about attributes: the calls that the whole search listens for.
// The wording of the errors is ORT's, because libraries pass it on and some match against it.
#pragma once

#include "api/results.h"
#include "journal.h"
#include "trial.h"

namespace ortintrospect {

inline const OrtOpAttr* find_attribute(const OrtKernelInfo* info, std::string_view name) {
  for (const auto& attribute : info->attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

inline const OrtOpAttr* ask(const OrtKernelInfo* info, const char* name, OrtOpAttrType type) {
  journal::note("ask", name, std::to_string(type));
  if (info->is_copy) journal::note("copy", "read");
  note_call_site();
  return find_attribute(info, name);
}

inline OrtStatus* no_attribute(const std::string& name) {
  return make_status(ORT_FAIL, ("No attribute with name:'" + name + "'is defined.").c_str());
}

// `deliver` gets the value, if the attribute is there with this type.
template <typename Deliver>
OrtStatus* ask_scalar(const OrtKernelInfo* info, const char* name, OrtOpAttrType type, Deliver deliver) {
  const auto* found = ask(info, name, type);
  if (found == nullptr) return no_attribute(name);
  if (found->type != type) return make_status(ORT_FAIL, "Attribute name and type don't match");
  return deliver(found->value);
}

// ORT does not check a list's type: an attribute of another type reads as an empty list.
template <typename Deliver>
OrtStatus* ask_list(const OrtKernelInfo* info, const char* name, OrtOpAttrType type, Deliver deliver) {
  const auto* found = ask(info, name, type);
  if (found == nullptr) return make_status(ORT_FAIL, "No attribute with this name is defined.");
  return deliver(found->type == type ? found->value : OrtValue{});
}

template <typename T>
OrtStatus* ask_number(const OrtKernelInfo* info, const char* name, OrtOpAttrType type, T* out) {
  auto* status = ask_scalar(info, name, type, [out](const OrtValue& value) {
    std::memcpy(out, value.bytes.data(), sizeof(T));
    return nullptr;
  });
  if (status != nullptr && out != nullptr) note_held(out, sizeof(T));
  return status == nullptr && !info->withheld.empty() && info->withheld == name ? no_attribute(name) : status;
}

template <typename T>
OrtStatus* ask_numbers(const OrtKernelInfo* info, const char* name, OrtOpAttrType type, T* out,
                       size_t* size) {
  return ask_list(info, name, type, [=](const OrtValue& value) {
    return give_array(value.bytes.data(), value.bytes.size() / sizeof(T), out, size);
  });
}

inline char** copy_strings(const std::vector<std::string>& strings, OrtAllocator* allocator) {
  if (strings.empty()) return nullptr;
  auto** copies = static_cast<char**>(allocator->Alloc(allocator, strings.size() * sizeof(char*)));
  for (size_t i = 0; i < strings.size(); ++i) {
    copies[i] = static_cast<char*>(allocator->Alloc(allocator, strings[i].size() + 1));
    std::memcpy(copies[i], strings[i].c_str(), strings[i].size() + 1);
  }
  return copies;
}

}  // namespace ortintrospect

namespace ortintrospect::api {

inline OrtStatus* KernelInfoGetAttribute_int64(const OrtKernelInfo* info, const char* name, int64_t* out) {
  return ask_number(info, name, ORT_OP_ATTR_INT, out);
}

inline OrtStatus* KernelInfoGetAttribute_float(const OrtKernelInfo* info, const char* name, float* out) {
  return ask_number(info, name, ORT_OP_ATTR_FLOAT, out);
}

inline OrtStatus* KernelInfoGetAttribute_string(const OrtKernelInfo* info, const char* name, char* out,
                                                size_t* size) {
  return ask_scalar(info, name, ORT_OP_ATTR_STRING,
                    [=](const OrtValue& value) { return give_text(value.strings.at(0), out, size); });
}

inline OrtStatus* KernelInfoGetAttribute_tensor(const OrtKernelInfo* info, const char* name,
                                                OrtAllocator* /*allocator*/, OrtValue** out) {
  return ask_scalar(info, name, ORT_OP_ATTR_TENSOR,
                    [=](const OrtValue& value) { return give(out, new OrtValue(value)); });
}

inline OrtStatus* KernelInfoGetAttributeArray_int64(const OrtKernelInfo* info, const char* name, int64_t* out,
                                                    size_t* size) {
  return ask_numbers(info, name, ORT_OP_ATTR_INTS, out, size);
}

inline OrtStatus* KernelInfoGetAttributeArray_float(const OrtKernelInfo* info, const char* name, float* out,
                                                    size_t* size) {
  return ask_numbers(info, name, ORT_OP_ATTR_FLOATS, out, size);
}

inline OrtStatus* KernelInfoGetAttributeArray_string(const OrtKernelInfo* info, const char* name,
                                                     OrtAllocator* allocator, char*** out, size_t* size) {
  return ask_list(info, name, ORT_OP_ATTR_STRINGS, [=](const OrtValue& value) {
    if (out != nullptr) *out = copy_strings(value.strings, allocator);
    return give(size, value.strings.size());
  });
}

}  // namespace ortintrospect::api
