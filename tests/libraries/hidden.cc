// Constructors that hide an attribute or a default from a search, or lead it to a wrong one.
#include <strings.h>

#include <set>
#include <sstream>

#include "kernels.h"

namespace {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;

// The fallback never passes through the out-parameter.
[[gnu::noinline]] int64_t number(Info info, const char* name, int64_t fallback) {
  int64_t value = 0;
  return ok(api->KernelInfoGetAttribute_int64(info.p, name, &value)) ? value : fallback;
}

template <class List, class Get>
List list(Get get, Info info, const char* name, List fallback) {
  size_t size = 0;
  if (!ok(get(info.p, name, nullptr, &size))) return fallback;
  List value(size, 0);
  ok(get(info.p, name, value.data(), &size));
  return value;
}
Ints ints(Info info, const char* name, Ints fallback = {}) {
  return list(api->KernelInfoGetAttributeArray_int64, info, name, std::move(fallback));
}
Floats floats(Info info, const char* name) {
  return list(api->KernelInfoGetAttributeArray_float, info, name, Floats{});
}

// A word that is nowhere in the file, so that only watching a comparison can find it.
std::string backwards(std::string word) {
  std::reverse(word.begin(), word.end());
  return word;
}

struct ComparedWords : Copy {
  explicit ComparedWords(Info info) {
    const auto word = info.text("flavour", "");
    flavour = strcmp(word.c_str(), backwards("ognam").c_str()) == 0        ? 1
              : strcasecmp(word.c_str(), backwards("ecniuq").c_str()) == 0 ? 2
                                                                           : 0;
    need(flavour != 0, "'" + word + "' is unknown");
    spoons = number(info, "spoons", 7);
  }
  int flavour;
  int64_t spoons;
};

struct LengthsFirst : Copy {
  explicit LengthsFirst(Info info) {
    if (info.text("style", "plain") == backwards("latnemanro")) curls = number(info, "curls", 3);
  }
  int64_t curls = 0;
};

struct SortedTable : Copy {
  explicit SortedTable(Info info) {
    static const auto table = [] {
      std::map<std::string, size_t> made;
      for (const char* word : {"hsa", "hceeb", "radec", "mle", "rif", "kao", "enip", "wey"}) {
        made.emplace(backwards(word), made.size());
      }
      return made;
    }();
    tree = table.at(info.text("tree", "oak"));
  }
  size_t tree;
};

// Two choices that are refused in the same words.
struct TwoChoices : Copy {
  static int choose(const std::string& word, const char* one, const char* other) {
    need(word == backwards(one).c_str() || word == backwards(other).c_str(), "that is not defined");
    return word == backwards(one).c_str();
  }
  explicit TwoChoices(Info info) {
    const auto first = info.text("first", ""), second = info.text("second", "");
    left = choose(first, "tsae", "tsew");
    right = choose(second, "htron", "htuos");
    steps = number(info, "steps", 12);
  }
  int left, right;
  int64_t steps;
};

struct InlinedCompare : Copy {
  explicit InlinedCompare(Info info) {
    if (strcmp(info.text("norm", "l2").c_str(), "lp") == 0) p = info.real("p", 3);
  }
  float p = 2;
};

struct SparseSwitch : Copy {
  explicit SparseSwitch(Info info) : algo(info.integer("algo", 0)) {
    switch (algo) {
      case 0:
      case 1:
        break;
      case 5:
        w = info.real("w5", 1);
        break;
      case 10:
        w = info.real("w10", 2);
        break;
      case 100:
        w = info.real("w100", 3);
        break;
      default:
        need(false, "unknown algo");
    }
  }
  int64_t algo;
  float w = 0;
};

// A table, given as lists of equal lengths, with distinct keys and links that name a key.
struct ParallelLists : Copy {
  explicit ParallelLists(Info info) {
    const auto seats = ints(info, "seats"), rows = ints(info, "rows"), guests = ints(info, "guests");
    const auto tips = floats(info, "tips");
    const auto marks = info.text("marks", "");
    need(!seats.empty() && !marks.empty() && !guests.empty(), "a column is empty");
    need(size_t(std::count(marks.begin(), marks.end(), ',')) + 1 == seats.size(), "columns differ in length");
    need(rows.size() == seats.size() && tips.size() == guests.size(), "columns differ in length");
    const std::set<int64_t> keys(seats.begin(), seats.end());
    need(keys.size() == seats.size(), "a key is repeated");
    for (const auto guest : guests) need(keys.count(guest), "a link leads nowhere");
    doors = number(info, "doors", 9);
  }
  int64_t doors;
};

struct OnlyOneValue : Copy {
  explicit OnlyOneValue(Info info) {
    ok(api->KernelInfoGetAttribute_int64(info.p, "spare", &spare));
    need(spare == 0, "that is not supported yet");
  }
  int64_t spare = 0;
};

struct NegativeKeeps : Copy {
  explicit NegativeKeeps(Info info) {
    if (const int64_t given = number(info, "crew", 24); given >= 0) crew = given;
  }
  int crew = 24;
};

// It looks like the last, but its source's default is -1.
struct NegativeMeansUsual : Copy {
  explicit NegativeMeansUsual(Info info) : crew(number(info, "crew", -1)) {
    if (crew < 0) crew = 24;
  }
  int64_t crew;
};

// Only the size of its list differs between most strings.
struct Separated : Copy {
  explicit Separated(Info info) {
    std::istringstream text(info.text("sizes", "2,4"));
    for (std::string item; std::getline(text, item, ',');) sizes.push_back(atoi(item.c_str()));
  }
  std::vector<int> sizes;
};

struct ByActivation : Copy {
  explicit ByActivation(Info info) : alpha(info.real("alpha", info.text("act", "") == "elu" ? 1 : 0.01F)) {}
  float alpha;
};

struct KeptAsAResult : Copy {
  explicit KeptAsAResult(Info info) : scale(1 / std::sqrt(float(number(info, "width", 96)))) {}
  float scale;
};

struct ExactList : Copy {
  explicit ExactList(Info info) {
    need(ints(info, "corners") == Ints{9, 5, 7}, "those are not the ones");
    border = number(info, "border", 6);
  }
  int64_t border;
};

struct ExactConstant : Copy {
  explicit ExactConstant(Info info) {
    int is_constant = 0;
    const OrtValue* value = nullptr;
    must(api->KernelInfoGetConstantInput_tensor(info.p, 0, &is_constant, &value));
    need(is_constant, "it must be a constant");
    const Tensor<float> given(value);
    need(given.size >= 3 && given[0] == 2 && given[1] == 4 && given[2] == 8, "it holds other numbers");
    margin = number(info, "margin", 5);
  }
  int64_t margin;
};

struct PaddedList : Copy {
  explicit PaddedList(Info info) {
    for (const auto lamp : ints(info, "lamps")) any_is_lit |= lamp != 0;
  }
  bool any_is_lit = false;
};

struct UncheckedLength : Copy {
  explicit UncheckedLength(Info info) {
    if (const auto blend = floats(info, "blend"); !blend.empty()) {
      red = blend[0], green = blend[1], steps = blend[2];
    }
  }
  float red = 0, green = 0;
  int64_t steps = 0;
};

struct FirstTwo : Copy {
  explicit FirstTwo(Info info) {
    const auto strides = ints(info, "strides", {1, 1});
    height = strides.at(0), width = strides.at(1);
  }
  int64_t height, width;
};

// Without `size` it takes `old_size`, whose value a search makes up.
struct FallsBack : Copy {
  explicit FallsBack(Info info) : size(number(info, "size", -9)) {
    if (size == -9) must(api->KernelInfoGetAttribute_int64(info.p, "old_size", &size));
  }
  int64_t size;
};

OrtStatus* released_status(const OrtCustomOp*, OrtShapeInferContext*) noexcept {
  OrtStatus* status = api->CreateStatus(ORT_INVALID_ARGUMENT, "the shape is not the one");
  ok(api->CreateStatus(ORT_INVALID_ARGUMENT, "so that an address lands in the text"));
  api->ReleaseStatus(status);
  return status;
}

// The code that a search reads after the call ends in the middle of what looks like a comparison with text.
struct WindowEdge : Copy {
  explicit WindowEdge(Info info) : greeting(info.text("greeting", "")) {
#ifdef __x86_64__
    asm volatile("jmp 1f; .rept 400; .byte 0x81, 0xf8, 0x41, 0x41, 0x41; .endr; 1:");
#endif
    need(greeting.empty() || greeting == "hello", "that is no greeting");
  }
  std::string greeting;
};

struct ChoiceThenLicence : Copy {
  explicit ChoiceThenLicence(Info info) {
    const auto mode = info.text("mode", "");
    need(mode == "fast" || mode == "exact", "unknown mode: " + mode);
    need(false, "the licence has expired");
  }
};

struct Checksum : Copy {
  explicit Checksum(Info info) {
    std::string key(64, '\0');
    size_t size = key.size();
    must(api->KernelInfoGetAttribute_string(info.p, "key", key.data(), &size));
    need(size == 60, "'" + std::string(key.c_str()) + "' is too short");
  }
};

// One constructor, whose op decides a default and a choice.
struct Shared : Copy {
  static inline thread_local const char* own_word;
  static inline thread_local int64_t usual;
  static inline thread_local char letter;
  explicit Shared(Info info) : depth(number(info, "depth", usual)), mode(info.text("mode", "plain")) {
    need(mode == "plain" || strcmp(mode.c_str(), own_word) == 0, "unknown mode");
    if (depth == 2 && letter == 'E') extra = number(info, "extra", 8);
  }
  int64_t depth, extra = 0;
  std::string mode;
};

// As many attributes as the environment says, of four kinds. The last opens one more.
struct Wide : Copy {
  explicit Wide(Info info) {
    for (int i = 0; i < (getenv("WIDTH") ? atoi(getenv("WIDTH")) : 0); ++i) {
      const auto name = "a" + std::to_string(i);
      if (i % 4 == 0) numbers.push_back(info.integer(name.c_str(), i));
      if (i % 4 == 1) reals.push_back(info.real(name.c_str(), i * 0.5F));
      if (i % 4 == 2) texts.push_back(info.text(name.c_str(), ("w" + name).c_str()));
      if (i % 4 == 3) flags.push_back(info.integer(name.c_str(), i % 8 == 3) != 0);
    }
    follows = info.integer("follows", numbers.size() > 1 ? numbers[1] : 0);
    window = info.integer("window", 400);
    need(window > 0, "the window must be positive");
    hop = info.integer("hop", window / 4);
    axis = info.integer("axis", -1);
    if (axis < 0) axis += 4;
    if (info.integer("gate", 0) == 2) behind = info.integer("behind", 5);
  }
  std::vector<int64_t> numbers;
  std::vector<float> reals;
  std::vector<std::string> texts;
  std::vector<char> flags;
  int64_t follows, window, hop, axis, behind = 0;
};

// The size is kept only as that of a block, which is too large to be copied whole.
struct SizedBuffer : Copy {
  explicit SizedBuffer(Info info) : room(number(info, "kilobytes", 64) << 10) {}
  std::vector<char> room;
};

// The default of `window` fits no list that we make up for `weights`, and an empty one fails alike.
struct MatchingLists : Copy {
  explicit MatchingLists(Info info) : weights(ints(info, "weights")), window(ints(info, "window", {7, 7})) {
    int64_t size = 1;
    for (const auto each : window) size *= each;
    need(!window.empty() && size == int64_t(weights.size()), "the sizes differ");
  }
  Ints weights, window;
};

// One condition checks both words, so a right one alone changes nothing that shows.
struct OneCondition : Copy {
  explicit OneCondition(Info info) : rounds(number(info, "rounds", 11)) {
    const auto coding = info.text("coding", ""), order = info.text("order", "");
    need(coding == backwards("edoc_yarg").c_str() && order == backwards("naidne_gib").c_str(), "not for us");
  }
  int64_t rounds;
};

// The same with a number in the condition, and with lengths that are compared first.
struct WordsAndNumber : Copy {
  explicit WordsAndNumber(Info info) : laps(number(info, "laps", 13)) {
    const auto track = info.text("track", ""), tyres = info.text("tyres", "");
    const auto revision = number(info, "revision", 0);
    need(tyres == backwards("skcils") && track == backwards("tlahpsa") && revision == 2, "not for us");
  }
  int64_t laps;
};

struct PairOfChoices : Copy {
  explicit PairOfChoices(Info info) : from(info.text("from", "rgb")), to(info.text("to", "rgb")) {
    for (const auto& each : {from, to}) need(each == "rgb" || each == "yuv" || each == "gray", "bad format");
    if (from == "yuv" && to == "gray") range = info.integer("range", 219);
  }
  std::string from, to;
  int64_t range = 0;
};

}  // namespace

