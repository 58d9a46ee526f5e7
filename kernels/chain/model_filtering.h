// Finds the stable models of each candidate's reduct. Each bit of a word is a guess of its own, so
// many go through the rules at once: to a least fixpoint, then the stability and constraint checks.
#pragma once

#include "round.h"

namespace kenflow {

template <class Vector>
KENFLOW_INLINE u64 word_of(const Vector& vector, u32 index) {
  return vector[index];
}
KENFLOW_INLINE u64 word_of(const u64& vector, u32) { return vector; }

template <class Vector>
KENFLOW_INLINE void set_word(Vector& vector, u32 index, u64 word) {
  vector[index] = word;
}
KENFLOW_INLINE void set_word(u64& vector, u32, u64 word) { vector = word; }

// Filters a block of `kCount` vectors from each tile. A GPU has warp_filter.h instead.
//
// Decoding an operation costs about as much as doing it once, so the host takes several vectors
// per operation. A tile-wide slot is 128 bytes: 200 atoms still fit a 32 KiB L1 cache.
template <class Vector, u32 kCount>
class LaneFilter {
 public:
  static constexpr u32 kVectorWords = sizeof(Vector) / sizeof(u64);
  static constexpr u32 kBlockWords = kVectorWords * kCount;

  KENFLOW_INLINE LaneFilter(const Round& round, u64 task, u32 first_word, Vector* memory)
      : round_(round),
        program_(round.program(task)),
        task_(task),
        first_word_(first_word),
        memory_(memory),
        summary_vectors_(round.task_words() <= kVectorWords ? 1 : kCount) {}

  // Returns the number of lanes evaluated.
  KENFLOW_INLINE u64 run(u64 begin, u64 end) {
    const u64 lanes = round_.tile_lanes(task_);
    if (64 * first_word_ >= lanes) return 0;
    Vector unused[kCount] = {};
    for (u32 word = 0; word < kBlockWords; ++word) {
      const u64 used = lanes - lesser(lanes, 64 * (first_word_ + word));
      set_word(unused[word / kVectorWords], word % kVectorWords, ~low_bits(used));
    }
    load_lane_inputs();
    for (u64 i = 0; i < 2ull * program_.watched_count * summary_vectors_; ++i) {
      summary(i) = Vector{};
    }
    for (u64 tile = begin; tile < end; ++tile) {
      load_tile_inputs(u32(tile - round_.tasks[task_].first_tile));
      for (u32 v = 0; v < kCount; ++v) slot(kDeadSlot, v) = unused[v];
      evaluate();
      record_models(round_.tile_membership(tile) + first_word_);
    }
    publish_summaries();
    return (end - begin) * lesser(64 * kBlockWords, lanes - 64 * first_word_);
  }

 private:
  // A slot's vectors lie side by side, so that one address serves them all.
  KENFLOW_INLINE Vector& slot(u32 index, u32 v) const { return (&memory_[u64(index) * kCount])[v]; }
  KENFLOW_INLINE Vector& summary(u64 index) const {
    return memory_[u64(program_.slot_count) * kCount + index];
  }

  static KENFLOW_INLINE bool any(const Vector& vector) {
    u64 bits = 0;
    for (u32 word = 0; word < kVectorWords; ++word) bits |= word_of(vector, word);
    return bits != 0;
  }

  KENFLOW_INLINE bool any_alive() const {
    Vector dead = slot(kDeadSlot, 0);
    for (u32 v = 1; v < kCount; ++v) dead &= slot(kDeadSlot, v);
    return any(Vector(~dead));
  }

  // The inputs that are the same in every tile of a task.
  KENFLOW_INLINE void load_lane_inputs() {
    for (u32 word = 0; word < kBlockWords; ++word) {
      const u32 v = word / kVectorWords, within = word % kVectorWords;
      for (u32 bit = 0; bit < kTileBits; ++bit) {
        set_word(slot(kFirstLaneBitSlot + bit, v), within,
                 counting_pattern(bit, first_word_ + word));
      }
      for (u32 literal = 0; literal < round_.literal_count; ++literal) {
        set_word(slot(kFirstAssumptionSlot + literal, v), within,
                 round_.every_lane(round_.assumed(task_, literal, first_word_ + word)));
      }
    }
  }

  KENFLOW_INLINE void load_tile_inputs(u32 number) {
    const Digit* digits = reinterpret_cast<const Digit*>(program_.at(program_.digits_at));
    for (u32 i = 0; i < program_.digit_count; ++i) {
      const Digit digit = digits[i];
      const u32 value = number % digit.radix;
      number /= digit.radix;
      for (u32 bit = 0; bit < digit.bit_count; ++bit) {
        const Vector truth = Vector{} - u64((value >> bit) & 1);
        for (u32 v = 0; v < kCount; ++v) slot(digit.first_slot + bit, v) = truth;
      }
    }
  }

  // Returns the next operation.
  KENFLOW_INLINE const u32* conjunction(const u32* operation, Vector* body) const {
    const u32* literal = operation + 4;
    const u32* negative = literal + operation[2];
    const u32* end = negative + operation[3];
    for (u32 v = 0; v < kCount; ++v) body[v] = ~Vector{};
    for (; literal != negative; ++literal) {
      for (u32 v = 0; v < kCount; ++v) body[v] &= slot(*literal, v);
    }
    for (; literal != end; ++literal) {
      for (u32 v = 0; v < kCount; ++v) body[v] &= ~slot(*literal, v);
    }
    return end;
  }

