// Correct kernels that look suspicious or are hard to feed. Any finding on one is a false alarm.
#include <atomic>
#include <filesystem>
#include <fstream>

#include "kernels.h"

// Memory rises by 16 KiB on each of the first 256 runs, then stays level.
struct SoundRingBuffer {
  std::mutex lock;
  std::deque<std::vector<float>> recent;
  SoundRingBuffer(Info) {}
  void operator()(Run run) {
    auto x = run.in(0);
    std::copy_n(x.data, x.size, put(run, 0, x.shape).data);
    std::lock_guard hold(lock);
    if (recent.size() == 256) recent.pop_front();
    std::copy_n(x.data, std::min<size_t>(x.size, 4096), recent.emplace_back(4096, 1.f).data());
  }
};

// A locked member scratch grows to the largest input and keeps stale values that are never read.
struct SoundLockedScratch {
  std::mutex lock;
  std::vector<int64_t> scratch;
  SoundLockedScratch(Info) {}
  void operator()(Run run) {
    auto x = run.in<int64_t>(0);
    std::lock_guard hold(lock);
    if (scratch.size() < x.size) scratch.resize(2 * x.size);
    std::copy_n(x.data, x.size, scratch.data());
    std::sort(scratch.data(), scratch.data() + x.size);
    std::copy_n(scratch.data(), x.size, put<int64_t>(run, 0, x.shape).data);
  }
};

// Each calling thread gets at least 1 MiB of scratch.
KERNEL(SoundThreadLocal) {
  thread_local std::vector<double> scratch;
  auto x = run.in<double>(0);
  scratch.resize(std::max({scratch.size(), x.size, size_t(1) << 17}));
  std::partial_sum(x.data, x.data + x.size, scratch.data());
  std::copy_n(scratch.data(), x.size, put<double>(run, 0, x.shape).data);
}

// Uses ORT's thread pool.
KERNEL(SoundParallelFor) {
  auto x = run.in(0);
  std::pair<float*, float*> job{x.data, put(run, 0, x.shape).data};
  auto work = [](void* p, size_t i) {
    auto& j = *static_cast<decltype(job)*>(p);
    j.second[i] = j.first[i] * 2;
  };
  if (x.size) must(api->KernelContext_ParallelFor(run.p, work, x.size, 4, &job));
}

// The output's shape is the input's values; up to 4 Mi elements.
KERNEL(SoundOnesOfShape) {
  auto x = run.in<int64_t>(0);
  need(x.shape.size() == 1 && x.size <= 8, "expected at most 8 dimensions in a vector");
  double count = 1;
  EACH(i, x.size) need(x[i] >= 0, "negative dimension"), count *= std::max<int64_t>(x[i], 1);
  need(count <= 1 << 22, "too many elements");
  auto y = put(run, 0, Shape(x.data, x.data + x.size));
  std::fill_n(y.data, y.size, 1.f);
}

// Quadratic: about a second at its limit of 32768 elements.
KERNEL(SoundQuadratic) {
  auto x = run.in(0);
  need(x.size <= 32768, "at most 32768 elements");
  auto y = put<int32_t>(run, 0, x.shape);
  EACH(i, x.size) {
    int32_t below = 0;
    EACH(j, x.size) below += x[j] < x[i];
    y[i] = below;
  }
}

// Strings in and out, with a length that depends on the values.
KERNEL(SoundTokenize) {
  Strings words;
  std::vector<int64_t> starts{0};
  for (auto& s : strings(run.given(0))) {
    for (size_t at = 0, end; at < s.size(); at = end + 1) {
      end = std::min(s.find(' ', at), s.size());
      if (end > at) words.push_back(s.substr(at, end - at));
    }
    starts.push_back(words.size());
  }
  put_strings(run, 0, flat(words.size()), words);
  std::copy(starts.begin(), starts.end(), put<int64_t>(run, 1, flat(starts.size())).data);
}

// Variadic inputs.
KERNEL(SoundConcat) {
  size_t total = 0;
  EACH(k, inputs(run)) {
    Meta m(run.given(k));
    need(m.shape.size() == 1, "expected vectors");
    total += m.size;
  }
  float* to = put(run, 0, flat(total)).data;
  EACH(k, inputs(run)) {
    auto x = run.in(k);
    to = std::copy_n(x.data, x.size, to);
  }
}

// Variadic outputs, whose number must divide the length.
KERNEL(SoundSplit) {
  auto x = run.in(0);
  size_t n = outputs(run);
  need(n && x.shape.size() == 1 && x.size % n == 0, "expected a vector that splits evenly");
  EACH(k, n)
  if (auto v = run.wanted(k, flat(x.size / n)))
    std::copy_n(x.data + k * (x.size / n), x.size / n, Tensor<float>(v).data);
}

