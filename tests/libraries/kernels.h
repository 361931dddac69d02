// Kernels that compute, in the domain "cases". A library defines `describe`, which calls `add` for each op.
#pragma once
#include <onnxruntime_c_api.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

static const OrtApi* api;
using Shape = std::vector<int64_t>;
enum { ANY = 0, F32 = 1, U8 = 2, I32 = 6, I64 = 7, TEXT = 8, BOOL = 9, F16 = 10, F64 = 11, BF16 = 16 };
enum { OPTIONAL = 0x100, VARIADIC = 0x200 };

inline bool ok(OrtStatus* status) { return status ? (api->ReleaseStatus(status), false) : true; }
inline void need(bool holds, const std::string& message) {
  if (!holds) throw std::runtime_error(message);
}
inline void must(OrtStatus* status) {
  if (status) need(false, api->GetErrorMessage(status));
}

struct Info {
  const OrtKernelInfo* p;
  int64_t integer(const char* name, int64_t fallback) const {
    int64_t value;
    return ok(api->KernelInfoGetAttribute_int64(p, name, &value)) ? value : fallback;
  }
  float real(const char* name, float fallback) const {
    float value;
    return ok(api->KernelInfoGetAttribute_float(p, name, &value)) ? value : fallback;
  }
  std::string text(const char* name, const char* fallback) const {
    size_t size = 0;
    if (!ok(api->KernelInfoGetAttribute_string(p, name, nullptr, &size))) return fallback;
    std::string value(size, 0);
    ok(api->KernelInfoGetAttribute_string(p, name, value.data(), &size));
    return value.c_str();
  }
};

template <class T>
struct Tensor {
  T* data = nullptr;
  Shape shape;
  size_t size;
  ONNXTensorElementDataType type;
  explicit Tensor(const OrtValue* value, bool with_data = true) {  // crashes on an absent value
    OrtTensorTypeAndShapeInfo* info;
    size_t rank;
    must(api->GetTensorTypeAndShape(value, &info));
    must(api->GetDimensionsCount(info, &rank));
    shape.resize(rank);
    must(api->GetDimensions(info, shape.data(), rank));
    must(api->GetTensorShapeElementCount(info, &size));
    must(api->GetTensorElementType(info, &type));
    api->ReleaseTensorTypeAndShapeInfo(info);
    if (with_data)
      must(api->GetTensorMutableData(const_cast<OrtValue*>(value), reinterpret_cast<void**>(&data)));
  }
  T& operator[](ptrdiff_t i) const { return data[i]; }
};

struct Run {
  OrtKernelContext* p;
  const OrtValue* given(size_t i) const {
    const OrtValue* value = nullptr;
    ok(api->KernelContext_GetInput(p, i, &value));
    return value;
  }
  OrtValue* wanted(size_t i, const Shape& shape) const {
    OrtValue* value = nullptr;
    ok(api->KernelContext_GetOutput(p, i, shape.data(), shape.size(), &value));
    return value;
  }
  template <class T = float>
  Tensor<T> in(size_t i) const {
    return Tensor<T>(given(i));
  }
  template <class T = float>
  Tensor<T> out(size_t i, const Shape& shape) const {
    return Tensor<T>(wanted(i, shape));
  }
};

using Strings = std::vector<std::string>;
#define EACH(i, n) for (size_t i = 0, i##_end = (n); i < i##_end; ++i)

// Like Run::out, but a failed allocation becomes a status.
inline OrtValue* output(Run run, size_t i, const Shape& shape) {
  auto v = run.wanted(i, shape);
  need(v, "cannot allocate an output");
  return v;
}
template <class T = float>
Tensor<T> put(Run run, size_t i, const Shape& shape) {
  return Tensor<T>(output(run, i, shape));
}
inline Shape flat(size_t n) { return {int64_t(n)}; }
inline size_t inputs(Run run) {
  size_t n;
  must(api->KernelContext_GetInputCount(run.p, &n));
  return n;
}
inline size_t outputs(Run run) {
  size_t n;
  must(api->KernelContext_GetOutputCount(run.p, &n));
  return n;
}

// A tensor's shape and type alone, which a tensor of strings has too.
struct Meta : Tensor<char> {
  explicit Meta(const OrtValue* value) : Tensor(value, false) {}
};

