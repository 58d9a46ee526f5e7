// Runs a lane program on a GPU, as model_filtering.h does on the host. A thread has 32 bits of each
// slot, so a warp takes a whole tile, or the tiles of up to 32 small tasks.
#pragma once

#include "../device/warp.h"
#include "round.h"

namespace kenflow {

// The 32 lanes of a tile that one thread takes.
struct Strip {
  u64 task, tile;
  u32 number;  // within the tile
  u32 peers;   // the warp's threads that have the same tile; none, if this thread has no strip

  KENFLOW_INLINE u32& membership(const Round& round) const {
    return reinterpret_cast<u32*>(round.tile_membership(tile))[number];
  }
};

// Calls `visit` in every thread of a block, which is one warp, until it has had all the strips of
// its tiles. Blocks take the tiles in turn, so that each gets its share of a costly task.
template <class Wants, class Visit>
KENFLOW_INLINE void for_each_strip(const Round& round, Wants wants, Visit visit) {
  const u64 stride = gridDim.x;
  for (u64 first = round.slice_begin + blockIdx.x; first < round.slice_end;
       first += kWarp * stride) {
    const u64 tile = first + lane() * stride;
    const u64 task = round.task_of_tile(tile);
    const bool is_wanted = tile < round.slice_end && wants(round.program(task));
    const Spread strips = Spread::of(is_wanted ? (round.tile_lanes(task) + 31) / 32 : 0);
    for (u64 strip = lane(); strip - lane() < strips.total; strip += kWarp) {
      const u32 owner = strips.owner(strip);
      const u32 number = strip - from_lane(owner, strips.begin);
      const u64 count = from_lane(owner, strips.end - strips.begin);
      const u32 peers = strip < strips.total ? low_bits(count) << (32 + lane() - number) >> 32 : 0;
      visit(Strip{from_lane(owner, task), first + owner * stride, number, peers});
    }
  }
}

// Marks a strip's candidates in the world-view buffer. Most are marked by an earlier tile already,
// and a cached load and a product find that out.
class Marker {
 public:
  KENFLOW_INLINE Marker(const Round& round, const Strip& strip)
      : round_(round),
        rows_(&round.world_row(strip.task, 0, strip.number / 2)),
        shift_(round.task_candidates() > 32 ? strip.number % 2 * 32 : 0),
        repeats_(round.every_lane(1)) {}

  KENFLOW_INLINE WorldRow& row(u64 number) const { return rows_[number * round_.task_words()]; }

  KENFLOW_INLINE void mark(u64& candidates, u32 lanes) const {
    const u32 marked = u32(candidates >> shift_) * repeats_;
    if (lanes & ~marked) fetch_or(&candidates, round_.any_lane(u64(lanes) << shift_));
  }

 private:
  const Round& round_;
  WorldRow* const rows_;
  const u32 shift_, repeats_;
};

// A slot is 128 bytes, of which each thread has four. So in shared memory a thread keeps to its own
// bank, whichever slots the others read, and in global memory a warp's load is one cache line.
class WarpFilter {
 public:
  KENFLOW_INLINE WarpFilter(const Round& round, u32* slots)
      : round_(round), slots_(slots + lane()) {}

  // Every thread of the warp must call this. Returns the number of lanes evaluated.
  KENFLOW_INLINE u32 run(const Strip& strip) {
    const LaneProgram& program = round_.program(strip.task);
    const u32 lanes = strip.peers ? lesser(32, round_.tile_lanes(strip.task)) : 0;
    if (lanes) {
      load_lane_inputs(strip);
      load_tile_inputs(program, strip.tile - round_.tasks[strip.task].first_tile);
      slot(kDeadSlot) = ~low_bits(lanes);
    }
    evaluate(program.at(program.operations_at), strip.peers);
    if (lanes) record_models(program, strip);
    return lanes;
  }

 private:
  KENFLOW_INLINE u32& slot(u32 index) const { return slots_[index * kWarp]; }

  // They are the same in every tile of a task, so a thread mostly has them already.
  KENFLOW_INLINE void load_lane_inputs(const Strip& strip) {
    if (loaded_ == strip.task * kWarp + strip.number) return;
    loaded_ = strip.task * kWarp + strip.number;
    const u32 word = strip.number / 2, shift = strip.number % 2 * 32;
#pragma unroll
    for (u32 bit = 0; bit < kTileBits; ++bit) {
      slot(kFirstLaneBitSlot + bit) = counting_pattern(bit, word) >> shift;
    }
    for (u32 literal = 0; literal < round_.literal_count; ++literal) {
      const u64 assumed = round_.every_lane(round_.assumed(strip.task, literal, word));
      slot(kFirstAssumptionSlot + literal) = assumed >> shift;
    }
  }

