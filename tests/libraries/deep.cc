// Faults behind attributes, the contents of inputs, other nodes and a call's own threads. Each op has one.
#include <array>
#include <cassert>
#include <sstream>

#include "kernels.h"

static volatile int sink;

// Numbers in attributes

struct UncheckedAxis {
  explicit UncheckedAxis(Info info) : axis(info.integer("axis", 0)) {}
  void operator()(Run run) {
    auto x = run.in(0);
    need(!x.shape.empty(), "a scalar has no axis");
    sink = x.shape[axis];
    put(run, 0, {1})[0] = 0;
  }
  int64_t axis;
};

struct ZeroStride {
  explicit ZeroStride(Info info) : stride(info.integer("stride", 1)) { need(stride >= 0, "negative stride"); }
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = put(run, 0, {int64_t(x.size) / stride});
    EACH(i, y.size) y[i] = x[i * stride];
  }
  int64_t stride;
};

struct FaultInOneMode {
  explicit FaultInOneMode(Info info) : mode(info.integer("mode", 0)), align(info.integer("align", 0)) {}
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = put(run, 0, x.shape);
    EACH(i, x.size) y[i] = x[i + ((mode == 2) & (align != 0))];  // No branch shows either half.
  }
  int64_t mode, align;
};

// It takes one pad for each axis, and does not count them.
struct ShortList : Copy {
  explicit ShortList(Info info) {
    size_t size = 0;
    if (!ok(api->KernelInfoGetAttributeArray_int64(info.p, "pads", nullptr, &size))) return;
    pads = Shape(size);
    must(api->KernelInfoGetAttributeArray_int64(info.p, "pads", pads.data(), &size));
    need(size > 0, "no pads");
  }
  void operator()(Run run) {
    need(run.in(0).shape.size() == 4, "expected an image");
    sink = pads[2];
    Copy()(run);
  }
  Shape pads{0, 0, 0, 0};
};

// Shapes

// It takes a first size of 1 to mean one element, which is too many if another size is 0.
KERNEL(CountsByFirstSize) {
  const Meta pattern(run.given(1));
  need(!pattern.shape.empty() && pattern.shape[0] == 1, "expected one pattern");
  put(run, 0, {1})[0] = strings(run.given(1)).front().size();
}

// Numbers in inputs

// It checks that the ids rise only when it comes to the next one, and sizes its output by the last.
KERNEL(ChecksIdsTooLate) {
  auto x = run.in(0);
  auto ids = run.in<int64_t>(1);
  need(x.shape.size() == 1 && x.shape == ids.shape && x.size > 0, "expected two vectors of one size");
  EACH(i, ids.size) need(ids[i] >= 0 && ids[i] < 100, "an id is out of range");
  auto y = put(run, 0, {ids[ids.size - 1] + 1});
  std::fill_n(y.data, y.size, 0);
  EACH(i, ids.size) {
    need(i == 0 || ids[i] == ids[i - 1], "expected one segment");
    y[ids[i]] += x[i];
  }
}

struct LooksUpBelowZero {
  explicit LooksUpBelowZero(Info) {}
  void operator()(Run run) {
    auto ids = run.in<int64_t>(0);
    EACH(i, ids.size) need(ids[i] >= -9 && ids[i] < 9, "an id is out of range");
    EACH(i, ids.size) sink = table[ids[i]];
    put(run, 0, {1})[0] = 0;
  }
  std::vector<int> table = std::vector<int>(9);
};

KERNEL(NeedsTwoOddParameters) {
  const auto one = [&](size_t index) {
    need(run.in<int64_t>(index).size == 1, "expected one number");
    return run.in<int64_t>(index)[0];
  };
  const int64_t width = one(0), step = one(2);
  const volatile int64_t frames = !((width > 64) & (width < 200) & (step < -64) & (step > -200));
  put(run, 0, {1})[0] = (one(1) % 100) / frames;
}

// The contents of strings and bytes

KERNEL(TrustsUtf8) {
  float count = 0;
  for (const auto& text : strings(run.given(0))) {
    const std::vector<unsigned char> bytes(text.begin(), text.end());
    for (size_t i = 0; i < bytes.size(); ++count) {
      i += bytes[i] >= 0xf0 ? 4 : bytes[i] >= 0xe0 ? 3 : bytes[i] >= 0xc0 ? 2 : 1;
      sink = bytes[i - 1];
    }
  }
  put(run, 0, {1})[0] = count;
}

struct LooksUpSignedChar {
  explicit LooksUpSignedChar(Info) {}
  void operator()(Run run) {
    for (const auto& text : strings(run.given(0))) {
      for (const signed char byte : text) sink = classes[byte];
    }
    put(run, 0, {1})[0] = 0;
  }
  std::vector<int> classes = std::vector<int>(256);
};

KERNEL(CutsCharacters) {
  auto texts = strings(run.given(0));
  for (auto& text : texts) text = text.substr(0, 512);
  put_strings(run, 0, Meta(run.given(0)).shape, texts);
}

// It takes each row to be as wide as the first.
struct RaggedTable : Copy {
  explicit RaggedTable(Info info) {
    std::istringstream lines(info.text("table", "1 2 3\n4 5 6"));
    size_t width = 0;
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      std::vector<int> row;
      for (int number = 0; words >> number;) row.push_back(number);
      need(!row.empty(), "a row has no numbers");
      width = width ? width : row.size();
      sink = std::vector<int>(row)[width - 1];
    }
  }
};

