// Runs scan.h on a GPU, so that a tensor which lies there is checked without a copy.
#include "../device/grid.h"
#include "scan.h"

extern "C" __global__ void find_bad_value(const kenflow::Scan scan) {
  using namespace kenflow;
  u64 first = ~0ull;
  // No early exit, so that several loads are in flight.
#pragma unroll 4
  for (u64 index = thread_index(); index < scan.count; index += thread_count()) {
    if (is_bad(scan, index)) first = lesser(first, index);
  }
  if (first != ~0ull) atomic_min(scan.first_bad, first);
}
