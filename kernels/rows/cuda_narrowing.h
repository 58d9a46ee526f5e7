// Defines the boxes that a warp tries for one row: each of its threads narrows the row's blanks in
// its own way, and has 32 boxes, which differ only in the sliced variables.
#pragma once

#include "cuda_batch.h"

namespace kenflow {

// What a variable is in one thread's boxes. For a sliced variable the two words are the gate of its
// one test. For any other they are its ranks, and the number of its point or else `kWholeRange`.
struct alignas(8) Choice {
  u32 first, second;
};

[[maybe_unused]] constexpr u32 kWholeRange = ~0u;

// A set of a row's blanks, by their slots. Blanks past the last slot keep their whole range.
using Slots = u64;

template <u32 kVariableCount>
class Narrowing {
 public:
  static constexpr u32 kRoom = kVariableCount ? kVariableCount : 1;
  static constexpr u32 kSlots = kRoom < 64 ? kRoom : 64;
  static constexpr u8 kNoSlot = 255;

  // It lies in shared memory, and holds only the policy's inputs. Every step is in a register.
  struct Memory {
    Choice choices[kSlots][kWarp];
    Ranks ranks[kRoom];
    u16 variables[kSlots];
    u8 slots[kRoom];
  };

  // Reads a row's ranks, and gives a slot to each blank that has points. The block is one warp.
  KENFLOW_INLINE Narrowing(const RowBatch& batch, Memory& memory, u64 row)
      : batch_(batch), memory_(memory), row_(row) {
    u32 taken = 0;
    __syncthreads();
    for (u32 first = 0; first < kRoom; first += kWarp) {
      const u32 variable = first + lane();
      const bool exists = variable + 1 <= kVariableCount;
      const Ranks ranks = exists ? batch.ranks[variable * batch.rows + row] : Ranks{0};
      const bool wants_slot = ranks.is_open() && batch.column(variable).point_count;
      const u32 wanting = __ballot_sync(kAllLanes, wants_slot);
      const u32 slot = taken + count_bits(wanting & low_bits(lane()));
      const bool has_slot = wants_slot && slot < kSlots;
      if (has_slot) memory.variables[slot] = variable;
      if (exists)
        memory.ranks[variable] = ranks, memory.slots[variable] = has_slot ? slot : kNoSlot;
      taken += count_bits(wanting);
    }
    __syncthreads();
    blanks_ = lesser(taken, kSlots);
  }

  KENFLOW_INLINE u32 blanks() const { return blanks_; }
  KENFLOW_INLINE const RowColumn& column(u32 slot) const {
    return batch_.column(memory_.variables[slot]);
  }

  // Gives a sliced blank its upper point in these boxes, and its lower point in the others.
  KENFLOW_INLINE void slice(u32 slot, u32 boxes) { choice(slot) = {boxes, ~boxes}; }

  // Narrows a blank to a point. A number past the last point stands for the last.
  KENFLOW_INLINE void narrow(u32 slot, u32 point) {
    const RowColumn& blank = column(slot);
    if (blank.is_sliced) return slice(slot, point ? ~0u : 0u);
    const Ranks whole = memory_.ranks[memory_.variables[slot]];
    const u32 own = batch_.at<u32>(blank.point_ranks)[lesser(point, blank.point_count - 1)];
    const u32 rank = greater(whole.low(), lesser(own, whole.high()));
    choice(slot) = {Ranks::of(rank, rank, true).word, point};
  }

  KENFLOW_INLINE u32 point(u32 slot) const {
    return column(slot).is_sliced ? choice(slot).first & 1 : choice(slot).second;
  }

  KENFLOW_INLINE void widen(u32 slot) {
    const Ranks whole = memory_.ranks[memory_.variables[slot]];
    choice(slot) = {column(slot).is_sliced ? ~0u : whole.word, kWholeRange};
  }

  // The generated code reads its variables through these three.
  KENFLOW_INLINE Gate sliced(u32 variable) const {
    const u32 slot = memory_.slots[variable];
    if (slot == kNoSlot) return memory_.ranks[variable].at_least(0);
    return {choice(slot).first, choice(slot).second};
  }

  KENFLOW_INLINE Ranks ranks(u32 variable) const {
    const u32 slot = memory_.slots[variable];
    return {*(slot == kNoSlot ? &memory_.ranks[variable].word : &choice(slot).first)};
  }

  // It has no branch, since the generated code has a copy for each variable. Moving every number
  // into a range gives that range, and moving anything into a filled cell gives that cell.
  KENFLOW_INLINE Interval value(u32 variable, u32 line) const {
    const u32 slot = memory_.slots[variable];
    const u32 number = choice(slot == kNoSlot ? 0 : slot).second + 1;
    const RowColumn& column = batch_.column(variable);
    const u32 entry = slot == kNoSlot ? 0 : lesser(number, column.point_count);
    const Ends& ends = batch_.ends[line * batch_.rows + row_];
    return maximum(ends.low, minimum(batch_.at<Interval>(column.points)[entry], ends.high));
  }

 private:
  KENFLOW_INLINE Choice& choice(u32 slot) const { return memory_.choices[slot][lane()]; }

  const RowBatch& batch_;
  Memory& memory_;
  u64 row_;
  u32 blanks_;
};

}  // namespace kenflow
