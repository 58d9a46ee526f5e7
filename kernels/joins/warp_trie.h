// Tells a warp's search how to join any rule's body, by the plan that join_trie.h runs on the host.
#pragma once

#include "warp_search.h"

namespace kenflow {

// Level 0 binds the driving rows, and each later one is a Step.
class TrieSteps {
 public:
  KENFLOW_INLINE TrieSteps(const Join& join, Frames, Bindings& bindings, WarpSink& sink)
      : levels(join.step_count),
        witness(join.witness_step),
        join_(join),
        steps_(join.at<Step>(join.steps)),
        bindings_(bindings),
        sink_(sink) {
    // A walk does not keep the matches in order. Its rows go into a set, which takes repeats.
    for (i64 depth = witness; depth < levels; ++depth) witness = walks(depth) ? levels : witness;
  }

  const i64 levels;
  i64 witness;  // from this level on, one match is enough

  KENFLOW_INLINE bool start(u64 row) {
    bindings_.load(*join_.source, row, join_.source_registers);
    return bindings_.passes(steps_->instructions, steps_->instruction_count);
  }

  // A chain through a growing set can only be followed a row at a time, so each lane has its own.
  KENFLOW_INLINE bool walks(i64 depth) const { return steps_[depth].chains; }

  KENFLOW_INLINE bool walk(i64 depth, u64& row) {
    const Step& step = steps_[depth];
    bindings_.load(*step.chains->table, row - 1, step.variable);
    row = step.chains->before[row - 1];
    return bindings_.passes(step.instructions, step.instruction_count);
  }

  KENFLOW_INLINE Proposals open(i64 depth) {
    const Step& step = steps_[depth];
    if (const Chains* chains = step.chains) {
      const RowIn key{bindings_.registers, join_.at<i64>(step.proposers)};
      return {0, chains->lasts[hash_of(key, chains->key_length) & chains->mask], 1};
    }
    Cursor cursor = bindings_.proposals_for(step);
    // Where nothing is left to test, every proposal is a match.
    if (depth + 1 == levels && depth < witness && !step.instruction_count &&
        step.proposer_count < 2) {
      if (sink_.groups.only_counts(step.variable)) {
        return sink_.add_count(cursor.end - cursor.at), Proposals{};
      }
      if (step.proposer_count) {
        const i64* values = bindings_.columns[cursor.column].values;
        const Rows rows = sink_.groups.that_matter(step.variable, values, {cursor.at, cursor.end});
        cursor.at = rows.begin, cursor.end = rows.end;
      }
    }
    return {u64(cursor.column), u64(cursor.first) + cursor.at, cursor.end - cursor.at};
  }

  // A column repeats a value for each row beneath it. Only the first of such a run is tested, and
  // `offset` moves to its last, so that the next turn can skip the rest.
  KENFLOW_INLINE bool test(i64 depth, Proposals proposals, u64& offset) {
    const Step& step = steps_[depth];
    const u64 at = proposals.first + offset;
    i64 value = i64(at);
    if (step.proposer_count) {
      const TrieColumn& column = bindings_.columns[proposals.source];
      value = column.values[at];
      u64 end = at + 1;
      if (!column.is_last) {
        const bool repeats = offset && column.values[at - 1] == value;
        end = first_above(column.values, end, proposals.first + proposals.count, value);
        offset = end - 1 - proposals.first;
        if (repeats) return false;
      }
      bindings_.found[proposals.source] = {at, end};
      if (!bindings_.others_have(step, proposals.source, value)) return false;
    }
    bindings_.registers[step.variable] = value;
    return bindings_.passes(step.instructions, step.instruction_count);
  }

 private:
  const Join& join_;
  const Step* const steps_;
  Bindings& bindings_;
  WarpSink& sink_;
};

}  // namespace kenflow