  KENFLOW_INLINE void load_tile_inputs(const LaneProgram& program, u32 number) const {
    const Digit* digits = reinterpret_cast<const Digit*>(program.at(program.digits_at));
    for (u32 i = 0; i < program.digit_count; ++i) {
      const Digit digit = digits[i];
      const u32 value = number % digit.radix;
      number /= digit.radix;
      for (u32 bit = 0; bit < digit.bit_count; ++bit) {
        slot(digit.first_slot + bit) = 0 - (value >> bit & 1);
      }
    }
  }

  // The threads of a tile repeat a loop or give up together, which keeps them on one operation.
  KENFLOW_INLINE void evaluate(const u32* operation, u32 peers) const {
    const u32* loop = operation;
    for (bool is_running = peers; in_any_lane(is_running);) {
      u32 kind = kEnd, grown = 0;
      while (is_running && (kind = *operation) < kRepeat) {
        if (kind == kLoop) {
          loop = ++operation;
          grown = 0;
        } else if (kind == kClear) {
          slot(operation[1]) = 0;
          operation += 2;
        } else {
          u32& target = slot(operation[1]);
          const u32 before = kind == kAssign ? 0 : target;
          const u32 body =
              kind == kGrowByWeight ? weight_reached(operation) : conjunction(operation);
          grown |= body & ~before;
          target = before | body;
        }
      }
      const bool wish = kind == kRepeat ? grown : kind == kPrune && ~slot(kDeadSlot);
      const bool goes_on = Chosen(wish).lanes & peers;
      operation = kind == kRepeat && goes_on ? loop : operation + is_running;
      is_running = kind == kRepeat || goes_on;
    }
  }

  // Moves `operation` on to the next. It reads four literals at a time, the last perhaps again, so
  // that their loads overlap, and short bodies of different tasks take the same steps.
  KENFLOW_INLINE u32 conjunction(const u32*& operation) const {
    const u32 *literals = operation + 4, positives = operation[2], count = positives + operation[3];
    u32 body = ~0u;
#pragma unroll 1
    for (u32 first = 0; first < count; first += 4) {
#pragma unroll
      for (u32 next = 0; next < 4; ++next) {
        const u32 at = first + next < count ? first + next : count - 1;
        body &= slot(literals[at]) ^ (0 - u32(at >= positives));
      }
    }
    operation = literals + count;
    return body;
  }

  // Moves `operation` on to the next. A binary counter per lane starts `bound` short of
  // overflowing, so a carry out means "reached". Unrolling keeps the counter in registers.
  KENFLOW_INLINE u32 weight_reached(const u32*& operation) const {
    constexpr u32 kMostBits = 31;
    const u32 bound = operation[3], width = 32 - __clz(bound), start = (1u << width) - bound;
    const u32* end = operation + 4 + 2 * operation[2];
    u32 counter[kMostBits], reached = 0;
#pragma unroll
    for (u32 bit = 0; bit < kMostBits; ++bit) counter[bit] = 0 - (start >> bit & 1);
#pragma unroll 1
    for (operation += 4; operation != end; operation += 2) {
      const u32 holds = slot(operation[0] / 2) ^ (0 - (operation[0] & 1)), weight = operation[1];
      u32 carry = 0;
#pragma unroll
      for (u32 bit = 0; bit < kMostBits; ++bit) {
        if (bit == width) break;
        const u32 addend = weight >> bit & 1 ? holds : 0, half = counter[bit] ^ addend;
        const u32 next_carry = (counter[bit] & addend) | (half & carry);
        counter[bit] = half ^ carry;
        carry = next_carry;
      }
      reached |= carry;
    }
    return reached;
  }

  // The host sums up its atoms in two more slots each. Here that would triple a warp's memory.
  KENFLOW_INLINE void record_models(const LaneProgram& program, const Strip& strip) const {
    const u32 alive = strip.membership(round_) = ~slot(kDeadSlot);
    if (!alive) return;
    const Marker marker(round_, strip);
    const u32* watched = program.at(program.watched_at);
    for (u32 atom = 0, count = program.watched_count; atom < count; ++atom) {
      const u32 truth = slot(watched[atom]);
      WorldRow& row = marker.row(1 + atom);
      marker.mark(row.holds, alive & truth);
      marker.mark(row.fails, alive & ~truth);
    }
  }

  const Round& round_;
  u32* const slots_;
  u64 loaded_ = ~0ull;  // the task and strip whose lane inputs are in the slots
};

}  // namespace kenflow
