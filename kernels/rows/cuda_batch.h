// Describes a batch of rows to the CUDA kernels. cuda_batch.py mirrors these structs.
//
// The *cuts* of a variable are the thresholds that the policy tests it against, in order. The
// *rank* of a number is how many cuts it is at least. So the generated code compares only small
// integers.
#pragma once

#include "../device/warp.h"
#include "cuda_values.h"

namespace kenflow {

// The ranks of a cell's two ends, and whether it is a blank that the policy can tell from a number.
struct Ranks {
  u32 word;

  KENFLOW_INLINE static Ranks of(u32 low, u32 high, bool is_open) {
    return {low | u32(is_open) << 15 | high << 16};
  }
  KENFLOW_INLINE u32 low() const { return word & 0x7fff; }
  KENFLOW_INLINE u32 high() const { return word >> 16; }
  KENFLOW_INLINE bool is_open() const { return word >> 15 & 1; }
  KENFLOW_INLINE Gate at_least(u32 cut) const { return gate_of(high() > cut, low() <= cut); }
};

// The numbers that the two ends of a cell stand for. Those of a filled cell are equal.
struct Ends {
  Interval low, high;
};

enum CellType : u64 { kBits, kInt8, kInt16, kInt32, kInt64, kUint8, kUint16, kUint32, kDouble };

// A variable, and its cells in this batch. Arrays are given as their offsets in the upload, and
// those that are absent as zero.
struct RowColumn {
  double low, high;
  u64 cuts, cut_count;
  u64 points;  // intervals: one of every number, and then what each point stands for
  u64 point_ranks, point_count;
  u64 is_listed;
  u64 is_sliced;  // whether it is one test, whose outcomes may share a word
  u64 is_computed;
  u64 ends_line;  // where it is computed with: its line of `ends`
  CellType type;
  u64 values, filled, codes, lows, highs;
};

// These two mirror `Method` and `Tally` in launcher.py, which explains them and the four buffers.
enum Method : u32 { kByBox, kByWitnesses, kByFillings, kSetAside, kMethodCount };

struct RowTally {
  u64 generated, blanks, filtered, lanes, witnesses;
  u64 by_boxes, by_witnesses, by_fillings, set_aside, mismarked;
};

// The one argument of every row kernel. A line of bits has a bit for each row, in whole u64.
struct RowBatch {
  const u8* upload;  // it starts with a RowColumn for each variable
  Ranks* ranks;
  Ends* ends;  // for the variables that are computed with
  u32* lines;  // "may hold" for each output and watch, and then "may fail"
  u32* verdicts;
  RowTally* tally;
  u64 rows;
  u64 variable_count;
  u64 output_count;
  u64 line_count;
  u64 most_turns;  // of the search in one row
  u64 workers;

  template <class Element>
  KENFLOW_INLINE const Element* at(u64 offset) const {
    return reinterpret_cast<const Element*>(upload + offset);
  }
  KENFLOW_INLINE const RowColumn& column(u64 variable) const { return at<RowColumn>(0)[variable]; }

  // How many words of 32 rows hold a row.
  KENFLOW_INLINE u64 words() const { return (rows + 31) / 32; }
  KENFLOW_INLINE u64 line_words() const { return (rows + 63) / 64 * 2; }
  KENFLOW_INLINE u32 rows_in(u64 word) const { return low_bits(rows - word * 32); }

  KENFLOW_INLINE u32& may_hold(u64 line, u64 word) const {
    return lines[line * line_words() + word];
  }
  KENFLOW_INLINE u32& may_fail(u64 line, u64 word) const {
    return may_hold(line_count + line, word);
  }
  KENFLOW_INLINE u32& verdict(Method method, u64 word) const {
    return verdicts[method * line_words() + word];
  }
};

}  // namespace kenflow
