#include "op_reader.h"

#include <array>
#include <cstring>
#include <string_view>

#include "foreign.h"
#include "page.h"
#include "stack.h"

namespace ortintrospect {
namespace {

constexpr uint32_t kAbsurdVersion = 10'000;
constexpr uint32_t kCharacteristicsFrom = 8;
constexpr uint32_t kMemoryTypesFrom = 13;
constexpr uint32_t kVariadicsFrom = 14;

// The pointers that follow `version`, in order, with the version that brought each.
constexpr std::pair<std::string_view, uint32_t> kCallbacks[] = {
    {"CreateKernel", 0},
    {"GetName", 0},
    {"GetExecutionProviderType", 0},
    {"GetInputType", 0},
    {"GetInputTypeCount", 0},
    {"GetOutputType", 0},
    {"GetOutputTypeCount", 0},
    {"KernelCompute", 0},
    {"KernelDestroy", 0},
    {"GetInputCharacteristic", kCharacteristicsFrom},
    {"GetOutputCharacteristic", kCharacteristicsFrom},
    {"GetInputMemoryType", kMemoryTypesFrom},
    {"GetVariadicInputMinArity", kVariadicsFrom},
    {"GetVariadicInputHomogeneity", kVariadicsFrom},
    {"GetVariadicOutputMinArity", kVariadicsFrom},
    {"GetVariadicOutputHomogeneity", kVariadicsFrom},
    {"CreateKernelV2", 16},
    {"KernelComputeV2", 16},
    {"InferOutputShapeFn", 17},
    {"GetStartVersion", 17},
    {"GetEndVersion", 17},
    {"GetMayInplace", 18},
    {"ReleaseMayInplace", 18},
    {"GetAliasMap", 18},
    {"ReleaseAliasMap", 18},
};
using Words = std::array<void*, 1 + std::size(kCallbacks)>;
static_assert(sizeof(Words) == sizeof(OrtCustomOp));

class Reader {
 public:
  Reader(const OrtCustomOp* op, const ReadLimits& limits, OpDescription& result)
      : op_(op), limits_(limits), result_(result) {}

  // Throws OpFault.
  void read(const std::string& domain) {
    if (op_ == nullptr) throw OpFault{"null-op", "the op pointer is null"};
    check_alive(op_, "the op object");
    if (op_->version > kAbsurdVersion) {
      throw OpFault{"absurd",
                    "its version is " + std::to_string(op_->version) + ", so it is not an OrtCustomOp"};
    }
    fields_ = known_fields(op_);
    result_.version = fields_.version;
    result_.name = text(need(fields_.GetName, "GetName")(op_), "its name");
    if (!result_.name) throw OpFault{"null-name", "GetName returns null"};
    set_op((domain.empty() ? "" : domain + "::") + *result_.name);
    const auto provider = need(fields_.GetExecutionProviderType, "GetExecutionProviderType");
    result_.provider = text(provider(op_), "its provider's name");
    result_.inputs =
        side("Input", fields_.GetInputTypeCount, fields_.GetInputType, fields_.GetInputCharacteristic,
             fields_.GetVariadicInputMinArity, fields_.GetVariadicInputHomogeneity);
    result_.outputs =
        side("Output", fields_.GetOutputTypeCount, fields_.GetOutputType, fields_.GetOutputCharacteristic,
             fields_.GetVariadicOutputMinArity, fields_.GetVariadicOutputHomogeneity);
    for (size_t i = 0; fields_.version >= kMemoryTypesFrom && i < result_.inputs.types.size(); ++i) {
      result_.input_memory.push_back(need(fields_.GetInputMemoryType, "GetInputMemoryType")(op_, i));
    }
    if (fields_.GetStartVersion != nullptr) {  // without it, ORT ignores the end as well
      result_.start_version = fields_.GetStartVersion(op_);
      if (fields_.GetEndVersion != nullptr) result_.end_version = fields_.GetEndVersion(op_);
    }
    result_.may_inplace = pairs("MayInplace", fields_.GetMayInplace, fields_.ReleaseMayInplace);
    result_.aliases = pairs("AliasMap", fields_.GetAliasMap, fields_.ReleaseAliasMap);
    list_callbacks();
  }

 private:
  template <typename Function>
  static Function need(Function function, const std::string& name) {
    if (function == nullptr) throw OpFault{"null-callback", name + " is null"};
    return function;
  }

