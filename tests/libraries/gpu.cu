// An op with a real CUDA kernel, which uses the runtime while it is loaded and constructed.
#define ORT_API_MANUAL_INIT
#include <cuda_runtime.h>
#include <onnxruntime_cxx_api.h>

__global__ void Scale(const float* x, float* y, float gain) { y[threadIdx.x] = gain * x[threadIdx.x]; }

struct ScaleKernel {
  ScaleKernel(const OrtApi& api, const OrtKernelInfo* info) {
    if (cudaSetDevice(0) != cudaSuccess) ORT_CXX_API_THROW("no device", ORT_FAIL);
    const Ort::Status ignored{api.KernelInfoGetAttribute_float(info, "gain", &gain)};
  }

  void Compute(OrtKernelContext* raw) {
    const Ort::KernelContext context{raw};
    const auto input = context.GetInput(0);
    const auto info = input.GetTensorTypeAndShapeInfo();
    float* output = context.GetOutput(0, info.GetShape()).GetTensorMutableData<float>();
    Scale<<<1, info.GetElementCount()>>>(input.GetTensorData<float>(), output, gain);
  }

  float gain = 2.5F;
};

struct ScaleOp : Ort::CustomOpBase<ScaleOp, ScaleKernel> {
  ScaleOp() { version = 17; }
  const char* GetName() const { return "Scale"; }
  const char* GetExecutionProviderType() const { return "CUDAExecutionProvider"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  void* CreateKernel(const OrtApi& api, const OrtKernelInfo* info) const { return new ScaleKernel(api, info); }
};

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(17));
  static const ScaleOp op;
  Ort::CustomOpDomain domain{"test.gpu"};
  domain.Add(&op);
  return Ort::GetApi().AddCustomOpDomain(options, domain.release());
}
