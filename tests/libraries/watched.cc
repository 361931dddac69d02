// Faults that show only in one way of running a kernel, and sound kernels that are run in the same ways.
#define CASES_VERSION 18  // for GetMayInplace and KernelContext_GetAllocator
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <random>

#include "kernels.h"

enum { F8 = 17 };

static int* volatile nowhere;
static void crash() { *nowhere = 0; }

// Element types that numpy lacks

KERNEL(Bfloat16Crashes) {
  run.out<uint16_t>(0, run.in<uint16_t>(0).shape);
  crash();
}
KERNEL(Bfloat16Overreads) {
  auto x = run.in<uint16_t>(0);
  auto y = run.out<uint16_t>(0, x.shape);
  EACH(i, x.size) y[i] = x[i];
  if (x.size && x.size % 17 == 0) y[0] = static_cast<volatile uint16_t*>(x.data)[x.size];
}
KERNEL(Float8LeavesTail) {
  auto x = run.in<uint8_t>(0);
  auto y = run.out<uint8_t>(0, x.shape);
  EACH(i, x.size / 2 * 2) y[i] = x[i];
}
KERNEL(SoundBfloat16) {
  auto x = run.in<uint16_t>(0);
  std::copy_n(x.data, x.size, run.out<uint16_t>(0, x.shape).data);
}

// Where the inputs lie

// An aligned load crashes on x86-64 alone, so this does what one would.
KERNEL(NeedsAlignedInput) {
  auto x = run.in(0);
  need(x.size % 4 == 0, "whole vectors only");
  if (x.size && reinterpret_cast<uintptr_t>(x.data) % 16) crash();
  Copy()(run);
}
KERNEL(OverreadsThenRefuses) {
  auto x = run.in<uint8_t>(0);
  need(x.size, "empty");
  const uint8_t fourth = static_cast<volatile uint8_t*>(x.data)[3];
  need(x.size >= 4, "too short for a header");
  run.out(0, {1})[0] = fourth;
}

// Adding to a huge number or to NaN changes no bit, so this depends on what lies behind the output.
KERNEL(AddsPastOutput) {
  Copy()(run);
  auto y = run.out(0, run.in(0).shape);
  if (y.size == 17) y[y.size] += 0.25;
}

KERNEL(OverrunsThenRefuses) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  if (x.shape.size() == 3 && x.size) y[x.size] = 1;
  need(x.shape.size() == 2, "expected a matrix");
  Copy()(run);
}
KERNEL(ChangesThenRefuses) {
  auto x = run.in(0);
  if (x.shape.size() == 3 && x.size) x[0] += 1;
  need(x.shape.size() == 2, "expected a matrix");
  Copy()(run);
}

// Constants, and memory from ONNX Runtime's allocator

static const OrtValue* constant(Info info) {
  int is_constant = 0;
  const OrtValue* value;
  must(api->KernelInfoGetConstantInput_tensor(info.p, 1, &is_constant, &value));
  need(is_constant, "the weights must be constant");
  return value;
}
struct SoundConstant : Copy {
  SoundConstant(Info info) { constant(info); }
};
struct OverreadsConstant : SoundConstant {
  using SoundConstant::SoundConstant;
  void operator()(Run run) {
    auto w = run.in(1);
    need(w.size, "no weights");
    [[maybe_unused]] const float last = static_cast<volatile float*>(w.data)[w.size];
    Copy()(run);
  }
};
struct ChangesConstant : SoundConstant {
  using SoundConstant::SoundConstant;
  void operator()(Run run) {
    auto w = run.in(1);
    if (w.size) w[0] = 9;
    Copy()(run);
  }
};
struct ConstructorChangesConstant : Copy {
  ConstructorChangesConstant(Info info) {
    Tensor<float> w(constant(info));
    EACH(i, w.size) w[i] += 1;
  }
};
// It takes its weights either way, and has a fast path for constant ones.
struct CrashesIfConstant : Copy {
  int is_constant = 0;
  CrashesIfConstant(Info info) {
    const OrtValue* value;
    must(api->KernelInfoGetConstantInput_tensor(info.p, 1, &is_constant, &value));
  }
  void operator()(Run run) { is_constant ? crash() : Copy()(run); }
};
template <size_t kShift>
struct UsesRuntimeScratch : Copy {
  using Copy::Copy;
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = run.out(0, x.shape);
    if (!x.size) return;
    OrtMemoryInfo* cpu;
    OrtAllocator* allocator;
    must(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    must(api->KernelContext_GetAllocator(run.p, cpu, &allocator));
    auto* scratch = static_cast<volatile float*>(allocator->Alloc(allocator, x.size * sizeof(float)));
    EACH(i, x.size) scratch[i + kShift] = x[i];
    EACH(i, x.size) y[i] = scratch[i + kShift];
    allocator->Free(allocator, const_cast<float*>(scratch));
    api->ReleaseAllocator(allocator);
    api->ReleaseMemoryInfo(cpu);
  }
};

