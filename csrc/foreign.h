// Calling into a library that may return an error status or throw.
#pragma once

#include <optional>
#include <string>

#include "exceptions.h"
#include "heap.h"
#include "journal.h"
#include "objects.h"

namespace ortintrospect {

struct Failure {
  bool thrown;  // rather than returned as a status
  std::string message;
};

// `call` returns a status. The status is not released: it may come from the library's own copy of ORT.
template <typename Call>
std::optional<Failure> call_foreign(heap::Mode mode, Call call) {
  const OrtStatus* status = nullptr;
  if (auto thrown = exceptions::catch_from(mode, [&] { status = call(); }))
    return Failure{true, std::move(*thrown)};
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
