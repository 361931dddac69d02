// Ops for comparing two builds. With -DCHANGED, some change as their comments say.
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "simple_op.h"

namespace {

#ifdef CHANGED
constexpr bool kChanged = true;
#else
constexpr bool kChanged = false;
#endif

void check(bool holds, const std::string& message) {
  if (!holds) throw std::runtime_error(message);
}

bool has_device() { return std::getenv("TEST_NO_DEVICE") == nullptr; }

// An optimiser leaves no string "lp" in the binary.
struct InlinedCompare {
  explicit InlinedCompare(Info info) {
    if (std::strcmp(info.get<std::string>("norm", "l2").c_str(), "lp") == 0) p = info.get<float>("p", 3);
  }
  float p = 2;
};

// Refuses "max".
struct Choices {
  explicit Choices(Info info) : mode(info.get<std::string>("mode", "sum")) {
    check(mode == "sum" || mode == "mean" || (!kChanged && mode == "max"), "no " + mode + "; try maximum");
  }
  std::string mode;
};

// No longer reads `t`, and needs `radius` for a disc.
struct Branches {
  explicit Branches(Info info) {
    const auto kind = info.get<std::string>("kind", "plain");
    check(kind == "plain" || kind == "smooth" || kind == "disc", "kind must be plain, smooth or disc");
    if (kind == "smooth" && !kChanged) t = info.get<float>("t", 0.5F);
    if (kind == "disc") radius = kChanged ? info.need<int64_t>("radius") : info.get<int64_t>("radius", 5);
  }
  float t = 0;
  int64_t radius = 0;
};

// The double overload gets another default for `eps`, needs `axis`, and no longer reads `bias`.
template <bool kIsDouble>
struct Overloaded {
  static constexpr bool kDiffers = kIsDouble && kChanged;
  explicit Overloaded(Info info)
      : eps(info.get<float>("eps", kDiffers ? 0.125F : 0.25F)),
        axis(kDiffers ? info.need<int64_t>("axis") : info.get<int64_t>("axis", -1)),
        bias(kDiffers ? 0 : info.get<int64_t>("bias", 7)) {}
  float eps;
  int64_t axis, bias;
};

// `alpha` is renamed.
struct Renamed {
  explicit Renamed(Info info) : value(info.need<float>(kChanged ? "scale" : "alpha")) {}
  float value;
};

// Needs a `key` that no search can make up.
struct Locked {
  explicit Locked(Info info) {
    if (kChanged) check(std::hash<std::string>()(info.need<std::string>("key")) == 1, "wrong key");
  }
};

// The default of `token` shows only with a vocabulary that holds it.
struct Token {
  explicit Token(Info info)
      : place(("\n" + info.need<std::string>("vocabulary") + "\n")
                  .find("\n" + info.get<std::string>("token", "[SEP]") + "\n")) {}
  size_t place;
};

struct Flag {
  explicit Flag(Info info) : on(info.get<int64_t>("on", 3) != 0) {}
  bool on;
};

// The type of `limit` follows `unit`.
struct Typed {
  explicit Typed(Info info) {
    const auto unit = info.get<std::string>("unit", "none");
    check(unit == "none" || unit == "count" || unit == "share", "unit must be none, count or share");
    if (unit == "count") count = info.get<int64_t>("limit", 8);
    if (unit == "share") share = info.get<float>("limit", 0.5F);
  }
  int64_t count = 0;
  float share = 0;
};

// Refuses "max" in words of its own.
struct Retired {
  explicit Retired(Info info) : mode(info.get<std::string>("mode", "sum")) {
    check(!kChanged || mode != "max", "max is no longer supported");
    check(mode == "sum" || mode == "max", "unknown mode");
  }
  std::string mode;
};

// Its default becomes empty.
struct Emptied {
  explicit Emptied(Info info) : prefix(info.get<std::string>("prefix", kChanged ? "" : "##")) {}
  std::string prefix;
};

// Needs `width`, and does not say so.
struct Taciturn {
  explicit Taciturn(Info info) : width(info.get<int64_t>("width", kChanged ? 0 : 16)) {
    check(width > 0, "cannot build the table");
  }
  int64_t width;
};

// The remaining ops depend on the machine.
struct Device {
  explicit Device(Info info) : id(info.get<int64_t>("device_id", 0)) {
    check(has_device(), "no device " + std::to_string(id));
  }
  int64_t id;
};

struct DeviceOrCpu {
  explicit DeviceOrCpu(Info info) : id(info.get<int64_t>("device_id", 0)) {
    check(id < 0 || has_device(), "no device for device_id " + std::to_string(id));
  }
  int64_t id;
};

struct Backend {
  explicit Backend(Info info) : name(info.get<std::string>("backend", "cpu")) {
    check(name == "cpu" || name == "cuda" || name == "simd", "backend must be cpu, cuda or simd");
    if (name != "cuda") return;
    check(has_device(), "no driver");
    streams = info.get<int64_t>("streams", 2);
  }
  std::string name;
  int64_t streams = 0;
};

struct Fallback {
  explicit Fallback(Info info) : priority(has_device() ? info.get<int64_t>("priority", 4) : 0) {}
  int64_t priority;
};

struct CurrentDevice {
  explicit CurrentDevice(Info info) : id(info.get<int64_t>("device_id", -1)) {
    check(id >= 0 || has_device(), "invalid device ordinal");
    if (id < 0) id = 0;
  }
  int64_t id;
};

// Without a device it has another default, and no use for `eps`, which other ops read too.
struct Adaptive {
  explicit Adaptive(Info info) : name(info.get<std::string>("backend", has_device() ? "cuda" : "cpu")) {
    if (has_device()) eps = info.get<float>("eps", 0.5F);
  }
  std::string name;
  float eps = 0;
};

// A scan tries values such as 1 for each variable, and would wait for the hang if one of those caused it.
bool is_busy() {
  const char* value = std::getenv("TEST_BUSY");
#ifdef BUSY_WITH_ANY_VALUE
  return value != nullptr;
#else
  return value != nullptr && std::strcmp(value, "for ever") == 0;
#endif
}

struct Slow {
  explicit Slow(Info info) : rounds(info.get<int64_t>("rounds", 100)) {
    if (rounds == 100 && is_busy()) pause();
  }
  int64_t rounds;
};

}  // namespace

std::vector<OrtCustomOp*> ops() {
  return {make<InlinedCompare>("InlinedCompare"),
          make<Choices>("Choices"),
          make<Branches>("Branches"),
          make<Overloaded<false>>("Overloaded"),
          make<Overloaded<true>>("Overloaded", ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE),
          make<Renamed>("Renamed"),
          make<Locked>("Locked"),
          make<Token>("Token"),
          make<Flag>("Flag"),
          make<Typed>("Typed"),
          make<Retired>("Retired"),
          make<Emptied>("Emptied"),
          make<Taciturn>("Taciturn"),
          make<CurrentDevice>("CurrentDevice"),
          make<Adaptive>("Adaptive"),
          make<Device>("Device"),
          make<DeviceOrCpu>("DeviceOrCpu"),
          make<Backend>("Backend"),
          make<Fallback>("Fallback"),
          make<Slow>("Slow")};
}