// It reads one element past a buffer of its own, where the allocator keeps pointers and leftovers.
KERNEL(ReadsPastOwnBuffer) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  const std::vector<float> copy(x.data, x.data + x.size);
  EACH(i, x.size) y[i] = static_cast<const volatile float*>(copy.data())[x.size == 1 ? 1 : i];
}

// Outputs

KERNEL(NeverMakesOutput) { Copy()(run); }
KERNEL(NeverMakesItsOnlyOutput) {}
KERNEL(OverrunsSecondOfEqualOutputs) {
  std::fill_n(run.out(0, {3}).data, 3, 0);
  std::fill_n(run.out(1, {3}).data, 4, 0);
}
struct SoundOutputOnRequest {
  bool is_wanted;
  SoundOutputOnRequest(Info info) : is_wanted(info.integer("with_count", 0) != 0) {}
  void operator()(Run run) {
    Copy()(run);
    if (is_wanted && outputs(run) > 1 && run.wanted(1, {})) run.out(1, {})[0] = run.in(0).size;
  }
};
KERNEL(WritesInvalidUtf8) { put_strings(run, 0, {1}, {"\xff\xfe"}); }
KERNEL(SoundRefusesInLatin1) {
  need(run.in(0).shape.size() == 2, "tr\xe8s mauvais");
  Copy()(run);
}

// Kernels that may be run in place

KERNEL(ChangesReusableInput) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  EACH(i, x.size) y[i] = x[i] += 1;
}
KERNEL(ReversesInPlace) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  EACH(i, x.size) y[i] = x[x.size - 1 - i];
}
KERNEL(SoundInPlace) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  EACH(i, x.size) y[i] = x[i] + 1;
}

// Leaks

static char* filled(size_t size) { return static_cast<char*>(std::memset(std::malloc(size), 1, size)); }

KERNEL(LeaksWhenRefusing) {
  char* volatile work = filled(1 << 20);
  need(run.in(0).shape.size() == 2, "expected a matrix");
  Copy()(run);
  std::free(work);
}
struct LeaksPerSession : Copy {
  char* volatile table = filled(4 << 20);
  LeaksPerSession(Info) {}
};
struct SoundTablePerSession : LeaksPerSession {
  using LeaksPerSession::LeaksPerSession;
  ~SoundTablePerSession() { std::free(table); }
};
struct CrashesAfterManyRuns : Copy {
  std::atomic<int> runs = 0;
  CrashesAfterManyRuns(Info) {}
  void operator()(Run run) {
    if (++runs == 40) crash();
    Copy()(run);
  }
};

// Several faults in one op

KERNEL(CrashesInTwoPlaces) {
  auto x = run.in(0);
  if (x.shape.empty() || std::getenv("CRASH_ALWAYS")) nowhere[0] = 1;
  Copy()(run);
  if (x.size && std::isnan(x[0])) nowhere[1] = 2;
}
// The same line overreads on shapes that disagree, which are tried first, and on some that agree.
KERNEL(DullBeforeWorst) {
  auto a = run.in(0), b = run.in(1);
  auto y = run.out(0, a.shape);
  EACH(i, a.size) y[i] = a[i];
  const size_t count = a.size % 17 == 0 && a.size ? a.size + 1 : a.size;
  float sum = 0;
  EACH(i, count) sum += static_cast<volatile float*>(b.data)[i];
  [[maybe_unused]] volatile float unused = sum;
}
struct CrashesInConstructor : Copy {
  CrashesInConstructor(Info info) {
    if (info.integer("groups", 1) == 31337) crash();
  }
};

