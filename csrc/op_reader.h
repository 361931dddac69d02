// Reading all that an OrtCustomOp says about itself, and nothing past the end of its version.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "abi.h"

namespace ortintrospect {

struct ReadLimits {
  size_t parameters, name_length;
};

struct OpFault : std::exception {
  OpFault(std::string why, std::string words) : kind(std::move(why)), message(std::move(words)) {}

  std::string kind, message;
};

struct OpSide {
  std::vector<int> types, characteristics;
  std::optional<std::pair<int, bool>> variadic;  // minimum arity and homogeneity
};

struct OpDescription {
  std::optional<OpFault> fault;  // if set, only `name` can be relied on
  std::optional<std::string> name, provider;
  uint32_t version = 0;
  OpSide inputs, outputs;
  std::vector<int> input_memory;
  std::optional<int> start_version, end_version;
  std::vector<std::pair<int, int>> may_inplace, aliases;
  std::string callbacks;  // the names of those that are set, each followed by a space
};

// A copy of the fields that the op's version has. The later ones are null.
OrtCustomOp known_fields(const OrtCustomOp* op);

OpDescription read_op(const OrtCustomOp* op, const std::string& domain, const ReadLimits& limits);

}  // namespace ortintrospect
