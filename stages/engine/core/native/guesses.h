// Finds what a lane must guess so that the rest of a component follows by least fixpoints.
#pragma once

#include "graph.h"
#include "planner.h"

namespace kenflow {

// Lanes are counted in 64 bits and tiles in 32; nobody would wait for this many.
constexpr int32_t kMostLaneBits = 40;

// Which one of some atoms holds, or, where that is allowed, that none does.
struct Guess {
  Words atoms;
  bool may_be_none = true;

  size_t values() const { return atoms.size() + may_be_none; }
};

// A component as a set of guesses, and the rules that derive everything else from them.
struct Guessing {
  Obstacle obstacle = kNoObstacle;
  Atom last_atom = 0;  // the rules may have atoms of their own, past the program's
  // Each has at most one head. A choice derives its head only where that was guessed, and `not a`
  // reads the guess if a has one. A lane is stable when it derives exactly what it guessed.
  RuleList rules;
  std::vector<Guess> guesses;
  Words stratum;  // by atom; each needs only those before it, and itself without negation
};

Guessing plan_guesses(const Program& program, double most_lane_bits = kMostLaneBits);

// Groups the rules by their heads' strata. The constraints come last, as a stratum of their own.
inline Graph rules_by_stratum(const Guessing& plan) {
  return Graph(plan.stratum.size() + 1, [&](const auto& add) {
    for (const Rule& rule : plan.rules) {
      add(rule.constraint() ? plan.stratum.size() : plan.stratum[rule.head[0]], rule.index);
    }
  });
}

}  // namespace kenflow
