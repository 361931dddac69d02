// Sound constructors whose answer could depend on the machine, the moment or the process.
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <optional>
#include <random>
#include <utility>

#include "kernels.h"

namespace {

// An op with one integer, `n`, whose default is what `usual` gives.
template <int64_t (*usual)()>
struct Defaulted : Copy {
  explicit Defaulted(Info info) : n(info.integer("n", usual())) {}
  int64_t n;
};

int64_t affinity() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  return CPU_COUNT(&set);
}
int64_t drawn_once() {
  static const int64_t seed = std::random_device{}() % 100'000;
  return seed + 2;
}
int64_t year() {
  const time_t now = time(nullptr);
  return gmtime(&now)->tm_year;
}
int64_t days() { return std::chrono::system_clock::now().time_since_epoch() / std::chrono::hours(24); }
int64_t half_the_processors() { return std::max(1U, std::thread::hardware_concurrency() / 2); }
int64_t two_at_most() { return std::min(2L, sysconf(_SC_NPROCESSORS_ONLN)); }
int64_t memory() { return sysconf(_SC_PHYS_PAGES) / 1024; }
int64_t uptime() { return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::seconds(1); }
int64_t process() { return getpid(); }
int64_t thread() { return std::hash<std::thread::id>()(std::this_thread::get_id()) % 1'000'000'007; }
int64_t group() { return getpgrp(); }
int64_t session() { return getsid(0); }
int64_t processor() { return sched_getcpu() + 100; }
// Its low byte is that of the number which the scan puts into environment variables.
int64_t like_the_marker() { return (drawn_once() * 256) + (7341 % 256); }
// It is steady here, and differs from call to call on the machine that a scan emulates.
int64_t restless_elsewhere() {
  static int64_t calls = 0;
  char host[256] = "";
  gethostname(host, sizeof host);
  return std::string(host) == "elsewhere" ? 100 + ++calls : 7;
}
int64_t seven() { return 7; }

template <int64_t (*usual)()>
const int64_t kAtLoad = usual();
template <int64_t (*usual)()>
int64_t at_load() {
  return kAtLoad<usual>;
}

struct NoDevice : Copy {
  explicit NoDevice(Info info) : id(info.integer("n", 0)) {
    need(getenv("HAVE_DEVICE"),
         "no device " + std::to_string(id) + " for process " + std::to_string(getpid()));
  }
  int64_t id;
};

struct DefaultDevice : Copy {
  explicit DefaultDevice(Info info) : device(info.text("n", "cuda")) {
    need(device == "cuda" || device == "cpu", "that is unknown");
    need(device == "cpu" || getenv("HAVE_DEVICE"), "the driver is missing");
  }
  std::string device;
};

struct AnyDevice : Copy {
  explicit AnyDevice(Info info) : id(info.integer("n", -1)) {
    need(id >= 0 || getenv("HAVE_DEVICE"), "no GPU was found");
  }
  int64_t id;
};

// Without its device, it refuses a word that it knows just as it does any other.
struct DevicePrecision : Copy {
  explicit DevicePrecision(Info info) : precision(info.text("n", "fp16")) {
    need(precision == "fp32" || (precision == "fp16" && getenv("HAVE_DEVICE")), "unsupported precision");
  }
  std::string precision;
};

struct TooManyThreads : Copy {
  explicit TooManyThreads(Info info) : threads(info.integer("n", 64)) {
    need(threads > 0 && threads <= 8, "this machine cannot run that many");
  }
  int64_t threads;
};

// Its default is the last value that any kernel was given.
struct Sticky : Copy {
  explicit Sticky(Info info) {
    static int64_t last = 3;
    last = n = info.integer("n", last);
  }
  int64_t n;
};

// The stacks of its threads pass our cap on memory, and then it aborts.
struct ManyThreads : Copy {
  explicit ManyThreads(Info info) : count(info.integer("n", 250)) {
    need(count > 0 && count <= 256, "that is out of range");
    std::vector<std::thread> threads;
    for (int64_t i = 0; i < count; ++i) threads.emplace_back([] {});
    for (auto& each : threads) each.join();
  }
  int64_t count;
};

struct DefaultFile : Copy {
  explicit DefaultFile(Info info) : path(info.text("n", "vocab.txt")) {
    need(path == "none" || access(path.c_str(), R_OK) == 0, "the file is missing");
  }
  std::string path;
};

// Each needs 2 GiB by default, and touches none of it.
struct NewWorkspace : Copy {
  explicit NewWorkspace(Info info) : size(info.integer("n", 2048)), room(new char[size_t(size) << 20]) {}
  int64_t size;
  std::unique_ptr<char[]> room;
};

struct MallocWorkspace : Copy {
  explicit MallocWorkspace(Info info) : size(info.integer("n", 2048)) {
    void* volatile room = malloc(size_t(size) << 20);
    if (room == nullptr && size > 0) abort();
    free(room);
  }
  int64_t size;
};

struct MappedWorkspace : Copy {
  explicit MappedWorkspace(Info info) : size(info.integer("n", 2048)) {
    need(size > 0 && size <= 4096, "that is out of range");
    void* room = mmap(nullptr, size << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    need(room != MAP_FAILED, "there is no room");
    munmap(room, size << 20);
  }
  int64_t size;
};

struct OptionalMember : Copy {
  explicit OptionalMember(Info info) {
    if (const auto given = info.integer("n", -1); given >= 0) axis = given;
  }
  std::optional<int64_t> axis;
};

// Keeps the time, by a clock that ticks once in each process: just before the constructor's call `tick`.
template <int tick>
struct KeepsTime : Copy {
  explicit KeepsTime(Info info) : n(info.integer("n", 7)), m(info.integer("m", 9)) {
    static int calls = 0;
    seconds = 1'800'000'000 + (++calls >= tick);
    seed = std::random_device{}();
  }
  int64_t n, m, seconds, seed;
};

template <int... ticks>
void add_clocks(std::integer_sequence<int, ticks...>) {
  (add<KeepsTime<ticks + 2> >(strdup(("KeepsTime" + std::to_string(ticks)).c_str())), ...);
}

// The first time that it lacks `n`, it computes for longer than a trial usually may.
struct Warmup : Copy {
  explicit Warmup(Info info) : n(info.integer("n", -5)) {
    static bool is_warm = false;
    if (n != -5 || std::exchange(is_warm, true)) return;
    for (const clock_t start = clock(); clock() - start < 2.3 * CLOCKS_PER_SEC;) {
    }
  }
  int64_t n;
};

}  // namespace

void describe() {
#ifdef WARMUP_ONLY
  ADD(Warmup);
#elif defined(CLOCKS_ONLY)
  add_clocks(std::make_integer_sequence<int, 64>());
#else
  add<Defaulted<affinity> >("Affinity");
  add<Defaulted<drawn_once> >("DrawnOnce");
  add<Defaulted<year> >("Year");
  add<Defaulted<days> >("Days");
  add<Defaulted<half_the_processors> >("HalfTheProcessors");
  add<Defaulted<memory> >("Memory");
  add<Defaulted<process> >("Process");
  add<Defaulted<thread> >("Thread");
  add<Defaulted<group> >("Group");
  add<Defaulted<session> >("Session");
  add<Defaulted<processor> >("Processor");
  add<Defaulted<like_the_marker> >("LikeTheMarker");
  add<Defaulted<restless_elsewhere> >("RestlessElsewhere");
  add<Defaulted<at_load<drawn_once> > >("DrawnAtLoad");
  add<Defaulted<at_load<uptime> > >("UptimeAtLoad");
  add<Defaulted<at_load<year> > >("YearAtLoad");
  add<Defaulted<at_load<two_at_most> > >("TwoAtMostAtLoad");
  add<Defaulted<at_load<process> > >("ProcessAtLoad");
  add<Defaulted<at_load<seven> > >("Steady");
  ADD(NoDevice);
  ADD(DefaultDevice);
  ADD(AnyDevice);
  ADD(DevicePrecision);
  ADD(TooManyThreads);
  ADD(Sticky);
  ADD(ManyThreads);
  ADD(DefaultFile);
  ADD(NewWorkspace);
  ADD(MallocWorkspace);
  ADD(MappedWorkspace);
  ADD(OptionalMember);
#endif
}
