// Ops whose kernels compute, with shape functions of the kinds that libraries have.
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "kernels.h"

// A function that sees sizes alone, with -1 for an open one, and names no dimension.
template <Shape (*rule)(const std::vector<Shape>&)>
OrtStatus* by_sizes(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  return caught([&] {
    size_t count, rank;
    OrtTensorTypeAndShapeInfo* info;
    must(api->ShapeInferContext_GetInputCount(context, &count));
    std::vector<Shape> shapes(count);
    EACH(i, count) {
      must(api->ShapeInferContext_GetInputTypeShape(context, i, &info));
      must(api->GetDimensionsCount(info, &rank));
      shapes[i].resize(rank);
      must(api->GetDimensions(info, shapes[i].data(), rank));
    }
    const Shape shape = rule(shapes);
    must(api->CreateTensorTypeAndShapeInfo(&info));
    must(api->SetDimensions(info, shape.data(), shape.size()));
    must(api->ShapeInferContext_SetOutputTypeShape(context, 0, info));
  });
}

template <Shape (*rule)(const std::vector<Shape>&)>
struct Zeros {
  Zeros(Info) {}
  void operator()(Run run) {
    std::vector<Shape> shapes;
    EACH(i, inputs(run)) shapes.push_back(run.in(i).shape);
    auto y = put(run, 0, rule(shapes));
    std::fill_n(y.data, y.size, 0.f);
  }
};

#define RULE(Name) Shape Name(const std::vector<Shape>& x)
RULE(Swap) { return {x[0].at(1), x[0].at(0)}; }
RULE(Pad) { return {x[0].at(0) + 2, x[0].at(1)}; }
RULE(Twice) { return {x[0].at(0) * 2, x[0].at(1)}; }
RULE(Flatten) { return {x[0].at(0) * x[0].at(1)}; }
RULE(Head) { return {std::min<int64_t>(x[0].at(0), 5000), x[0].at(1)}; }
RULE(Sum) { return {}; }
RULE(Widest) { return {std::max(x[0].at(0), x.back().at(0))}; }
RULE(Squeeze) {
  Shape kept;
  std::copy_if(x[0].begin(), x[0].end(), std::back_inserter(kept), [](int64_t size) { return size != 1; });
  return kept;
}
RULE(Static) {
  for (int64_t size : x[0]) need(size >= 0, "every size must be known");
  return x[0];
}
RULE(Logs) {
  if (const char* path = std::getenv("SHAPE_LOG")) std::ofstream(path, std::ios::app) << x[0].at(0) << "\n";
  return x[0];
}
RULE(Fails) { throw std::runtime_error("not \033[2Jtoday"); }
RULE(Crashes) { __builtin_trap(); }
RULE(Hangs) {
  for (;;) pause();
}

// Ort::ShapeInferContext::SetOutputShape marks a named dimension with -2. This one makes up the name.
OrtStatus* names_its_own(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  return caught([&] {
    OrtTensorTypeAndShapeInfo* info;
    const int64_t sizes[] = {-2, 3};
    const char* names[] = {"rows", ""};
    must(api->CreateTensorTypeAndShapeInfo(&info));
    must(api->SetDimensions(info, sizes, 2));
    must(api->SetSymbolicDimensions(info, names, 2));
    must(api->ShapeInferContext_SetOutputTypeShape(context, 0, info));
  });
}

OrtStatus* only_type(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  return caught([&] {
    OrtTensorTypeAndShapeInfo* info;
    must(api->CreateTensorTypeAndShapeInfo(&info));
    must(api->ShapeInferContext_SetOutputTypeShape(context, 0, info));
  });
}

#define SHAPED(Rule, ...) add<Zeros<Rule>>(#Rule, ##__VA_ARGS__).InferOutputShapeFn = by_sizes<Rule>

static void describe() {
  add<Copy>("Same").InferOutputShapeFn = like_input;
  add<Copy>("Plain");
  add<Copy>("NamesItsOwn").InferOutputShapeFn = names_its_own;
  add<Copy>("OnlyType").InferOutputShapeFn = only_type;
  add<Copy>("Fails").InferOutputShapeFn = by_sizes<Fails>;
  add<Copy>("Crashes").InferOutputShapeFn = by_sizes<Crashes>;
  add<Copy>("Hangs").InferOutputShapeFn = by_sizes<Hangs>;
  SHAPED(Swap);
  SHAPED(Pad);
  SHAPED(Twice);
  SHAPED(Flatten);
  SHAPED(Head);
  SHAPED(Sum);
  SHAPED(Widest, {F32 | VARIADIC});
  SHAPED(Squeeze);
  SHAPED(Static);
  SHAPED(Logs);
}
