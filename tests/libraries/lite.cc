// Lite custom ops: a function, with an overload, and a struct with a shape function.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
#undef ORT_API_MANUAL_INIT
#include <onnxruntime_lite_custom_op.h>

using namespace Ort::Custom;

template <typename T>
static void Twice(const Tensor<T>& x, std::optional<const Tensor<int64_t>*>, Tensor<T>& y) {
  T* out = y.Allocate(x.Shape());
  for (int64_t i = 0; i < x.NumberOfElement(); ++i) out[i] = 2 * x.Data()[i];
}

struct Pad {
  Pad(const OrtApi*, const OrtKernelInfo* info)
      : width(Ort::ConstKernelInfo(info).GetAttribute<int64_t>("width")) {}
  Ort::Status Compute(const Tensor<float>&, Tensor<float>&) { return Ort::Status(nullptr); }
  static Ort::Status InferOutputShape(Ort::ShapeInferContext& context) {
    auto shape = context.GetInputShape(0);
    shape.back() = shape.back().AsInt() + context.GetAttrInt("width");
    return context.SetOutputShape(0, shape);
  }
  int64_t width;
};

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(17));
  static OrtLiteCustomOp* const ops[] = {CreateLiteCustomOp("Twice", "CPUExecutionProvider", Twice<float>),
                                         CreateLiteCustomOp("Twice", "CPUExecutionProvider", Twice<double>),
                                         CreateLiteCustomOp<Pad>("Pad", "CPUExecutionProvider", 2, 5)};
  Ort::CustomOpDomain domain{"test.ops"};
  for (auto* op : ops) {
    op->version = 17;
    domain.Add(op);
  }
  return Ort::GetApi().AddCustomOpDomain(options, domain.release());
}
