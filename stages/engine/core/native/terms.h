// Between text and the join engine's values, so that no row passes through Python.
#ifndef KENFLOW_TERMS_H
#define KENFLOW_TERMS_H

#include "planner.h"

namespace kenflow {

struct Texts {
  const char* text;
  const int64_t* offsets;
  size_t count;

  std::string_view operator[](size_t index) const {
    return {text + offsets[index], size_t(offsets[index + 1] - offsets[index])};
  }
};

struct Dictionary {
  Strings distinct;
  Offsets codes;
};

Dictionary make_dictionary(Texts texts, bool sorted);

enum CellKind : uint8_t { kInteger, kConstant, kString };

// The facts of one predicate, a row after another. A symbol's cell is its place in a list.
struct FactRows {
  int64_t arity = 0, count = 0;
  Offsets cells;
  std::vector<uint8_t> kinds;
};

struct PlainFacts {
  Strings constants, strings, predicates;
  std::vector<FactRows> rows;
};

// Reads a text that has nothing but facts over integers, constants and strings.
PlainFacts read_plain_facts(std::string_view text);

// The window of codes that kernels/joins/join_plan.h describes. `names` has the constants, then
// strings.
struct Symbols {
  int64_t first_code, constant_count;
  Texts names;
};

enum Spelling : int64_t { kAtoms, kFactsForClingo, kCells };

Strings spell(const Symbols& symbols, Spelling spelling, std::string_view predicate,
              const int64_t* cells, size_t rows, size_t arity);

}  // namespace kenflow

#endif
