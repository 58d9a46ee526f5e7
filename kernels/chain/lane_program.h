// Defines the lane program, which is a component compiled for the kernels: straight-line code over
// slots that each hold a truth value per lane. The planner writes it, and the kernels read it.
//
// A lane is one (candidate, guess) pair, and a tile is 1,024 lanes. The low bits of a lane's number
// within its tile pick the candidate, and the next `guess_bits` begin the guess. The tile's number,
// read in mixed radix, is the rest of the guess. With candidates lowest, "in some belief set" is a
// plain OR of words, and its result is again one bit per candidate.
#pragma once

#include "../device/portable.h"

namespace kenflow {

constexpr u32 kTileBits = 10;
constexpr u32 kTileWords = 16;

enum Slot : u32 {
  kDeadSlot,  // the lanes that are not stable models
  kFirstLaneBitSlot,
  kFirstAssumptionSlot = kFirstLaneBitSlot + kTileBits,
};

enum Operation : u32 {
  // operation, target, positive count, negative count, the slots: a conjunction
  kAssign,  // target = conjunction
  kAdd,     // target |= conjunction
  kGrow,    // as kAdd, and notes a change for kRepeat
  // operation, target, literal count, bound, then (2 * slot + negated, weight) for each literal
  kGrowByWeight,
  kClear,   // operation, target
  kLoop,    // where kRepeat comes back to
  kRepeat,  // goes round again if anything grew
  kPrune,   // stops early if every lane is dead
  kEnd,
};

// One digit of the tile's number, spread in binary over `bit_count` slots.
struct Digit {
  u32 radix, bit_count, first_slot;
};

// Fields that end in `_at` count words from the start of this header.
struct LaneProgram {
  u32 slot_count, guess_bits, tile_count;
  u32 digit_count, digits_at;
  u32 operations_at;
  u32 watched_count, watched_at;  // the slot of each atom whose status is wanted
  u32 subjective_at;              // 2 * watched atom + (1 for M); the guessed ones come first
  u32 constraint_count, constraints_at;  // each: a length, then 2 * subjective atom + negated

  KENFLOW_INLINE const u32* at(u32 offset) const {
    return reinterpret_cast<const u32*>(this) + offset;
  }
};

}  // namespace kenflow
