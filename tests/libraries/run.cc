// Eleven kernels with the usual run-time mistakes, and five sound ones.
#include "kernels.h"

KERNEL(CrashesOnEmpty) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  for (size_t i = 0; i < x.size; ++i) y[i] = x[i];
  volatile size_t step = 64 / x.size;
}

KERNEL(NeedsOptionalInput) {
  auto x = run.in(0), b = run.in(1);
  need(b.size, "no bias");
  auto y = run.out(0, x.shape);
  for (size_t i = 0; i < x.size; ++i) y[i] = x[i] + b[0];
}

KERNEL(NeedsOptionalOutput) {
  auto x = run.in(0);
  for (int o : {0, 1}) std::copy_n(x.data, x.size, run.out(o, x.shape).data);
}

KERNEL(WritesPastEnd) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  std::copy_n(x.data, x.size, y.data);
  if (x.size) y[x.size] = 0;
}

KERNEL(LeavesTail) {
  auto x = run.in(0);
  std::copy_n(x.data, x.size / 4 * 4, run.out(0, x.shape).data);
}

KERNEL(NeverZeroes) {
  auto x = run.in(0);
  auto y = run.out(0, {1});
  for (size_t i = 0; i < x.size; ++i) y[0] += x[i];
}

KERNEL(ChangesInput) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  for (size_t i = 0; i < x.size; ++i) y[i] = x[i] += 1;
}

KERNEL(TrustsShapes) {
  auto a = run.in(0), b = run.in(1);
  auto y = run.out(0, a.shape);
  for (size_t i = 0; i < a.size; ++i) y[i] = a[i] + b[i];
}

KERNEL(ContradictsShapeFunction) {
  auto x = run.in(0);
  std::copy_n(x.data, x.size, run.out(0, {int64_t(x.size)}).data);
}

struct KeepsState : Copy {
  using Copy::Copy;
  float calls = 0;
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = run.out(0, x.shape);
    ++calls;
    for (size_t i = 0; i < x.size; ++i) y[i] = x[i] + calls;
  }
};

struct SharesScratch : Copy {  // Threads may run one session at once.
  using Copy::Copy;
  volatile float scratch;
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = run.out(0, x.shape);
    for (size_t i = 0; i < x.size; ++i) {
      scratch = x[i];
      std::this_thread::yield();
      y[i] = scratch;
    }
  }
};

KERNEL(SoundImage) {
  auto x = run.in(0);
  need(x.shape.size() == 4 && x.shape[1] == 3, "expected N x 3 x H x W");
  Copy()(run);
}

KERNEL(SoundNan) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  for (size_t i = 0; i < x.size; ++i) y[i] = std::log(-std::abs(x[i]));
}

KERNEL(SoundFilter) {
  auto x = run.in(0);
  auto keep = [](float v) { return v > 0; };
  std::copy_if(x.data, x.data + x.size, run.out(0, {std::count_if(x.data, x.data + x.size, keep)}).data,
               keep);
}

KERNEL(SoundBias) {
  auto x = run.in(0);
  float bias = 0;
  if (run.given(1)) {
    auto b = run.in(1);
    need(b.size == 1, "one bias, please");
    bias = b[0];
  }
  auto y = run.out(0, x.shape);
  for (size_t i = 0; i < x.size; ++i) y[i] = x[i] + bias;
}

struct SoundScale : Copy {
  float alpha;
  SoundScale(Info info) : alpha(info.real("alpha", 0.5f)) {}
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = run.out(0, x.shape);
    for (size_t i = 0; i < x.size; ++i) y[i] = alpha * x[i];
  }
};

void describe() {
  ADD(CrashesOnEmpty);
  ADD(NeedsOptionalInput, {F32, F32 | OPTIONAL});
  ADD(NeedsOptionalOutput, {F32}, {F32, F32 | OPTIONAL});
  ADD(WritesPastEnd);
  ADD(LeavesTail);
  ADD(NeverZeroes);
  ADD(ChangesInput);
  ADD(TrustsShapes, {F32, F32});
  ADD(ContradictsShapeFunction).InferOutputShapeFn = like_input;
  ADD(KeepsState);
  ADD(SharesScratch);
  ADD(SoundImage);
  ADD(SoundNan);
  ADD(SoundFilter);
  ADD(SoundBias, {F32, F32 | OPTIONAL});
  ADD(SoundScale).InferOutputShapeFn = like_input;
}