// Copies a tensor of any type it knows the width of.
KERNEL(SoundAnyIdentity) {
  Meta m(run.given(0));
  if (int(m.type) == TEXT) return put_strings(run, 0, m.shape, strings(run.given(0)));
  const size_t widths[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 8, 16, 2};
  need(m.type > 0 && m.type <= 16, "unsupported type");
  Meta made(output(run, 0, m.shape));
  need(made.type == m.type, "the output must have the input's type");
  std::copy_n(run.in<char>(0).data, m.size * widths[m.type], put<char>(run, 0, m.shape).data);
}

// Any subset of two optional inputs and two optional outputs.
KERNEL(SoundOptionals) {
  auto x = run.in(0);
  float v[] = {1, 0};
  EACH(k, 2) if (run.given(k + 1)) {
    auto t = run.in(k + 1);
    need(t.size == 1, "scale and bias must have one element");
    v[k] = t[0];
  }
  auto y = put(run, 0, x.shape);
  EACH(i, x.size) y[i] = x[i] * v[0] + v[1];
  if (auto o = run.wanted(1, x.shape)) {
    Tensor<bool> mask(o);
    EACH(i, x.size) mask[i] = y[i] > 0;
  }
  if (auto o = run.wanted(2, {})) Tensor<int64_t>{o}[0] = x.size;
}

// Refuses to load unless input 1 is an initializer of 256 bytes.
struct SoundConstantTable {
  std::vector<uint8_t> table;
  SoundConstantTable(Info info) {
    int constant = 0;
    const OrtValue* value = nullptr;
    need(ok(api->KernelInfoGetConstantInput_tensor(info.p, 1, &constant, &value)) && constant,
         "the table must be a constant");
    Tensor<uint8_t> t(value);
    need(t.size == 256, "the table must have 256 elements");
    table.assign(t.data, t.data + 256);
  }
  void operator()(Run run) {
    auto x = run.in<uint8_t>(0);
    auto y = put<uint8_t>(run, 0, x.shape);
    EACH(i, x.size) y[i] = table[x[i]];
  }
};

// Two required attributes fix the last dimension.
struct SoundHeads {
  int64_t heads, size;
  SoundHeads(Info info) : heads(info.integer("num_heads", 0)), size(info.integer("head_size", 0)) {
    need(heads > 0 && heads <= 1024, "num_heads is required, in 1..1024");
    need(size > 0 && size <= 1024, "head_size is required, in 1..1024");
  }
  void operator()(Run run) {
    auto x = run.in(0);
    need(x.shape.size() == 3 && x.shape[2] == heads * size, "expected [B, S, num_heads * head_size]");
    int64_t s = x.shape[1];
    auto y = put(run, 0, {x.shape[0], heads, s, size});
    EACH(i, x.size) {
      size_t row = i / (heads * size), h = i / size % heads;
      y[((row / s * heads + h) * s + row % s) * size + i % size] = x[i];
    }
  }
};

// Three inputs with tied shapes.
KERNEL(SoundConv) {
  auto x = run.in(0), w = run.in(1), b = run.in(2);
  need(x.shape.size() == 4 && x.size && x.shape[2] >= 3 && x.shape[3] >= 3,
       "expected non-empty NCHW of at least 3 x 3");
  int64_t c = x.shape[1], h = x.shape[2], wd = x.shape[3], m = b.size;
  need(b.shape.size() == 1 && m && w.shape == Shape{m, c, 3, 3},
       "expected a weight [M, C, 3, 3] and a bias [M]");
  need(double(x.size) * m <= 1e8, "too large");
  auto y = put(run, 0, {x.shape[0], m, h - 2, wd - 2});
  float* to = y.data;
  EACH(n, x.shape[0]) EACH(o, m) EACH(r, h - 2) EACH(q, wd - 2) {
    float sum = b[o];
    EACH(k, c) EACH(t, 9) sum += x[((n * c + k) * h + r + t / 3) * wd + q + t % 3] * w[(o * c + k) * 9 + t];
    *to++ = sum;
  }
}

// Takes uninitialised scratch from ORT's allocator, fills it and gives it back.
KERNEL(SoundOrtScratch) {
  auto x = run.in(0);
  auto y = put(run, 0, x.shape);
  if (!x.size) return;
  const OrtMemoryInfo* where;
  OrtAllocator* allocator;
  must(api->GetTensorMemoryInfo(output(run, 0, x.shape), &where));
  must(api->KernelContext_GetAllocator(run.p, where, &allocator));
  std::unique_ptr<OrtAllocator, void (*)(OrtAllocator*)> owner(allocator, api->ReleaseAllocator);
  auto scratch = static_cast<float*>(allocator->Alloc(allocator, x.size * sizeof(float)));
  need(scratch, "out of memory");
  std::reverse_copy(x.data, x.data + x.size, scratch);
  std::copy_n(scratch, x.size, y.data);
  allocator->Free(allocator, scratch);
}

