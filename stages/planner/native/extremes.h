// The least and the greatest sum of weighted atoms over the stable models of small components.
#ifndef KENFLOW_EXTREMES_H
#define KENFLOW_EXTREMES_H

#include <string_view>
#include <tuple>
#include <unordered_map>

#include "stable_models.h"

namespace kenflow {

// Mirrored by _TERM in stages/bounds/extremes.py. The atom is numbered as in its component's shape.
struct Term {
  int64_t component, group, atom, weight;
};

// A share is the terms of one component in one group. Shares that are equal in shape, atoms and
// weights pose one problem.
struct Shares {
  Offsets lone_terms;        // those that are a share by themselves, and need no solving
  Offsets groups, problems;  // by share
  Offsets statements;        // for each problem: its shape, then an atom and a weight per term
  Offsets starts{0};         // of each problem in `statements`
  std::vector<uint8_t> solved;
  Offsets extremes;  // for each problem: the least, then the greatest, as 2^32 * high + low

  Span<int64_t> statement(size_t problem) const {
    return {statements.data() + starts[problem], size_t(starts[problem + 1] - starts[problem])};
  }
};

inline Shares pose_problems(Span<Term> terms, Span<int32_t> shape_of) {
  const Graph by_component(shape_of.size(), [&](const auto& add) {
    for (size_t index = 0; index < terms.size(); ++index) add(terms[index].component, index);
  });
  Shares shares;
  std::unordered_multimap<size_t, int64_t> by_hash;
  const auto problem_of = [&](const Offsets& statement) {
    const size_t hash = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(statement.data()), 8 * statement.size()});
    for (auto [entry, last] = by_hash.equal_range(hash); entry != last; ++entry) {
      const Span<int64_t> other = shares.statement(entry->second);
      if (std::equal(other.begin(), other.end(), statement.begin(), statement.end())) {
        return entry->second;
      }
    }
    shares.statements.insert(shares.statements.end(), statement.begin(), statement.end());
    shares.starts.push_back(int64_t(shares.statements.size()));
    return by_hash.emplace(hash, int64_t(by_hash.size()))->second;
  };

  Words own;
  Offsets statement;
  for (size_t component = 0; component < shape_of.size(); ++component) {
    own.assign(by_component[component].begin(), by_component[component].end());
    std::sort(own.begin(), own.end(), [&](int32_t a, int32_t b) {
      return std::tie(terms[a].group, terms[a].atom) < std::tie(terms[b].group, terms[b].atom);
    });
    for (size_t first = 0, end = 0; first < own.size(); first = end) {
      const int64_t group = terms[own[first]].group;
      statement.assign(1, shape_of[component]);
      for (; end < own.size() && terms[own[end]].group == group; ++end) {
        statement.insert(statement.end(), {terms[own[end]].atom, terms[own[end]].weight});
      }
      if (end - first == 1) {
        shares.lone_terms.push_back(own[first]);
      } else {
        shares.groups.push_back(group);
        shares.problems.push_back(problem_of(statement));
      }
    }
  }
  return shares;
}

// Lists each shape's models once, for all its problems. One with too many lanes is left unsolved.
inline void solve_small_problems(Shares& shares, const int32_t* words, Span<int64_t> shape_starts,
                                 int64_t most_lanes) {
  const size_t count = shares.starts.size() - 1;
  shares.solved.resize(count), shares.extremes.resize(4 * count);
  const Graph by_shape(shape_starts.size(), [&](const auto& add) {
    for (size_t problem = 0; problem < count; ++problem) add(shares.statement(problem)[0], problem);
  });
  std::vector<__int128> sums;
  for (size_t shape = 0; shape < by_shape.size(); ++shape) {
    if (by_shape[shape].empty()) continue;
    const Program program(words + shape_starts[shape]);
    Words weighted;
    std::vector<bool> met(program.watched_count() + 1);
    for (int32_t problem : by_shape[shape]) {
      const Span<int64_t> statement = shares.statement(problem);
      for (size_t at = 1; at < statement.size(); at += 2) {
        if (!met[statement[at]]) weighted.push_back(Atom(statement[at]));
        met[statement[at]] = true;
      }
    }
    const std::set<Words> models = projected_models(program, weighted, most_lanes);
    if (models.empty()) continue;
    const Graph models_with(met.size(), [&](const auto& add) {
      int32_t number = 0;
      for (const Words& model : models) {
        for (Atom atom : model) add(atom, number);
        ++number;
      }
    });
    for (int32_t problem : by_shape[shape]) {
      const Span<int64_t> statement = shares.statement(problem);
      sums.assign(models.size(), 0);
      for (size_t at = 1; at < statement.size(); at += 2) {
        for (int32_t model : models_with[statement[at]]) sums[model] += statement[at + 1];
      }
      const auto [least, greatest] = std::minmax_element(sums.begin(), sums.end());
      int64_t* halves = &shares.extremes[4 * size_t(problem)];
      for (__int128 sum : {*least, *greatest}) {
        *halves++ = int64_t(sum >> 32);
        *halves++ = int64_t(uint32_t(sum));
      }
      shares.solved[problem] = true;
    }
  }
}

}  // namespace kenflow

#endif
