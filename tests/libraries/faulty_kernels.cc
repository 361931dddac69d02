// Kernels that load, and have one less usual run-time mistake each.
#include <sys/mman.h>

#include <random>

#include "kernels.h"

// Crash: takes the last dimension of a rank-0 shape. Shown by a scalar.
KERNEL(RowCenter) {
  auto x = run.in(0);
  auto y = put(run, 0, x.shape);
  size_t width = x.shape.back();
  for (size_t r = 0; r < x.size; r += width) {
    float mean = std::accumulate(x.data + r, x.data + r + width, 0.f) / width;
    EACH(i, width) y[r + i] = x[r + i] - mean;
  }
}

// Hang: the convergence test is never true of NaN. Shown by a NaN element.
KERNEL(NewtonSqrt) {
  auto x = run.in(0);
  auto y = put(run, 0, x.shape);
  EACH(i, x.size) {
    double v = std::abs(x[i]);
    volatile double r = 1;
    if (v == 0 || std::isinf(v)) {
      y[i] = v;
      continue;
    }
    while (!(std::abs(r * r - v) <= 1e-9 * v)) r = (r + v / r) / 2;
    y[i] = r;
  }
}

// Crash or read outside: ids are not checked. Shown by a [V, D] table with an id that is negative or at least
// V.
KERNEL(Embedding) {
  auto table = run.in(0);
  auto ids = run.in<int64_t>(1);
  need(table.shape.size() == 2 && table.size, "the table must be a non-empty matrix");
  need(ids.shape.size() == 1, "ids must be a vector");
  int64_t d = table.shape[1];
  auto y = put(run, 0, {ids.shape[0], d});
  EACH(i, ids.size) std::copy_n(table.data + ids[i] * d, d, y.data + i * d);
}

// Crash: one accepted mode has no function. Shown by mode="gelu" with any non-empty input.
struct Activation {
  float (*f)(float) = nullptr;
  Activation(Info info) {
    auto mode = info.text("mode", "relu");
    need(mode == "relu" || mode == "tanh" || mode == "gelu", "mode must be one of relu, tanh, gelu");
    if (mode == "relu") f = [](float v) { return v > 0 ? v : 0; };
    if (mode == "tanh") f = [](float v) { return std::tanh(v); };
  }
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = put(run, 0, x.shape);
    EACH(i, x.size) y[i] = f(x[i]);
  }
};

// Crash: the int32 overload divides by zero, where the float one gives infinity. Shown by int32 inputs with a
// 0 in the second.
template <class T>
struct Divide {
  Divide(Info) {}
  void operator()(Run run) {
    auto a = run.in<T>(0), b = run.in<T>(1);
    need(a.shape == b.shape, "shapes must match");
    auto y = put<T>(run, 0, a.shape);
    EACH(i, a.size) if constexpr (std::is_integral_v<T>) y[i] = T(int64_t(a[i]) / b[i]);
    else y[i] = a[i] / b[i];
  }
};

// Crash: only two sources are fetched. Shown by three or more non-empty inputs of one shape.
KERNEL(SumAll) {
  size_t n = inputs(run);
  Meta first(run.given(0));
  EACH(k, n) need(Meta(run.given(k)).shape == first.shape, "shapes must match");
  std::vector<const float*> from(n);
  EACH(k, std::min<size_t>(n, 2)) from[k] = run.in(k).data;
  auto y = put(run, 0, first.shape);
  EACH(i, y.size) {
    float sum = 0;
    EACH(k, n) sum += from[k][i];
    y[i] = sum;
  }
}

// Crash or heap damage: the scratch is sized by the first run. Shown by a much larger input after a small
// one.
struct Reverse {
  std::mutex lock;
  std::unique_ptr<float[]> scratch;
  Reverse(Info) {}
  void operator()(Run run) {
    auto x = run.in(0);
    std::lock_guard hold(lock);
    if (!scratch) scratch.reset(new float[x.size]);
    std::reverse_copy(x.data, x.data + x.size, scratch.get());
    std::copy_n(scratch.get(), x.size, put(run, 0, x.shape).data);
  }
};

