// Adds a worker's matches to the totals of their groups, for an aggregate.
#pragma once

#include "join_bindings.h"

namespace kenflow {

// A group's total stays in the worker for as long as its matches follow one another.
class GroupTotal {
 public:
  KENFLOW_INLINE GroupTotal(const JoinLaunch& launch, const Join& join, Table* table,
                            Bindings& bindings)
      : kind_(launch.sink),
        status_(*launch.status),
        join_(join),
        table_(table),
        bindings_(bindings),
        row_{bindings.registers, join.at<i64>(join.outputs)} {}

  // How many of the output's columns hold this variable.
  KENFLOW_INLINE u64 uses_of(i64 variable) const {
    u64 uses = 0;
    for (u64 at = 0; at < table_->arity; ++at) uses += row_.chosen[at] == variable;
    return uses;
  }

  // Whether matches that differ only in this variable can be taken by their number.
  KENFLOW_INLINE bool only_counts(i64 variable) const {
    return kind_ == kCount || (kind_ == kCountByGroup && !uses_of(variable));
  }

  // Of matches that differ only in this variable, whose values are sorted, the ones that matter.
  KENFLOW_INLINE Rows that_matter(i64 variable, const i64* values, Rows rows) const {
    if ((kind_ != kLeast && kind_ != kGreatest) || uses_of(variable)) return rows;
    // Below the code of #inf, codes are in the order of their values.
    if (rows.begin == rows.end || values[rows.end - 1] >= join_.symbols + i64(kSymbolCodes - 1)) {
      return rows;
    }
    return kind_ == kLeast ? Rows{rows.begin, rows.begin + 1} : Rows{rows.end - 1, rows.end};
  }

  KENFLOW_INLINE void count(u64 matches) {
    if (matches && enter_group()) add_to_total(matches, 0);
  }

  KENFLOW_INLINE void fold() {
    const i64 weight = bindings_.registers[join_.weight];
    if (!enter_group()) return;
    if (kind_ != kSum) {
      low_ = greater(low_, kind_ == kLeast ? ~bindings_.rank(weight) : bindings_.rank(weight));
    } else if (bindings_.is_symbol(weight)) {
      bindings_.fail(join_.weight_site, kUndefined);
    } else {
      add_to_total(u64(weight), u64(weight >> 63));
    }
  }

  KENFLOW_INLINE void flush() {
    if (group_ == kNoRow) return;
    u64* total = table_->totals + 2 * group_;
    if (kind_ == kLeast || kind_ == kGreatest) {
      atomic_max(total, low_);
    } else {
      const bool carry = fetch_add(total, low_) + low_ < low_;
      if (high_ + carry) atomic_add(total + 1, high_ + carry);
    }
    group_ = kNoRow, low_ = high_ = 0;
  }

 private:
  KENFLOW_INLINE bool enter_group() {
    if (group_ != kNoRow && holds_at(*table_, group_, row_)) return true;
    flush();
    group_ = find_row(*table_, row_, true);
    if (group_ == kNoRow) atomic_or(&status_.stop, kFull);
    return group_ != kNoRow;
  }

  // In 128 bits, so that whether a sum fits does not depend on the order of its terms.
  KENFLOW_INLINE void add_to_total(u64 low, u64 high) {
    low_ += low;
    high_ += high + (low_ < low);
  }

  const SinkKind kind_;
  Status& status_;
  const Join& join_;
  Table* const table_;
  Bindings& bindings_;
  const RowIn row_;
  u64 group_ = kNoRow, low_ = 0, high_ = 0;
};

}  // namespace kenflow
