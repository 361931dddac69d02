// An op whose kernel is any class with a constructor from `Info`, for tests of what constructors ask.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <string>
#include <vector>

struct Info : Ort::ConstKernelInfo {
  using Ort::ConstKernelInfo::ConstKernelInfo;

  template <typename T>
  T need(const char* name) const {
    return GetAttribute<T>(name);
  }

  template <typename T>
  T get(const char* name, T otherwise) const try {
    return GetAttribute<T>(name);
  } catch (const Ort::Exception&) {
    return otherwise;
  }

  template <typename T>
  std::vector<T> list(const char* name, std::vector<T> otherwise) const try {
    return GetAttributes<T>(name);
  } catch (const Ort::Exception&) {
    return otherwise;
  }

  // Leaves `out` alone, and leaks the status, if the attribute is absent.
  bool read(const char* name, int64_t& out) const {
    return Ort::GetApi().KernelInfoGetAttribute_int64(*this, name, &out) == nullptr;
  }
};

template <typename Kernel>
struct Shell : Kernel {
  using Kernel::Kernel;
  void Compute(OrtKernelContext*) { __builtin_trap(); }  // probing must never get here
};

template <typename Kernel>
struct SimpleOp : Ort::CustomOpBase<SimpleOp<Kernel>, Shell<Kernel>> {
  SimpleOp(const char* name, ONNXTensorElementDataType type) : name(name), type(type) {
    this->version = 17;
    this->GetMayInplace = nullptr;
  }
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const { return new Shell<Kernel>(Info(info)); }
  const char* GetName() const { return name; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return type; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return type; }

  const char* name;
  ONNXTensorElementDataType type;
};

template <typename Kernel>
OrtCustomOp* make(const char* name, ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT) {
  return new SimpleOp<Kernel>(name, type);
}

std::vector<OrtCustomOp*> ops();

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(17);
  Ort::InitApi(api);
  OrtCustomOpDomain* domain = nullptr;
  if (auto* status = api->CreateCustomOpDomain("test.ops", &domain)) return status;
  for (const auto* op : ops()) {
    if (auto* status = api->CustomOpDomain_Add(domain, op)) return status;
  }
  return api->AddCustomOpDomain(options, domain);
}
