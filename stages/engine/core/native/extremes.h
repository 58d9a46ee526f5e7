// Finds the least and the greatest sum of weighted atoms over each component's stable models.
#pragma once

#include <cmath>
#include <tuple>

#include "diagram.h"
#include "stable_models.h"

namespace kenflow {

enum Method : uint8_t { kLeftToSearch, kEnumerated, kByDiagram };

// As bounds/extremes.py packs it. The atom is numbered as in its component's shape.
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
  std::vector<Method> solved;
  Offsets extremes;  // for each problem: the least, then the greatest, as 2^32 * high + low

  Span<int64_t> statement(size_t problem) const {
    return {statements.data() + starts[problem], size_t(starts[problem + 1] - starts[problem])};
  }
  Span<int64_t> terms(size_t problem) const {
    return {statement(problem).begin() + 1, statement(problem).size() - 1};
  }
};

inline Shares pose_problems(Span<Term> terms, Span<int32_t> shape_of) {
  const Graph by_component(shape_of.size(), [&](const auto& add) {
    for (size_t index = 0; index < terms.size(); ++index) add(terms[index].component, index);
  });
  Shares shares;
  DistinctRuns<int64_t> problems{shares.statements, shares.starts};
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
        shares.problems.push_back(problems.number(statement));
      }
    }
  }
  return shares;
}

inline void record(Shares& shares, size_t problem, Method method, std::pair<Total, Total> ends) {
  int64_t* halves = &shares.extremes[4 * problem];
  for (Total sum : {ends.first, ends.second}) {
    *halves++ = int64_t(sum >> 32);
    *halves++ = int64_t(uint32_t(sum));
  }
  shares.solved[problem] = method;
}

inline void solve_from_models(Shares& shares, Span<int32_t> problems, const std::set<Words>& models,
                              Atom last_weighted) {
  const Graph models_with(last_weighted + 1, [&](const auto& add) {
    int32_t number = 0;
    for (const Words& model : models) {
      for (Atom atom : model) add(atom, number);
      ++number;
    }
  });
  std::vector<Total> sums;
  for (int32_t problem : problems) {
    const Span<int64_t> terms = shares.terms(problem);
    sums.assign(models.size(), 0);
    for (size_t at = 0; at < terms.size(); at += 2) {
      for (int32_t model : models_with[terms[at]]) sums[model] += terms[at + 1];
    }
    const auto [least, greatest] = std::minmax_element(sums.begin(), sums.end());
    record(shares, problem, kEnumerated, {*least, *greatest});
  }
}

// Goes through each shape's models once, for all its problems. It leaves unsolved a shape with a
// head cycle, one whose diagram is too large, and all if `most_lanes` is 0.
inline void solve_small_problems(Shares& shares, const int32_t* words, Span<int64_t> shape_starts,
                                 int64_t most_lanes) {
  const size_t count = shares.starts.size() - 1;
  shares.solved.resize(count), shares.extremes.resize(4 * count);
  const Graph by_shape(shape_starts.size(), [&](const auto& add) {
    for (size_t problem = 0; problem < count; ++problem) add(shares.statement(problem)[0], problem);
  });
  for (size_t shape = 0; most_lanes && shape < by_shape.size(); ++shape) {
    const Span<int32_t> problems = by_shape[shape];
    if (problems.empty()) continue;
    const Program program(words + shape_starts[shape]);
    const Guessing plan = plan_guesses(program, INFINITY);
    if (plan.obstacle != kNoObstacle) continue;
    Words weighted;
    std::vector<bool> met(program.watched_count() + 1);
    for (int32_t problem : problems) {
      const Span<int64_t> terms = shares.terms(problem);
      for (size_t at = 0; at < terms.size(); at += 2) {
        if (!met[terms[at]]) weighted.push_back(Atom(terms[at]));
        met[terms[at]] = true;
      }
    }
    if (const auto models = projected_models(plan, weighted, most_lanes); !models.empty()) {
      solve_from_models(shares, problems, models, program.watched_count());
    } else if (Diagram diagram(plan, weighted); diagram.build()) {
      for (int32_t problem : problems) {
        record(shares, problem, kByDiagram, diagram.extremes(shares.terms(problem)));
      }
    }
  }
}

}  // namespace kenflow
