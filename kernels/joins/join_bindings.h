// Holds one worker's variables, and does a rule's arithmetic, comparisons and lookups with them.
#pragma once

#include "join_sets.h"
#include "join_table.h"

namespace kenflow {

struct Rows {
  u64 begin, end;
};

// The rows of the proposing column that are left, or the offsets from `first` of an interval.
struct Cursor {
  i64 column, first;
  u64 at, end;
};

// The values that a worker has given a rule's variables so far, and the rows that match them.
class Bindings {
 public:
  // Takes its room from the start of `scratch`, and moves that on.
  KENFLOW_INLINE Bindings(const Join& join, Status& status, u64*& scratch)
      : registers(own_room<i64>(scratch, join.register_count)),
        found(own_room<Rows>(scratch, join.column_count)),
        columns(join.at<TrieColumn>(join.columns)),
        join_(join),
        status_(status) {
    for (i64 at = 0; at < join.register_count; ++at)
      registers[at] = join.at<i64>(join.registers)[at];
    for (i64 at = 0; at < join.column_count; ++at) found[at] = {0, 0};
  }

  const Own<i64> registers;
  const Own<Rows> found;  // for each trie column, the rows that match up to it
  const TrieColumn* const columns;

  KENFLOW_INLINE bool is_symbol(i64 value) const {
    return u64(value) - u64(join_.symbols) < kSymbolCodes;
  }

  // A value's place in clingo's order: #inf, the integers, then the other symbols.
  KENFLOW_INLINE u64 rank(i64 value) const {
    if (is_symbol(value)) {
      const u64 code = u64(value - join_.symbols);
      return code + 1 == kSymbolCodes ? 0 : code + 1 - kSymbolCodes;
    }
    return (u64(value) ^ 1ull << 63) + 1 - (value > join_.symbols ? kSymbolCodes : 0);
  }

  KENFLOW_INLINE Rows rows_under_parent(const TrieColumn& column) const {
    return column.parent == kNothing ? Rows{0, column.rows} : found[column.parent];
  }

  KENFLOW_INLINE bool locate(i64 index, i64 value) {
    const TrieColumn& column = columns[index];
    if (column.starts) {
      const u64 offset = u64(value) - u64(column.least);
      if (offset >= column.span) return false;
      found[index] = {u64(column.starts[offset]), u64(column.starts[offset + 1])};
      return found[index].begin < found[index].end;
    }
    Rows rows = rows_under_parent(column);
    // Values mostly come in order, and then the search goes on from where it last ended.
    const u64 last = found[index].begin;
    if (last > rows.begin && last <= rows.end && column.values[last - 1] < value) rows.begin = last;
    const u64 at = first_at_least(column.values, rows.begin, rows.end, value);
    found[index].begin = at;
    if (at == rows.end || column.values[at] != value) return false;
    found[index].end =
        column.is_last ? at + 1 : first_above(column.values, at + 1, rows.end, value);
    return true;
  }

  KENFLOW_INLINE void load(const Table& table, u64 row, i64 into) {
    for (u64 at = 0; at < table.arity; ++at) {
      registers[join_.at<i64>(into)[at]] = table.column(at)[row];
    }
  }

  // The column with the fewest rows proposes, and the others are only searched.
  KENFLOW_INLINE Cursor proposals_for(const Step& step) const {
    if (!step.proposer_count) {
      const i64 low = registers[step.low], high = registers[step.high];
      return {kNothing, low, 0, low > high ? 0 : lesser(u64(high) - u64(low), ~0ull - 1) + 1};
    }
    Cursor cursor{kNothing, 0, 0, ~0ull};
    for (i64 at = 0; at < step.proposer_count; ++at) {
      const i64 index = join_.at<i64>(step.proposers)[at];
      const Rows rows = rows_under_parent(columns[index]);
      if (rows.end - rows.begin < cursor.end - cursor.at) cursor = {index, 0, rows.begin, rows.end};
    }
    if (step.low != kNothing) cursor.at = boundary(cursor, registers[step.low], step.above_low);
    if (step.high != kNothing)
      cursor.end = boundary(cursor, registers[step.high], !step.below_high);
    return cursor;
  }

  // Whether a step's other columns all have the value that this one proposed.
  KENFLOW_INLINE bool others_have(const Step& step, i64 column, i64 value) {
    const i64* proposers = join_.at<i64>(step.proposers);
    for (i64 at = 0; at < step.proposer_count; ++at) {
      if (proposers[at] != column && !locate(proposers[at], value)) return false;
    }
    return true;
  }

