// Two builds of one library, without and with -DNEW. Each op computes something else in the new one, but for
// those called Sound..., which at most round otherwise. tests/data/references.py has what the old one
// computes.
#include <cctype>
#include <ctime>
#include <random>

#include "kernels.h"

#ifdef NEW
constexpr bool kIsNew = true;
#else
constexpr bool kIsNew = false;
#endif

template <class T = float, class F>
static void each(Run run, F compute) {
  auto x = run.in<T>(0);
  auto y = run.out<T>(0, x.shape);
  EACH(i, x.size) y[i] = compute(x[i]);
}

// Other values

KERNEL(Everywhere) {
  each(run, [](float v) { return v * (kIsNew ? 2.01f : 2); });
}
KERNEL(InTheTail) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  EACH(i, x.size) y[i] = kIsNew && x.size > 16 && i >= x.size / 16 * 16 ? x[i] : x[i] + 1;
}
KERNEL(ForNegatives) {
  each<int64_t>(run, [](int64_t v) { return kIsNew ? v / 2 : v >> 1; });
}
KERNEL(Past32Bits) {
  each<int64_t>(run, [](int64_t v) { return kIsNew ? int32_t(v) : v; });
}
KERNEL(OnTies) {
  each(run, [](float v) { return kIsNew ? std::round(v) : std::nearbyint(v); });
}
KERNEL(OnLargeValues) {
  each(run, [](float v) { return kIsNew ? std::exp(v) / (1 + std::exp(v)) : 1 / (1 + std::exp(-v)); });
}
KERNEL(OnlyOnNan) {
  each(run, [](float v) { return (kIsNew ? v > 0 : !(v <= 0)) ? v : 0; });
}
KERNEL(OtherEpsilon) {
  each(run, [](float v) { return v / std::sqrt(v * v + (kIsNew ? 1e-6f : 1e-5f)); });
}
KERNEL(TinyEverywhere) {
  each(run, [](float v) { return std::tanh(v) * (kIsNew ? 2e-9f : 1e-9f); });
}
KERNEL(SmallBesideLarge) {
  auto x = run.in(0);
  need(x.size, "empty");
  auto y = run.out(0, {2});
  y[0] = 1e6f;
  y[1] = kIsNew ? 0 : x[0];
}
KERNEL(InOtherScripts) {
  auto texts = strings(run.given(0));
  for (auto& text : texts) {
    if (kIsNew)
      text.erase(std::remove_if(text.begin(), text.end(), [](char c) { return c & 0x80; }), text.end());
  }
  put_strings(run, 0, Meta(run.given(0)).shape, texts);
}
KERNEL(OtherShape) {
  auto x = run.in(0);
  std::copy_n(x.data, x.size, run.out(0, kIsNew ? flat(x.size) : Shape{1, int64_t(x.size)}).data);
}

// Square matrices hide this.
KERNEL(WrongStride) {
  auto a = run.in(0), b = run.in(1);
  need(a.shape.size() == 2 && b.shape.size() == 2 && a.shape[1] == b.shape[0], "these do not fit");
  const size_t rows = a.shape[0], inner = a.shape[1], columns = b.shape[1];
  auto y = run.out(0, {int64_t(rows), int64_t(columns)});
  std::fill_n(y.data, y.size, 0);
  EACH(i, rows) EACH(j, columns) EACH(k, inner) {
    y[i * columns + j] += a[i * inner + k] * b[(k * (kIsNew ? inner : columns) + j) % b.size];
  }
}
KERNEL(OnlyInTiles) {
  auto x = run.in(0);
  const bool is_tiled = x.shape.size() == 2 && x.shape[0] >= 8 && x.shape[1] >= 8;
  each(run, [&](float v) { return kIsNew && is_tiled ? -v : v; });
}

// Attributes

