// A plugin execution provider on the CPU device. It fuses each chain of float Relu, Neg and Abs nodes, and
// runs it. Its option `skip` names an op to leave alone, and `wrong` one to add 1 after. It also publishes
// test.plugin::Twice, and claims every node of a domain that starts with "test.".
// NAME is the provider's name; without one, it takes the name that it is registered under.
// With NO_DEVICE it finds no device, and with NO_OPS it publishes no op. Twice crashes on 1234.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

namespace {

const OrtApi* api;
const OrtEpApi* ep_api;

template <typename Function>
void map_floats(OrtKernelContext* raw, Function function) {
  const Ort::KernelContext context(raw);
  const auto input = context.GetInput(0);
  const auto info = input.GetTensorTypeAndShapeInfo();
  const float* from = input.GetTensorData<float>();
  auto output = context.GetOutput(0, info.GetShape());
  std::transform(from, from + info.GetElementCount(), output.GetTensorMutableData<float>(), function);
}

struct Chain : OrtNodeComputeInfo {
  Chain(Ort::ConstGraph graph, std::string faulty) : OrtNodeComputeInfo{}, wrong(faulty) {
    for (const auto& node : graph.GetNodes()) ops.push_back(node.GetOperatorType());
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void**) -> OrtStatus* { return nullptr; };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) -> OrtStatus* {
      map_floats(context, [&](float x) { return static_cast<Chain*>(self)->apply(x); });
      return nullptr;
    };
  }
  float apply(float x) const {
    for (const auto& op : ops) {
      x = op == "Relu" ? std::max(x, 0.0F) : op == "Neg" ? -x : std::fabs(x);
      if (op == wrong) x += 1;
    }
    return x;
  }
  std::vector<std::string> ops;
  std::string wrong;
};

struct Provider : OrtEp {
  Provider(std::string given, std::string skipped, std::string faulty)
      : OrtEp{}, name(given), skip(skipped), wrong(faulty) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp* self) noexcept { return static_cast<const Provider*>(self)->name.c_str(); };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* info) noexcept {
      return static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), info);
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode**, size_t count,
                 OrtNodeComputeInfo** out, OrtNode**) noexcept -> OrtStatus* {
      const std::string& wrong = static_cast<Provider*>(self)->wrong;
      for (size_t i = 0; i < count; ++i) out[i] = new Chain(Ort::ConstGraph(graphs[i]), wrong);
      return nullptr;
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** chains, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<Chain*>(chains[i]);
    };
  }

  bool takes(Ort::ConstNode node) const {
    const auto op = node.GetOperatorType();
    if (op == skip || !node.GetDomain().empty() || (op != "Relu" && op != "Neg" && op != "Abs")) return false;
    const auto type = node.GetInputs()[0].TypeInfo();
    return type.GetTensorTypeAndShapeInfo().GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }

  static bool feeds_only(Ort::ConstNode first, Ort::ConstNode second) {
    const auto value = first.GetOutputs()[0];
    const auto readers = value.GetConsumers();
    return !value.IsGraphOutput() && readers.size() == 1 && readers[0].node.GetId() == second.GetId();
  }

  OrtStatus* claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* info) const {
    std::vector<std::vector<const OrtNode*>> chains;
    for (const auto& node : graph.GetNodes()) {
      if (node.GetDomain().rfind("test.", 0) == 0) {
        if (auto* status = ep_api->EpGraphSupportInfo_AddSingleNode(info, node)) return status;
      } else if (takes(node)) {
        if (chains.empty() || !feeds_only(Ort::ConstNode(chains.back().back()), node)) chains.emplace_back();
        chains.back().push_back(node);
      }
    }
    for (const auto& chain : chains) {
      if (auto* status = ep_api->EpGraphSupportInfo_AddNodesToFuse(info, chain.data(), chain.size(), nullptr))
        return status;
    }
    return nullptr;
  }

  std::string name, skip, wrong;
};

struct TwiceKernel {
  void Compute(OrtKernelContext* context) {
    map_floats(context, [](float x) { return x == 1234 ? std::abort(), x : 2 * x; });
  }
};

struct Twice : Ort::CustomOpBase<Twice, TwiceKernel> {
  void* CreateKernel(const OrtApi&, const OrtKernelInfo*) const { return new TwiceKernel; }
  const char* GetName() const { return "Twice"; }
  const char* GetExecutionProviderType() const { return provider.c_str(); }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  std::string provider;
};

struct Factory : OrtEpFactory {
  explicit Factory(const char* given) : OrtEpFactory{}, name(given) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEpFactory* self) noexcept {
      return static_cast<const Factory*>(self)->name.c_str();
    };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Test"; };
    GetVendorId = [](const OrtEpFactory*) noexcept -> uint32_t { return 0; };
    GetVersion = [](const OrtEpFactory*) noexcept { return "1.0.0"; };
    GetSupportedDevices = find_devices;
    CreateEp = create_provider;
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** out) noexcept -> OrtStatus* {
      return *out = nullptr, nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
#ifndef NO_OPS
    twice.provider = name;
    domain.Add(&twice);
    GetNumCustomOpDomains = [](OrtEpFactory*, size_t* out) noexcept -> OrtStatus* {
      return *out = 1, nullptr;
    };
    GetCustomOpDomains = [](OrtEpFactory* self, OrtCustomOpDomain** out, size_t) noexcept -> OrtStatus* {
      return *out = static_cast<Factory*>(self)->domain, nullptr;
    };
#endif
  }

  static OrtStatus* find_devices(OrtEpFactory* self, const OrtHardwareDevice* const* all, size_t count,
                                 OrtEpDevice** out, size_t, size_t* found) noexcept {
    *found = 0;
#ifndef NO_DEVICE
    for (size_t i = 0; i < count; ++i) {
      if (api->HardwareDevice_Type(all[i]) == OrtHardwareDeviceType_CPU)
        return *found = 1, ep_api->CreateEpDevice(self, all[i], nullptr, nullptr, out);
    }
#endif
    return nullptr;
  }

  static OrtStatus* create_provider(OrtEpFactory* self, const OrtHardwareDevice* const*,
                                    const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* options,
                                    const OrtLogger*, OrtEp** out) noexcept {
    const std::string& name = static_cast<Factory*>(self)->name;
    const auto option = [&](const char* word) {
      std::string key = "ep." + name + "." + word;
      std::transform(key.begin(), key.end(), key.begin(), ::tolower);
      return Ort::ConstSessionOptions(options).GetConfigEntryOrDefault(key.c_str(), "");
    };
    *out = new Provider(name, option("skip"), option("wrong"));
    return nullptr;
  }

  std::string name;
  Twice twice;
  Ort::CustomOpDomain domain{"test.plugin"};
};

}  // namespace

extern "C" OrtStatus* CreateEpFactories(const char* name, const OrtApiBase* base, const OrtLogger*,
                                        OrtEpFactory** factories, size_t, size_t* count) {
  api = base->GetApi(23);
  Ort::InitApi(api);
  ep_api = api->GetEpApi();
#ifdef NAME
  name = NAME;
#endif
  factories[0] = new Factory(name);
  *count = 1;
  return nullptr;
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}