  // Nothing of the library's is on the stack any more: near our own frame, all is ours or dead.
  static void check_alive(const void* pointer, const char* what) {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    if (stack::is_near_or_unused(address)) {
      throw OpFault{"dangling", std::string(what) + " was a local variable, and is gone"};
    }
    if (const auto block = heap::find(address);
        block && block->freed && address < block->start + block->size) {
      throw OpFault{"dangling", std::string(what) + " has been freed"};
    }
  }

  std::optional<std::string> text(const char* pointer, const char* what) const {
    if (pointer == nullptr) return std::nullopt;
    check_alive(pointer, what);
    const size_t length = strnlen(pointer, limits_.name_length + 1);
    if (length > limits_.name_length) {
      throw OpFault{"absurd", std::string(what) + " is longer than the limit of " +
                                  std::to_string(limits_.name_length) + " bytes"};
    }
    return std::string(pointer, length);
  }

  [[nodiscard]] size_t plausible(size_t count, const std::string& callback) const {
    if (count > limits_.parameters) {
      throw OpFault{"absurd", callback + " gives " + std::to_string(count) + ", and the limit is " +
                                  std::to_string(limits_.parameters)};
    }
    return count;
  }

  [[nodiscard]] OpSide side(const std::string& name, decltype(OrtCustomOp::GetInputTypeCount) get_count,
                            decltype(OrtCustomOp::GetInputType) get_type,
                            decltype(OrtCustomOp::GetInputCharacteristic) get_characteristic,
                            int (*get_arity)(const OrtCustomOp*),
                            int (*get_homogeneity)(const OrtCustomOp*)) const {
    OpSide side;
    const std::string counter = "Get" + name + "TypeCount";
    const size_t count = plausible(need(get_count, counter)(op_), counter);
    for (size_t i = 0; i < count; ++i) {
      side.types.push_back(need(get_type, "Get" + name + "Type")(op_, i));
      const bool has_options = fields_.version >= kCharacteristicsFrom;
      side.characteristics.push_back(
          has_options ? need(get_characteristic, "Get" + name + "Characteristic")(op_, i) : 0);
      if (side.characteristics.back() == INPUT_OUTPUT_VARIADIC && fields_.version >= kVariadicsFrom) {
        side.variadic = {need(get_arity, "GetVariadic" + name + "MinArity")(op_),
                         need(get_homogeneity, "GetVariadic" + name + "Homogeneity")(op_) != 0};
      }
    }
    return side;
  }

  std::vector<std::pair<int, int>> pairs(const std::string& name, size_t (*get)(int**, int**),
                                         void (*release)(int*, int*)) const {
    int* inputs = nullptr;
    int* outputs = nullptr;
    std::vector<std::pair<int, int>> pairs(get != nullptr ? plausible(get(&inputs, &outputs), "Get" + name)
                                                          : 0);
    if (pairs.empty()) return pairs;
    if (inputs == nullptr || outputs == nullptr) throw OpFault{"absurd", "Get" + name + " gives null lists"};
    for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = {inputs[i], outputs[i]};
    need(release, "Release" + name)(inputs, outputs);
    return pairs;
  }

  void list_callbacks() {
    Words words{};
    std::memcpy(static_cast<void*>(words.data()), &fields_, sizeof(words));
    for (size_t i = 0; i < std::size(kCallbacks); ++i) {
      if (words[i + 1] != nullptr) result_.callbacks.append(kCallbacks[i].first) += ' ';
    }
  }

  const OrtCustomOp* op_;
  const ReadLimits& limits_;
  OpDescription& result_;
  OrtCustomOp fields_{};
};

}  // namespace

OrtCustomOp known_fields(const OrtCustomOp* op) {
  size_t words = 1;
  for (const auto& callback : kCallbacks) words += callback.second <= op->version ? 1 : 0;
  OrtCustomOp fields{};
  heap::copy_unchecked(&fields, op, words * sizeof(void*));
  return fields;
}

OpDescription read_op(const OrtCustomOp* op, const std::string& domain, const ReadLimits& limits) {
  OpDescription result;
  const auto failure = call_foreign(heap::Mode::kQuarantine, [&]() -> OrtStatus* {
    try {
      Reader(op, limits, result).read(domain);
    } catch (const OpFault& fault) {
      result.fault = fault;
    }
    return nullptr;
  });
  if (failure) result.fault = OpFault{"exception", "a callback that describes it threw: " + failure->message};
  return result;
}

}  // namespace ortintrospect
