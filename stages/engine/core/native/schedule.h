// Orders a component's guesses and rules so that little must be remembered between two guesses.
#pragma once

#include <queue>
#include <tuple>

#include "guesses.h"

namespace kenflow {

inline std::vector<bool> guessed_atoms(const Guessing& plan) {
  std::vector<bool> is_guessed(plan.last_atom + 1);
  for (const Guess& guess : plan.guesses) {
    for (Atom atom : guess.atoms) is_guessed[atom] = true;
  }
  return is_guessed;
}

// Says which rules to apply after each guess. Step 0 guesses nothing, and each later step makes one
// guess. A *node* is an atom as derived, an atom as guessed, a rule or a guess. The first three
// have a value; a rule's is a running tally.
class Schedule {
 public:
  enum Kind { kTally, kApplyTallied, kApply, kApplyLoop, kCompareWithGuess };

  struct Action {
    Kind kind;
    int32_t subject;   // a rule; for a loop its stratum, and for a comparison an atom
    int32_t position;  // of the literal to tally
  };

  struct Step {
    const Guess* guess = nullptr;
    std::vector<Action> actions;
    Words written_first, read_last;  // nodes
  };

  Schedule(const Guessing& plan, size_t first_guess)
      : plan_(plan),
        is_guessed_(guessed_atoms(plan)),
        is_much_read_(node_count()),
        strata_(rules_by_stratum(plan)),
        steps_(1),
        met_at_(node_count(), -1),
        first_(node_count(), -1),
        final_(node_count()),
        last_(node_count()) {
    order_guesses(first_guess);
    for (size_t stratum = 0; stratum < strata_.size(); ++stratum) place_stratum(int32_t(stratum));
    for (Atom atom = 1; atom <= plan.last_atom; ++atom) {
      if (!is_guessed_[atom]) continue;
      const int32_t step = std::max(final_[atom], final_[guessed(atom)]);
      steps_[step].actions.push_back({kCompareWithGuess, atom, 0});
      read(atom, step), read(guessed(atom), step);
    }
    for (int32_t node = 1; node < node_count(); ++node) {
      if (first_[node] < 0) continue;
      steps_[first_[node]].written_first.push_back(node);
      steps_[last_[node]].read_last.push_back(node);
    }
  }

  const std::vector<Step>& steps() const { return steps_; }
  size_t last_guess() const {
    return steps_.size() > 1 ? steps_.back().guess - &plan_.guesses[0] : 0;
  }
  Span<int32_t> rules_of(int32_t stratum) const { return strata_[stratum]; }
  // The step after which an atom's truth no longer changes.
  int32_t final_step(Atom atom) const { return final_[atom]; }

  // The most values that it remembers at once.
  size_t width() const {
    size_t now = 0, most = 0;
    for (const Step& step : steps_) {
      most = std::max(most, now += step.written_first.size() - step.read_last.size());
    }
    return most;
  }

  int32_t node_count() const { return guess_node(plan_.guesses.size()); }
  int32_t guessed(Atom atom) const { return plan_.last_atom + atom; }
  int32_t tally(size_t rule) const { return 2 * plan_.last_atom + 1 + int32_t(rule); }
  int32_t source(Literal literal) const {
    return literal < 0 && is_guessed_[-literal] ? guessed(-literal) : std::abs(literal);
  }

 private:
  static constexpr size_t kLongestUntallied = 4, kFewNeighbours = 6;

  int32_t guess_node(size_t guess) const { return tally(plan_.rules.size()) + int32_t(guess); }

  template <class Visit>
  void for_inputs(const Rule& rule, const Visit& visit) const {
    for (Literal literal : rule.body) visit(source(literal));
    if (rule.choice()) visit(guessed(rule.head[0]));
  }

  template <class Visit>
  void for_edges(const Visit& visit) const {
    for (size_t index = 0; index < plan_.guesses.size(); ++index) {
      for (Atom atom : plan_.guesses[index].atoms) {
        visit(guess_node(index), guessed(atom)), visit(guessed(atom), atom);
      }
    }
    for (const Rule& rule : plan_.rules) {
      for_inputs(rule, [&](int32_t node) { visit(node, tally(rule.index)); });
      for (Atom atom : rule.head) visit(tally(rule.index), atom);
    }
  }

