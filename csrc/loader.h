// Loading a library and calling its entry point, as ORT does.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "foreign.h"

namespace ortintrospect {

struct Factory {
  std::optional<std::string> name, vendor, version;
  uint32_t api_version = 0;
  std::vector<const OrtCustomOpDomain*> domains;
  std::vector<std::string> null_callbacks;  // among those that ORT calls without a check
};

struct Registration {
  std::optional<Failure> failure;
  std::vector<const OrtCustomOpDomain*> added;  // in order, with repeats and nulls
  std::vector<Factory> factories;
};

// A library is never unloaded: its destructors are foreign code that no job needs.
class Library {
 public:
  explicit Library(const std::string& path);  // throws std::runtime_error with the loader's words

  [[nodiscard]] bool exports(const std::string& symbol) const;
  [[nodiscard]] const std::vector<std::string>& needed() const { return needed_; }
  [[nodiscard]] Registration register_ops(const std::string& entry) const;
  [[nodiscard]] std::optional<Failure> register_on(OrtSessionOptions* options,
                                                   const std::string& entry) const;
  [[nodiscard]] Registration create_factories(const std::string& entry) const;

 private:
  std::string name_;
  void* handle_ = nullptr;
  std::vector<std::string> needed_;
};

}  // namespace ortintrospect