// Crash: the optional output is counted, not tested for null. Shown by a node whose outputs are [y, ""].
KERNEL(ReluWithMask) {
  auto x = run.in(0);
  auto y = put(run, 0, x.shape);
  EACH(i, x.size) y[i] = x[i] > 0 ? x[i] : 0;
  if (outputs(run) > 1) {
    auto mask = run.out<bool>(1, x.shape);
    EACH(i, x.size) mask[i] = x[i] > 0;
  }
}

// Crash: the destructor frees the aligned pointer, not the allocated one. Shown by closing the session after
// any run.
struct GammaTable {
  std::once_flag once;
  uint8_t* table = nullptr;
  GammaTable(Info) {}
  ~GammaTable() { free(table); }
  void operator()(Run run) {
    std::call_once(once, [&] {
      table = reinterpret_cast<uint8_t*>((uintptr_t(calloc(320, 1)) + 64) & ~uintptr_t(63));
      EACH(i, 256) table[i] = i * i / 255;
    });
    auto x = run.in<uint8_t>(0);
    auto y = put<uint8_t>(run, 0, x.shape);
    EACH(i, x.size) y[i] = table[x[i]];
  }
};

// Reads before the input: the first difference uses x[-1]. Shown by any non-empty input.
KERNEL(Difference) {
  auto x = run.in<double>(0);
  auto y = put<double>(run, 0, x.shape);
  EACH(i, x.size) y[i] = x[i] - x[ptrdiff_t(i) - 1];
}

// Reads after the weight: it is indexed by plane, not channel. Shown by NCHW with N > 1 and a [C] weight.
KERNEL(ChannelScale) {
  auto x = run.in(0), w = run.in(1);
  need(x.shape.size() == 4, "expected NCHW");
  need(w.shape == Shape{x.shape[1]}, "the weight must be [C]");
  auto y = put(run, 0, x.shape);
  EACH(i, x.size) y[i] = x[i] * w[i / (x.shape[2] * x.shape[3])];
}

// Writes after the output: the last block of 8 is stored whole. Shown by a float16 count that is no multiple
// of 8.
KERNEL(HalfAbs) {
  auto x = run.in<uint16_t>(0);
  auto y = put<uint16_t>(run, 0, x.shape);
  for (size_t b = 0; b < x.size; b += 8) {
    uint16_t block[8] = {};
    EACH(i, std::min<size_t>(8, x.size - b)) block[i] = x[b + i] & 0x7fff;
    memcpy(y.data + b, block, sizeof block);
  }
}

// Unwritten output: false is never stored. Shown by an element that is not positive.
KERNEL(IsPositive) {
  auto x = run.in(0);
  auto y = put<bool>(run, 0, x.shape);
  EACH(i, x.size) if (x[i] > 0) y[i] = true;
}

// Uninitialised heap: the accumulator comes from malloc. Shown by any [M, K] x [K, N] with M, N > 0.
KERNEL(MatMulAcc) {
  auto a = run.in(0), b = run.in(1);
  need(a.shape.size() == 2 && b.shape.size() == 2 && a.shape[1] == b.shape[0], "expected [M, K] and [K, N]");
  int64_t k = a.shape[1], n = b.shape[1];
  auto y = put(run, 0, {a.shape[0], n});
  auto sum = static_cast<float*>(malloc(y.size * sizeof(float) + 1));
  need(sum, "out of memory");
  EACH(i, y.size) EACH(j, k) sum[i] += a[i / n * k + j] * b[j * n + i % n];
  std::copy_n(sum, y.size, y.data);
  free(sum);
}

// Uninitialised member: `offset` has no default. Shown by any non-empty input when the attribute is absent.
struct AddOffset {
  int64_t offset;
  AddOffset(Info info) { ok(api->KernelInfoGetAttribute_int64(info.p, "offset", &offset)); }
  void operator()(Run run) {
    auto x = run.in<uint64_t>(0);
    auto y = put<uint64_t>(run, 0, x.shape);
    EACH(i, x.size) y[i] = x[i] + offset;
  }
};