// Kernels that run in part, or not at all

KERNEL(RefusesAllAndMistypes) { need(false, "never"); }
KERNEL(LogsWhenEmpty) {
  const char* log = std::getenv("LOG_FILE");
  if (log && !run.in(0).size) std::ofstream{log};
  Copy()(run);
}

// Results that may be meant to vary

// It sums in four parts if no other thread is in it, and otherwise in one. Only the rounding differs.
KERNEL(SoundSumInParts) {
  static std::mutex team;
  const std::unique_lock lock(team, std::try_to_lock);
  auto x = run.in(0);
  float* total = run.out(0, {}).data;
  float sums[4] = {};
  EACH(i, x.size) sums[lock ? i * 4 / x.size : 0] += x[i] * x[i];
  *total = sums[0] + sums[1] + sums[2] + sums[3];
}
KERNEL(FollowsTheClock) {
  auto x = run.in(0);
  std::fill_n(run.out(0, x.shape).data, x.size, std::time(nullptr) / 60 % 1000);
}
KERNEL(SecondOutputIsRandom) {
  static std::random_device device;
  static std::mutex lock;
  const std::scoped_lock guard(lock);
  Copy()(run);
  run.out(1, {})[0] = device() % 1000;
}

static void reusable(Op& op) {
  op.GetMayInplace = [](int** in, int** out) -> size_t { return *in = new int(0), *out = new int(0), 1; };
  op.ReleaseMayInplace = [](int* in, int* out) { delete in, delete out; };
}

static void describe() {
  ADD(Bfloat16Crashes, {BF16}, {BF16});
  ADD(Bfloat16Overreads, {BF16}, {BF16});
  ADD(Float8LeavesTail, {F8}, {F8});
  ADD(SoundBfloat16, {BF16}, {BF16});
  ADD(NeedsAlignedInput);
  ADD(OverreadsThenRefuses, {U8});
  ADD(AddsPastOutput);
  ADD(OverrunsThenRefuses);
  ADD(ChangesThenRefuses);
  ADD(SoundConstant, {F32, F32});
  ADD(ConstructorChangesConstant, {F32, F32});
  ADD(CrashesIfConstant, {F32, F32});
  ADD(OverreadsConstant, {F32, F32});
  ADD(ChangesConstant, {F32, F32});
  add<UsesRuntimeScratch<1>>("OverrunsRuntimeScratch");
  add<UsesRuntimeScratch<0>>("SoundRuntimeScratch");
  ADD(ReadsPastOwnBuffer);
  ADD(NeverMakesOutput, {F32}, {F32, F32 | OPTIONAL});
  ADD(NeverMakesItsOnlyOutput, {F32}, {F32 | OPTIONAL});
  ADD(OverrunsSecondOfEqualOutputs, {F32}, {F32, F32});
  ADD(SoundOutputOnRequest, {F32}, {F32, F32 | OPTIONAL});
  ADD(WritesInvalidUtf8, {F32}, {TEXT});
  ADD(SoundRefusesInLatin1);
  reusable(ADD(ChangesReusableInput));
  reusable(ADD(ReversesInPlace));
  reusable(ADD(SoundInPlace));
  ADD(LeaksWhenRefusing);
  ADD(LeaksPerSession);
  ADD(SoundTablePerSession);
  ADD(CrashesAfterManyRuns);
  ADD(CrashesInTwoPlaces);
  ADD(DullBeforeWorst, {F32, F32});
  ADD(CrashesInConstructor);
  ADD(RefusesAllAndMistypes, {F32}, {I32}).InferOutputShapeFn = like_input;
  ADD(LogsWhenEmpty);
  ADD(SoundSumInParts);
  ADD(FollowsTheClock);
  ADD(SecondOutputIsRandom, {F32}, {F32, F32});
}
