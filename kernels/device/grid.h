// Gives every CUDA source its thread numbers, reductions over a warp, and `report_architecture`.
#pragma once

#include "portable.h"

namespace kenflow {

KENFLOW_INLINE u64 thread_index() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
KENFLOW_INLINE u64 thread_count() { return u64(gridDim.x) * blockDim.x; }

[[maybe_unused]] constexpr u32 kWarp = 32;
[[maybe_unused]] constexpr u32 kAllLanes = 0xffffffff;

// Over the lanes of a warp that are a multiple of `stride` apart. Each gets the same bits.
template <class Number>
KENFLOW_INLINE Number warp_sum(Number value, u32 stride = 1) {
  for (u32 distance = kWarp / 2; distance >= stride; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

KENFLOW_INLINE u32 warp_or(u32 bits) {
  for (u32 distance = kWarp / 2; distance; distance /= 2) {
    bits |= __shfl_xor_sync(kAllLanes, bits, distance);
  }
  return bits;
}

}  // namespace kenflow

// Run once per module. Only code that a GPU executes can report an architecture, so this, and not
// the launcher's word, is what puts `device` in a trace.
extern "C" __global__ void report_architecture(kenflow::u64* architecture) {
#ifdef __CUDA_ARCH__
  *architecture = __CUDA_ARCH__;
#else
  *architecture = 0;
#endif
}
