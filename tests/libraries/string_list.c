// Reads a list of strings, with a function that is newer than the pinned headers.
#include <onnxruntime_c_api.h>
#include <stdlib.h>
#include <string.h>

enum { STRINGS_SLOT = 417 };  // KernelInfoGetAttributeArray_string
typedef OrtStatus* (*GetStrings)(const OrtKernelInfo*, const char*, OrtAllocator*, char***, size_t*);

static void* create(const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info) {
  static char* usual[] = {"ab", "cd"};
  char** names = usual;
  size_t count = 2;
  OrtAllocator* allocator;
  if (api->GetAllocatorWithDefaultOptions(&allocator)) abort();
  api->ReleaseStatus(((const GetStrings*)api)[STRINGS_SLOT](info, "names", allocator, &names, &count));
  char** kernel = calloc(count + 1, sizeof *kernel);
  for (size_t i = 0; i < count; i++) kernel[i] = strdup(names[i]);
  return kernel;
}

static const char* name(const OrtCustomOp* op) { return "Foo"; }
static const char* provider(const OrtCustomOp* op) { return NULL; }
static size_t none(const OrtCustomOp* op) { return 0; }

OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static const OrtCustomOp op = {8, create, name, provider, NULL, none, NULL, none};
  const OrtApi* api = base->GetApi(32);
  OrtCustomOpDomain* domain;
  if (api->CreateCustomOpDomain("test.ops", &domain) || api->CustomOpDomain_Add(domain, &op)) abort();
  return api->AddCustomOpDomain(options, domain);
}
