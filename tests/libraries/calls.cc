// Kernels for the tests of calling ops from Python.
#include <unistd.h>

#include <cstdio>

#include "kernels.h"

template <class T>
struct Twice : Copy {
  using Copy::Copy;
  void operator()(Run run) {
    auto x = run.in<T>(0);
    auto y = run.out<T>(0, x.shape);
    EACH(i, x.size) y[i] = 2 * x[i];
  }
};

struct Scale {
  float alpha;
  Scale(Info info) : alpha(info.real("alpha", 0.5f)) {}
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = run.out(0, x.shape);
    const float bias = run.given(1) ? run.in(1)[0] : 0;
    EACH(i, x.size) y[i] = run.given(1) ? alpha * x[i] + bias : alpha * x[i];
  }
};

struct Suffix {
  std::string suffix;
  Suffix(Info info) : suffix(info.text("suffix", "!")) {}
  void operator()(Run run) {
    Strings all = strings(run.given(0));
    for (auto& text : all) text += suffix;
    put_strings(run, 0, Meta(run.given(0)).shape, all);
  }
};

struct Who {  // Gives its process, and how often this kernel has run.
  int64_t calls = 0;
  Who(Info info) { info.integer("tag", 0); }
  void operator()(Run run) {
    run.out<int64_t>(0, {})[0] = getpid();
    run.out<int64_t>(1, {})[0] = ++calls;
  }
};

KERNEL(Moody) {  // Its input's first value says what goes wrong.
  const float mood = run.in(0)[0];
  need(mood != 1, "not today");
  if (mood == 2) *static_cast<volatile int*>(nullptr) = 0;
  if (mood == 3) pause();
  if (mood == 4) std::puts("hello from the kernel");
  Copy()(run);
}

KERNEL(Fan) {  // Each output is the sum of the inputs' first values.
  float sum = 0;
  EACH(i, inputs(run)) sum += run.in(i)[0];
  EACH(i, outputs(run)) run.out(i, {})[0] = sum;
}

struct AddWeight {
  float weight = 0;
  AddWeight(Info info) {
    int is_constant = 0;
    const OrtValue* value = nullptr;
    must(api->KernelInfoGetConstantInput_tensor(info.p, 1, &is_constant, &value));
    need(is_constant, "the weight must be a constant");
    if (Tensor<float> given(value); given.size) weight = given[0];
  }
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = run.out(0, x.shape);
    EACH(i, x.size) y[i] = x[i] + weight;
  }
};

static int64_t declared_width(Info info) {
  OrtTypeInfo* type;
  const OrtTensorTypeAndShapeInfo* tensor;
  int64_t first = -1;
  must(api->KernelInfo_GetInputTypeInfo(info.p, 0, &type));
  must(api->CastTypeInfoToTensorInfo(type, &tensor));
  must(api->GetDimensions(tensor, &first, 1));
  api->ReleaseTypeInfo(type);
  return first;
}

struct NeedsSizes : Copy {
  NeedsSizes(Info info) { need(declared_width(info) >= 0, "the size must be static"); }
};

struct KeepsWidth {  // It reads the size only under a value that no scan would try.
  int64_t width;
  KeepsWidth(Info info) : width(info.integer("mode", 0) % 1009 == 777 ? declared_width(info) : 1) {}
  void operator()(Run run) { run.out<int64_t>(0, {})[0] = width; }
};

void describe() {
  add<Twice<float>>("Twice");
  add<Twice<int32_t>>("Twice", {I32}, {I32});
  ADD(Scale, {F32, F32 | OPTIONAL}).InferOutputShapeFn = like_input;
  ADD(Suffix, {TEXT}, {TEXT});
  ADD(Who, {F32}, {I64, I64});
  ADD(Moody);
  ADD(Fan, {F32 | VARIADIC}, {F32 | VARIADIC});
  ADD(AddWeight, {F32, F32});
  ADD(NeedsSizes);
  ADD(KeepsWidth, {F32}, {I64});
}
