// Holds the filter's kernels for a GPU. A block is one warp, whose slots lie in shared memory.
#include "warp_filter.h"

namespace kenflow {

struct Filtering : Round {
  u64 shared_slots;  // a shape with more is left to `filter_large_shapes`
};

KENFLOW_INLINE void filter_shapes(const Filtering& round, bool large, u32* slots) {
  WarpFilter filter(round, slots);
  u64 lanes = 0;
  for_each_strip(
      round,
      [&](const LaneProgram& shape) { return large == (shape.slot_count > round.shared_slots); },
      [&](const Strip& strip) { lanes += filter.run(strip); });
  count_in(round.membership->lanes, lanes);
}

}  // namespace kenflow

extern "C" __global__ void __launch_bounds__(32, 1) filter_models(const kenflow::Filtering round) {
  extern __shared__ unsigned slots[];
  kenflow::filter_shapes(round, false, slots);
}

// Takes the shapes that do not fit a block's shared memory, and keeps their slots in global memory.
extern "C" __global__ void __launch_bounds__(32, 1)
    filter_large_shapes(const kenflow::Filtering round) {
  using namespace kenflow;
  u32* scratch = reinterpret_cast<u32*>(round.scratch);
  filter_shapes(round, true, scratch + blockIdx.x * round.scratch_slots * kWarp);
}

// Marks the candidates that have a belief set, and counts the stable models.
extern "C" __global__ void __launch_bounds__(32) tally_models(const kenflow::Round round) {
  using namespace kenflow;
  u64 models = 0;
  const auto tally = [&](const Strip& strip) {
    if (!strip.peers) return;
    const u32 stable = strip.membership(round);
    const Marker marker(round, strip);
    marker.mark(marker.row(0).holds, stable);
    models += count_bits(stable);
  };
  for_each_strip(round, [](const LaneProgram&) { return true; }, tally);
  count_in(round.membership->models, models);
}
