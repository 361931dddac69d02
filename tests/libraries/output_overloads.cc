// Two overloads that differ only in their output type. The second reads input 1 in its constructor.
#include "kernels.h"

struct Weight {
  int32_t weight = 0;
  Weight(Info info) {
    int is_constant = 0;
    const OrtValue* value = nullptr;
    must(api->KernelInfoGetConstantInput_tensor(info.p, 1, &is_constant, &value));
    need(is_constant, "the weight must be a constant");
    if (Tensor<float> given(value); given.size) weight = static_cast<int32_t>(given[0]);
  }
  void operator()(Run run) { run.out<int32_t>(0, {})[0] = weight; }
};

// It gives the output the second overload's type, where ORT would infer the first one's.
static OrtStatus* gives_int32(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  return caught([&] {
    OrtTensorTypeAndShapeInfo* scalar;
    must(api->CreateTensorTypeAndShapeInfo(&scalar));
    must(api->SetTensorElementType(scalar, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32));
    must(api->ShapeInferContext_SetOutputTypeShape(context, 0, scalar));
    api->ReleaseTensorTypeAndShapeInfo(scalar);
  });
}

void describe() {
  add<Copy>("Pick", {F32, F32}, {F32}).InferOutputShapeFn = gives_int32;
  add<Weight>("Pick", {F32, F32}, {I32}).InferOutputShapeFn = gives_int32;
}
