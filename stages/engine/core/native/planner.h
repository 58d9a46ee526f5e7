// Declares the planner's steps, from clingo's output to the result's columns. See exports.cpp.
#pragma once

#include <string>
#include <string_view>

#include "program.h"

namespace kenflow {

using Offsets = std::vector<int64_t>;

// These match stages/engine/core/names.py.
constexpr std::string_view kHiddenPrefix = "__kenflow_";
constexpr std::string_view kWideInteger = "__kenflow_wide(\"";
constexpr std::string_view kExactValue = "__kenflow_value(";
constexpr std::string_view kLink = "__kenflow_atom(";

// Strings end to end, as Arrow keeps them.
struct Strings {
  std::vector<char> text;
  Offsets offsets{0};

  void add(std::string_view item) {
    text.insert(text.end(), item.begin(), item.end());
    offsets.push_back(int64_t(text.size()));
  }

  // A string comes out as it went in; any other term as clingo spells it.
  void add_term(std::string_view term) {
    if (term[0] != '"') return add(term);
    for (size_t at = 1; at + 1 < term.size(); ++at) {
      const bool escaped = term[at] == '\\';
      at += escaped;
      text.push_back(escaped && term[at] == 'n' ? '\n' : term[at]);
    }
    add({});
  }
};

struct Grounding {
  Words program;
  Strings shown_names;
  Words shown_atoms;  // a watched atom; 0 for a fact, -1 for an atom that no rule mentions
  // The ground subjective atoms that occur in rules, where clingo shows their bridges.
  Strings bridge_names;
  Words bridge_atoms;  // the watched atom that each is about, as above
  Words renamed;       // the same for each of the join engine's atoms
};

// What the join engine grounded. Its atoms 1 and 2 are the markers of K and M.
struct ColumnarPart {
  Span<int32_t> rules;
  Atom last_atom;
  Span<Atom> watched;
};

// In the order of SEMANTICS in schemas/settings/solve.py.
enum Semantics : int64_t { kG94, kK15, kS16, kFaeel };

// Joins clingo's output, if there is a path to any, to the join engine's. A rule with a marker
// in its body defines a subjective atom.
Grounding read_aspif(const char* path, Atom know_marker, Atom may_marker, Semantics semantics,
                     const ColumnarPart& columnar);

struct Simplified {
  bool conflict = false;
  Words facts;  // watched atoms that hold in every belief set
  Words program;
  Words origins;  // for each watched atom of `program`, its former number
};

// Drops the rules that are not kept, substitutes K and M of the solved atoms, and propagates.
Simplified propagate(const Program& program, const uint8_t* keep, const Status* status);

struct Cut {
  Words shapes;  // the distinct components, as programs end to end
  Offsets shape_offsets{0};
  Words shape_of;  // by component, as are the next three
  std::vector<uint8_t> has_dependents;
  Words watched;
  Offsets watched_offsets{0};
  Words component_of_rule;  // -1 in a higher layer
};

// The components of the lowest layer: those whose subjective atoms are all about themselves.
Cut cut_lowest_layer(const Program& program);

// The parts that share nothing, not even through a subjective atom.
Cut cut_independent_parts(const Program& program);

// Appends a g94 program whose world views are the here-and-there views of those of `program`.
// Its watched atoms begin with the program's. If a belief can rest on itself at all, the next one
// is known in each view that is smaller here, and the last subjective atoms are the here-copies of
// the first. The program's other atoms follow the watched ones. Returns false where M is in a head
// cycle, since those views then miss some.
bool write_with_here_copy(const Program& program, Words& words);

// Rules that let a subjective atom hold only if some chain of rules could found it.
Words derivability_rules(const Program& program, Atom first_free);

enum Obstacle : int64_t { kNoObstacle, kHeadCycle, kTooLarge };

// Mirrored by LANE_SUMMARY in lanes.py.
struct LaneSummary {
  int64_t obstacle = kNoObstacle;
  int64_t literal_count = 0, watched_count = 0;
  int64_t code_offset = 0, code_length = 0, scratch_slots = 0;
  int64_t tile_count = 0, tile_words = 0;
  int64_t operations = 0;  // for one word of lanes, counting one pass through each loop
};

// Appends a component's lane program to `code`, unless there is an obstacle.
LaneSummary compile_lanes(const Program& program, int32_t most_candidate_bits,
                          std::vector<uint32_t>& code);

struct Column {
  bool integers = true;
  Offsets numbers;
  Strings texts;
};

// The selected atoms of one predicate.
struct Relation {
  std::string name;  // with a leading `-` if classically negated; empty for a tuple or a bare value
  Offsets rows;      // positions in the selection
  std::vector<Column> columns;
};

// Splits atoms, as clingo spells them, into a sorted relation for each predicate.
std::vector<Relation> tabulate(const char* text, Span<int64_t> offsets, Span<int64_t> selection,
                               const int64_t* world_views);

// Where the string literal that starts at `start` ends.
inline size_t string_end(std::string_view text, size_t start) {
  size_t at = start + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

}  // namespace kenflow