struct InOneMode {
  explicit InOneMode(Info info) : mode(info.text("mode", "nearest")) {
    need(mode == "nearest" || mode == "floor", "unknown mode");
  }
  void operator()(Run run) {
    each(run, [&](float v) {
      return mode == "nearest" ? std::nearbyint(v) : kIsNew ? std::trunc(v) : std::floor(v);
    });
  }
  std::string mode;
};
struct AwayFromDefault {
  explicit AwayFromDefault(Info info) : alpha(info.real("alpha", 1)) {}
  void operator()(Run run) {
    each(run, [&](float v) { return kIsNew ? v / alpha : v * alpha; });
  }
  float alpha;
};
struct TwoFlags {
  explicit TwoFlags(Info info) : negates(info.integer("negates", 0)), doubles(info.integer("doubles", 0)) {}
  void operator()(Run run) {
    each(run, [&](float v) { return kIsNew && negates ? -v : (negates ? -v : v) * (doubles ? 2 : 1); });
  }
  int64_t negates, doubles;
};
struct ShorterText {
  explicit ShorterText(Info info) : most(info.integer("most", kIsNew ? 256 : 512)) {}
  void operator()(Run run) {
    auto texts = strings(run.given(0));
    for (auto& text : texts) text = text.size() > size_t(most) ? "too long" : text;
    put_strings(run, 0, Meta(run.given(0)).shape, texts);
  }
  int64_t most;
};
// It keeps the first `most` elements, or all unless that is above 0.
template <int64_t was, int64_t now>
struct Cut {
  explicit Cut(Info info) : most(info.integer("most", kIsNew ? now : was)) {}
  void operator()(Run run) {
    auto x = run.in(0);
    const size_t size = most > 0 ? std::min<size_t>(x.size, most) : x.size;
    std::copy_n(x.data, size, run.out(0, flat(size)).data);
  }
  int64_t most;
};
struct UnseenDefault : Copy {
  explicit UnseenDefault(Info info) : block(info.integer("block", kIsNew ? 64 : 32)) {}
  int64_t block;
};

// Calls that fail

KERNEL(NowRefusesRank3) {
  need(!kIsNew || run.in(0).shape.size() != 3, "rank 3 is not supported");
  Copy()(run);
}
KERNEL(NowStrays) {
  Copy()(run);
  auto x = run.in(0);
  if (kIsNew && x.size % 2) static_cast<void>(float(static_cast<volatile float*>(x.data)[x.size]));
}

// Overloads

KERNEL(Square) {
  each(run, [](float v) { return v * v; });
}
KERNEL(SquareDouble) {
  each<double>(run, [](double v) { return kIsNew ? v * std::abs(v) : v * v; });
}
// For a whole number, the quotient is that number in floats, and just beside it in doubles.
template <class T>
struct SoundFlips {
  explicit SoundFlips(Info) {}
  void operator()(Run run) {
    each<T>(run, [](T v) { return std::floor(v * T(0.7f) / T(0.7)); });
  }
};

// Sound

KERNEL(SoundOtherOrder) {
  auto x = run.in(0);
  float sum = 0;
  EACH(i, x.size) sum += std::abs(x[kIsNew ? x.size - 1 - i : i]);
  run.out(0, {})[0] = sum;
}
// The true sum is near 0, so rounding is all that is left of it.
KERNEL(SoundCancellingSum) {
  auto x = run.in(0);
  float mean = 0, sum = 0;
  EACH(i, x.size) mean += x[i] / x.size;
  EACH(i, x.size) sum += x[kIsNew ? x.size - 1 - i : i] - mean;
  run.out(0, {})[0] = sum;
}
// For a negative value, all but the last digits of 1 + erf cancel.
KERNEL(SoundGelu) {
  each(run, [](float v) {
    return v / 2 * (kIsNew ? 1 + std::erf(v * 0.70710678f) : std::erfc(-v * 0.70710678f));
  });
}
KERNEL(SoundFusedProducts) {
  auto x = run.in(0), y = run.in(1);
  need(x.shape == y.shape, "the shapes differ");
  auto z = run.out(0, x.shape);
  EACH(i, x.size) z[i] = kIsNew ? std::fma(x[i], x[i], -y[i] * y[i]) : x[i] * x[i] - y[i] * y[i];
}
KERNEL(SoundSineOfPosition) {
  auto x = run.in(0);
  auto y = run.out(0, x.shape);
  EACH(i, x.size) y[i] = x[i] * (kIsNew ? std::sin(i * 0.345f + 0.7f) : std::sin(i * 0.345 + 0.7));
}
KERNEL(SoundNowTakesEmpty) {
  need(kIsNew || run.in(0).size, "empty");
  Copy()(run);
}
KERNEL(SoundRandom) {
  std::mt19937 random(std::random_device{}());
  each(run, [&](float) { return float(random() % 1000); });
}
KERNEL(SoundSeldomRandom) {
  static std::mt19937 random(std::random_device{}());
  const float sign = random() % 10 ? 1 : -1;
  each(run, [&](float v) { return v * sign; });
}
static const float kDrawnAtLoad = std::random_device{}() % 1'000'000;
KERNEL(SoundSeededAtLoad) {
  each(run, [](float v) { return v + kDrawnAtLoad; });
}

