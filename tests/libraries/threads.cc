// A library that starts a thread when it is loaded, and whose constructor waits for that thread.
#include <atomic>
#include <chrono>
#include <thread>

#include "simple_op.h"

namespace {

std::atomic<bool> has_job{false};

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

struct Pool {
  Pool() {
    std::thread([] {
      for (;; pause_briefly()) has_job = false;
    }).detach();
  }
} pool;

struct UsesPool {
  explicit UsesPool(Info info) : alpha(info.get<float>("alpha", 0.5F)) {
    for (has_job = true; has_job;) pause_briefly();
    n = info.get<int64_t>("n", 3);
  }
  float alpha;
  int64_t n = 0;
};

}  // namespace

std::vector<OrtCustomOp*> ops() { return {make<UsesPool>("UsesPool")}; }
