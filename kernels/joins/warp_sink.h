// Takes a warp's matches, and counts them, writes them, adds them to a set or aggregates them.
#pragma once

#include "../device/warp.h"
#include "join_groups.h"

namespace kenflow {

// One warp's outlet for matches. Every lane must make each call, but for `add_count` and `stop`.
class WarpSink {
 public:
  KENFLOW_INLINE WarpSink(const JoinLaunch& launch, const Join& join, Table* table,
                          Bindings& bindings)
      : groups(launch, join, table, bindings),
        kind_(launch.sink),
        status_(*launch.status),
        table_(table),
        row_{bindings.registers, join.at<i64>(join.outputs)},
        most_(launch.status->most) {}

  GroupTotal groups;
  u64 position = 0;  // how many matches this slice has counted, or where it writes its next

  KENFLOW_INLINE void stop(Stop reason) { atomic_or(&status_.stop, reason); }

  // Spends some of the turns that the warp has in this launch. False if it is to stop.
  KENFLOW_INLINE bool may_go_on(i64& turns) {
    if (--turns % 16 > 0) return true;  // every warp reads that word, so it is seldom looked at
    if (turns < 0 && !lane()) stop(kPaused);
    return !in_any_lane(!lane() && peek(&status_.stop));
  }

  KENFLOW_INLINE void add_count(u64 matches) {
    if (kind_ != kCount) return groups.count(matches);
    if (matches > most_ || (counted_ += matches) > most_) stop(kTooMany);
  }

  // Takes the match in each lane's registers, if it has one. Only a count may be given several.
  KENFLOW_INLINE void add(u64 matches) {
    if (kind_ == kCount || kind_ == kCountByGroup) return add_count(matches);
    if (kind_ == kWrite) {
      const Chosen chosen(matches);
      if (matches) store(position + chosen.rank());
      position += chosen.count();
    } else if (kind_ != kInsert) {
      if (matches) groups.fold();
    } else if (table_->bits) {
      claim(matches ? bit_of(*table_, row_) : kNoRow);
    } else if (matches && find_row(*table_, row_, true) == kNoRow) {
      stop(kFull);
    }
  }

  KENFLOW_INLINE void flush() {
    if (kind_ != kCount) return groups.flush();
    const u64 counted = warp_sum(counted_);
    position += counted, counted_ = 0;
    if (!lane() && fetch_add(&status_.matches, counted) + counted > most_) stop(kTooMany);
  }

 private:
  KENFLOW_INLINE void store(u64 row) {
    for (u64 at = 0; at < table_->arity; ++at) table_->column(at).set(row, row_[at]);
  }

  // One atomic makes room for all the warp's new rows. A row that finds none gives its bit back,
  // since the join is repeated once the table has grown.
  KENFLOW_INLINE void claim(u64 bit) {
    const u64 mask = 1ull << bit % 64;
    const bool is_new = bit != kNoRow && !is_set(table_->bits, bit) &&
                        !(fetch_or(table_->bits + bit / 64, mask) & mask);
    const Chosen chosen(is_new);
    if (!chosen.lanes) return;
    const u64 row =
        from_lane(0, lane() ? 0 : fetch_add(&table_->rows, chosen.count())) + chosen.rank();
    if (is_new && row < table_->capacity) {
      store(row);
    } else if (is_new) {
      atomicAnd(table_->bits + bit / 64, ~mask);
      stop(kFull);
    }
  }

  const SinkKind kind_;
  Status& status_;
  Table* const table_;
  const RowIn row_;
  const u64 most_;
  u64 counted_ = 0;
};

}  // namespace kenflow
