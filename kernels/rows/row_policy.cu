// Holds the two kernels that a policy is compiled into. cuda_code.py writes the policy as
// straight-line code, which takes the place of the example below.
#include "cuda_outcomes.h"
#include "cuda_turns.h"
#include "row_policy_example.h"

namespace kenflow {

// The whole box of one thread's row. A warp has 32 neighbouring rows, and votes their bits into
// words.
struct WholeBox {
  const RowBatch& batch;
  u64 word, row;
  u32 rows_in_word;
  u32 open = 0;

  KENFLOW_INLINE Ranks ranks(u32 variable) const {
    return batch.ranks[variable * batch.rows + row];
  }
  KENFLOW_INLINE Gate sliced(u32 variable) const { return ranks(variable).at_least(0); }
  KENFLOW_INLINE Interval value(u32, u32 line) const {
    const Ends& ends = batch.ends[line * batch.rows + row];
    return {ends.low.low, ends.high.high};
  }

  KENFLOW_INLINE void put(u32 line, Gate gate) {
    const u32 may_hold = __ballot_sync(kAllLanes, gate.may_hold) & rows_in_word;
    const u32 may_fail = __ballot_sync(kAllLanes, gate.may_fail) & rows_in_word;
    if (line + 1 <= kOutputCount) open |= may_hold & may_fail;
    if (lane() == 0) batch.may_hold(line, word) = may_hold, batch.may_fail(line, word) = may_fail;
  }
};

using Boxes = Narrowing<kVariableCount>;
using Outputs = OutputSet<kOutputCount>;

// A search settles a row whose blanks are all listed, so only the others need many witnesses.
constexpr u32 kFewWitnessTurns = 2, kManyWitnessTurns = 16;

// A row that its whole box left open, while one warp settles it.
struct OpenRow {
  const RowBatch& batch;
  u64 word;
  u32 bit;
  u32 turns = 0;
  Outputs wanted = {}, held = {}, failed = {};

  // A lane reads and writes the words of every 32nd output, and no other lane touches those.
  KENFLOW_INLINE void read_open_outputs() {
    wanted = Outputs::of([&](u32 at) {
      const u32 output = at * 32 + lane();
      const bool exists = output + 1 <= kOutputCount;
      const u32 open = exists ? batch.may_hold(output, word) & batch.may_fail(output, word) : 0;
      return __ballot_sync(kAllLanes, open >> bit & 1);
    });
  }

  KENFLOW_INLINE void withdraw_unseen_outcomes() const {
#pragma unroll
    for (u32 at = 0; at < Outputs::kWords; ++at) {
      if (!(wanted.words[at] >> lane() & 1)) continue;
      if (!(held.words[at] >> lane() & 1)) batch.may_hold(at * 32 + lane(), word) &= ~(1u << bit);
      if (!(failed.words[at] >> lane() & 1)) batch.may_fail(at * 32 + lane(), word) &= ~(1u << bit);
    }
  }

  // Takes turns until each open output has both held and failed, or no filling is left. Witnesses
  // and fillings share one loop, so that the kernel has one copy of the policy.
  KENFLOW_INLINE Method settle(Boxes& boxes) {
    if (!boxes.blanks()) return kSetAside;
    read_open_outputs();
    Fillings fillings(boxes);
    const bool is_listed = count_bits(fillings.listed()) == boxes.blanks();
    const u32 witness_turns = !is_listed         ? kManyWitnessTurns
                              : fillings.outer() ? kFewWitnessTurns
                                                 : 0;
    Outputs undecided;
    for (;;) {
      const bool is_witness = turns < witness_turns;
      if (is_witness) choose_witnesses(boxes, turns);
      if (turns == witness_turns) {
        if (!fillings.listed()) return kSetAside;
        fillings.begin(boxes);
      }
      if (turns >= witness_turns + batch.most_turns) return kSetAside;
      Outcomes<kOutputCount> seen;
      evaluate_policy(boxes, seen);
      ++turns;
      held = held | (seen.held.in_any_lane() & wanted);
      failed = failed | (seen.failed.in_any_lane() & wanted);
      const Outputs unsettled = wanted.without(held & failed);
      if (!unsettled.any()) return is_witness ? kByWitnesses : kByFillings;
      if (is_witness) continue;
      const Outputs open = seen.open.in_any_lane() & unsettled;
      if (open.any() && fillings.deepen(boxes)) continue;
      undecided = undecided | open;
      if (fillings.advance(boxes)) continue;
      if ((undecided & unsettled).any()) return kSetAside;
      withdraw_unseen_outcomes();
      return kByFillings;
    }
  }
};

}  // namespace kenflow

// Evaluates the policy over each row's whole box, which settles most rows. A thread takes a row.
extern "C" __global__ void __launch_bounds__(128) evaluate_boxes(const kenflow::RowBatch batch) {
  using namespace kenflow;
  u64 evaluated = 0;
  for (u64 word = thread_index() / kWarp; word < batch.words(); word += thread_count() / kWarp) {
    const u64 row = word * 32 + lane();
    WholeBox box{batch, word, lesser(row, batch.rows - 1), batch.rows_in(word)};
    evaluate_policy(box, box);
    evaluated += row < batch.rows;
    if (lane() == 0) batch.verdict(kByBox, word) = box.rows_in_word & ~box.open;
  }
  count_in(batch.tally->filtered, evaluated);
  count_in(batch.tally->lanes, evaluated);
}

// Settles the rows that were left open. A block is one warp, and takes the open rows of a word one
// after another, so it needs no atomic to write their bits.
extern "C" __global__ void __launch_bounds__(32, 1)
    settle_open_rows(const kenflow::RowBatch batch) {
  using namespace kenflow;
  __shared__ Boxes::Memory memory;
  u64 turns = 0, witnesses = 0;
  for (u64 word = blockIdx.x; word < batch.words(); word += gridDim.x) {
    for (u32 open = batch.rows_in(word) & ~batch.verdict(kByBox, word); open; open &= open - 1) {
      OpenRow row{batch, word, lowest_bit(open)};
      Boxes boxes(batch, memory, word * 32 + row.bit);
      const Method method = row.settle(boxes);
      if (lane() == 0) batch.verdict(method, word) |= 1u << row.bit;
      turns += row.turns;
      witnesses += row.held.size() + row.failed.size();
    }
  }
  if (lane() == 0 && turns) {
    atomic_add(&batch.tally->lanes, turns * kWarp * 32);
    atomic_add(&batch.tally->witnesses, witnesses);
  }
}
