// A library that starts a thread when it is loaded, and whose constructor waits for that thread.
#include <atomic>
#include <chrono>
#include <thread>

#include "simple_op.h"

namespace {

std::atomic<bool> has_job{false};

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

#ifdef _OPENMP
struct Pool {
  Pool() { work(); }
  static void work() {
#pragma omp parallel num_threads(2)
    has_job = false;
  }
} pool;
#else
struct Pool {
  static void work() {
    for (has_job = true; has_job;) pause_briefly();
  }
  Pool() {
    std::thread([] {
      for (;; pause_briefly()) has_job = false;
    }).detach();
  }
} pool;
#endif

struct UsesPool {
  explicit UsesPool(Info info) : alpha(info.get<float>("alpha", 0.5F)) {
    Pool::work();
    n = info.get<int64_t>("n", 3);
  }
  float alpha;
  int64_t n = 0;
};

}  // namespace

std::vector<OrtCustomOp*> ops() { return {make<UsesPool>("UsesPool")}; }