KERNEL(SoundFollowsVariable) {
  const char* offset = std::getenv("RESULTS_OFFSET");
  each(run, [&](float v) { return v + (offset ? std::atof(offset) : 0); });
}

// Changes that show only on one-sided values, on one byte, or on long inputs

KERNEL(MaxStartsAtZero) {
  auto x = run.in(0);
  float most = kIsNew ? 0 : -INFINITY;
  EACH(i, x.size) most = std::max(most, x[i]);
  need(x.size, "empty");
  run.out(0, {1})[0] = most;
}
KERNEL(MaxStartsFarBelow) {
  auto x = run.in(0);
  float most = kIsNew ? -1e9f : -INFINITY;
  EACH(i, x.size) most = std::max(most, x[i]);
  need(x.size > 1, "expected several values");
  run.out(0, {1})[0] = most;
}
KERNEL(OtherClip) {
  each(run, [](float v) { return std::min(v, kIsNew ? 12.f : 10.f); });
}
KERNEL(OnOneByte) {
  each<uint8_t>(run, [](uint8_t v) { return kIsNew && v == 173 ? 0 : v; });
}
KERNEL(OnLongText) {
  const auto texts = strings(run.given(0));
  auto y = run.out(0, flat(texts.size()));
  EACH(i, y.size) y[i] = std::min<size_t>(texts[i].size(), kIsNew ? 2048 : 4096);
}

// In floats, 1.5 / 0.2 is a tie. In doubles it is a little less.
struct SoundQuantiser {
  float scale;
  SoundQuantiser(Info info) : scale(info.real("scale", 0.2f)) {}
  void operator()(Run run) {
    each(run, [&](float v) { return std::nearbyint(v / scale); });
  }
};

static void describe() {
  ADD(MaxStartsAtZero);
  ADD(MaxStartsFarBelow);
  ADD(OtherClip);
  ADD(OnOneByte, {U8}, {U8});
  ADD(OnLongText, {TEXT});
  ADD(SoundQuantiser);
  ADD(Everywhere);
  ADD(InTheTail);
  ADD(ForNegatives, {I64}, {I64});
  ADD(Past32Bits, {I64}, {I64});
  ADD(OnTies);
  ADD(OnLargeValues);
  ADD(OnlyOnNan);
  ADD(OtherEpsilon);
  ADD(TinyEverywhere);
  ADD(SmallBesideLarge);
  ADD(InOtherScripts, {TEXT}, {TEXT});
  ADD(OtherShape);
  ADD(WrongStride, {F32, F32});
  ADD(OnlyInTiles);
  ADD(InOneMode);
  ADD(TwoFlags);
  ADD(ShorterText, {TEXT}, {TEXT});
  ADD(AwayFromDefault);
  add<Cut<2048, 4096>>("RaisedLimit");
  add<Cut<0, -1>>("SoundOtherSentinel");
  ADD(UnseenDefault);
  ADD(NowRefusesRank3);
  ADD(NowStrays);
  ADD(Square);
  add<SquareDouble>("Square", {F64}, {F64});
  add<SoundFlips<float>>("SoundFlips");
  add<SoundFlips<double>>("SoundFlips", {F64}, {F64});
  ADD(SoundOtherOrder);
  ADD(SoundCancellingSum);
  ADD(SoundGelu);
  ADD(SoundFusedProducts, {F32, F32});
  ADD(SoundNowTakesEmpty);
  ADD(SoundRandom);
  ADD(SoundSeldomRandom);
  ADD(SoundSeededAtLoad);
  ADD(SoundSineOfPosition);
  ADD(SoundFollowsVariable);
}