inline Strings strings(const OrtValue* value) {
  Strings all(Meta(value).size);
  EACH(i, all.size()) {
    size_t n;
    must(api->GetStringTensorElementLength(value, i, &n));
    all[i].resize(n);
    if (n) must(api->GetStringTensorElement(value, n, i, all[i].data()));
  }
  return all;
}
inline void put_strings(Run run, size_t o, const Shape& shape, const Strings& all) {
  auto value = output(run, o, shape);
  EACH(i, all.size()) {
    char* to;
    must(api->GetResizedStringTensorElementBuffer(value, i, all[i].size(), &to));
    std::copy(all[i].begin(), all[i].end(), to);
  }
}

// The plain kernel: it copies its input. Others replace the constructor or the call.
struct Copy {
  Copy(Info = {}) {}
  void operator()(Run run) {
    auto x = run.in(0);
    std::copy_n(x.data, x.size, run.out(0, x.shape).data);
  }
};
#define KERNEL(Name)          \
  struct Name {               \
    Name(Info) {}             \
    void operator()(Run run); \
  };                          \
  void Name::operator()(Run run)

// A shape function: output 0 has the shape and type of input 0.
inline OrtStatus* like_input(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  OrtTensorTypeAndShapeInfo* info;
  if (OrtStatus* status = api->ShapeInferContext_GetInputTypeShape(context, 0, &info)) return status;
  return api->ShapeInferContext_SetOutputTypeShape(context, 0, info);
}

struct Op : OrtCustomOp {
  const char* name;
  std::vector<int> in, out;
};
static OrtCustomOpDomain* domain;
static const Op& self(const OrtCustomOp* op) { return *static_cast<const Op*>(op); }
template <class Work>
OrtStatus* caught(Work work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  }
}

#ifndef CASES_VERSION
#define CASES_VERSION 17
#endif
constexpr uint32_t kVersion = CASES_VERSION;

template <class Kernel>
Op& add(const char* name, std::vector<int> in = {F32}, std::vector<int> out = {F32}) {
  Op& op = *new Op{{}, name, in, out};
  op.version = kVersion;
  op.GetName = [](auto o) { return self(o).name; };
  op.GetExecutionProviderType = [](auto) -> const char* { return nullptr; };
  op.GetInputTypeCount = [](auto o) { return self(o).in.size(); };
  op.GetOutputTypeCount = [](auto o) { return self(o).out.size(); };
  op.GetInputType = [](auto o, size_t i) { return ONNXTensorElementDataType(self(o).in[i] & 0xff); };
  op.GetOutputType = [](auto o, size_t i) { return ONNXTensorElementDataType(self(o).out[i] & 0xff); };
  op.GetInputCharacteristic = [](auto o, size_t i) {
    return OrtCustomOpInputOutputCharacteristic(self(o).in[i] >> 8);
  };
  op.GetOutputCharacteristic = [](auto o, size_t i) {
    return OrtCustomOpInputOutputCharacteristic(self(o).out[i] >> 8);
  };
  op.GetInputMemoryType = [](auto, size_t) { return OrtMemTypeDefault; };
  op.GetVariadicInputMinArity = op.GetVariadicOutputMinArity = [](auto) { return 1; };
  op.GetVariadicInputHomogeneity = op.GetVariadicOutputHomogeneity = [](auto) { return 1; };
  op.CreateKernel = [](auto, auto, auto info) -> void* { return new Kernel(Info{info}); };
  op.KernelCompute = [](void* kernel, auto context) { (*static_cast<Kernel*>(kernel))(Run{context}); };
  op.CreateKernelV2 = [](auto, auto, auto info, void** kernel) {
    return caught([&] { *kernel = new Kernel(Info{info}); });
  };
  op.KernelComputeV2 = [](void* kernel, auto context) {
    return caught([&] { (*static_cast<Kernel*>(kernel))(Run{context}); });
  };
  op.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  must(api->CustomOpDomain_Add(domain, &op));
  return op;
}
#define ADD(Kernel, ...) add<Kernel>(#Kernel, ##__VA_ARGS__)

static void describe();
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  api = base->GetApi(kVersion);
  if (!domain) must(api->CreateCustomOpDomain("cases", &domain)), describe();
  return api->AddCustomOpDomain(options, domain);
}