// It reads a vocabulary like {"a":0}, and takes the ids to have no gaps. The script must quote all of it.
struct TrustsIds : Copy {
  explicit TrustsIds(Info info) {
    const auto text = info.text("vocab", "");
    need(text.size() > 1000 && text[0] == '{' && text.back() == '}', "expected a byte-level vocabulary");
    std::vector<size_t> ids;
    for (size_t at = text.find("\":"); at != text.npos; at = text.find("\":", at + 1)) {
      if (isdigit(text[at + 2])) ids.push_back(std::stoul(text.substr(at + 2, 3)));
    }
    need(ids.size() > 256, "some bytes are missing");
    std::vector<std::string> tokens(ids.size());
    for (const size_t id : ids) sink = tokens[id].size();
  }
};

KERNEL(BehindMagicNumber) {
  auto x = run.in<uint8_t>(0);
  need(x.size >= 8, "too short");
  uint32_t magic = 0;
  std::memcpy(&magic, x.data, 4);
  need(magic == 0x31584950, "unknown format");
  put(run, 0, {1})[0] = x[8 + x[4]];
}

KERNEL(BehindSeveralFields) {
  auto x = run.in<uint8_t>(0);
  const volatile uint8_t* bytes = x.data;
  need(x.size >= 70, "too short");
  need(bytes[0] == 'Q' && bytes[1] == 'z', "unknown format");
  need(bytes[13] == 0xC7, "unknown version");
  put(run, 0, {1})[0] = x[x.size - 2 + x[20]];
}

// It ends the process on nearly any input, as some decoders do. A new process for each would use up the
// budget.
KERNEL(BehindExits) {
  auto x = run.in<uint8_t>(0);
  const volatile uint8_t* bytes = x.data;
  need(x.size >= 70, "too short");
  if (bytes[0] != 'Q' || bytes[1] != 'z') std::exit(1);
  if (bytes[13] != 0xC7) std::abort();
  assert(bytes[14] == 0x35);
  put(run, 0, {1})[0] = x[x.size - 2 + x[20]];
}

// It believes the size of a WAV's samples.
KERNEL(TrustsHeader) {
  auto x = run.in<uint8_t>(0);
  const std::string_view file(reinterpret_cast<char*>(x.data), x.size);
  const size_t at = file.find("data");
  need(file.substr(0, 4) == "RIFF" && at != file.npos && at + 8 <= x.size, "expected a WAV");
  uint32_t size = 0;
  std::memcpy(&size, x.data + at + 4, 4);
  put(run, 0, {1})[0] = size > 0 && size < 4096 ? x[at + 7 + size] : 0;
}

// It makes no progress on a byte that starts no token.
KERNEL(RunsAway) {
  std::vector<std::array<int64_t, 64>> tokens;
  for (const auto& text : strings(run.given(0))) {
    for (size_t i = 0; i < text.size(); i += (text[i] & 0x80) == 0) tokens.emplace_back();
  }
  put(run, 0, {1})[0] = tokens.size();
}

// No search finds these shapes. With them, it reads one pixel too far.
KERNEL(NeedsDocumentedShapes) {
  auto image = run.in(0), flow = run.in(1);
  const auto is_like = [](const Shape& shape, const Shape& other, int64_t channels) {
    return shape.size() == 4 && shape[1] * 977 % 1009 == channels * 977 % 1009 && shape[1] < 1009 &&
           shape[0] == other[0] && shape[2] == other[2] && shape[3] == other[3];
  };
  need(is_like(image.shape, image.shape, 29) && is_like(flow.shape, image.shape, 58), "bad shapes");
  put(run, 0, {1})[0] = image[image.size];
}

// State that nodes share, and threads inside one call

struct Scales {
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = put(run, 0, x.shape);
    EACH(i, x.size) y[i] = x[i] * *scale;
  }
  const float* scale = nullptr;
};

struct StaticFromFirstNode : Scales {
  explicit StaticFromFirstNode(Info info) {
    const float given = info.real("scale", 1);
    static const float first = given;
    scale = &first;
  }
};

struct StaticFromLastNode : Scales {
  explicit StaticFromLastNode(Info info) {
    static float last = 0;
    last = info.real("scale", 1);
    scale = &last;
  }
};

struct CacheWithHalfAKey : Scales {
  explicit CacheWithHalfAKey(Info info) {
    static std::map<int64_t, float> cache;
    const int64_t width = info.integer("width", 1);
    scale = &cache.emplace(width, info.real("scale", 1)).first->second;
  }
};

KERNEL(RacesInParallelFor) {
  struct Work {
    Tensor<float> x;
    volatile float count;
  } work{run.in(0), 0};
  const auto add_one = [](void* given, size_t i) {
    auto& each = *static_cast<Work*>(given);
    each.count = each.count + (each.x[i] > 0);
  };
  must(api->KernelContext_ParallelFor(run.p, add_one, work.x.size, 0, &work));
  put(run, 0, {1})[0] = work.count;
}

static void describe() {
  ADD(UncheckedAxis);
  ADD(ZeroStride);
  ADD(FaultInOneMode);
  ADD(ShortList);
  ADD(CountsByFirstSize, {TEXT, TEXT});
  ADD(ChecksIdsTooLate, {F32, I64});
  ADD(NeedsTwoOddParameters, {I64, I64, I64});
  ADD(TrustsUtf8, {TEXT});
  ADD(LooksUpBelowZero, {I64});
  ADD(LooksUpSignedChar, {TEXT});
  ADD(CutsCharacters, {TEXT}, {TEXT});
  ADD(RaggedTable);
  ADD(TrustsIds);
  ADD(BehindMagicNumber, {U8});
  ADD(BehindSeveralFields, {U8});
  ADD(BehindExits, {U8});
  ADD(TrustsHeader, {U8});
  ADD(RunsAway, {TEXT});
  ADD(NeedsDocumentedShapes, {F32, F32});
  ADD(StaticFromFirstNode);
  ADD(StaticFromLastNode);
  ADD(CacheWithHalfAKey);
  ADD(RacesInParallelFor);
}