// Changes its input: negative indices are wrapped in place. Shown by an index in [-size, -1].
KERNEL(Take) {
  auto x = run.in(0);
  auto at = run.in<int32_t>(1);
  int64_t n = x.size;
  EACH(i, at.size) need(at[i] >= -n && at[i] < n, "index out of range");
  auto y = put(run, 0, at.shape);
  EACH(i, at.size) {
    if (at[i] < 0) at[i] += n;
    y[i] = x[at[i]];
  }
}

// Earlier runs (member): the peak is never reset. Shown by small values after large ones; repeating one input
// hides it.
struct PeakScale {
  std::mutex lock;
  float peak = 1e-6f;
  PeakScale(Info) {}
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = put(run, 0, x.shape);
    std::lock_guard hold(lock);
    EACH(i, x.size) peak = std::max(peak, std::abs(x[i]));
    EACH(i, x.size) y[i] = x[i] / peak;
  }
};

// Earlier runs (static): the first non-empty run in the process fixes the divisor. Shown by two sizes,
// against a fresh process.
KERNEL(Mean) {
  auto x = run.in<double>(0);
  need(x.size, "empty input");
  static const double scale = 1.0 / x.size;
  put<double>(run, 0, {})[0] = std::accumulate(x.data, x.data + x.size, 0.0) * scale;
}

// Earlier runs (kept pointer): the first run's bias buffer is used for good. Shown by a second run with
// another one-element bias.
struct AddBias {
  std::once_flag once;
  const float* bias = nullptr;
  AddBias(Info) {}
  void operator()(Run run) {
    auto x = run.in(0), b = run.in(1);
    need(b.size == 1, "the bias must have one element");
    std::call_once(once, [&] { bias = b.data; });
    auto y = put(run, 0, x.shape);
    EACH(i, x.size) y[i] = x[i] + *bias;
  }
};

// Earlier runs (cache): the key is the length of the string alone. Shown by different strings of one length
// in two runs.
struct HashFirst {
  std::mutex lock;
  size_t length = -1;
  int64_t hash = 0;
  HashFirst(Info) {}
  void operator()(Run run) {
    auto x = strings(run.given(0));
    need(x.size(), "empty input");
    std::lock_guard hold(lock);
    if (x[0].size() != length) length = x[0].size(), hash = std::hash<std::string>()(x[0]);
    put<int64_t>(run, 0, {})[0] = hash;
  }
};

// Race: the sum lives in a member. Shown by threads with different inputs of thousands of elements.
struct L1Normalize {
  float total = 0;
  L1Normalize(Info) {}
  void operator()(Run run) {
    auto x = run.in(0);
    total = 1e-6f;
    EACH(i, x.size) total += std::abs(x[i]);
    auto y = put(run, 0, x.shape);
    EACH(i, x.size) y[i] = x[i] / total;
  }
};

// Type: the shape function says float and the kernel gives int32. Shown by any input.
KERNEL(SignCode) {
  auto x = run.in(0);
  auto y = put<int32_t>(run, 0, x.shape);
  EACH(i, x.size) y[i] = (x[i] > 0) - (x[i] < 0);
}

// Growth: the shape info is never released, about 160 bytes a run. Shown by thousands of runs.
KERNEL(ElementCount) {
  OrtTensorTypeAndShapeInfo* info;
  size_t n;
  must(api->GetTensorTypeAndShape(run.given(0), &info));
  must(api->GetTensorShapeElementCount(info, &n));
  put<int64_t>(run, 0, {})[0] = n;
}

// Crash: on every input.
KERNEL(AlwaysCrashes) { *static_cast<volatile float*>(nullptr) = 1; }

// Reads after the input: it takes any type, and assumes four bytes. Shown by a narrower type.
KERNEL(AssumesFloat) {
  need(int(Meta(run.given(0)).type) != TEXT, "expected numbers");
  auto x = run.in(0);
  auto y = put<double>(run, 0, {});
  y[0] = std::accumulate(x.data, x.data + x.size, 0.0);
}

// Unwritten output: it is never made.
KERNEL(MakesNoOutput) {}

