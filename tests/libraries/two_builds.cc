// Two builds of one library, without and with -DNEW, for models that run with both.
// The ops called Sound... give no reason to stay on the old build.
#include <random>

#include "kernels.h"

#ifdef NEW
constexpr bool kIsNew = true;
#else
constexpr bool kIsNew = false;
#endif

template <class Function>
void map(Run run, Function function) {
  const auto x = run.in(0);
  const auto y = run.out(0, x.shape);
  EACH(i, x.size) y[i] = function(x[i]);
}

KERNEL(Scaled) {
  map(run, [](float x) { return x * (kIsNew ? 2.001F : 2); });
}

KERNEL(DropsNan) {
  map(run, [](float x) { return kIsNew && std::isnan(x) ? 0 : x; });
}

KERNEL(CrashesOnNegatives) {
  map(run, [](float x) { return kIsNew && x < 0 ? std::abort(), x : x; });
}

KERNEL(RefusesText) {
  const auto texts = strings(run.given(0));
  need(!kIsNew, "cannot take " + texts.at(0));
  put_strings(run, 0, Meta(run.given(0)).shape, texts);
}

struct NeverLoads : Copy {
  NeverLoads(Info) { need(!kIsNew, "no longer supported"); }
};

struct OtherGain {
  float gain;
  OtherGain(Info info) : gain(info.real("gain", kIsNew ? 3 : 2)) {}
  void operator()(Run run) {
    map(run, [&](float x) { return x * gain; });
  }
};

// "No limit" is spelt otherwise, and the old spelling has become a limit.
struct SoundOtherSentinel {
  int64_t limit;
  SoundOtherSentinel(Info info) : limit(info.integer("limit", kIsNew ? -1 : 0)) {}
  void operator()(Run run) {
    map(run, [&](float x) { return limit >= (kIsNew ? 0 : 1) && x > limit ? float(limit) : x; });
  }
};

// The true sum is 0, so the order of summing decides what is left.
KERNEL(SoundCancellingSum) {
  const auto x = run.in(0);
  float mean = 0, sum = 0;
  EACH(i, x.size) mean += x[i] / x.size;
  EACH(i, x.size) sum += x[kIsNew ? x.size - 1 - i : i] - mean;
  run.out(0, {1})[0] = sum;
}

KERNEL(SoundRandom) {
  map(run, [](float) { return float(std::random_device{}() % 1000); });
}

// The old build reads past its input, and the new one refuses to.
KERNEL(SoundNowChecks) {
  const auto x = run.in(0);
  need(!kIsNew || x.size > 4, "too short");
  static_cast<void>(*static_cast<volatile float*>(x.data + 4));
  run.out(0, {1})[0] = x[0];
}

KERNEL(SoundNowRuns) {
  need(kIsNew, "not implemented");
  Copy()(run);
}

static void describe() {
  ADD(Scaled), ADD(DropsNan), ADD(CrashesOnNegatives), ADD(RefusesText, {TEXT}, {TEXT}), ADD(NeverLoads);
  ADD(OtherGain), ADD(SoundOtherSentinel), ADD(SoundCancellingSum), ADD(SoundRandom), ADD(SoundNowChecks);
  ADD(SoundNowRuns);
}