void describe() {
  ADD(Wide);
#ifndef WIDE_ONLY
  for (const char* name : {"SharedA", "SharedB", "SharedC", "SharedD", "SharedE"}) {
    add<Shared>(name).CreateKernelV2 = [](const OrtCustomOp* op, auto, auto info, void** kernel) {
      const char letter = Shared::letter = self(op).name[6];
      Shared::usual = letter == 'C' ? 5 : 4, Shared::own_word = letter == 'D' ? "dotted" : "striped";
      return caught([&] { *kernel = new Shared(Info{info}); });
    };
  }
  ADD(ComparedWords);
  ADD(LengthsFirst);
  ADD(SortedTable);
  ADD(TwoChoices);
  ADD(InlinedCompare);
  ADD(SparseSwitch);
  ADD(ParallelLists);
  ADD(OnlyOneValue);
  ADD(NegativeKeeps);
  ADD(NegativeMeansUsual);
  ADD(Separated);
  ADD(ByActivation);
  ADD(KeptAsAResult);
  ADD(ExactList);
  ADD(ExactConstant);
  ADD(PaddedList);
  ADD(UncheckedLength);
  ADD(FirstTwo);
  ADD(FallsBack);
  add<Copy>("ReleasedStatus").InferOutputShapeFn = released_status;
  ADD(WindowEdge);
  ADD(ChoiceThenLicence);
  ADD(Checksum);
  ADD(SizedBuffer);
  ADD(MatchingLists);
  ADD(PairOfChoices);
  ADD(OneCondition);
  ADD(WordsAndNumber);
#endif
}
