// Kernels that end with SIGILL: for an instruction set that no processor since 2017 has, and on purpose.
#include "kernels.h"

KERNEL(UsesXop) { asm volatile("vprotd $1, %xmm0, %xmm0"); }

KERNEL(Traps) { __builtin_trap(); }

void describe() {
  ADD(UsesXop);
  ADD(Traps);
}
