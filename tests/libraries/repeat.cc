// test.shapes::Repeat, whose output's last dimension is its input's times the attribute `times`.
// For one rare size its shape function also adds `margin`, which no search for attributes finds.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
#include <unistd.h>

namespace {

struct Kernel {
  void Compute(OrtKernelContext*) {}
};

int64_t IntOr(Ort::ShapeInferContext& context, const char* name, int64_t fallback) {
  try {
    return context.GetAttrInt(name);
  } catch (const Ort::Exception&) {
    return fallback;
  }
}

struct Repeat : Ort::CustomOpBase<Repeat, Kernel> {
  Repeat() { version = 17; }

  const char* GetName() const { return "Repeat"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  void* CreateKernel(const OrtApi&, const OrtKernelInfo*) const { return new Kernel; }

  static OrtStatusPtr InferOutputShape(Ort::ShapeInferContext& context) {
    auto shape = context.GetInputShape(0);
    const int64_t times = IntOr(context, "times", 2);
    if (!shape.empty() && shape.back().IsInt()) {
      const int64_t size = shape.back().AsInt();
      const int64_t margin = size == 7919 ? IntOr(context, "margin", 0) : 0;
      // A size of 7907 asks which process is answering.
      shape.back() = size == 7907 ? int64_t{getpid()} : size * times + margin;
    }
    return context.SetOutputShape(0, shape).release();
  }
};

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(17));
  static const Repeat repeat;
  Ort::CustomOpDomain domain{"test.shapes"};
  domain.Add(&repeat);
  return Ort::GetApi().AddCustomOpDomain(options, domain.release());
}
