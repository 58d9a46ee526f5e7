// Describes a round: the candidates and buffers that all kernels of the chain work on. round.py
// mirrors these structs.
#pragma once

#include "lane_program.h"

namespace kenflow {

// 2^candidate_bits consecutive candidates of one component.
struct Task {
  u64 code_offset;
  u64 first_candidate;  // within the component; bit i of a candidate's number is its assumption i
  u64 first_tile;       // within the round
  u64 first_row;        // in the world-view buffer
};

// For one atom and up to 64 candidates: whose belief sets include one with it, and one without.
struct WorldRow {
  u64 holds, fails;
};

// The head of the membership buffer, ahead of one bit per lane of the current slice.
struct Tally {
  u64 lanes, models;
};

// The one argument of every kernel in the chain: its buffers, their sizes, and how to address them.
struct Round {
  const u32* code;
  const Task* tasks;
  u64* assumptions;  // for each literal, one bit per candidate of the round
  WorldRow* worlds;  // per task: "has a belief set", then each watched atom
  Tally* membership;
  u8* verdicts;  // one per candidate
  u64* scratch;  // the workers' slots, unless they lie in a GPU's shared memory
  u64 task_count;
  u64 literal_count;
  u64 candidate_bits;
  u64 slice_begin;  // in tiles
  u64 slice_end;
  u64 scratch_slots;  // per worker
  u64 workers;        // host threads; a GPU goes by its grid

  KENFLOW_INLINE u64 task_candidates() const { return 1ull << candidate_bits; }
  KENFLOW_INLINE u64 task_words() const { return (task_candidates() + 63) / 64; }
  KENFLOW_INLINE u64 plane_words() const { return ((task_count << candidate_bits) + 63) / 64; }

  KENFLOW_INLINE const LaneProgram& program(u64 task) const {
    return *reinterpret_cast<const LaneProgram*>(code + tasks[task].code_offset);
  }

  // How many lanes of each of a task's tiles are in use.
  KENFLOW_INLINE u64 tile_lanes(u64 task) const {
    return task_candidates() << program(task).guess_bits;
  }

  KENFLOW_INLINE u64* tile_membership(u64 tile) const {
    return reinterpret_cast<u64*>(membership + 1) + (tile - slice_begin) * kTileWords;
  }

  // Row 0 says which candidates have a belief set; row 1 + i belongs to watched atom i.
  KENFLOW_INLINE WorldRow& world_row(u64 task, u64 row, u64 word) const {
    return worlds[tasks[task].first_row + row * task_words() + (word & (task_words() - 1))];
  }

  // What the candidates in one of a task's words assume of a literal, in the low bits.
  KENFLOW_INLINE u64 assumed(u64 task, u64 literal, u64 word) const {
    const u64 first = (task << candidate_bits) + 64 * (word & (task_words() - 1));
    const u64 plane = assumptions[literal * plane_words() + first / 64];
    return (plane >> first % 64) & low_bits(task_candidates());
  }

  // A word of lanes to a word of candidates: which have any of these lanes?
  KENFLOW_INLINE u64 any_lane(u64 lanes) const {
    for (u64 half = 32; half >= task_candidates(); half /= 2) lanes |= lanes >> half;
    return lanes & low_bits(task_candidates());
  }

  // A word of candidates to a word of lanes.
  KENFLOW_INLINE u64 every_lane(u64 candidates) const {
    for (u64 width = task_candidates(); width < 64; width *= 2) candidates |= candidates << width;
    return candidates;
  }

  KENFLOW_INLINE u64 task_of_tile(u64 tile) const {
    u64 low = 0, high = task_count;
    while (high - low > 1) {
      const u64 middle = (low + high) / 2;
      (tasks[middle].first_tile <= tile ? low : high) = middle;
    }
    return low;
  }
};

// Consecutive tiles of one task.
struct TileRun {
  u64 task, begin, end;
};

// Walks the tiles from `begin` to `end`, a task at a time.
class TileRuns {
 public:
  KENFLOW_INLINE TileRuns(const Round& round, u64 begin, u64 end)
      : round_(round), task_(round.task_of_tile(begin)), tile_(begin), end_(end) {}

  KENFLOW_INLINE bool next(TileRun& run) {
    if (tile_ >= end_) return false;
    const u64 task_end = round_.tasks[task_].first_tile + round_.program(task_).tile_count;
    run = {task_++, tile_, lesser(task_end, end_)};
    tile_ = run.end;
    return true;
  }

 private:
  const Round& round_;
  u64 task_, tile_, end_;
};

}  // namespace kenflow
