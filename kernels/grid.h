// What every CUDA source starts with.
#ifndef KENFLOW_GRID_H
#define KENFLOW_GRID_H

#include "portable.h"

namespace kenflow {

KENFLOW_INLINE u64 thread_index() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
KENFLOW_INLINE u64 thread_count() { return u64(gridDim.x) * blockDim.x; }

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

#endif
