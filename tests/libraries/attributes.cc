// Constructors that read attributes in the ways that make them hard to find, or easy to get wrong.
#include <algorithm>
#include <cstring>
#include <ctime>
#include <map>
#include <optional>
#include <random>
#include <sstream>
#include <stdexcept>
#include <unordered_map>

#include "simple_op.h"

namespace {

void check(bool holds, const std::string& message) {
  if (!holds) throw std::runtime_error(message);
}

struct Required {
  explicit Required(Info info)
      : i(info.need<int64_t>("i")),
        f(info.need<float>("f")),
        s(info.need<std::string>("s")),
        is(info.GetAttributes<int64_t>("is")),
        fs(info.GetAttributes<float>("fs")) {
    Ort::AllocatorWithDefaultOptions allocator;
    info.GetTensorAttribute("t", allocator);
  }
  int64_t i;
  float f;
  std::string s;
  std::vector<int64_t> is;
  std::vector<float> fs;
};

struct Defaults {
  explicit Defaults(Info info)
      : wide(info.get<int64_t>("wide", 123456789012)),
        narrow(info.get<int64_t>("narrow", -7)),
        byte(info.get<int64_t>("byte", 200)),
        on(info.get<int64_t>("on", 1) != 0),
        off(info.get<int64_t>("off", 0) == 1),
        real(info.get<float>("real", 1e-5F)),
        twice(info.get<float>("twice", 0.25F)),
        small(info.get<std::string>("small", "abc")),
        large(info.get<std::string>("large", "a string that is too long to be kept in place")),
        ints(info.list<int64_t>("ints", {3, 5, 7})),
        floats(info.list<float>("floats", {0.5F, 0.1F})) {
    const auto pair = info.list<int64_t>("pair", {2, 9});
    check(pair.size() == 2, "pair needs 2 items");
    height = pair[0];
    width = pair[1];
    std::strncpy(buffer, info.get<std::string>("buffer", "xyz").c_str(), sizeof(buffer) - 1);
  }
  int64_t wide;
  int narrow;
  uint8_t byte;
  bool on, off;
  float real;
  double twice;
  std::string small, large;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  int height, width;
  char buffer[24] = {};
};

// None of these has one default that can be shown.
struct Traps {
  explicit Traps(Info info) : first(info.get<int64_t>("first", 3)) {
    follows = info.get<int64_t>("follows", first);
    if (int64_t value = 0; info.read("maybe", value)) maybe = value;
    info.read("unset", unset);
    info.get<int64_t>("dropped", 5);
    clamped = std::max<int64_t>(info.get<int64_t>("clamped", -3), 4);
    seed = info.get<int64_t>("seed", std::random_device()());
    now = info.get<int64_t>("now", std::time(nullptr));
    by_rank = info.get<int64_t>("by_rank",
                                info.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetDimensionsCount());
  }
  int64_t first, follows, unset, clamped, seed, now, by_rank;
  std::optional<int64_t> maybe;
};

struct Choice {
  explicit Choice(Info info) {
    const auto text = info.get<std::string>("mode", "mean");
    mode = text == "sum"                 ? 1
           : text == "mean"              ? 2
           : text == "weighted"          ? 3
           : text == "exponential_decay" ? 4
                                         : 0;
    check(mode != 0, "bad mode");
    if (mode == 3) weights = info.GetAttributes<float>("weights");
    if (mode == 4) rate = info.get<float>("rate", 0.9F);
  }
  int mode;
  std::vector<float> weights;
  float rate = 0;
};

struct Table {
  explicit Table(Info info) {
    static const char* const kNames[] = {"nearest", "bilinear", "bicubic", "area"};
    const auto text = info.need<std::string>("filter");
    filter = std::find(std::begin(kNames), std::end(kNames), text) - kNames;
    check(filter < 4, "no");
    if (filter == 2) coefficient = info.get<float>("coefficient", -0.75F);
  }
  long filter;
  float coefficient = 0;
};

struct Hidden {
  explicit Hidden(Info info) {
    if (info.get<int64_t>("flag", 0) != 0) a = info.need<int64_t>("behind_flag");
    if (info.get<int64_t>("version", 1) == 77) b = info.get<int64_t>("behind_number", 6);
    if (info.get<std::string>("style", "plain") == "fancy") c = info.get<int64_t>("behind_word", 8);
    const bool left = info.get<int64_t>("left", 0) == 1, right = info.get<int64_t>("right", 0) == 1;
    if (left && right) d = info.get<int64_t>("behind_both", 9);
  }
  int64_t a = 0, b = 0, c = 0, d = 0;
};

// Only `table` is required: the default of `special` must merely be in it.
struct Vocabulary {
  explicit Vocabulary(Info info) {
    std::istringstream lines(info.need<std::string>("table"));
    for (std::string line; std::getline(lines, line);) ids.emplace(line, ids.size());
    special = ids.at(info.get<std::string>("special", "<special token>"));
    limit = info.get<int64_t>("limit", 512);
  }
  std::map<std::string, size_t> ids;
  size_t special;
  int64_t limit;
};

struct Relation {
  explicit Relation(Info info) : size(info.need<int64_t>("size")), heads(info.get<int64_t>("heads", 12)) {
    check(size > 0 && heads > 0 && size % heads == 0, "size must be a multiple of heads");
  }
  int64_t size, heads;
};

struct Either {
  explicit Either(Info info) : one(info.get<int64_t>("one", 0)), other(info.get<int64_t>("other", 0)) {
    check((one > 0) != (other > 0), "give exactly one");
  }
  int64_t one, other;
};

struct Validated {
  explicit Validated(Info info) : bits(info.get<int64_t>("bits", -1)), block(info.need<int64_t>("block")) {
    check(bits == 4 || bits == 8, "bad width");
    check(block >= 300, "block must be at least 300");
    late = info.get<float>("late", 2.5F);
  }
  int64_t bits, block;
  float late;
};

struct Secret {
  explicit Secret(Info info) {
    const auto key = info.need<std::string>("key");
    check(std::hash<std::string>()(key) == std::hash<std::string>()(std::string(9, 'k') + "!"), "wrong key");
    level = info.get<int64_t>("level", 11);
  }
  int64_t level;
};

struct Copy {
  explicit Copy(Info info) : copy(info.Copy()), gain(copy.GetAttribute<float>("gain")) {}
  Ort::KernelInfo copy;
  float gain;
};

struct Lazy {
  explicit Lazy(Info info) : copy(info.Copy()) {}
  Ort::KernelInfo copy;
};

struct Constant {
  explicit Constant(Info info) {
    int is_constant = 0;
    info.GetTensorConstantInput(0, &is_constant);
    check(is_constant != 0, "input 0 must be a constant");
    scale = info.get<float>("scale", 4);
  }
  float scale;
};

struct Once {
  explicit Once(Info info) {
    static int made = 0;
    check(made++ == 0, "there can be only one");
    depth = info.get<int64_t>("depth", 21);
  }
  int64_t depth;
};

struct Indirect {
  explicit Indirect(Info info)
      : size(info.get<int64_t>((info.need<std::string>("layer") + "_size").c_str(), 1)) {}
  int64_t size;
};

const std::map<std::string, int> kBorders{{"constant", 0}, {"reflect", 1}, {"edge", 2}};

struct Maps {
  explicit Maps(Info info) {
    static const std::unordered_map<std::string, int> kActivations{{"relu", 0}, {"swish", 1}, {"elu", 2}};
    border = kBorders.at(info.get<std::string>("border", "reflect"));
    activation = kActivations.at(info.get<std::string>("activation", "relu"));
    if (border == 2) width = info.get<int64_t>("width", 3);
    if (activation == 1) beta = info.get<float>("beta", 1.5F);
  }
  int border, activation;
  int64_t width = 0;
  float beta = 0;
};

struct Bypass {
  explicit Bypass(Info info) : skip(info.get<int64_t>("skip", 0)) {
    if (skip == 0) size = info.need<int64_t>("size");
  }
  int64_t skip, size = 0;
};

struct ByRank {
  explicit ByRank(Info info) {
    if (info.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetDimensionsCount() > 1)
      axis = info.need<int64_t>("axis");
  }
  int64_t axis = 0;
};

// Sound, though most of the buffer is unset.
struct Buffer {
  explicit Buffer(Info info) : tag(info.get<std::string>("tag", info.GetNodeName())) {
    size_t size = sizeof(text);
    text[0] = 0;
    Ort::Status(Ort::GetApi().KernelInfoGetAttribute_string(info, "text", text, &size));
  }
  std::string tag;
  char text[32];
};

struct Plain {
  explicit Plain(Info) {}
};

struct Extra {
  explicit Extra(Info info) : extra(info.get<int64_t>("extra", 2)) {}
  int64_t extra;
};

// The output has the input's shape with `copies` in front.
OrtStatus* stack_shape(const OrtCustomOp*, OrtShapeInferContext* context) {
  Ort::ShapeInferContext shapes(&Ort::GetApi(), context);
  int64_t copies = 3;
  try {
    copies = shapes.GetAttrInt("copies");
  } catch (const Ort::Exception&) {
  }
  if (copies < 0) return Ort::GetApi().CreateStatus(ORT_FAIL, "copies is negative");
  if (copies == 13) std::abort();
  auto shape = shapes.GetInputShape(0);
  shape.insert(shape.begin(), copies);
  return shapes.SetOutputShape(0, shape).release();
}

// These wrappers look at an attribute's type before they read it.
OrtStatus* lists_shape(const OrtCustomOp*, OrtShapeInferContext* context) {
  Ort::ShapeInferContext shapes(&Ort::GetApi(), context);
  shapes.GetAttrInts("sizes");
  shapes.GetAttrStrings("names");
  return nullptr;
}

}  // namespace

std::vector<OrtCustomOp*> ops() {
  auto* stack = make<Plain>("Stack");
  stack->InferOutputShapeFn = stack_shape;
  auto* lists = make<Plain>("Lists");
  lists->InferOutputShapeFn = lists_shape;
  return {make<Required>("Required"),
          make<Defaults>("Defaults"),
          make<Traps>("Traps"),
          make<Choice>("Choice"),
          make<Table>("Table"),
          make<Hidden>("Hidden"),
          make<Vocabulary>("Vocabulary"),
          make<Relation>("Relation"),
          make<Either>("Either"),
          make<Validated>("Validated"),
          make<Secret>("Secret"),
          make<Copy>("Copy"),
          make<Lazy>("Lazy"),
          make<Constant>("Constant"),
          make<Once>("Once"),
          make<Maps>("Maps"),
          make<Bypass>("Bypass"),
          make<ByRank>("ByRank"),
          make<Buffer>("Buffer"),
          lists,
          make<Indirect>("Indirect"),
          make<Plain>("Plain"),
          make<Plain>("Overloaded"),
          make<Extra>("Overloaded", ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE),
          stack};
}
