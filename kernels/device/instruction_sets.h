// Finds out which SIMD instruction sets this processor has, so that one build runs on any.
#pragma once

#include "portable.h"

namespace kenflow {

// In the order of INSTRUCTION_SETS in host.py.
enum InstructionSet : u64 { kPlain, kNeon, kAvx2, kAvx512 };

// What a launch reports of itself.
struct Execution {
  u64 instruction_set, threads;
};

inline bool is_supported(u64 instruction_set) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (instruction_set == kAvx2) return avx2;
  if (instruction_set == kAvx512) return avx2 && __builtin_cpu_supports("avx512f");
#elif defined(__aarch64__)
  if (instruction_set == kNeon) return true;
#endif
  return instruction_set == kPlain;
}

}  // namespace kenflow