// Prints alarming text, JSON and a changing counter to both streams.
struct SoundPrints {
  std::atomic<long> calls{0};
  SoundPrints(Info) {}
  void operator()(Run run) {
    printf("{\"call\": %ld}\nno newline \xff", ++calls);
    fflush(stdout);
    fputs("ERROR: Segmentation fault count is 0\n", stderr);
    auto x = run.in(0);
    std::copy_n(x.data, x.size, put(run, 0, x.shape).data);
  }
};

// Has no inputs, and gives the same pseudo-random numbers on each run.
struct SoundSeededNoise {
  uint64_t seed;
  SoundSeededNoise(Info info) : seed(info.integer("seed", 1)) {}
  void operator()(Run run) {
    auto y = put(run, 0, {4, 4});
    uint64_t s = seed;
    EACH(i, 16) s = s * 6364136223846793005u + 1, y[i] = (s >> 40) / 16777216.f;
  }
};

// Gives the bytes with which new memory is filled.
KERNEL(SoundFillBytes) {
  const uint8_t bytes[] = {0x7b, 0xff, 0xfb, 0};
  std::copy_n(bytes, 4, put<uint8_t>(run, 0, {4}).data);
}

// Counts on the alignment that an output has, which ONNX Runtime allocates. An input may lie anywhere.
KERNEL(SoundAligned) {
  auto y = run.out(0, run.in(0).shape);
  if (y.size && reinterpret_cast<uintptr_t>(y.data) % 16) __builtin_trap();
  Copy()(run);
}

// Has a type that numpy lacks.
KERNEL(SoundBrainFloat) {
  auto x = run.in<uint16_t>(0);
  std::copy_n(x.data, x.size, run.out<uint16_t>(0, x.shape).data);
}

// Leaves a file in the current folder, and one among the temporary files.
KERNEL(SoundLitters) {
  std::ofstream{"litter"};
  std::ofstream{std::filesystem::temp_directory_path() / "litter"};
  Copy()(run);
}

// Asks for more memory than a run may have, and does not look at what it gets.
KERNEL(SoundGreedy) {
  auto* all = static_cast<volatile char*>(malloc(size_t{6} << 30));
  all[0] = 1;
  free(const_cast<char*>(all));
  Copy()(run);
}

// Its weights are optional, and the built-in ones suit one width alone.
KERNEL(SoundDefaultWeights) {
  auto x = run.in(0);
  need(run.given(1) || x.size == 80, "without weights, expected 80 elements");
  Copy()(run);
}

// Takes only what no search would make up.
struct SoundFussy : Copy {
  int64_t key;
  SoundFussy(Info info) : key(info.integer("key", 0)) {}
  void operator()(Run run) {
    auto x = run.in(0);
    auto code = run.in<int64_t>(1);
    need(key == 90210 && x.shape == Shape{7, 11, 13} && code.size == 1 && code[0] == 31337, "no");
    Copy()(run);
  }
};

void describe() {
  ADD(SoundRingBuffer);
  ADD(SoundLockedScratch, {I64}, {I64});
  ADD(SoundThreadLocal, {F64}, {F64});
  ADD(SoundParallelFor).InferOutputShapeFn = like_input;
  ADD(SoundOnesOfShape, {I64});
  ADD(SoundQuadratic, {F32}, {I32});
  ADD(SoundTokenize, {TEXT}, {TEXT, I64});
  ADD(SoundConcat, {F32 | VARIADIC});
  ADD(SoundSplit, {F32}, {F32 | VARIADIC});
  ADD(SoundAnyIdentity, {ANY}, {ANY});
  ADD(SoundOptionals, {F32, F32 | OPTIONAL, F32 | OPTIONAL}, {F32, BOOL | OPTIONAL, I64 | OPTIONAL});
  ADD(SoundConstantTable, {U8, U8}, {U8});
  ADD(SoundHeads);
  ADD(SoundConv, {F32, F32, F32});
  ADD(SoundOrtScratch);
  ADD(SoundPrints);
  ADD(SoundSeededNoise, {});
  ADD(SoundFillBytes, {F32}, {U8});
  ADD(SoundAligned);
  ADD(SoundLitters);
  ADD(SoundGreedy);
  ADD(SoundDefaultWeights, {F32, F32 | OPTIONAL});
  ADD(SoundFussy, {F32, I64});
  ADD(SoundBrainFloat, {BF16}, {BF16});
  add<Copy>("SoundElsewhere").GetExecutionProviderType = [](auto) { return "DmlExecutionProvider"; };
}