// Varies: it is random, which may be meant.
KERNEL(Noise) {
  auto y = put<uint32_t>(run, 0, {4});
  EACH(i, 4) y[i] = std::random_device()();
}

// Varies: it negates its input once in a hundred runs.
KERNEL(SeldomRandom) {
  auto x = run.in(0);
  auto y = put(run, 0, x.shape);
  const float sign = std::random_device()() % 100 ? 1 : -1;
  EACH(i, x.size) y[i] = sign * x[i];
}

// Growth: a buffer for large inputs is never freed.
KERNEL(LeaksIfLarge) {
  if (run.in(0).size > 200) *static_cast<volatile float*>(new float[1024]) = 0;
  Copy()(run);
}

// Growth: it loses 20 MiB on each run.
KERNEL(LeaksMuch) {
  *static_cast<volatile char*>(new char[20 << 20]) = 0;
  Copy()(run);
}

// Growth: it loses all the memory that a capped process has left, up to 1 GiB, and still returns.
// Most of it is mapped, because filling so much from malloc would make the kernel too slow to be repeated.
static void leak_all() {
  static void* volatile lost;
  for (size_t size = 1 << 30, total = 0; size >= 64 && total < 1 << 30;) {
    lost =
        size < 1 << 16 ? malloc(size) : mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (lost && lost != MAP_FAILED)
      total += size;
    else
      size /= 2;
  }
}
KERNEL(LeaksAllThatIsLeft) {
  Copy()(run);
  leak_all();
}

// The same, but it leaves enough for ORT to finish the run. So after the first run it loses nothing more.
KERNEL(LeaksNearlyAll) {
  Copy()(run);
  void* volatile spared = malloc(2 << 20);
  leak_all();
  free(spared);
}

// Writes after the output: it has room for 64 rows. Shown by a long first axis.
KERNEL(RowSums) {
  auto x = run.in(0);
  need(x.shape.size() == 2, "expected a matrix");
  auto y = put(run, 0, {std::min<int64_t>(x.shape[0], 64)});
  EACH(r, x.shape[0]) y[r] = std::accumulate(x.data + r * x.shape[1], x.data + (r + 1) * x.shape[1], 0.f);
}

// Reads past a heap block of its own. Only a sanitizer sees that.
KERNEL(OverrunsScratch) {
  auto x = run.in(0);
  std::vector<float> scratch(x.size + 1);
  volatile float beyond = scratch.data()[x.size + 1];
  Copy()(run);
}

void describe() {
  ADD(RowCenter);
  ADD(NewtonSqrt);
  ADD(Embedding, {F32, I64});
  ADD(Activation);
  add<Divide<float>>("Divide", {F32, F32});
  add<Divide<int32_t>>("Divide", {I32, I32}, {I32});
  ADD(SumAll, {F32 | VARIADIC});
  ADD(Reverse);
  ADD(ReluWithMask, {F32}, {F32, BOOL | OPTIONAL});
  ADD(GammaTable, {U8}, {U8});
  ADD(Difference, {F64}, {F64});
  ADD(ChannelScale, {F32, F32});
  ADD(HalfAbs, {F16}, {F16});
  ADD(IsPositive, {F32}, {BOOL});
  ADD(MatMulAcc, {F32, F32});
  ADD(AddOffset, {I64}, {I64});
  ADD(Take, {F32, I32});
  ADD(PeakScale);
  ADD(Mean, {F64}, {F64});
  ADD(AddBias, {F32, F32});
  ADD(HashFirst, {TEXT}, {I64});
  ADD(L1Normalize);
  ADD(SignCode, {F32}, {I32}).InferOutputShapeFn = like_input;
  ADD(ElementCount, {BOOL}, {I64});
  ADD(AlwaysCrashes);
  ADD(AssumesFloat, {ANY}, {F64});
  ADD(MakesNoOutput);
  ADD(Noise, {F32}, {I32});
  ADD(SeldomRandom);
  ADD(LeaksIfLarge);
  ADD(LeaksMuch);
  ADD(LeaksAllThatIsLeft);
  ADD(LeaksNearlyAll);
  ADD(RowSums);
  ADD(OverrunsScratch);
}
