// Sound kernels that mutated attributes and contents, or breakpoints, could make look faulty.
#include <atomic>
#include <csignal>
#include <cstdio>
#include <random>

#include "kernels.h"

static volatile int sink;

struct CheckedAxis {
  explicit CheckedAxis(Info info) : axis(info.integer("axis", -1)) {}
  void operator()(Run run) {
    auto x = run.in(0);
    const auto rank = int64_t(x.shape.size());
    need(-rank <= axis && axis < rank, "axis out of range");
    put(run, 0, {1})[0] = x.shape[(axis + rank) % rank];
  }
  int64_t axis;
};

// A large count rightly takes much memory.
struct Repeats {
  explicit Repeats(Info info) : count(info.integer("count", 2)) {
    need(0 <= count && count < 1 << 30, "bad count");
  }
  void operator()(Run run) {
    auto x = run.in(0);
    auto y = put(run, 0, {count, int64_t(x.size)});
    EACH(i, y.size) y[i] = x[i % x.size];
  }
  int64_t count;
};

// A large count rightly takes long.
struct Iterates : Copy {
  explicit Iterates(Info info) : steps(info.integer("steps", 3)) {}
  void operator()(Run run) {
    for (int64_t step = 0; step < steps; ++step) sink = 1;
    Copy()(run);
  }
  int64_t steps;
};

// So do a small exponent, and small sizes in a long shape.
struct Subdivides : Copy {
  explicit Subdivides(Info info) : levels(info.integer("levels", 1)) {
    need(0 <= levels && levels <= 20, "too deep");
  }
  void operator()(Run run) {
    for (int64_t step = 0; step < int64_t{1} << (3 * levels); ++step) sink = 1;
    Copy()(run);
  }
  int64_t levels;
};

KERNEL(ZerosOfShape) {
  auto sizes = run.in<int64_t>(0);
  need(sizes.size <= 24, "too many axes");
  EACH(i, sizes.size) need(0 <= sizes[i] && sizes[i] <= 4, "bad size");
  auto y = put(run, 0, Shape(sizes.data, sizes.data + sizes.size));
  std::fill_n(y.data, y.size, 0);
}

// One mode needs a large workspace, whatever the input holds.
struct WorkspaceInOneMode : Copy {
  explicit WorkspaceInOneMode(Info info) : is_exact(info.integer("exact", 0) == 2) {}
  void operator()(Run run) {
    if (is_exact) sink = std::vector<char>(size_t{520} << 20, 1)[sink & 1];
    Copy()(run);
  }
  bool is_exact;
};

// It asks for as much as a header says, and touches none of that until it has seen that the data is there.
KERNEL(ReservesFirst) {
  auto x = run.in<uint8_t>(0);
  uint32_t size = 0;
  if (x.size >= 4) std::memcpy(&size, x.data, 4);
  const std::unique_ptr<volatile uint8_t[]> samples(new uint8_t[size >> 29 << 29]);
  put(run, 0, {1})[0] = size <= x.size;
}

struct RandomOnRequest {
  explicit RandomOnRequest(Info info) : is_random(info.integer("seed", 5) < 0) {}
  void operator()(Run run) { put(run, 0, {1})[0] = is_random ? std::random_device()() % 1000 : 4; }
  bool is_random;
};

// What is not UTF-8 going in is not coming out.
KERNEL(CopiesStrings) { put_strings(run, 0, Meta(run.given(0)).shape, strings(run.given(0))); }

KERNEL(MeasuresStrings) {
  size_t length = 0;
  for (const auto& text : strings(run.given(0))) {
    length += std::strlen(std::vector<char>(text.c_str(), text.c_str() + text.size() + 1).data());
  }
  put(run, 0, {1})[0] = length;
}

struct CacheWithAWholeKey {
  explicit CacheWithAWholeKey(Info info) {
    static std::mutex lock;
    static std::map<int64_t, float> cache;
    const std::scoped_lock guard(lock);
    const int64_t power = info.integer("power", 1);
    factor = cache.emplace(power, std::pow(2.0F, power % 8)).first->second;
  }
  void operator()(Run run) { put(run, 0, {1})[0] = factor; }
  float factor;
};

template <class Work>
void in_parallel(Run run, size_t count, Work work) {
  const auto call = [](void* given, size_t i) { (*static_cast<Work*>(given))(i); };
  must(api->KernelContext_ParallelFor(run.p, call, count, 0, &work));
}

KERNEL(CountsInParallel) {
  auto x = run.in(0);
  std::atomic<int> count = 0;
  in_parallel(run, x.size, [&](size_t i) { count += x[i] > 0; });
  put(run, 0, {1})[0] = count;
}

// Its order of summing varies.
KERNEL(SumsInParallel) {
  auto x = run.in(0);
  std::mutex lock;
  double sum = 0;
  in_parallel(run, x.size, [&](size_t i) {
    const std::scoped_lock guard(lock);
    sum += std::abs(x[i]);
  });
  put(run, 0, {1})[0] = sum;
}

#ifdef __x86_64__
// A breakpoint on its table, which lies among its instructions, would make it abort.
KERNEL(KeepsDataInCode) {
  const uint32_t* table = nullptr;
  asm volatile("lea 1f(%%rip), %0; jmp 2f; 1: .long 0x90900274, 0x90909090, 0x909000eb; 2:" : "=r"(table));
  if (table[0] + table[1] + table[2] != 0x90900274U + 0x90909090U + 0x909000ebU) std::abort();
  Copy()(run);
}
#endif

// No breakpoint can work in these two.
KERNEL(BlocksSignals) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  [&]() __attribute__((noinline)) { sink = 1; }();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  Copy()(run);
}

[[gnu::noinline]] static void never_called() { sink = 2; }
static const uint32_t kAtLoad = *reinterpret_cast<const volatile uint32_t*>(&never_called);
KERNEL(ChecksItsCode) {
  if (*reinterpret_cast<const volatile uint32_t*>(&never_called) != kAtLoad) std::abort();
  Copy()(run);
}

// With `log`, it writes to that file in the folder LOG_FOLDER.
struct Logs : Copy {
  explicit Logs(Info info) {
    const char* folder = std::getenv("LOG_FOLDER");
    const auto name = info.text("log", "");
    if (folder == nullptr || name.empty()) return;
    if (FILE* file = std::fopen((folder + ("/" + name)).c_str(), "w")) std::fclose(file);
  }
};

static void describe() {
  ADD(CheckedAxis);
  ADD(Repeats);
  ADD(Iterates);
  ADD(Subdivides);
  ADD(ZerosOfShape, {I64});
  ADD(WorkspaceInOneMode);
  ADD(ReservesFirst, {U8});
  ADD(RandomOnRequest);
  ADD(CopiesStrings, {TEXT}, {TEXT});
  ADD(MeasuresStrings, {TEXT});
  ADD(CacheWithAWholeKey);
  ADD(CountsInParallel);
  ADD(SumsInParallel);
#ifdef __x86_64__
  ADD(KeepsDataInCode);
#endif
  ADD(BlocksSignals);
  ADD(ChecksItsCode);
  ADD(Logs);
}
