// Keeps a set of rows that many threads add to at once, as a hash table or a bit for each row.
#pragma once

#include "join_plan.h"

namespace kenflow {

// A slot is empty, or being filled, or holds a row's number plus one beneath part of its hash.
constexpr u64 kBusy = ~0ull, kRowBits = 40, kNoRow = ~0ull;

// A row whose values lie in some registers.
struct RowIn {
  Own<i64> registers;
  const i64* chosen;
  KENFLOW_INLINE i64 operator[](u64 index) const { return registers[chosen[index]]; }
};

template <class Row>
KENFLOW_INLINE u64 hash_of(const Row& row, u64 arity) {
  u64 hash = 0;
  for (u64 index = 0; index < arity; ++index) {
    hash = (hash ^ u64(row[index])) * 0x9e3779b97f4a7c15ull;
    hash ^= hash >> 29;
  }
  hash *= 0xbf58476d1ce4e5b9ull;
  return hash ^ hash >> 32;
}

KENFLOW_INLINE u64 slot_for(u64 hash, u64 row) { return hash >> kRowBits << kRowBits | (row + 1); }

KENFLOW_INLINE bool holds_at(const Table& table, u64 number, const RowIn& row) {
  for (u64 index = 0; index < table.arity; ++index) {
    if (table.column(index)[number] != row[index]) return false;
  }
  return true;
}

// The row's number. kNoRow if it is not there, and is not to be added or does not fit.
KENFLOW_SHARED_CODE u64 find_row(Table& table, RowIn row, bool adding) {
  const u64 hash = hash_of(row, table.arity);
  for (u64 at = hash & table.slot_mask;;) {
    const u64 slot = receive(table.slots + at);
    if (slot == kBusy) continue;
    if (slot) {
      const u64 number = (slot & low_bits(kRowBits)) - 1;
      if ((slot ^ hash) >> kRowBits == 0 && holds_at(table, number, row)) return number;
      at = (at + 1) & table.slot_mask;
    } else if (!adding) {
      return kNoRow;
    } else if (replace_zero(table.slots + at, kBusy)) {
      const u64 number = fetch_add(&table.rows, 1);
      const bool fits = number < table.capacity;
      for (u64 index = 0; fits && index < table.arity; ++index) {
        table.column(index).set(number, row[index]);
      }
      publish(table.slots + at, fits ? slot_for(hash, number) : 0);
      return fits ? number : kNoRow;
    }
  }
}

// Enters a row that is already stored, after the slots have grown.
KENFLOW_INLINE void index_row(const Table& table, u64 number) {
  struct Stored {
    const Table& table;
    u64 number;
    KENFLOW_INLINE i64 operator[](u64 index) const { return table.column(index)[number]; }
  };
  const u64 hash = hash_of(Stored{table, number}, table.arity);
  u64 at = hash & table.slot_mask;
  while (!replace_zero(table.slots + at, slot_for(hash, number))) at = (at + 1) & table.slot_mask;
}

// Where the last row is noted of the chain that a stored row belongs to.
KENFLOW_INLINE u64* last_for_row(const Chains& chains, u64 number) {
  struct Stored {
    const Chains& chains;
    u64 number;
    KENFLOW_INLINE i64 operator[](u64 index) const {
      return chains.table->column(chains.key()[index])[number];
    }
  };
  return chains.lasts + (hash_of(Stored{chains, number}, chains.key_length) & chains.mask);
}

// The last row that may have this key. Only one thread may use the chains.
KENFLOW_INLINE u64 last_in_chain(Chains& chains, const RowIn& key) {
  while (chains.chained_rows < lesser(chains.table->rows, chains.table->capacity)) {
    u64& last = *last_for_row(chains, chains.chained_rows);
    chains.before[chains.chained_rows] = last;
    last = ++chains.chained_rows;
  }
  return chains.lasts[hash_of(key, chains.key_length) & chains.mask];
}

// How far up a column's part of a row's bit number lies.
KENFLOW_INLINE u64 bit_shift(const Table& table, u64 index) {
  return table.arity == 2 && index == table.transposed ? table.side_bits : 0;
}

// kNoRow if the table has no bit for it.
KENFLOW_INLINE u64 bit_of(const Table& table, const RowIn& row) {
  u64 bit = 0;
  for (u64 index = 0; index < table.arity; ++index) {
    const u64 offset = u64(row[index]) - u64(table.least);
    if (offset >> table.side_bits) return kNoRow;
    bit |= offset << bit_shift(table, index);
  }
  return bit;
}

KENFLOW_INLINE bool is_set(const u64* bits, u64 bit) {
  return peek(bits + bit / 64) >> bit % 64 & 1;
}

KENFLOW_INLINE bool table_has(Table& table, const RowIn& row) {
  if (!table.bits) return find_row(table, row, false) != kNoRow;
  const u64 bit = bit_of(table, row);
  return bit != kNoRow && is_set(table.bits, bit);
}

}  // namespace kenflow
