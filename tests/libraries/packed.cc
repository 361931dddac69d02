// Kernels on values of four bits, two to a byte.
#include "kernels.h"

enum { INT4 = 22 };

static volatile int sink;

template <int extra>
struct SumsInt4 {
  explicit SumsInt4(Info) {}
  void operator()(Run run) {
    auto x = run.in<uint8_t>(0);
    int sum = 0;
    EACH(i, (x.size + 1) / 2) sum += x[i] & 15;
    if (extra && x.size) sink = static_cast<volatile uint8_t*>(x.data)[(x.size + 1) / 2];
    run.out(0, {})[0] = sum;
  }
};

static void describe() {
  add<SumsInt4<1>>("Int4Overreads", {INT4});
  add<SumsInt4<0>>("SoundInt4", {INT4});
}
