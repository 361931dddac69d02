// A constructor and a shape function that write down every answer of their host, in the file named by the
// attribute `out`, so that our answers can be compared with ONNX Runtime's.
#include <cstring>
#include <fstream>

#include "simple_op.h"

namespace {

std::ofstream out;

#define CALL(...) said(#__VA_ARGS__, Ort::GetApi().__VA_ARGS__)

bool said(const char* call, OrtStatus* raw) {
  const Ort::Status status(raw);
  out << '\n' << call << " -> " << (raw != nullptr ? status.GetErrorCode() : ORT_OK) << ' ';
  return raw == nullptr;
}

void show(const OrtTensorTypeAndShapeInfo* type) {
  const Ort::ConstTensorTypeAndShapeInfo info(type);
  out << info.GetElementType() << " [";
  const char* symbols[8] = {};
  info.GetSymbolicDimensions(symbols, info.GetDimensionsCount());
  size_t i = 0;
  for (const auto dim : info.GetShape()) out << dim << symbols[i++] << ' ';
}

void show(const OrtValue* value) {
  const Ort::ConstValue tensor(value);
  show(tensor.GetTensorTypeAndShapeInfo());
  out << tensor.GetTensorData<float>()[1] << tensor.GetTensorMemoryInfo().GetAllocatorName()
      << tensor.IsTensor();
}

const char* const kNames[] = {"i", "f", "s", "is", "fs", "ss", "t", "absent"};

void attributes(const OrtKernelInfo* info, OrtAllocator* allocator) {
  for (const char* name : kNames) {
    out << "\n== " << name;
    int64_t ints[4] = {-9, -9};
    float floats[4] = {-9, -9};
    char text[16] = "-";
    CALL(KernelInfoGetAttribute_int64(info, name, ints)), out << ints[0];
    CALL(KernelInfoGetAttribute_float(info, name, floats)), out << floats[0];
    size_t size = 0;
    CALL(KernelInfoGetAttribute_string(info, name, nullptr, &size)), out << size;
    CALL(KernelInfoGetAttributeArray_int64(info, name, nullptr, &size)), out << size;
    CALL(KernelInfoGetAttributeArray_float(info, name, nullptr, &size)), out << size;
    for (const size_t room : {1, 4}) {
      CALL(KernelInfoGetAttribute_string(info, name, text, &(size = room))), out << size << text;
      CALL(KernelInfoGetAttributeArray_int64(info, name, ints, &(size = room))), out << size << ints[1];
      CALL(KernelInfoGetAttributeArray_float(info, name, floats, &(size = room))), out << size << floats[1];
    }
    if (OrtValue* tensor = nullptr; CALL(KernelInfoGetAttribute_tensor(info, name, allocator, &tensor)))
      show(tensor);
  }
}

void wiring(const OrtKernelInfo* info) {
  size_t size = 0;
  CALL(KernelInfo_GetInputCount(info, &size)), out << size;
  CALL(KernelInfo_GetOutputCount(info, &size)), out << size;
  char text[16] = "";
  CALL(KernelInfo_GetNodeName(info, text, &(size = sizeof text))), out << text << size;
  for (size_t index = 0; index < 2; ++index) {
    CALL(KernelInfo_GetInputName(info, index, text, &(size = sizeof text))), out << text << size;
    CALL(KernelInfo_GetOutputName(info, index, text, &(size = 2))), out << size;
    OrtTypeInfo* type = nullptr;
    if (CALL(KernelInfo_GetInputTypeInfo(info, index, &type)))
      show(Ort::TypeInfo(type).GetTensorTypeAndShapeInfo());
  }
  int is_constant = -1;
  const OrtValue* constant = nullptr;
  if (CALL(KernelInfoGetConstantInput_tensor(info, 0, &is_constant, &constant)) && is_constant == 1)
    show(constant);
}

void services(const OrtKernelInfo* info, OrtAllocator* allocator) {
  const OrtMemoryInfo* memory = nullptr;
  CALL(AllocatorGetInfo(allocator, &memory));
  const Ort::ConstMemoryInfo described(memory);
  out << described.GetAllocatorName() << described.GetDeviceId() << described.GetMemoryType();
  const OrtLogger* logger = nullptr;
  OrtLoggingLevel level{};
  CALL(KernelInfo_GetLogger(info, &logger));
  CALL(Logger_GetLoggingSeverityLevel(logger, &level)), out << level;
  CALL(Logger_LogMessage(logger, ORT_LOGGING_LEVEL_VERBOSE, "hello", "file", 1, "function"));
  int64_t shape[] = {2};
  OrtValue* value = nullptr;
  float data[] = {1, 2};
  const auto element = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  CALL(CreateTensorWithDataAsOrtValue(memory, data, 4, shape, 1, element, &value));
  if (CALL(CreateTensorWithDataAsOrtValue(memory, data, 8, shape, 1, element, &value))) show(value);
  OrtOpAttr* alpha = nullptr;
  CALL(CreateOpAttr("alpha", data, 1, ORT_OP_ATTR_FLOAT, &alpha));
  const char* constraint = "T";
  OrtOp* op = nullptr;
  CALL(CreateOp(info, "LeakyRelu", "", 16, &constraint, &element, 1, &alpha, 1, 1, 1, &op)),
      out << (op != nullptr);
  Ort::GetApi().ReleaseOp(op);
}

struct Kernel {
  explicit Kernel(Info info) {
    out.open(info.need<std::string>("out") + ".constructor");
    Ort::AllocatorWithDefaultOptions allocator;
    attributes(info, allocator);
    attributes(info.Copy(), allocator);
    wiring(info);
    services(info, allocator);
    out.close();
  }
};

OrtStatus* shape_function(const OrtCustomOp*, OrtShapeInferContext* context) {
  out.open(Ort::ShapeInferContext(&Ort::GetApi(), context).GetAttrString("out").c_str() +
           std::string(".shapes"));
  OrtTensorTypeAndShapeInfo* input = nullptr;
  if (CALL(ShapeInferContext_GetInputTypeShape(context, 0, &input))) show(input);
  for (const char* name : kNames) {
    const OrtOpAttr* attribute = nullptr;
    if (!CALL(ShapeInferContext_GetAttribute(context, name, &attribute))) continue;
    for (int type = ORT_OP_ATTR_INT; type <= ORT_OP_ATTR_STRINGS; ++type) {
      for (const size_t room : {2, 64}) {
        unsigned char bytes[64] = {};
        size_t size = 0;
        out << '\n' << name << type << ' ' << room;
        const bool ok = CALL(ReadOpAttr(attribute, static_cast<OrtOpAttrType>(type), bytes, room, &size));
        out << size;
        for (size_t i = 0; ok && i < size; ++i) out << ' ' << int{bytes[i]};
      }
    }
  }
  out.close();
  return nullptr;
}

}  // namespace

std::vector<OrtCustomOp*> ops() {
  auto* op = make<Kernel>("Transcript");
  op->InferOutputShapeFn = shape_function;
  return {op};
}
