// Finds what a lane must guess so that the rest of a component follows by least fixpoints.
#ifndef KENFLOW_GUESSES_H
#define KENFLOW_GUESSES_H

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

}  // namespace kenflow

#endif
