// Registers COUNT ops, each with one attribute, after doing what the environment variable DOES says.
// With LINKED it gets its API from libonnxruntime, and with PLUGIN it is a plugin execution provider.
// With NEEDS_PROVIDER it registers them only in a build that has that provider.
#include <onnxruntime_c_api.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>

namespace {

const OrtApi* api;

struct Op : OrtCustomOp {
  explicit Op(std::string given) : OrtCustomOp{}, name(std::move(given)) {
    version = 8;
    GetName = [](const OrtCustomOp* op) { return static_cast<const Op*>(op)->name.c_str(); };
    GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
    GetInputTypeCount = GetOutputTypeCount = [](const OrtCustomOp*) -> size_t { return 1; };
    GetInputType =
        GetOutputType = [](const OrtCustomOp*, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
    GetInputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
    GetOutputCharacteristic = GetInputCharacteristic;
    CreateKernel = [](const OrtCustomOp*, const OrtApi*, const OrtKernelInfo* info) -> void* {
      auto* gain = new float(1.5F);
      api->ReleaseStatus(api->KernelInfoGetAttribute_float(info, "gain", gain));
      return gain;
    };
    KernelCompute = [](void*, OrtKernelContext*) {};
    KernelDestroy = [](void* kernel) { delete static_cast<float*>(kernel); };
  }
  std::string name;
};

// Reads a variable without getenv. A scan would see that call and try other values, such as thousands of ops.
long number(const std::string& variable, long otherwise) {
  const std::string start = variable + '=';
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string(*entry).rfind(start, 0) == 0) return std::atol(*entry + start.size());
  }
  return otherwise;
}

OrtCustomOpDomain* make_domain() {
  OrtCustomOpDomain* domain = nullptr;
  if (api->CreateCustomOpDomain("test.ops", &domain) != nullptr) std::abort();
  const std::string padding(number("PADDING", 0), 'x');
#ifdef COUNT
  const long count = COUNT;
#else
  const long count = number("COUNT", 1);
#endif
  for (long i = 0; i < count; ++i) {
    if (api->CustomOpDomain_Add(domain, new Op("Op" + std::to_string(i) + padding)) != nullptr) break;
  }
  return domain;
}

[[maybe_unused]] void act(const std::string& does) {
  const auto has = [&](const char* word) { return does.find(word) != std::string::npos; };
  if (has("throw")) throw std::runtime_error("no licence");
  if (has("fork") && fork() == 0) sleep(600);
  if (has("daemon") && fork() == 0) setsid(), fork(), sleep(600);
  if (has("return twice")) fork();
  if (has("ignore children")) std::signal(SIGCHLD, SIG_IGN);
  if (has("thread")) std::thread([] { sleep(600); }).detach();
  for (int descriptor = 0; has("close") && descriptor < 1024; ++descriptor) close(descriptor);
  for (int i = 0; has("flood") && i < 50'000; ++i)
    std::puts("a line that nobody wants to read, over and over again");
  if (has("break unloading")) std::atexit(std::abort);
  if (has("unanswered")) {
    OrtRunOptions* options = nullptr;
    api->ReleaseStatus(api->CreateRunOptions(&options));
  }
  if (has("say started")) std::fclose(std::fopen(std::getenv("STARTED"), "w"));
  while (has("hang")) pause();
}

}  // namespace

#ifdef PLUGIN
extern "C" OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base, const OrtLogger*,
                                        OrtEpFactory** factories, size_t, size_t* count) {
  api = base->GetApi(ORT_API_VERSION);
  static OrtEpFactory factory{};
  factory.ort_version_supported = ORT_API_VERSION;
  factory.GetName = [](const OrtEpFactory*) noexcept { return "TinyExecutionProvider"; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Tiny"; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return "0.3.0"; };
  factory.GetNumCustomOpDomains = [](OrtEpFactory*, size_t* out) noexcept -> OrtStatus* {
    return *out = 1, nullptr;
  };
  factory.GetCustomOpDomains = [](OrtEpFactory*, OrtCustomOpDomain** out, size_t) noexcept -> OrtStatus* {
    return *out = make_domain(), nullptr;
  };
  factories[0] = &factory;
  *count = 1;
  return nullptr;
}
#else
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, [[maybe_unused]] const OrtApiBase* base) {
#ifdef LINKED
  base = OrtGetApiBase();
#endif
  api = base->GetApi(8);
#ifdef NEEDS_PROVIDER
  char** names = nullptr;
  int count = 0;
  if (auto* status = api->GetAvailableProviders(&names, &count)) return status;
  if (std::count(names, names + count, std::string(NEEDS_PROVIDER)) == 0) return nullptr;
#endif
  if (auto* status = api->SetIntraOpNumThreads(options, 1)) return status;
  act(std::getenv("DOES") != nullptr ? std::getenv("DOES") : "");
  return api->AddCustomOpDomain(options, make_domain());
}
#endif
