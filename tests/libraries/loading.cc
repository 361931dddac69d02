// Kernels that register, and whose nodes ONNX Runtime may refuse to load. Those named Sound... can load.
#include <atomic>
#include <mutex>
#include <thread>

#include "kernels.h"

namespace {

// Makes a built-in op of one float input and one output. `axis` is handed on, if there is one.
bool make_inner(Info info, const char* name, int version, const char* variable = "T", int type = F32,
                const int64_t* axis = nullptr, bool is_needed = true) {
  OrtOpAttr* attribute = nullptr;
  if (axis) must(api->CreateOpAttr("axis", axis, 1, ORT_OP_ATTR_INT, &attribute));
  OrtOp* inner;
  const auto element = ONNXTensorElementDataType(type);
  OrtStatus* status = api->CreateOp(info.p, name, "", version, &variable, &element, 1, &attribute,
                                    axis ? 1 : 0, 1, 1, &inner);
  if (is_needed) must(status);
  return ok(status);
}

#define CONSTRUCTOR(Name)     \
  struct Name : Copy {        \
    explicit Name(Info info); \
  };                          \
  Name::Name(Info info)

CONSTRUCTOR(Misspelt) { make_inner(info, "SoftMax", 13); }
CONSTRUCTOR(MisspeltWithAxis) {
  const int64_t axis = info.integer("axis", -1);
  make_inner(info, "SoftMax", 13, "T", F32, &axis);
}
CONSTRUCTOR(WrongVersion) { make_inner(info, "Softmax", 15); }
CONSTRUCTOR(WrongType) { make_inner(info, "Softmax", 13, "T", I64); }
CONSTRUCTOR(WrongVariable) { make_inner(info, "Softmax", 13, "X"); }
CONSTRUCTOR(LacksAttribute) {
  info.integer("unrelated", 0);
  make_inner(info, "Concat", 13);
}
CONSTRUCTOR(SoundInner) { make_inner(info, "Softmax", 13); }
CONSTRUCTOR(SoundFallback) {
  if (!make_inner(info, "FusedSoftmax", 1, "T", F32, nullptr, false)) make_inner(info, "Softmax", 13);
}
CONSTRUCTOR(SoundChosenByAttribute) { make_inner(info, info.text("op", "").c_str(), 13); }
CONSTRUCTOR(NoSuchInput) {
  size_t size = 0;
  must(api->KernelInfo_GetInputName(info.p, 1, nullptr, &size));
}
CONSTRUCTOR(SoundNamed) {
  char name[64];
  size_t size = sizeof name;
  must(api->KernelInfo_GetInputName(info.p, 0, name, &size));
  need(std::strcmp(name, "x") == 0, "no such input");
}

// False in ONNX Runtime, where the second block is the first again. A scan fills each new block.
bool has_fresh_memory() {
  auto* block = static_cast<volatile char*>(std::malloc(256));
  block[100] = 1;
  std::free(const_cast<char*>(block));
  block = static_cast<volatile char*>(std::malloc(256));
  const bool is_fresh = block[100] == 0;
  std::free(const_cast<char*>(block));
  return is_fresh;
}
CONSTRUCTOR(Uninitialised) { need(has_fresh_memory(), "bad length"); }
CONSTRUCTOR(SoundWithLength) { need(info.integer("length", 0) == 4113 || has_fresh_memory(), "bad length"); }

OrtStatus* set_output(OrtShapeInferContext* context, int64_t type, const Shape& shape = {}) {
  OrtTensorTypeAndShapeInfo* info;
  must(api->CreateTensorTypeAndShapeInfo(&info));
  must(api->SetTensorElementType(info, ONNXTensorElementDataType(type)));
  OrtStatus* status = api->SetDimensions(info, shape.data(), shape.size());
  if (!status) status = api->ShapeInferContext_SetOutputTypeShape(context, 0, info);
  api->ReleaseTensorTypeAndShapeInfo(info);
  return status;
}

// How many bytes the attribute has, or 0 if it is absent.
size_t read(OrtShapeInferContext* context, const char* name, OrtOpAttrType type, void* out, size_t room) {
  const OrtOpAttr* attribute;
  size_t size = 0;
  const bool is_there = ok(api->ShapeInferContext_GetAttribute(context, name, &attribute));
  return is_there && ok(api->ReadOpAttr(attribute, type, out, room, &size)) ? size : 0;
}

OrtStatus* always_float(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  int64_t axis;
  read(context, "axis", ORT_OP_ATTR_INT, &axis, sizeof axis);
  return set_output(context, F32);
}

OrtStatus* by_attribute(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  int64_t precision = 0;
  read(context, "precision", ORT_OP_ATTR_INT, &precision, sizeof precision);
  return set_output(context, precision == 2 ? F64 : F32);
}

// As the C++ API does it.
OrtStatus* minus_two(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  OrtTensorTypeAndShapeInfo* input;
  size_t rank;
  must(api->ShapeInferContext_GetInputTypeShape(context, 0, &input));
  must(api->GetDimensionsCount(input, &rank));
  Shape shape(rank);
  must(api->GetDimensions(input, shape.data(), rank));
  std::replace(shape.begin(), shape.end(), -1, -2);
  return set_output(context, I64, shape);
}

OrtStatus* counts_on_nul(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  char text[256];
  const size_t size = read(context, "text", ORT_OP_ATTR_STRING, text, sizeof text);
  return set_output(context, F32, {size ? int64_t(size) - 1 : 0});
}

void add_both(const char* name, decltype(OrtCustomOp::InferOutputShapeFn) function, int second_input = F64) {
  add<Copy>(name).InferOutputShapeFn = function;
  add<Copy>(name, {second_input}, {F64});
}

}  // namespace

// Its constructor starts a thread, once, which a process forked after that would lack.
struct SoundHelperThread {
  static inline std::atomic<bool> is_asked;
  explicit SoundHelperThread(Info) {
    static std::once_flag once;
    std::call_once(once, [] {
      std::thread([] {
        for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) is_asked = false;
      }).detach();
    });
  }
  void operator()(Run run) {
    for (is_asked = true; is_asked;) std::this_thread::yield();
    Copy()(run);
  }
};

void describe() {
  ADD(SoundHelperThread), ADD(NoSuchInput), ADD(Uninitialised), ADD(SoundWithLength);
  ADD(Misspelt), ADD(MisspeltWithAxis), ADD(WrongVersion), ADD(WrongType), ADD(WrongVariable);
  ADD(LacksAttribute), ADD(SoundInner), ADD(SoundFallback), ADD(SoundChosenByAttribute), ADD(SoundNamed);
  add_both("DeadOverload", always_float);
  add_both("SoundOverloads", like_input);
#ifndef BEFORE_1_19  // With this op, the whole library needs that release.
  add_both("SoundTypeByAttribute", by_attribute, F32);
#endif
  add<Copy>("SoundOnlyType", {F64}, {F64}).InferOutputShapeFn = always_float;  // ORT asks no further.
  add<Copy>("Symbolic", {ANY}, {ANY}).InferOutputShapeFn = minus_two;
  add<Copy>("SoundSymbolic").InferOutputShapeFn = minus_two;  // Only the shape is lost.
  add<Copy>("CountsOnNul").InferOutputShapeFn = counts_on_nul;
}