  // Breadth first, but a long list of neighbours waits for the shorter ones. So the rules about one
  // row are all met before a shared blank, or a quota over all rows, leads on to the next.
  void order_guesses(size_t first_guess) {
    const Graph outputs(node_count(), [&](const auto& add) { for_edges(add); });
    const Graph inputs(node_count(), [&](const auto& add) {
      for_edges([&](int32_t from, int32_t to) { add(to, from); });
    });
    struct Fringe {
      size_t length, number;
      Span<int32_t> rest;
      bool operator<(const Fringe& other) const {
        return std::tie(length, number) > std::tie(other.length, other.number);
      }
    };
    std::priority_queue<Fringe> fringe;
    size_t number = 0;
    const auto meet = [&](int32_t node) {
      if (met_at_[node] >= 0) return;
      const bool is_guess = node >= guess_node(0);
      if (is_guess) {
        steps_.emplace_back().guess = &plan_.guesses[node - guess_node(0)];
        for (Atom atom : steps_.back().guess->atoms) write(guessed(atom), last_step());
      }
      met_at_[node] = last_step();
      is_much_read_[node] = outputs[node].size() > kFewNeighbours;
      for (const Span<int32_t> next : {outputs[node], inputs[node]}) {
        const size_t length = is_guess ? 0 : std::max(next.size(), kFewNeighbours);
        if (!next.empty()) fringe.push({length, ++number, next});
      }
    };
    if (first_guess < plan_.guesses.size()) meet(guess_node(first_guess));
    for (int32_t start = 1; start < node_count(); ++start) {
      while (!fringe.empty() || met_at_[start] < 0) {
        if (fringe.empty()) {
          meet(start);
          continue;
        }
        const auto [length, own, rest] = fringe.top();
        fringe.pop();
        if (rest.size() > 1) fringe.push({length, own, {rest.begin() + 1, rest.size() - 1}});
        meet(rest[0]);
      }
    }
  }

  int32_t last_step() const { return int32_t(steps_.size()) - 1; }

  void read(int32_t node, int32_t step) { last_[node] = std::max(last_[node], step); }

  void write(int32_t node, int32_t step) {
    first_[node] = first_[node] < 0 ? step : std::min(first_[node], step);
    final_[node] = std::max(final_[node], step);
    read(node, step);
  }

  // At once, unless a much-read node is the last input: its readers wait until they are met, or all
  // that they derive would have to be remembered from there on.
  int32_t usable(int32_t node, int32_t index) const {
    return is_much_read_[node] ? std::max(final_[node], met_at_[tally(index)]) : final_[node];
  }

  int32_t ready(int32_t index) const {
    std::pair<int32_t, int32_t> latest;  // when an input is final, and minus when it is usable
    for_inputs(plan_.rules[index], [&](int32_t node) {
      latest = std::max(latest, {final_[node], -usable(node, index)});
    });
    return -latest.second;
  }

  void note_application(int32_t index, int32_t step, bool tallied) {
    const Rule rule = plan_.rules[index];
    if (!tallied) for_inputs(rule, [&](int32_t node) { read(node, step); });
    if (rule.choice()) read(guessed(rule.head[0]), step);
    for (Atom atom : rule.head) write(atom, step);
  }

  bool loops(int32_t stratum) const {
    for (int32_t index : strata_[stratum]) {
      for (Literal literal : plan_.rules[index].body) {
        if (literal > 0 && plan_.stratum[literal] == stratum) return true;
      }
    }
    return false;
  }

  void place_stratum(int32_t stratum) {
    if (loops(stratum)) {
      int32_t step = 0;
      for (int32_t index : strata_[stratum]) step = std::max(step, ready(index));
      steps_[step].actions.push_back({kApplyLoop, stratum, 0});
      for (int32_t index : strata_[stratum]) note_application(index, step, false);
      return;
    }
    for (int32_t index : strata_[stratum]) {
      const Rule rule = plan_.rules[index];
      const int32_t step = ready(index);
      const bool tallied = rule.body.size() > kLongestUntallied;
      for (size_t at = 0; tallied && at < rule.body.size(); ++at) {
        const int32_t node = source(rule.body[at]);
        const int32_t when = std::min(usable(node, index), step);
        steps_[when].actions.push_back({kTally, index, int32_t(at)});
        read(node, when), write(tally(index), when), read(tally(index), step);
      }
      steps_[step].actions.push_back({tallied ? kApplyTallied : kApply, index, 0});
      note_application(index, step, tallied);
    }
  }

  const Guessing& plan_;
  std::vector<bool> is_guessed_, is_much_read_;
  Graph strata_;
  std::vector<Step> steps_;
  Words met_at_, first_, final_, last_;  // steps, by node
};

// Along a chain of rules only one direction forgets as it goes, so each end gets a turn to start.
inline Schedule narrow_schedule(const Guessing& plan) {
  Schedule first(plan, 0);
  if (first.width() <= 16) return first;
  Schedule second(plan, first.last_guess()), third(plan, second.last_guess());
  const auto narrower = [](Schedule* a, Schedule* b) { return a->width() < b->width(); };
  return std::move(*std::min({&first, &second, &third}, narrower));
}

}  // namespace kenflow
