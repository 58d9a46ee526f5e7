// Lets the 32 lanes of a warp share work. Every lane must make each of these calls.
#pragma once

#include "grid.h"

namespace kenflow {

KENFLOW_INLINE u32 lane() { return threadIdx.x % kWarp; }
KENFLOW_INLINE bool in_any_lane(bool vote) { return __any_sync(kAllLanes, vote); }
KENFLOW_INLINE u64 from_lane(u32 other, u64 value) { return __shfl_sync(kAllLanes, value, other); }

// Adds up what the lanes of a warp counted, with one atomic.
KENFLOW_INLINE void count_in(u64& total, u64 own) {
  const u64 sum = warp_sum(own);
  if (lane() == 0 && sum) atomic_add(&total, sum);
}

// The lanes that have something to put out, so that they can put it side by side and in order.
struct Chosen {
  KENFLOW_INLINE explicit Chosen(bool is_chosen) : lanes(__ballot_sync(kAllLanes, is_chosen)) {}

  KENFLOW_INLINE u32 earlier() const { return lanes & ((1u << lane()) - 1); }
  KENFLOW_INLINE u32 rank() const { return __popc(earlier()); }
  KENFLOW_INLINE u32 count() const { return __popc(lanes); }

  const u32 lanes;
};

// The lanes' lists, laid end to end. The warp then takes 32 neighbouring items at a time, whether
// they are one hub's or come from 32 short lists (Merrill, Garland and Grimshaw, PPoPP 2012).
struct Spread {
  u64 begin, end;  // of this lane's list
  u64 total;

  static KENFLOW_INLINE Spread of(u64 length) {
    u64 end = length;
    for (u32 distance = 1; distance < kWarp; distance *= 2) {
      const u64 before = __shfl_up_sync(kAllLanes, end, distance);
      end += before * (lane() >= distance);
    }
    return {end - length, end, from_lane(kWarp - 1, end)};
  }

  // The lane whose list has this item, or the last lane if none has.
  KENFLOW_INLINE u32 owner(u64 item) const {
    u32 found = 0;
    for (u32 step = kWarp / 2; step; step /= 2) {
      found += step * (from_lane(found + step - 1, end) <= item);
    }
    return found;
  }
};

}  // namespace kenflow
