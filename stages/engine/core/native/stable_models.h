// Lists the stable models of a small program with no subjective atom, 64 guesses at a time. The
// kernels keep only the union and the intersection of the models, and a sum needs each one.
#pragma once

#include <set>

#include "schedule.h"

namespace kenflow {

// Evaluates a component for 64 guesses at once, each in one bit of a word.
class LaneEvaluator {
 public:
  using Lanes = uint64_t;

  explicit LaneEvaluator(const Guessing& plan)
      : plan_(plan), is_guessed_(guessed_atoms(plan)), strata_(rules_by_stratum(plan)) {}

  // Which of these lanes are stable models.
  Lanes evaluate(int64_t first, int64_t count) {
    guessed_.assign(is_guessed_.size(), 0), derived_.assign(is_guessed_.size(), 0);
    for (int64_t lane = 0; lane < count; ++lane) {
      size_t digits = size_t(first + lane);
      for (const Guess& guess : plan_.guesses) {
        const size_t value = digits % guess.values();
        digits /= guess.values();
        if (value < guess.atoms.size()) guessed_[guess.atoms[value]] |= Lanes(1) << lane;
      }
    }
    const size_t constraints = strata_.size() - 1;
    for (size_t stratum = 0; stratum < constraints; ++stratum) {
      while (derive(strata_[stratum])) continue;
    }
    Lanes stable = ~Lanes(0) >> (64 - count);
    for (int32_t index : strata_[constraints]) stable &= ~body(plan_.rules[index]);
    for (Atom atom = 1; atom <= plan_.last_atom; ++atom) {
      if (is_guessed_[atom]) stable &= ~(guessed_[atom] ^ derived_[atom]);
    }
    return stable;
  }

  Lanes holding(Literal literal) const {
    if (literal > 0) return derived_[literal];
    return ~(is_guessed_[-literal] ? guessed_ : derived_)[-literal];
  }

  template <class Visit>
  static void for_each(Lanes lanes, const Visit& visit) {
    for (; lanes; lanes &= lanes - 1) visit(__builtin_ctzll(lanes));
  }

 private:
  bool derive(Span<int32_t> rules) {
    Lanes news = 0;
    for (int32_t index : rules) {
      const Rule rule = plan_.rules[index];
      const Atom head = rule.head[0];
      const Lanes lanes = body(rule) & (rule.choice() ? guessed_[head] : ~Lanes(0));
      news |= lanes & ~derived_[head];
      derived_[head] |= lanes;
    }
    return news;
  }

  Lanes body(const Rule& rule) const {
    Lanes lanes = ~Lanes(0);
    if (!rule.weighted()) {
      for (Literal literal : rule.body) lanes &= holding(literal);
      return lanes;
    }
    int64_t sums[64] = {};
    for (size_t at = 0; at < rule.body.size(); ++at) {
      for_each(holding(rule.body[at]), [&](int lane) { sums[lane] += rule.weight(at); });
    }
    for (int lane = 0; lane < 64; ++lane) lanes ^= Lanes(sums[lane] < rule.bound) << lane;
    return lanes;
  }

  const Guessing& plan_;
  std::vector<bool> is_guessed_;
  Graph strata_;
  std::vector<Lanes> guessed_, derived_;
};

// The distinct sets of `atoms` that hold together in a stable model. None if there are too many.
inline std::set<Words> projected_models(const Guessing& plan, const Words& atoms,
                                        int64_t most_lanes) {
  // Lanes times rules: a fifth of a second.
  constexpr double kMostWork = 1 << 30;
  // Lanes times atoms that hold in them, which is what the result can take in memory.
  constexpr size_t kMostHeld = 1 << 24;

  int64_t lanes = 1;
  for (const Guess& guess : plan.guesses) {
    if ((lanes *= int64_t(guess.values())) > most_lanes) return {};
  }
  if (double(lanes) * double(plan.rules.size()) > kMostWork) return {};

  LaneEvaluator evaluator(plan);
  std::set<Words> models;
  Words held[64];
  size_t total = 0;
  for (int64_t first = 0; first < lanes; first += 64) {
    const auto stable = evaluator.evaluate(first, std::min<int64_t>(64, lanes - first));
    for (Atom atom : atoms) {
      evaluator.for_each(stable & evaluator.holding(atom),
                         [&](int lane) { held[lane].push_back(atom); });
    }
    evaluator.for_each(stable, [&](int lane) {
      if (models.insert(held[lane]).second) total += held[lane].size();
      held[lane].clear();
    });
    if (total > kMostHeld) return {};
  }
  return models;
}

}  // namespace kenflow