  // A binary counter per lane, started `bound` short of overflowing: a carry out means "reached".
  // The compiler clamps each weight to the bound, and the bound is positive.
  KENFLOW_INLINE const u32* weight_reached(const u32* operation, Vector* body) const {
    const u32 bound = operation[3];
    const u32 *first = operation + 4, *end = first + 2 * operation[2];
    u32 width = 0;
    while (bound >> width) ++width;
    const u32 start = (1u << width) - bound;
    for (u32 v = 0; v < kCount; ++v) {
      Vector counter[32];
      for (u32 bit = 0; bit < width; ++bit) counter[bit] = Vector{} - u64((start >> bit) & 1);
      Vector reached = Vector{};
      for (const u32* literal = first; literal != end; literal += 2) {
        const Vector holds = slot(literal[0] / 2, v) ^ (Vector{} - u64(literal[0] & 1));
        Vector carry = Vector{};
        for (u32 bit = 0; bit < width; ++bit) {
          const Vector addend = (literal[1] >> bit) & 1 ? holds : Vector{};
          const Vector half = counter[bit] ^ addend;
          const Vector next_carry = (counter[bit] & addend) | (half & carry);
          counter[bit] = half ^ carry;
          carry = next_carry;
        }
        reached |= carry;
      }
      body[v] = reached;
    }
    return end;
  }

  KENFLOW_INLINE void grow(u32 target, const Vector* body, Vector& grown) const {
    for (u32 v = 0; v < kCount; ++v) {
      grown |= body[v] & ~slot(target, v);
      slot(target, v) |= body[v];
    }
  }

  KENFLOW_INLINE void evaluate() const {
    const u32* operation = program_.at(program_.operations_at);
    const u32* loop = operation;
    Vector grown = Vector{};
    for (;;) {
      const u32 kind = operation[0];
      if (kind <= kGrow) {
        const u32 target = operation[1];
        Vector body[kCount];
        operation = conjunction(operation, body);
        if (kind == kAssign) {
          for (u32 v = 0; v < kCount; ++v) slot(target, v) = body[v];
        } else if (kind == kAdd) {
          for (u32 v = 0; v < kCount; ++v) slot(target, v) |= body[v];
        } else {
          grow(target, body, grown);
        }
      } else if (kind == kGrowByWeight) {
        const u32 target = operation[1];
        Vector body[kCount];
        operation = weight_reached(operation, body);
        grow(target, body, grown);
      } else if (kind == kClear) {
        for (u32 v = 0; v < kCount; ++v) slot(operation[1], v) = Vector{};
        operation += 2;
      } else if (kind == kLoop) {
        loop = ++operation;
        grown = Vector{};
      } else if (kind == kRepeat) {
        operation = any(grown) ? loop : operation + 1;
        grown = Vector{};
      } else if (kind == kPrune && any_alive()) {
        ++operation;
      } else {
        return;
      }
    }
  }

  KENFLOW_INLINE void record_models(u64* membership) const {
    Vector alive[kCount];
    for (u32 v = 0; v < kCount; ++v) {
      alive[v] = ~slot(kDeadSlot, v);
      for (u32 word = 0; word < kVectorWords; ++word) {
        membership[v * kVectorWords + word] = word_of(alive[v], word);
      }
    }
    if (!any_alive()) return;
    const u32* watched = program_.at(program_.watched_at);
    const u64 watched_count = program_.watched_count;
    if (summary_vectors_ == 1) {
      // Every vector holds the same candidates, so one pair of vectors sums up an atom.
      for (u64 atom = 0; atom < watched_count; ++atom) {
        Vector holds = summary(2 * atom), fails = summary(2 * atom + 1);
        for (u32 v = 0; v < kCount; ++v) {
          holds |= alive[v] & slot(watched[atom], v);
          fails |= alive[v] & ~slot(watched[atom], v);
        }
        summary(2 * atom) = holds;
        summary(2 * atom + 1) = fails;
      }
      return;
    }
    for (u64 atom = 0; atom < watched_count; ++atom) {
      for (u32 v = 0; v < kCount; ++v) {
        summary(2 * (atom * kCount + v)) |= alive[v] & slot(watched[atom], v);
        summary(2 * (atom * kCount + v) + 1) |= alive[v] & ~slot(watched[atom], v);
      }
    }
  }

  KENFLOW_INLINE void publish_summaries() const {
    for (u64 atom = 0; atom < program_.watched_count; ++atom) {
      for (u32 word = 0; word < summary_vectors_ * kVectorWords; ++word) {
        const u64 pair = 2 * (atom * summary_vectors_ + word / kVectorWords);
        WorldRow& row = round_.world_row(task_, 1 + atom, first_word_ + word);
        atomic_or(&row.holds, round_.any_lane(word_of(summary(pair), word % kVectorWords)));
        atomic_or(&row.fails, round_.any_lane(word_of(summary(pair + 1), word % kVectorWords)));
      }
    }
  }

  const Round& round_;
  const LaneProgram& program_;
  const u64 task_;
  const u32 first_word_;
  Vector* const memory_;
  const u32 summary_vectors_;
};

// Reads one word of each tile's membership: marks the candidates that have a belief set, and
// returns the number of stable models.
KENFLOW_INLINE u64 tally_word(const Round& round, const TileRun& run, u32 word) {
  if (64 * word >= round.tile_lanes(run.task)) return 0;
  u64 models = 0, seen = 0;
  for (u64 tile = run.begin; tile < run.end; ++tile) {
    const u64 stable = round.tile_membership(tile)[word];
    models += count_bits(stable);
    seen |= stable;
  }
  atomic_or(&round.world_row(run.task, 0, word).holds, round.any_lane(seen));
  return models;
}

}  // namespace kenflow
