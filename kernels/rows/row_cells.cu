// Holds the two row kernels that are the same for every policy: the first, which ranks the cells,
// and the last, which counts the verdicts.
#include "cuda_batch.h"

namespace kenflow {

KENFLOW_INLINE bool bit_at(const u8* bits, u64 row) { return bits[row / 8] >> row % 8 & 1; }

KENFLOW_INLINE i64 integer_at(const RowBatch& batch, const RowColumn& column, u64 row) {
  switch (column.type) {
    case kBits:
      return bit_at(batch.at<u8>(column.values), row);
    case kInt8:
      return batch.at<signed char>(column.values)[row];
    case kInt16:
      return batch.at<short>(column.values)[row];
    case kInt32:
      return batch.at<int>(column.values)[row];
    case kUint8:
      return batch.at<u8>(column.values)[row];
    case kUint16:
      return batch.at<u16>(column.values)[row];
    case kUint32:
      return batch.at<u32>(column.values)[row];
    default:
      return batch.at<i64>(column.values)[row];
  }
}

KENFLOW_INLINE u32 rank_of(const RowBatch& batch, const RowColumn& column, double value) {
  const double* cuts = batch.at<double>(column.cuts);
  u32 low = 0, high = column.cut_count;
  while (low < high) {
    const u32 middle = (low + high) / 2;
    if (value >= cuts[middle]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

KENFLOW_INLINE Ranks rank_filled(const RowBatch& batch, const RowColumn& column, u64 row,
                                 Ends& ends) {
  double value;
  if (column.type == kDouble) {
    value = batch.at<double>(column.values)[row];
    if (column.is_computed) ends.low = ends.high = widened(value);
  } else {
    i64 integer = integer_at(batch, column, row);
    if (column.codes) integer = batch.at<int>(column.codes)[integer];
    // An integer is at least a double exactly if it still is when rounded down.
    value = __ll2double_rd(integer);
    ends.low = ends.high = {value, __ll2double_ru(integer)};
  }
  const u32 rank = rank_of(batch, column, value);
  return Ranks::of(rank, rank, false);
}

KENFLOW_INLINE Ranks rank_blank(const RowBatch& batch, const RowColumn& column, u64 row,
                                Ends& ends) {
  double least = column.low, greatest = column.high;
  if (column.lows) least = fmax(least, batch.at<double>(column.lows)[row]);
  if (column.highs) greatest = fmin(greatest, batch.at<double>(column.highs)[row]);
  if (column.is_computed) ends = {widened(least), widened(greatest)};
  const u32 low = rank_of(batch, column, least), high = rank_of(batch, column, greatest);
  return Ranks::of(low, high, low < high || column.is_computed);
}

}  // namespace kenflow

// A thread takes a row, so a warp reads and writes neighbouring cells of one column at a time.
extern "C" __global__ void rank_cells(const kenflow::RowBatch batch) {
  using namespace kenflow;
  u64 blanks = 0, generated = 0;
  for (u64 row = thread_index(); row < batch.rows; row += thread_count()) {
    for (u64 variable = 0; variable < batch.variable_count; ++variable) {
      const RowColumn& column = batch.column(variable);
      const bool is_blank = column.filled && !bit_at(batch.at<u8>(column.filled), row);
      Ends ends;
      batch.ranks[variable * batch.rows + row] =
          is_blank ? rank_blank(batch, column, row, ends) : rank_filled(batch, column, row, ends);
      if (column.is_computed) batch.ends[column.ends_line * batch.rows + row] = ends;
      blanks += is_blank;
    }
    ++generated;
  }
  count_in(batch.tally->blanks, blanks);
  count_in(batch.tally->generated, generated);
}

// A thread takes 32 rows. It withdraws the outputs of those that were set aside, and counts each
// method's rows from that method's own line, so that a row with two verdicts or none shows.
extern "C" __global__ void count_verdicts(const kenflow::RowBatch batch) {
  using namespace kenflow;
  u64 settled[kMethodCount] = {}, mismarked = 0;
  for (u64 word = thread_index(); word < batch.words(); word += thread_count()) {
    u32 once = 0, twice = 0;
    for (u32 method = 0; method < kMethodCount; ++method) {
      const u32 marked = batch.verdict(Method(method), word);
      settled[method] += count_bits(marked);
      twice |= once & marked;
      once |= marked;
    }
    mismarked += count_bits(twice | (once ^ batch.rows_in(word)));
    const u32 set_aside = batch.verdict(kSetAside, word);
    for (u64 output = 0; set_aside && output < batch.output_count; ++output) {
      batch.may_hold(output, word) &= ~set_aside;
      batch.may_fail(output, word) &= ~set_aside;
    }
  }
  count_in(batch.tally->by_boxes, settled[kByBox]);
  count_in(batch.tally->by_witnesses, settled[kByWitnesses]);
  count_in(batch.tally->by_fillings, settled[kByFillings]);
  count_in(batch.tally->set_aside, settled[kSetAside]);
  count_in(batch.tally->mismarked, mismarked);
}
