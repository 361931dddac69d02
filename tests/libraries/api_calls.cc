// Kernels that call functions of later releases while they compute. The library asks for API version 17.
// With GUARD, it first finds out whether the runtime has GetTensorSizeInBytes.
#define RegisterCustomOps register_ops
#include "kernels.h"
#undef RegisterCustomOps

static bool has_size_in_bytes = true;

// GetTensorSizeInBytes came with 1.23.
static void copy_bytes(const OrtApi* table, Run run) {
  auto x = run.in(0);
  size_t bytes = x.size * sizeof(float);
  if (has_size_in_bytes) must(table->GetTensorSizeInBytes(run.given(0), &bytes));
  std::copy_n(x.data, bytes / sizeof(float), put(run, 0, x.shape).data);
}

KERNEL(CopiesBytes) { copy_bytes(api, run); }

// It calls through the table that its constructor is given, as kernels of the C++ API do.
struct UsesGivenTable {
  static inline const OrtApi* given;
  UsesGivenTable(Info) {}
  void operator()(Run run) { copy_bytes(given, run); }
};

static OrtStatus* create_with_table(const OrtCustomOp*, const OrtApi* table, const OrtKernelInfo* info,
                                    void** kernel) {
  UsesGivenTable::given = table;
  *kernel = new UsesGivenTable(Info{info});
  return nullptr;
}

// At -O2 the last call is a jump, so it returns straight to the runtime.
static OrtStatus* end_with_call(void*, OrtKernelContext* context) {
  static thread_local size_t bytes;
  if (OrtStatus* status = caught([=] { Copy()(Run{context}); })) return status;
  return has_size_in_bytes ? api->GetTensorSizeInBytes(Run{context}.given(0), &bytes) : nullptr;
}

static const OrtMemoryInfo* cpu_memory() {
  static OrtMemoryInfo* const memory = [] {
    OrtMemoryInfo* made;
    must(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &made));
    return made;
  }();
  return memory;
}

static void copy_through_scratch(Run run, const OrtMemoryInfo* memory) {
  auto x = run.in(0);
  float* y = put(run, 0, x.shape).data;
  OrtAllocator* allocator;
  void* scratch;
  must(api->KernelContext_GetScratchBuffer(run.p, memory, x.size * sizeof(float), &scratch));
  std::copy_n(x.data, x.size, static_cast<float*>(scratch));
  std::copy_n(static_cast<float*>(scratch), x.size, y);
  must(api->KernelContext_GetAllocator(run.p, memory, &allocator));
  if (scratch) allocator->Free(allocator, scratch);
  api->ReleaseAllocator(allocator);
}

KERNEL(UsesScratch) { copy_through_scratch(run, cpu_memory()); }

KERNEL(UsesScratchIfLarge) { run.in(0).size > 100 ? copy_through_scratch(run, cpu_memory()) : Copy()(run); }

KERNEL(GivesNoMemoryInfo) { copy_through_scratch(run, nullptr); }

KERNEL(GivesWildMemoryInfo) {
  copy_through_scratch(run, reinterpret_cast<OrtMemoryInfo*>(0x7B7B7B7B7B7B7B7B));
}

// A request for no bytes returns in every release.
KERNEL(GivesNullValue) {
  void* scratch;
  must(api->KernelContext_GetScratchBuffer(run.p, cpu_memory(), 0, &scratch));
  Tensor<float> absent(nullptr);
}

void describe() {
  add<Copy>("Plain");
  ADD(CopiesBytes);
  ADD(UsesGivenTable).CreateKernelV2 = create_with_table;
  add<Copy>("EndsWithCall").KernelComputeV2 = end_with_call;
  ADD(UsesScratch);
  ADD(UsesScratchIfLarge);
  ADD(GivesNoMemoryInfo);
  ADD(GivesWildMemoryInfo);
  ADD(GivesNullValue);
}

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
#ifdef GUARD
  has_size_in_bytes = GUARD;
#endif
  return register_ops(options, base);
}