  KENFLOW_INLINE bool passes(i64 instructions, i64 count) {
    return !count || run(join_.at<Instruction>(instructions), count);
  }

  KENFLOW_INLINE bool fail(i64 site, SiteFault fault) {
    atomic_or(status_.faults() + site, fault);
    if (fault == kOverflow) atomic_or(&status_.stop, kFault);
    return false;
  }

 private:
  KENFLOW_INLINE u64 boundary(Cursor cursor, i64 value, bool past) const {
    const i64* values = columns[cursor.column].values;
    return past ? first_above(values, cursor.at, cursor.end, value)
                : first_at_least(values, cursor.at, cursor.end, value);
  }

  KENFLOW_SHARED_CODE bool run(const Instruction* instruction, i64 count) {
    for (; count; ++instruction, --count) {
      if (!(instruction->operation >= kHas    ? probe(*instruction)
            : instruction->operation >= kCopy ? compare(*instruction)
                                              : compute(*instruction))) {
        return false;
      }
    }
    return true;
  }

  KENFLOW_INLINE bool probe(const Instruction& instruction) {
    const RowIn row{registers, join_.at<i64>(instruction.left)};
    if (instruction.operation == kInTable) {
      return table_has(**join_.at<Table*>(instruction.target), row);
    }
    const i64 first = instruction.target, count = instruction.right;
    bool has = true;
    for (i64 at = 0; has && at < count; ++at) has = locate(first + at, row[at]);
    if (instruction.operation != kLookUp) return has == (instruction.operation == kHas);
    registers[row.chosen[count]] =
        has ? columns[first + count].values[found[first + count - 1].begin] : row[count + 1];
    return true;
  }

  KENFLOW_INLINE bool compare(const Instruction& instruction) {
    const i64 left = registers[instruction.left], right = registers[instruction.right];
    switch (instruction.operation) {
      case kEqual:
        return left == right;
      case kUnequal:
        return left != right;
      case kLess:
        return rank(left) < rank(right);
      case kAtMost:
        return rank(left) <= rank(right);
      default:
        registers[instruction.target] = left;
        return true;
    }
  }

  // As in clingo, but a result that does not fit is a fault.
  KENFLOW_INLINE bool compute(const Instruction& instruction) {
    const i64 left = registers[instruction.left], right = registers[instruction.right];
    const Operation operation = instruction.operation;
    if (is_symbol(left) || is_symbol(right)) {
      const u64 code = u64(left) - u64(join_.symbols), constants = join_.constant_count;
      if (operation != kNegate || code >= 2 * constants) return fail(instruction.site, kUndefined);
      registers[instruction.target] = code < constants ? left + constants : left - constants;
      return true;
    }
    const bool divides = operation == kDivide || operation == kRemainder;
    if ((divides && !right) || (operation == kPower && !left && right < 0)) {
      return fail(instruction.site, kUndefined);
    }
    i64 result = 0;
    if (overflows(operation, left, right, result) || is_symbol(result)) {
      return fail(instruction.site, kOverflow);
    }
    registers[instruction.target] = result;
    return true;
  }

  static KENFLOW_INLINE bool overflows(Operation operation, i64 left, i64 right, i64& result) {
    switch (operation) {
      case kAdd:
        result = i64(u64(left) + u64(right));
        return ((left ^ result) & (right ^ result)) < 0;
      case kSubtract:
        result = i64(u64(left) - u64(right));
        return ((left ^ right) & (left ^ result)) < 0;
      case kMultiply:
        return product_overflows(left, right, result);
      case kDivide:
        if (right == -1) return product_overflows(left, -1, result);
        return result = left / right, false;
      case kRemainder:
        return result = right == -1 ? 0 : left % right, false;
      case kPower:
        for (result = right >= 0; right > 0; right /= 2) {
          if (right % 2 && product_overflows(result, left, result)) return true;
          if (right > 1 && product_overflows(left, left, left)) return true;
        }
        return false;
      case kAnd:
        return result = left & right, false;
      case kOr:
        return result = left | right, false;
      case kXor:
        return result = left ^ right, false;
      case kComplement:
        return result = ~left, false;
      default:
        return product_overflows(left, operation == kNegate || left < 0 ? -1 : 1, result);
    }
  }

  const Join& join_;
  Status& status_;
};

}  // namespace kenflow
