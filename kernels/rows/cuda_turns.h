// Chooses the boxes of each turn that a warp takes on a row: first witnesses, then every filling.
// All 32 threads take the same branches here, and each writes only its own choices.
#pragma once

#include "cuda_narrowing.h"

namespace kenflow {

// Narrows every blank to a point. The points do not depend on the row, so neither does a verdict on
// where a batch ends. Thresholds are soonest crossed at the ends of a range, and a long conjunction
// holds only where nearly all blanks lean one way. So most threads lean, or keep to the ends.
template <class Boxes>
KENFLOW_INLINE void choose_witnesses(Boxes& boxes, u32 turn) {
  const bool is_corner = turn == 0 && lane() < 2, leans_up = lane() & 1;
  const bool leans = lane() & 2, keeps_to_ends = lane() & 4 || is_corner;
  for (u32 slot = 0; slot < boxes.blanks(); ++slot) {
    const u64 random = scrambled((u64(turn) * 64 + slot) * kWarp + lane() + 1);
    const u64 more = scrambled(random);
    u32 upper = u32(random);
    if (leans) upper &= u32(more) & (lane() & 8 ? u32(more >> 32) : ~0u);
    if (is_corner) upper = 0;
    if (leans_up) upper = ~upper;
    const RowColumn& blank = boxes.column(slot);
    if (blank.is_sliced) {
      boxes.slice(slot, upper);
    } else if (keeps_to_ends) {
      boxes.narrow(slot, upper & 1 ? blank.point_count - 1 : 0);
    } else {
      boxes.narrow(slot, (random >> 32) * blank.point_count >> 32);
    }
  }
}

// Goes through every filling of the listed blanks. The others keep their whole range.
//
// The *inner* blanks take all their points in each turn: five sliced ones across the bits of a
// word, and as many more as fit across the 32 threads. The *outer* ones are a depth-first search,
// in which those not yet reached keep their whole range. So a box that decides the policy is not
// entered.
class Fillings {
 public:
  template <class Boxes>
  KENFLOW_INLINE explicit Fillings(const Boxes& boxes) {
    u32 bits = 0, most_points = kWarp, threads = 1;
    for (u32 slot = 0; slot < boxes.blanks(); ++slot) {
      const RowColumn& blank = boxes.column(slot);
      if (!blank.is_listed) continue;
      listed_ |= 1ull << slot;
      if (blank.is_sliced && bits < 5) across_bits_ |= 1ull << slot, ++bits;
      if (blank.point_count > most_points) wide_ = 1ull << slot, most_points = blank.point_count;
    }
    for (Slots rest = wide_ ? 0 : listed_ & ~across_bits_; rest; rest &= rest - 1) {
      const u32 points = boxes.column(lowest_bit(rest)).point_count;
      if (threads * points <= kWarp) across_threads_ |= rest & -rest, threads *= points;
    }
  }

  KENFLOW_INLINE Slots listed() const { return listed_; }
  KENFLOW_INLINE Slots outer() const { return listed_ & ~across_bits_ & ~across_threads_; }

  template <class Boxes>
  KENFLOW_INLINE void begin(Boxes& boxes) const {
    u32 bit = 0, digits = lane();
    for (u32 slot = 0; slot < boxes.blanks(); ++slot) {
      if (across_bits_ >> slot & 1) {
        boxes.slice(slot, u32(counting_pattern(bit++, 0)));
      } else if (across_threads_ >> slot & 1) {
        const u32 points = boxes.column(slot).point_count;
        boxes.narrow(slot, digits % points);
        digits /= points;
      } else {
        boxes.widen(slot);
      }
    }
  }

  // Narrows one more blank, and returns false if there is none.
  template <class Boxes>
  KENFLOW_INLINE bool deepen(Boxes& boxes) {
    const Slots rest = outer() & ~reached_;
    if (!rest) return false;
    reached_ |= rest & -rest;
    boxes.narrow(lowest_bit(rest), rest & -rest & wide_ ? lane() : 0);
    return true;
  }

  // Leaves these boxes for the next, and returns false if they were the last.
  template <class Boxes>
  KENFLOW_INLINE bool advance(Boxes& boxes) {
    while (reached_) {
      const u32 slot = 63 - __clzll(reached_);
      const bool is_wide = wide_ >> slot & 1;
      const u32 next = boxes.point(slot) + (is_wide ? kWarp : 1);
      if (next - (is_wide ? lane() : 0) < boxes.column(slot).point_count) {
        boxes.narrow(slot, next);
        return true;
      }
      boxes.widen(slot);
      reached_ ^= 1ull << slot;
    }
    return false;
  }

 private:
  Slots listed_ = 0, across_bits_ = 0, across_threads_ = 0, reached_ = 0;
  Slots wide_ = 0;  // an outer blank with more points than threads, which takes 32 in each turn
};

}  // namespace kenflow
