// A loop that a compiler vectorises, to link into a library with the flags under test.
#include <math.h>

#ifdef CHOOSES
__attribute__((target_clones("avx512f", "default")))
#endif
void square(const float* x, float* y, int size) {
  for (int i = 0; i < size; ++i) y[i] = x[i] * x[i] + 1;
}

#ifdef CALLS_POW
double power(double x) { return pow(x, x); }
#endif

void* RegisterCustomOps(void) { return 0; }
