// Kernels that show which values, of which element types, a call has brought them.
#include "kernels.h"

enum { U64 = 13 };

static size_t bytes_of(const Meta& tensor) {
  const std::map<int, size_t> widths = {{F32, 32},  {I32, 32}, {I64, 64}, {F16, 16}, {F64, 64}, {U64, 64},
                                        {BF16, 16}, {21, 4},   {22, 4},   {23, 4},   {24, 2},   {25, 2}};
  return (tensor.size * (widths.count(tensor.type) ? widths.at(tensor.type) : 8) + 7) / 8;
}

static void put_bytes(Run run, size_t i, const OrtValue* value) {
  const size_t size = bytes_of(Meta(value));
  std::copy_n(Tensor<char>(value).data, size, run.out<char>(i, flat(size)).data);
}

KERNEL(Echo) {
  auto x = run.in<char>(0);
  std::copy_n(x.data, bytes_of(Meta(run.given(0))), run.out<char>(0, x.shape).data);
}

KERNEL(Inspect) {  // Gives its input, that input's bytes, and its strings.
  Echo({})(run);
  put_bytes(run, 1, run.given(0));
  if (run.given(1)) put_strings(run, 2, Meta(run.given(1)).shape, strings(run.given(1)));
}

struct Stored {  // Gives the bytes of its attribute `table`, or else of its constant input.
  std::shared_ptr<OrtValue> table;
  const OrtValue* constant = nullptr;
  Stored(Info info) {
    OrtAllocator* allocator;
    OrtValue* value;
    int is_constant = 0;
    must(api->GetAllocatorWithDefaultOptions(&allocator));
    if (ok(api->KernelInfoGetAttribute_tensor(info.p, "table", allocator, &value)))
      table.reset(value, api->ReleaseValue);
    must(api->KernelInfoGetConstantInput_tensor(info.p, 0, &is_constant, &constant));
  }
  void operator()(Run run) {
    need(table || constant, "neither a table nor a constant");
    put_bytes(run, 0, table ? table.get() : constant);
  }
};

KERNEL(Float8Ones) {
  auto x = run.in(0);
  std::fill_n(run.out<uint8_t>(0, flat(x.size)).data, x.size, 0x38);
}

// A shape function: output 0 is float8, so only ORT's inference knows that type.
static OrtStatus* as_float8(const OrtCustomOp*, OrtShapeInferContext* context) noexcept {
  return caught([&] {
    OrtTensorTypeAndShapeInfo* info;
    const int64_t open = -1;
    must(api->CreateTensorTypeAndShapeInfo(&info));
    must(api->SetTensorElementType(info, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN));
    must(api->SetDimensions(info, &open, 1));
    must(api->ShapeInferContext_SetOutputTypeShape(context, 0, info));
    api->ReleaseTensorTypeAndShapeInfo(info);
  });
}

KERNEL(CountInputs) { run.out<int64_t>(0, {})[0] = inputs(run); }

struct Lambda {
  float value;
  Lambda(Info info) : value(info.real("lambda", 0)) {}
  void operator()(Run run) { run.out(0, {})[0] = value; }
};

#ifndef LAST_TYPE  // A release loads no model with a library that has a type which it does not know.
#define LAST_TYPE 20
#endif

void describe() {
  for (int type = BF16; type <= LAST_TYPE; ++type) {
    add<Inspect>("Inspect", {type, TEXT | OPTIONAL}, {type, U8, TEXT | OPTIONAL});
    add<Stored>("Stored", {type}, {U8});
  }
  for (int type : {BF16, F16, F32, I32}) add<Echo>("Narrow", {type}, {type});
  add<Echo>("Wide", {F32}, {F32});
  add<Echo>("Wide", {I32}, {I32});
  add<Echo>("Wide", {F64}, {F64});
  add<Echo>("EchoUint64", {U64}, {U64});
  add<Echo>("EchoAny", {ANY}, {ANY});
  ADD(Float8Ones, {F32}, {17});
  add<Float8Ones>("InferredFloat8", {ANY}, {ANY}).InferOutputShapeFn = as_float8;
  ADD(CountInputs, {F32, F32 | OPTIONAL}, {I64});
  ADD(Lambda);
}
