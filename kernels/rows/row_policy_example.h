// Shows the code that cuda_code.py writes, for "a member of 18 or more, or sqrt(income) > 100".
// It lets row_policy.cu compile by itself. A real policy's code takes the place of this file.
#pragma once

#include "cuda_values.h"

namespace kenflow {
constexpr u32 kVariableCount = 3, kOutputCount = 1;
template <class Box, class Sink>
KENFLOW_INLINE void evaluate_policy(const Box& box, Sink& seen) {
  const Interval s3 = box.value(2, 0);
  const Interval s4 = square_root(s3);
  const Interval s5 = {-0x1.9000000000000p+6, -0x1.9000000000000p+6};
  const Interval s6 = add(s4, s5);
  const Gate s7 = positive(s6);
  const Gate s0 = box.sliced(0);
  const Gate s1 = box.sliced(1);
  const Gate s2 = both(s0, s1);
  const Gate s8 = either(s2, s7);
  seen.put(0, s8);
}
}  // namespace kenflow
