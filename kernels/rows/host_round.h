// Describes a round of rows to the host's kernels. host_code.py and host_launcher.py mirror these
// structs, and launcher.py says what the four buffers hold.
#pragma once

#include "../device/portable.h"

namespace kenflow::rows {

// Rows are taken a tile at a time. A plane is one bit for each lane of a tile.
constexpr u64 kLanes = 512;
constexpr u64 kPlaneWords = kLanes / 64;

// A literal is twice a gate's node, plus one for its negation. Its plane says where it may hold.
// So the plane of `literal ^ 1` says where it may fail, and a negation costs nothing.
enum Operation : u32 {
  kTrue,         // node 0
  kTest,         // variable `first` is at least `low`; tests follow node 0, by variable and cut
  kAll,          // the `second` literals from `operands[first]` on all hold
  kPositive,     // of the number `first`
  kNotNegative,  // likewise
  kConstant,     // from `low` to `high`; this and all that follow are numbers
  kValue,        // of variable `first`
  kIndicator,    // of the literal `first`
  kShift,        // number `first`, plus a constant from `low` to `high`
  kScale,        // number `first`, times `low`, which is finite and not zero
  kAbs,
  kSqrt,
  kLn,
  kExp,
  kAdd,  // this and all that follow read two numbers
  kMultiply,
  kDivide,
  kQuotient,
  kMin,
  kMax,
};

struct Node {
  Operation operation;
  u32 first, second;  // in a test, `second` is how many of the variable's points lie below the cut
  u32 slot;           // where a number is kept, which is never where its operands are
  double low, high;
};

constexpr u32 kNoSlot = ~0u;

// What a blank may hold between its points. program.py explains each, but for the last, which is
// that of a listed variable.
enum Between : u32 { kUnknown, kOnlyWhole, kAllWhole, kAllDoubles, kNothing };

struct Variable {
  double low, high;
  u32 first_test, tests;
  u32 first_point, points;
  u32 slot;    // among the ends that lanes keep, if the variable is computed with
  u32 tree;    // where its cuts lie for bisection, if it has many
  u32 digits;  // of a class, which is how many cuts a value passes
  u32 class_of_low, class_of_high, class_of_zero, class_of_one;
  u32 has_small_cuts, has_gaps;  // host_classes.py explains both
  Between between;
};

enum CellType : u64 { kBits, kI8, kU8, kI16, kU16, kI32, kU32, kI64, kF64 };

// A variable's cells in this round. Its planes in a tile are the blanks, and then the digits of
// each cell's class, the lowest first. A blank has the class of its low end. If rows have ends of
// their own, the digits for the high ends follow.
struct Column {
  const void* values;
  const u8* filled;
  const int* codes;
  const double* low;
  const double* high;
  u64 code_count;
  CellType type;
  u64 first_plane;
  u64 is_searched;  // whether trying each class that has a point tries all that a blank can do

  KENFLOW_INLINE bool has_ends() const { return low || high; }
};

enum Method : u64 { kByBoxes, kByWitnesses, kByFillings, kSetAside, kMethods };

struct Tally {
  u64 generated, blanks, filtered, lanes, witnesses, settled[kMethods], mismarked;
};

// The one argument of every row kernel.
struct Round {
  const Node* nodes;
  const u32* operands;
  const u32* lines;  // the literal of each output, and then of each watch
  const Variable* variables;
  const double* points;
  const double* cuts;
  const int* whole_cuts;  // their ceilings
  const Column* columns;
  u64* assumptions;  // tile after tile; the planes of the last may be shorter than the others
  u64* worlds;
  Tally* membership;
  u64* verdicts;
  u8* scratch;
  u64 node_count, variable_count, output_count, line_count;
  u64 number_slots, variable_slots;
  u64 is_faithful;
  u64 planes, rows;
  u64 slice_begin, slice_end;  // in tiles
  u64 chunk_tiles;             // how many tiles a worker settles together
  u64 scratch_bytes;           // for each worker
  u64 workers;

  KENFLOW_INLINE u64 words() const { return (rows + 63) / 64; }
  KENFLOW_INLINE u64 tiles() const { return (rows + kLanes - 1) / kLanes; }
  KENFLOW_INLINE u64 tile_rows(u64 tile) const { return lesser(kLanes, rows - tile * kLanes); }
  KENFLOW_INLINE u64 tile_words(u64 tile) const { return (tile_rows(tile) + 63) / 64; }
  KENFLOW_INLINE u64* tile_planes(u64 tile) const {
    return assumptions + tile * planes * kPlaneWords;
  }
  // Side 0 says "may hold", and side 1 "may fail".
  KENFLOW_INLINE u64* world_line(u64 line, u64 side) const {
    return worlds + (side * line_count + line) * words();
  }
  KENFLOW_INLINE u64* marks(Method method) const { return verdicts + method * words(); }
};

// Calls `visit(node)` for each node that a node reads.
template <class Visit>
KENFLOW_INLINE void each_operand(const Round& round, const Node& node, const Visit& visit) {
  if (node.operation == kAll) {
    for (u32 at = 0; at < node.second; ++at) visit(round.operands[node.first + at] / 2);
  } else if (node.operation == kIndicator) {
    visit(node.first / 2);
  } else if (node.operation > kAll && node.operation != kConstant && node.operation != kValue) {
    visit(node.first);
    if (node.operation >= kAdd) visit(node.second);
  }
}

// Hands out a worker's scratch memory. Given none, it only measures what would be needed.
class Arena {
 public:
  explicit Arena(u8* memory = nullptr) : memory_(memory) {}

  template <class Element>
  Element* take(u64 count) {
    const u64 start = used_;
    used_ += (count * sizeof(Element) + 63) / 64 * 64;
    return memory_ ? reinterpret_cast<Element*>(memory_ + start) : nullptr;
  }

  u64 used() const { return used_; }

 private:
  u8* memory_;
  u64 used_ = 0;
};

}  // namespace kenflow::rows
