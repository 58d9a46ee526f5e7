// Takes a host thread's matches, and counts them, writes them, adds them to a set or aggregates
// them.
#pragma once

#include "join_groups.h"

namespace kenflow {

// New rows of a bit table wait in a worker's scratch, so that threads seldom meet at its count.
constexpr u64 kWaitingRows = 128;

// One worker's outlet for matches. It gathers what it can locally, so that threads seldom meet.
class Sink {
 public:
  KENFLOW_INLINE Sink(const JoinLaunch& launch, const Join& join, Table* table, Bindings& bindings,
                      u64*& scratch)
      : kind(launch.sink),
        groups(launch, join, table, bindings),
        launch_(launch),
        table_(table),
        bindings_(bindings),
        row_{bindings.registers, join.at<i64>(join.outputs)},
        waiting_(scratch),
        most_(launch.status->most) {
    scratch += kWaitingRows;
  }

  const SinkKind kind;
  GroupTotal groups;

  KENFLOW_INLINE bool is_stopped() const { return peek(&launch_.status->stop); }

  KENFLOW_INLINE void begin(u64 slice) {
    position_ = kind == kWrite ? launch_.positions[slice] : 0;
  }

  KENFLOW_INLINE void end(u64 slice) {
    if (kind != kCount) return flush();
    launch_.positions[slice] = position_;
    if (fetch_add(&launch_.status->matches, position_) + position_ > most_) stop(kTooMany);
  }

  KENFLOW_INLINE void add_count(u64 matches) {
    if (kind == kCount) {
      if (matches > most_ || (position_ += matches) > most_) stop(kTooMany);
    } else {
      groups.count(matches);
    }
  }

  KENFLOW_SHARED_CODE void add() {
    if (kind == kCount || kind == kCountByGroup) return add_count(1);
    if (kind == kWrite) {
      for (u64 at = 0; at < table_->arity; ++at) table_->column(at).set(position_, row_[at]);
      ++position_;
    } else if (kind != kInsert) {
      groups.fold();
    } else if (table_->bits) {
      const u64 bit = bit_of(*table_, row_);
      if (!is_set(table_->bits, bit)) claim(bit);
    } else if (find_row(*table_, row_, true) == kNoRow) {
      stop(kFull);
    }
  }

  // Matches that differ only in one variable, whose values `each` hands to its argument.
  template <class Each>
  KENFLOW_INLINE void add_all(i64 variable, u64 count, const Each& each) {
    if (kind == kWrite) {
      for (u64 at = 0; at < table_->arity; ++at) {
        const Cells cells = table_->column(at);
        if (cells.width == 2) write<short>(cells, at, variable, count, each);
        if (cells.width == 4) write<int>(cells, at, variable, count, each);
        if (cells.width == 8) write<i64>(cells, at, variable, count, each);
      }
      position_ += count;
    } else if (kind == kInsert && table_->bits && groups.uses_of(variable) == 1) {
      bindings_.registers[variable] = table_->least;
      add_bits(bit_of(*table_, row_), bit_shift(*table_, row_.chosen[0] != variable), each);
    } else {
      each([&](i64 value) {
        bindings_.registers[variable] = value;
        add();
      });
    }
  }

  // The bit table that pairs go to, if that is where they go.
  KENFLOW_INLINE const Table* pair_bits() const {
    return kind == kInsert && table_->bits && table_->arity == 2 ? table_ : nullptr;
  }

  // The factorized step: a duplicate costs one bit test, and is never built.
  template <class Each>
  KENFLOW_INLINE void add_bits(u64 first, u64 shift, const Each& each) {
    const u64* bits = table_->bits;
    const i64 least = table_->least;
    each([&](i64 value) {
      const u64 bit = first | u64(value - least) << shift;
      if (!is_set(bits, bit)) claim(bit);
    });
  }

  KENFLOW_INLINE void flush() {
    if (waiting_count_) append_waiting();
    groups.flush();
  }

 private:
  KENFLOW_INLINE void stop(Stop reason) { atomic_or(&launch_.status->stop, reason); }

  template <class Cell, class Each>
  KENFLOW_INLINE void write(Cells cells, u64 index, i64 variable, u64 count, const Each& each) {
    Cell* into = static_cast<Cell*>(cells.first) + position_;
    if (row_.chosen[index] == variable) return each([&](i64 value) { *into++ = Cell(value); });
    const Cell value = Cell(row_[index]);
    constexpr u64 kBlock = 32 / sizeof(Cell);
    if (count < kBlock) {
      for (u64 at = 0; at < count; ++at) into[at] = value;
      return;
    }
    // Blocks of a fixed length become vector stores. The last overlaps the one before it.
    for (u64 from = 0; from < count; from += kBlock) {
      Cell* block = into + lesser(from, count - kBlock);
      for (u64 at = 0; at < kBlock; ++at) block[at] = value;
    }
  }

  // A row whose bit is set must be stored, so the table keeps room for all that can be waiting.
  KENFLOW_INLINE void claim(u64 bit) {
    if (!waiting_count_ &&
        peek(&table_->rows) + launch_.workers * kWaitingRows > table_->capacity) {
      return stop(kFull);
    }
    if (fetch_or(table_->bits + bit / 64, 1ull << bit % 64) >> bit % 64 & 1) return;
    waiting_[waiting_count_++] = bit;
    if (waiting_count_ == kWaitingRows) append_waiting();
  }

  KENFLOW_SHARED_CODE void append_waiting() {
    const u64 first = fetch_add(&table_->rows, waiting_count_), side = low_bits(table_->side_bits);
    for (u64 index = 0; index < table_->arity; ++index) {
      const Cells cells = table_->column(index);
      const u64 shift = bit_shift(*table_, index);
      for (u64 at = 0; at < waiting_count_; ++at) {
        cells.set(first + at, table_->least + i64(waiting_[at] >> shift & side));
      }
    }
    waiting_count_ = 0;
  }

  const JoinLaunch& launch_;
  Table* const table_;
  Bindings& bindings_;
  const RowIn row_;
  u64* const waiting_;
  const u64 most_;
  u64 waiting_count_ = 0, position_ = 0;
};

// Hands a worker slices until none is left.
template <class Joiner>
KENFLOW_INLINE void join_slices(const JoinLaunch& launch, u64 worker) {
  u64* scratch = launch.scratch + worker * launch.scratch_words;
  Bindings bindings(*launch.join, *launch.status, scratch);
  Sink sink(launch, *launch.join, launch.targets[0], bindings, scratch);
  Joiner join(*launch.join, bindings, sink, scratch);
  while (!sink.is_stopped()) {
    const u64 slice = fetch_add(&launch.status->next_slice, 1);
    if (slice >= launch.slices) return;
    sink.begin(slice);
    join.run(launch.cuts[slice], launch.cuts[slice + 1]);
    sink.end(slice);
  }
}

}  // namespace kenflow
