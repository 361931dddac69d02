// The ways in which the API hands a result back.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <type_traits>

#include "heap.h"
#include "objects.h"

namespace ortintrospect {

template <typename Out, typename Value>
OrtStatus* give(Out* out, Value value) {
  if constexpr (std::is_pointer_v<Value>) heap::note_handle(value);
  *out = value;
  return nullptr;
}

inline OrtStatus* invalid(const std::string& message) {
  return make_status(ORT_INVALID_ARGUMENT, message.c_str());
}

// A caller asks for the size with a null buffer first. `size` counts items.
template <typename T>
OrtStatus* give_array(const void* items, size_t count, T* out, size_t* size) {
  const bool fits = out == nullptr || *size >= count;
  *size = count;
  if (!fits) return invalid("Result buffer is not large enough");
  if (out != nullptr && count != 0) std::memcpy(out, items, count * sizeof(T));
  return nullptr;
}

inline OrtStatus* give_text(const std::string& text, char* out, size_t* size) {
  return give_array(text.c_str(), text.size() + 1, out, size);
}

}  // namespace ortintrospect
