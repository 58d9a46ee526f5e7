// Finds out which SIMD instruction sets this processor has, so that one build runs on any.
#pragma once

#include "portable.h"

// Between these two, every function is compiled for more than the baseline instructions.
#define KENFLOW_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define KENFLOW_BEGIN_TARGET(features) \
  KENFLOW_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define KENFLOW_END_TARGET KENFLOW_PRAGMA(clang attribute pop)
#else
#define KENFLOW_BEGIN_TARGET(features) \
  KENFLOW_PRAGMA(GCC push_options) KENFLOW_PRAGMA(GCC target(features))
#define KENFLOW_END_TARGET KENFLOW_PRAGMA(GCC pop_options)
#endif

namespace kenflow {

// In the order of INSTRUCTION_SETS in host.py.
enum InstructionSet : u64 { kPlain, kNeon, kAvx2, kAvx512 };

// What a launch reports of itself.
struct Execution {
  u64 instruction_set, threads;
};

inline bool is_supported(u64 instruction_set) {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (instruction_set == kAvx2) return avx2;
  if (instruction_set == kAvx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  }
#elif defined(__aarch64__)
  if (instruction_set == kNeon) return true;
#endif
  return instruction_set == kPlain;
}

}  // namespace kenflow
