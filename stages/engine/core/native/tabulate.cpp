// Turns shown atoms into columns, so that no answer passes through Python one row at a time.
#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>

#include "planner.h"

namespace kenflow {
namespace {

using Text = std::string_view;

bool is_function(Text term) {
  const char first = term[term[0] == '-' && term.size() > 1];
  return first == '_' || (first >= 'a' && first <= 'z');
}

// Returns the name. A bare number or string is the one argument of a nameless term.
Text split_term(Text term, std::vector<Text>& arguments) {
  arguments.clear();
  if (!is_function(term) && term[0] != '(') {
    arguments.push_back(term);
    return {};
  }
  const size_t open = term.find('(');
  if (open == Text::npos) return term;
  size_t start = open + 1;
  for (size_t at = start, depth = 0; at + 1 < term.size(); ++at) {
    if (term[at] == '"') {
      at = string_end(term, at) - 1;
    } else if (term[at] == '(') {
      ++depth;
    } else if (term[at] == ')') {
      --depth;
    } else if (term[at] == ',' && depth == 0) {
      arguments.push_back(term.substr(start, at - start));
      start = at + 1;
    }
  }
  if (start + 1 < term.size()) arguments.push_back(term.substr(start, term.size() - 1 - start));
  return term.substr(0, open);
}

bool parse_integer(Text text, int64_t& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
}

Text unquoted(Text argument) {
  return argument[0] == '"' ? argument.substr(1, argument.size() - 2) : argument;
}

// A relation whose cells are still pieces of the atoms' text, a row after another.
struct Draft {
  Relation relation;
  std::vector<Text> cells;
  Offsets numbers;
};

Relation sorted(Draft draft, const int64_t* world_views) {
  Relation& relation = draft.relation;
  const size_t arity = relation.columns.size();
  const Offsets rows = relation.rows;
  std::vector<size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    if (world_views[rows[a]] != world_views[rows[b]]) {
      return world_views[rows[a]] < world_views[rows[b]];
    }
    for (size_t at = 0; at < arity; ++at) {
      const size_t left = a * arity + at, right = b * arity + at;
      if (relation.columns[at].integers) {
        if (draft.numbers[left] != draft.numbers[right]) {
          return draft.numbers[left] < draft.numbers[right];
        }
      } else if (const int sign =
                     unquoted(draft.cells[left]).compare(unquoted(draft.cells[right]))) {
        return sign < 0;
      }
    }
    return false;
  });
  for (size_t row = 0; row < order.size(); ++row) {
    relation.rows[row] = rows[order[row]];
    for (size_t at = 0; at < arity; ++at) {
      Column& column = relation.columns[at];
      const size_t cell = order[row] * arity + at;
      column.integers ? column.numbers.push_back(draft.numbers[cell])
                      : column.texts.add_term(draft.cells[cell]);
    }
  }
  return std::move(relation);
}

}  // namespace

std::vector<Relation> tabulate(const char* text, Span<int64_t> offsets, Span<int64_t> selection,
                               const int64_t* world_views) {
  std::vector<Text> arguments;
  std::vector<Draft> drafts;
  std::map<std::pair<Text, size_t>, size_t> by_signature;
  const auto draft_of = [&](size_t atom) -> Draft& {
    const Text term(text + offsets[atom], size_t(offsets[atom + 1] - offsets[atom]));
    const Text name = split_term(term, arguments);
    const auto [entry, added] = by_signature.try_emplace({name, arguments.size()}, drafts.size());
    if (added) {
      drafts.push_back({{std::string(name), {}, std::vector<Column>(arguments.size())}, {}, {}});
    }
    return drafts[entry->second];
  };
  int64_t number = 0;

  std::vector<bool> selected(offsets.size() - 1);
  for (size_t row = 0; row < selection.size(); ++row) {
    selected[selection[row]] = true;
    Draft& draft = draft_of(selection[row]);
    draft.relation.rows.push_back(int64_t(row));
    for (size_t at = 0; at < arguments.size(); ++at) {
      draft.relation.columns[at].integers &= parse_integer(arguments[at], number);
      draft.cells.push_back(arguments[at]);
      draft.numbers.push_back(number);
    }
  }
  // An empty relation takes its types from the atoms that it might have held.
  for (size_t atom = 0; atom < selected.size(); ++atom) {
    if (selected[atom]) continue;
    Relation& relation = draft_of(atom).relation;
    for (size_t at = 0; at < arguments.size() && relation.rows.empty(); ++at) {
      relation.columns[at].integers &= parse_integer(arguments[at], number);
    }
  }
  std::vector<Relation> relations;
  for (Draft& draft : drafts) relations.push_back(sorted(std::move(draft), world_views));
  return relations;
}

}  // namespace kenflow
