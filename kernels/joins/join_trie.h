// Joins any rule's body on the host: it scans one relation, then binds a variable at a time from
// the others' sorted columns (Ngo, Re and Rudra, arXiv 1310.3314; Wang, Willsey and Suciu, arXiv
// 2301.10841).
#pragma once

#include "join_sink.h"

namespace kenflow {

// Searches depth first for the matches of some driving rows, with a cursor for each step.
class TrieJoin {
 public:
  KENFLOW_INLINE TrieJoin(const Join& join, Bindings& bindings, Sink& sink, u64* scratch)
      : bindings_(bindings),
        sink_(sink),
        join_(join),
        steps_(join.at<Step>(join.steps)),
        cursors_(reinterpret_cast<Cursor*>(scratch)) {}

  KENFLOW_SHARED_CODE void run(u64 begin, u64 end) {
    if (compose(begin, end)) return;
    for (u64 row = begin; row < end && !sink_.is_stopped(); ++row) {
      bindings_.load(*join_.source, row, join_.source_registers);
      if (!bindings_.passes(steps_->instructions, steps_->instruction_count)) continue;
      join_.step_count == 1 ? sink_.add() : extend();
    }
  }

 private:
  // Pairs (key, from) and pairs (from, to) give pairs of key and to. Interpreting the plan for each
  // row would cost twice what the bits do. False if the plan is any other.
  KENFLOW_INLINE bool compose(u64 begin, u64 end) {
    const Table* target = sink_.pair_bits();
    if (!target || join_.source->arity != 2 || join_.step_count != 2) return false;
    const Step& last = steps_[1];
    if (steps_->instruction_count != 1 || last.instruction_count || last.chains ||
        last.proposer_count != 1 || last.low != kNothing || last.high != kNothing) {
      return false;
    }
    const Instruction& search = *join_.at<Instruction>(steps_->instructions);
    if (search.operation != kHas || search.right != 1) return false;
    const TrieColumn from = bindings_.columns[search.target];
    const i64 *registers = join_.at<i64>(join_.source_registers),
              *outputs = join_.at<i64>(join_.outputs);
    const u64 from_at = registers[1] == *join_.at<i64>(search.left),
              to_at = outputs[1] == last.variable;
    if (!from.starts || *join_.at<i64>(last.proposers) != search.target + 1 ||
        registers[from_at] != *join_.at<i64>(search.left) || outputs[to_at] != last.variable ||
        outputs[1 - to_at] != registers[1 - from_at]) {
      return false;
    }
    const i64* values = bindings_.columns[search.target + 1].values;
    const Cells froms = join_.source->column(from_at), keys = join_.source->column(1 - from_at);
    const u64 key_shift = bit_shift(*target, 1 - to_at), to_shift = bit_shift(*target, to_at);
    for (u64 row = begin; row < end && !sink_.is_stopped(); ++row) {
      const u64 offset = u64(froms[row]) - u64(from.least);
      if (offset >= from.span) continue;
      const i64 first = from.starts[offset], after = from.starts[offset + 1];
      const u64 key = (u64(keys[row]) - u64(target->least)) << key_shift;
      sink_.add_bits(key, to_shift, [=](const auto& take) {
        for (i64 at = first; at < after; ++at) take(values[at]);
      });
    }
    return true;
  }

  KENFLOW_INLINE bool walk(const Step& step, Cursor& cursor) {
    while (cursor.at && !sink_.is_stopped()) {
      bindings_.load(*step.chains->table, cursor.at - 1, step.variable);
      cursor.at = step.chains->before[cursor.at - 1];
      if (bindings_.passes(step.instructions, step.instruction_count)) return true;
    }
    return false;
  }

  KENFLOW_INLINE void extend() {
    const i64 last = join_.step_count - 1;
    bool entering = true;
    for (i64 depth = 1; depth > 0;) {
      const Step& step = steps_[depth];
      Cursor& cursor = cursors_[depth];
      if (entering) {
        cursor = open(step);
        if (depth == last && depth < join_.witness_step && take_all(step, cursor))
          cursor.at = cursor.end;
      }
      entering = step.chains ? walk(step, cursor) : advance(step, cursor);
      if (!entering) {
        --depth;
      } else if (depth < last) {
        ++depth;
      } else {
        sink_.add();
        entering = false;
        if (depth >= join_.witness_step) depth = join_.witness_step - 1;
      }
    }
  }

  KENFLOW_INLINE Cursor open(const Step& step) {
    if (!step.chains) return bindings_.proposals_for(step);
    const RowIn key{bindings_.registers, join_.at<i64>(step.proposers)};
    return {kNothing, 0, last_in_chain(*step.chains, key), 0};
  }

  // Where nothing is left to test, every proposal is a match.
  KENFLOW_INLINE bool take_all(const Step& step, const Cursor& cursor) {
    if (step.instruction_count || step.proposer_count > 1 || step.chains) return false;
    if (sink_.groups.only_counts(step.variable))
      return sink_.add_count(cursor.end - cursor.at), true;
    if (!step.proposer_count) return false;
    const i64* values = bindings_.columns[cursor.column].values;
    const Rows rows = sink_.groups.that_matter(step.variable, values, {cursor.at, cursor.end});
    sink_.add_all(step.variable, rows.end - rows.begin, [=](const auto& take) {
      for (u64 at = rows.begin; at < rows.end; ++at) take(values[at]);
    });
    return true;
  }

  KENFLOW_INLINE bool advance(const Step& step, Cursor& cursor) {
    while (cursor.at < cursor.end && !sink_.is_stopped()) {
      const u64 at = cursor.at++;
      i64 value = i64(u64(cursor.first) + at);
      bool everywhere = true;
      if (step.proposer_count) {
        const TrieColumn& column = bindings_.columns[cursor.column];
        value = column.values[at];
        if (!column.is_last) cursor.at = first_above(column.values, at + 1, cursor.end, value);
        bindings_.found[cursor.column] = {at, cursor.at};
        everywhere = bindings_.others_have(step, cursor.column, value);
      }
      bindings_.registers[step.variable] = value;
      if (everywhere && bindings_.passes(step.instructions, step.instruction_count)) return true;
    }
    return false;
  }

  Bindings& bindings_;
  Sink& sink_;
  const Join& join_;
  const Step* const steps_;
  Cursor* const cursors_;
};

// One worker takes a recursion from round to round, for as long as each adds few rows. A launch for
// every round would cost a hundred times what a chain of a million links does here.
KENFLOW_INLINE void follow_recursion(const JoinLaunch& launch) {
  constexpr u64 kMostRows = 1 << 18;
  for (u64 followed = 0, pending = 1; pending && followed < kMostRows; followed += pending) {
    pending = 0;
    Join* join = launch.join;
    for (u64 index = 0; index < launch.join_count; ++index) {
      const u64 end = join->source->rows;
      if (end - join->cursor > launch.status->most) return;
      if (end > join->cursor) {
        const u64 before = launch.targets[index]->rows;
        u64* scratch = launch.scratch;
        Bindings bindings(*join, *launch.status, scratch);
        Sink sink(launch, *join, launch.targets[index], bindings, scratch);
        TrieJoin(*join, bindings, sink, scratch).run(join->cursor, end);
        sink.flush();
        join->added +=
            lesser(launch.targets[index]->rows, launch.targets[index]->capacity) - before;
        if (sink.is_stopped()) return;
        pending += end - join->cursor;
        join->cursor = end;
      }
      join = join->next();
    }
    launch.status->rounds += pending > 0;
  }
}

}  // namespace kenflow
