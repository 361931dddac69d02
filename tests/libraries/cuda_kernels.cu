// Sound and faulty ops for the CUDA provider. Some have a kernel for the CPU too.
#include <cuda_runtime.h>

#include "kernels.h"

namespace {

constexpr unsigned kBlock = 256;

unsigned blocks(size_t count) { return (count + kBlock - 1) / kBlock; }
void check(cudaError_t error) { need(error == cudaSuccess, cudaGetErrorString(error)); }

cudaStream_t stream_of(Run run) {
  void* stream = nullptr;
  must(api->KernelContext_GetGPUComputeStream(run.p, &stream));
  return static_cast<cudaStream_t>(stream);
}

__device__ size_t position() { return size_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__global__ void scale(const float* x, float* y, size_t count, float gain) {
  if (position() < count) y[position()] = gain * x[position()];
}

__global__ void scale_short(const float* x, float* y, size_t count, float gain) {
  if (position() < count) y[position()] = gain * __int_as_float(__float_as_int(x[position()]) & ~0x1FFF);
}

__global__ void add_up(const float* x, float* sum, size_t count) {
  if (position() < count) atomicAdd(sum, x[position()]);
}

__global__ void take(const float* x, const int64_t* at, float* y, size_t count, size_t limit) {
  if (position() < count) y[position()] = size_t(at[position()]) <= limit ? x[at[position()]] : 0;
}

void launch_scale(Run run, const float* x, float* y, size_t count, float gain) {
  if (count) scale<<<blocks(count), kBlock, 0, stream_of(run)>>>(x, y, count, gain);
}

void launch_take(Run run, bool checks) {
  auto x = run.in(0);
  auto at = run.in<int64_t>(1);
  auto y = put(run, 0, at.shape);
  need(x.size > 0, "x is empty");
  const size_t limit = checks ? x.size - 1 : SIZE_MAX;
  if (at.size) take<<<blocks(at.size), kBlock, 0, stream_of(run)>>>(x.data, at.data, y.data, at.size, limit);
}

struct ScaleOnCpu {
  explicit ScaleOnCpu(Info info) : gain(info.real("gain", 2)) {}
  void operator()(Run run) {
    auto x = run.in(0), y = put(run, 0, x.shape);
    EACH(i, x.size) y[i] = gain * x[i];
  }
  float gain;
};

KERNEL(SumOnCpu) {
  auto x = run.in(0);
  put(run, 0, {1})[0] = std::accumulate(x.data, x.data + x.size, 0.0F);
}

// Sound

struct Scale : ScaleOnCpu {
  using ScaleOnCpu::ScaleOnCpu;
  void operator()(Run run) {
    auto x = run.in(0);
    launch_scale(run, x.data, put(run, 0, x.shape).data, x.size, gain);
  }
};

// It adds in any order, so its last bits vary.
KERNEL(Sum) {
  auto x = run.in(0), sum = put(run, 0, {1});
  check(cudaMemsetAsync(sum.data, 0, sizeof(float), stream_of(run)));
  if (x.size) add_up<<<blocks(x.size), kBlock, 0, stream_of(run)>>>(x.data, sum.data, x.size);
}

KERNEL(ChecksIndex) { launch_take(run, true); }

// CUDA refuses a grid without blocks, which leaves the device fit for use.
KERNEL(RefusesEmpty) {
  auto x = run.in(0);
  scale<<<blocks(x.size), kBlock, 0, stream_of(run)>>>(x.data, put(run, 0, x.shape).data, x.size, 1);
  check(cudaGetLastError());
}

struct OwnsMemory {
  explicit OwnsMemory(Info) { check(cudaMalloc(&table, 1 << 20)); }
  ~OwnsMemory() { cudaFree(table); }
  void operator()(Run run) {
    auto x = run.in(0), y = put(run, 0, x.shape);
    if (x.size == 0) return;
    float* scratch = nullptr;
    check(cudaMallocAsync(&scratch, x.size * sizeof(float), stream_of(run)));
    launch_scale(run, x.data, scratch, x.size, 2);
    launch_scale(run, scratch, y.data, x.size, 3);
    check(cudaFreeAsync(scratch, stream_of(run)));
  }
  void* table = nullptr;
};

// It keeps 10 bits of each input, as a tensor core does in TF32.
struct Tf32 : ScaleOnCpu {
  using ScaleOnCpu::ScaleOnCpu;
  void operator()(Run run) {
    auto x = run.in(0), y = put(run, 0, x.shape);
    if (x.size) scale_short<<<blocks(x.size), kBlock, 0, stream_of(run)>>>(x.data, y.data, x.size, gain);
  }
};

// Faulty

struct IgnoresSign : ScaleOnCpu {
  using ScaleOnCpu::ScaleOnCpu;
  void operator()(Run run) {
    auto x = run.in(0);
    launch_scale(run, x.data, put(run, 0, x.shape).data, x.size, -gain);
  }
};

struct OneBlockOnly : ScaleOnCpu {
  using ScaleOnCpu::ScaleOnCpu;
  void operator()(Run run) {
    auto x = run.in(0);
    scale<<<1, 1024, 0, stream_of(run)>>>(x.data, put(run, 0, x.shape).data, x.size, gain);
  }
};

KERNEL(TrustsIndex) { launch_take(run, false); }

KERNEL(WritesToNull) {
  auto x = run.in(0);
  put(run, 0, x.shape);
  launch_scale(run, x.data, nullptr, x.size, 1);
}

KERNEL(WritesPastEnd) {
  auto x = run.in(0);
  launch_scale(run, x.data, put(run, 0, x.shape).data, size_t{blocks(x.size)} * kBlock, 1);
}

KERNEL(LeavesTail) {
  auto x = run.in(0);
  launch_scale(run, x.data, put(run, 0, x.shape).data, x.size / 4 * 4, 1);
}

KERNEL(ChangesInput) {
  auto x = run.in(0);
  launch_scale(run, x.data, x.data, x.size, 2);
  launch_scale(run, x.data, put(run, 0, x.shape).data, x.size, 1);
}

KERNEL(ReadsPastEnd) {
  auto x = run.in(0);
  launch_scale(run, x.data + 1, put(run, 0, x.shape).data, x.size, 1);
}

// What lies after the indices is harmless if it is zero, and else far outside x.
KERNEL(ReadsIndexPastEnd) {
  auto x = run.in(0);
  auto at = run.in<int64_t>(1);
  auto y = put(run, 0, at.shape);
  need(x.size > 0, "x is empty");
  if (at.size) take<<<blocks(at.size), kBlock, 0, stream_of(run)>>>(x.data, at.data, y.data, at.size, 0);
  if (at.size) take<<<1, 1, 0, stream_of(run)>>>(x.data, at.data + at.size, y.data, 1, SIZE_MAX);
}

KERNEL(NeverZeroes) {
  auto x = run.in(0), sum = put(run, 0, {1});
  need(x.size > 0, "x is empty");
  add_up<<<blocks(x.size), kBlock, 0, stream_of(run)>>>(x.data, sum.data, x.size);
}

// It waits for the GPU, and has its own words for an error.
KERNEL(HidesFault) {
  launch_take(run, false);
  need(cudaStreamSynchronize(stream_of(run)) == cudaSuccess, "no result");
}

using ReadsOnHost = Copy;

void on_cuda(Op& op) {
  op.GetExecutionProviderType = [](auto) { return "CUDAExecutionProvider"; };
}

}  // namespace

static void describe() {
#ifdef STARTS_AT_LOAD
  cudaFree(nullptr);
#endif
  for (const char* name : {"Scale", "Tf32", "IgnoresSign", "OneBlockOnly"}) add<ScaleOnCpu>(name);
  add<SumOnCpu>("Sum");
  on_cuda(ADD(Scale));
  on_cuda(ADD(Tf32));
  on_cuda(ADD(Sum));
  on_cuda(ADD(ChecksIndex, {F32, I64}));
  on_cuda(ADD(RefusesEmpty));
  on_cuda(ADD(OwnsMemory));
  on_cuda(ADD(IgnoresSign));
  on_cuda(ADD(OneBlockOnly));
  on_cuda(ADD(TrustsIndex, {F32, I64}));
  on_cuda(ADD(WritesToNull));
  on_cuda(ADD(WritesPastEnd));
  on_cuda(ADD(LeavesTail));
  on_cuda(ADD(ChangesInput));
  on_cuda(ADD(ReadsPastEnd));
  on_cuda(ADD(ReadsIndexPastEnd, {F32, I64}));
  on_cuda(ADD(NeverZeroes));
  on_cuda(ADD(HidesFault, {F32, I64}));
  on_cuda(ADD(ReadsOnHost));
}
