// Keeps track of how a policy's outputs came out in the boxes that a warp tried for one row.
#pragma once

#include "cuda_batch.h"

namespace kenflow {

// A set of the policy's outputs. Every index is known at compile time, so it stays in registers.
template <u32 kOutputCount>
struct OutputSet {
  static constexpr u32 kWords = kOutputCount ? (kOutputCount + 31) / 32 : 1;
  u32 words[kWords] = {};

  template <class Make>
  KENFLOW_INLINE static OutputSet of(Make word_at) {
    OutputSet made;
#pragma unroll
    for (u32 at = 0; at < kWords; ++at) made.words[at] = word_at(at);
    return made;
  }
  KENFLOW_INLINE OutputSet operator|(const OutputSet& other) const {
    return of([&](u32 at) { return words[at] | other.words[at]; });
  }
  KENFLOW_INLINE OutputSet operator&(const OutputSet& other) const {
    return of([&](u32 at) { return words[at] & other.words[at]; });
  }
  KENFLOW_INLINE OutputSet without(const OutputSet& other) const {
    return of([&](u32 at) { return words[at] & ~other.words[at]; });
  }
  KENFLOW_INLINE OutputSet in_any_lane() const {
    return of([&](u32 at) { return warp_or(words[at]); });
  }
  KENFLOW_INLINE bool any() const { return size(); }
  KENFLOW_INLINE u32 size() const {
    u32 all = 0;
#pragma unroll
    for (u32 at = 0; at < kWords; ++at) all += count_bits(words[at]);
    return all;
  }
};

// The outputs that surely held in some box of a turn, surely failed in some, and were open in some.
template <u32 kOutputCount>
struct Outcomes {
  OutputSet<kOutputCount> held, failed, open;

  KENFLOW_INLINE void put(u32 line, Gate gate) {
    if (line + 1 > kOutputCount) return;
    held.words[line / 32] |= u32(gate.may_fail != ~0u) << line % 32;
    failed.words[line / 32] |= u32(gate.may_hold != ~0u) << line % 32;
    open.words[line / 32] |= u32((gate.may_hold & gate.may_fail) != 0) << line % 32;
  }
};

}  // namespace kenflow
