// Calling into a library that may return an error status or throw.
#pragma once

#include <cxxabi.h>

#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <typeinfo>

#include "heap.h"
#include "journal.h"
#include "objects.h"

namespace ortintrospect {

struct Failure {
  bool thrown;  // rather than returned as a status
  std::string message;
};

inline std::string current_exception_type() {
  const std::type_info* type = abi::__cxa_current_exception_type();
  if (type == nullptr) return "unknown";
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type->name();
}

// `call` returns a status. The status is not released: it may come from the library's own copy of ORT.
template <typename Call>
std::optional<Failure> call_foreign(heap::Mode mode, Call call) {
  const OrtStatus* status = nullptr;
  try {
    const heap::Scope theirs(mode);
    status = call();
  } catch (const std::exception& error) {
    return Failure{true, error.what()};
  } catch (const abi::__forced_unwind&) {  // pthread_exit must be let through
    throw;
  } catch (const char* text) {
    return Failure{true, text != nullptr ? text : ""};
  } catch (const std::string& text) {
    return Failure{true, text};
  } catch (...) {
    return Failure{true, "an exception of type " + current_exception_type()};
  }
  if (status == nullptr) return std::nullopt;
  // NOLINTBEGIN(clang-analyzer-unix.Malloc): see above
  if (is_released(status)) {
    journal::note("refused", "status");
    return Failure{false, "it returned a status that it had already released"};
  }
  return Failure{false, status->message()};
  // NOLINTEND(clang-analyzer-unix.Malloc)
}

}  // namespace ortintrospect
