// Defines the plans and tables that the join kernels are given. join_plan.py mirrors these structs.
//
// A value is a 64-bit integer that stands for itself, unless it lies in one window of 2^32 codes,
// which no input uses. Those stand for the constants, their negations and the strings, in clingo's
// order, and the last two for #sup and #inf.
#pragma once

#include "../device/portable.h"

namespace kenflow {

constexpr u64 kSymbolCodes = 1ull << 32;
constexpr i64 kNothing = -1;

// An array of which each worker has its own. On a GPU each lane has, and a warp's are interleaved.
#ifdef __CUDACC__
template <class Item>
struct Own {
  Item* first;
  KENFLOW_INLINE Item& operator[](u64 index) const { return first[32 * index]; }
};
#else
template <class Item>
using Own = Item*;
#endif

// Takes room for such an array from the start of `scratch`, and moves that on.
template <class Item>
KENFLOW_INLINE Own<Item> own_room(u64*& scratch, u64 count) {
  Item* first = reinterpret_cast<Item*>(scratch);
#ifdef __CUDACC__
  first += threadIdx.x % 32, count *= 32;
#endif
  scratch += count * (sizeof(Item) / 8);
  return Own<Item>{first};
}

// A column's cells have 2, 4 or 8 bytes: writing a result is most of what listing it costs.
struct Cells {
  void* first;
  u64 width;

  KENFLOW_INLINE i64 operator[](u64 row) const {
    if (width == 8) return static_cast<const i64*>(first)[row];
    if (width == 4) return static_cast<const int*>(first)[row];
    return static_cast<const short*>(first)[row];
  }

  KENFLOW_INLINE void set(u64 row, i64 value) const {
    if (width == 8) {
      static_cast<i64*>(first)[row] = value;
    } else if (width == 4) {
      static_cast<int*>(first)[row] = int(value);
    } else {
      static_cast<short*>(first)[row] = short(value);
    }
  }
};

// Rows, followed in memory by a Cells for each column. Where they are a set that grows, it has
// either hash slots or a bit for every row that it could hold.
struct Table {
  u64 arity, capacity;
  u64* slots;
  u64 slot_mask;
  u64* bits;
  i64 least;
  u64 side_bits, transposed;
  u64* totals;  // two words a row, for an aggregate
  u64 before[7];
  u64 rows;  // in a cache line of its own, since threads add to it
  u64 after[7];

  KENFLOW_INLINE const Cells& column(u64 index) const {
    return reinterpret_cast<const Cells*>(this + 1)[index];
  }
};

// Finds a growing table's rows by some of their columns, whose numbers follow it. Each hash leads
// to the last of its rows, and each row to the one before; both count from 1.
struct Chains {
  const Table* table;
  u64 *lasts, *before;
  u64 mask, chained_rows, key_length;

  KENFLOW_INLINE const i64* key() const { return reinterpret_cast<const i64*>(this + 1); }
};

// One column of a sorted relation: a level of its trie.
struct TrieColumn {
  const i64* values;
  i64 parent;
  u64 rows, is_last;
  const i64* starts;  // of a first column, if it is dense: where each value from `least` starts
  i64 least;
  u64 span;
};

enum Operation : i64 {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kRemainder,
  kPower,
  kAnd,
  kOr,
  kXor,
  kNegate,
  kComplement,
  kAbsolute,
  kCopy,
  kEqual,
  kUnequal,
  kLess,
  kAtMost,
  // `target` is the first of `right` trie columns, and `left` a list of as many registers.
  kHas,
  kLacks,
  kLookUp,  // the list goes on with where to put the next column's value, and its default
  kInTable  // `target` is where the table's address lies
};

struct Instruction {
  Operation operation;
  i64 target, left, right;
  i64 site;  // where to report a fault
};

// Binds one variable. The first step binds those of the driving rows instead.
struct Step {
  i64 variable;
  i64 proposers, proposer_count;  // trie columns; with none, the integers within the bounds
  i64 low, above_low, high, below_high;
  i64 instructions, instruction_count;
  // If set, the step binds whole rows: `proposers` lists the key's registers, `variable` the row's.
  Chains* chains;
};

// For each node, its neighbours in order, and the same as a bitmap where that is small.
struct Adjacency {
  const i64* starts;
  const u32* targets;
  const i64* word_starts;
  u64* words;
};

// Once a node is bound: target = source, among its neighbours, and on one side of it.
struct Narrowing {
  i64 target, source, adjacency;  // a source of ~s is all the nodes within the bounds of step s
  i64 side;                       // +2 above, +1 not below, -1 not above, -2 below
};

struct GraphStep {
  i64 variable, set;
  u64 low, end;
  u64 unequal;  // a bit for each earlier step
  i64 narrowings, narrowing_count;
  i64 instructions, instruction_count;
};

enum SinkKind : i64 { kCount, kWrite, kInsert, kCountByGroup, kSum, kLeast, kGreatest };

// The plan of one join. Its lists follow it, and are found by their offsets in words.
struct Join {
  u64 words;
  i64 symbols;
  u64 constant_count;
  i64 registers, register_count;
  i64 columns, column_count;
  i64 steps, step_count;
  i64 witness_step;  // from here on nothing reaches the output, so one match is enough
  i64 outputs, weight, weight_site;
  const Table* source;
  i64 source_registers;
  u64 cursor, added;  // how many of the source's rows a recursion has joined, and what they gave
  i64 driver;         // of a graph join: an Adjacency
  const i64* nodes;
  u64 node_count, set_count, set_words;

  template <class Item>
  KENFLOW_INLINE const Item* at(i64 offset) const {
    return reinterpret_cast<const Item*>(reinterpret_cast<const u64*>(this) + offset);
  }

  KENFLOW_INLINE Join* next() {
    return reinterpret_cast<Join*>(reinterpret_cast<u64*>(this) + words);
  }
};

enum Stop : u64 { kInterrupted = 1, kFull = 2, kTooMany = 4, kFault = 8, kPaused = 16 };
enum SiteFault : u64 { kUndefined = 1, kOverflow = 2 };

// Followed by the faults at each site.
struct Status {
  u64 stop, matches, rounds, next_slice;
  u64 most;  // matches to count, or new rows to follow, before giving up

  KENFLOW_INLINE u64* faults() { return reinterpret_cast<u64*>(this + 1); }
};

// The one argument of a join kernel: the plans, the slices of work, and where the matches go.
struct JoinLaunch {
  Join* join;
  u64 join_count;
  SinkKind sink;
  Table* const* targets;  // for each join
  const u64* cuts;        // the driving rows of each slice
  u64 slices;
  u64* positions;  // each slice's count, which is then where it writes
  Status* status;
  u64* scratch;
  u64 scratch_words, workers;
  u64 turns, resumes;  // on a GPU: see joins.cu
};

// For the two kernels that prepare an input: an Adjacency's bitmaps, and a Table's slots.
struct Preparation {
  void* subject;
  u64 count, workers;
};

}  // namespace kenflow
