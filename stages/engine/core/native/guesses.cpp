// Chooses what to guess in a component: choices, disjunctions, and atoms in cycles through `not`.
#include "guesses.h"

#include <cmath>
#include <set>

#include "dependencies.h"

namespace kenflow {
namespace {

// Rewrites a component until each rule has one head, and lists the guesses that it then needs.
class GuessPlanner {
 public:
  GuessPlanner(const Program& program, double most_lane_bits)
      : program_(program),
        most_lane_bits_(most_lane_bits),
        defining_(program.last_atom() + 1, [&](const auto& add) {
          for (const Rule& rule : program) {
            for (Atom atom : rule.head) add(atom, rule.index);
          }
        }) {
    plan_.last_atom = program.last_atom();
    guessed_.resize(plan_.last_atom + 1);
  }

  Guessing run() {
    if (has_head_cycle()) {
      plan_.obstacle = kHeadCycle;
    } else if (!split_heads() || !guess_choices() || !break_negative_cycles()) {
      plan_.obstacle = kTooLarge;
    }
    return std::move(plan_);
  }

 private:
  // Shifting a disjunction is sound only if no two of its atoms support each other.
  bool has_head_cycle() const {
    const Cycles cycles(program_, false, [](int32_t, Literal literal) { return literal > 0; });
    Words last_rule_met(cycles.size(), -1);
    for (const Rule& rule : program_) {
      if (rule.choice()) continue;
      for (Atom atom : rule.head) {
        if (last_rule_met[cycles.of_atom(atom)] == rule.index) return true;
        last_rule_met[cycles.of_atom(atom)] = rule.index;
      }
    }
    return false;
  }

  // False once there are too many lanes.
  bool add_guess(Guess guess) {
    for (Atom atom : guess.atoms) guessed_[atom] = true;
    lane_bits_ += std::log2(double(guess.values()));
    plan_.guesses.push_back(std::move(guess));
    return lane_bits_ <= most_lane_bits_;
  }

  void add_rule(int32_t flags, Atom head, Span<Literal> body) {
    plan_.rules.add({flags, 0, {&head, head ? 1u : 0u}, body});
  }

  bool split_heads() {
    for (const Rule& rule : program_) {
      if (program_.subjective_constraint(rule)) continue;
      if (rule.head.size() <= 1 && !(rule.choice() && rule.weighted())) {
        plan_.rules.add(rule);
        continue;
      }
      Words body(rule.body.begin(), rule.body.end());
      if (rule.weighted() || body.size() > 2) {
        const Atom applies = ++plan_.last_atom;
        guessed_.push_back(false);
        plan_.rules.add({rule.flags & kWeighted, rule.bound, {&applies, 1}, body, rule.weights});
        body = {applies};
      }
      if (rule.choice()) {
        for (Atom atom : rule.head) add_rule(kChoice, atom, body);
      } else if (!split_disjunction(rule.head, body)) {
        return false;
      }
    }
    return true;
  }

  bool split_disjunction(Span<Atom> head, Words body) {
    const auto has_no_other_rule = [this](Atom atom) { return defining_[atom].size() == 1; };
    if (std::all_of(head.begin(), head.end(), has_no_other_rule)) {
      // Minimal models take exactly one: a guess of d values, not d bits.
      const bool conditional = !body.empty();
      for (Atom atom : head) add_rule(kChoice, atom, body);
      if (conditional) {
        for (Atom atom : head) body.push_back(-atom);
        add_rule(0, 0, body);
      }
      return add_guess({{head.begin(), head.end()}, conditional});
    }
    if (head.size() > kMostLaneBits) return false;
    for (Atom atom : head) {
      Words shifted = body;
      for (Atom other : head) {
        if (other != atom) shifted.push_back(-other);
      }
      add_rule(0, atom, shifted);
    }
    return true;
  }

  // The sorted atoms of a body that counts atoms up to `bound`; empty for any other body.
  static Words counted_atoms(const Rule& rule, int32_t bound) {
    if (rule.bound != bound) return {};
    for (size_t at = 0; at < rule.body.size(); ++at) {
      if (rule.body[at] < 0 || rule.weight(at) != 1) return {};
    }
    Words atoms(rule.body.begin(), rule.body.end());
    std::sort(atoms.begin(), atoms.end());
    return std::adjacent_find(atoms.begin(), atoms.end()) == atoms.end() ? atoms : Words{};
  }

  // Follows constraints back through the atoms that clingo makes of `1 { ... } 1` and its like.
  void find_cardinality_bounds(std::vector<Words>& at_most_one, std::set<Words>& at_least_one) {
    Words required;
    std::set<Literal> seen;
    const auto forbid_body = [&](const Rule& rule) {
      if (Words atoms = counted_atoms(rule, 2); !atoms.empty()) at_most_one.push_back(atoms);
      if (!rule.weighted() && rule.body.size() == 1) required.push_back(-rule.body[0]);
    };
    for (const Rule& rule : program_) {
      if (rule.constraint()) forbid_body(rule);
    }
    while (!required.empty()) {
      const Literal literal = required.back();
      required.pop_back();
      if (!seen.insert(literal).second) continue;
      const Span<int32_t> rules = defining_[std::abs(literal)];
      for (int32_t index : rules) {
        const Rule rule = program_[index];
        if (literal < 0) {
          if (!rule.choice() && rule.head.size() == 1) forbid_body(rule);
        } else if (rules.size() == 1 && rule.weighted()) {
          at_least_one.insert(counted_atoms(rule, 1));
        } else if (rules.size() == 1) {
          required.insert(required.end(), rule.body.begin(), rule.body.end());
        }
      }
    }
  }

  bool guess_choices() {
    std::vector<bool> chosen(guessed_.size());
    for (const Rule& rule : plan_.rules) {
      if (rule.choice()) chosen[rule.head[0]] = true;
    }
    std::vector<Words> at_most_one;
    std::set<Words> at_least_one;
    find_cardinality_bounds(at_most_one, at_least_one);
    std::stable_sort(at_most_one.begin(), at_most_one.end(),
                     [](const Words& a, const Words& b) { return a.size() > b.size(); });
    for (const Words& atoms : at_most_one) {
      Guess guess;
      std::copy_if(atoms.begin(), atoms.end(), std::back_inserter(guess.atoms),
                   [&](Atom atom) { return chosen[atom] && !guessed_[atom]; });
      guess.may_be_none = !at_least_one.count(guess.atoms);
      if (guess.atoms.size() > 1 && !add_guess(std::move(guess))) return false;
    }
    for (Atom atom = 1; atom <= plan_.last_atom; ++atom) {
      if (chosen[atom] && !guessed_[atom] && !add_guess({{atom}})) return false;
    }
    return true;
  }

  template <class Visit>
  void for_dependencies(const Visit& visit) const {
    for (const Rule& rule : plan_.rules) {
      if (rule.constraint()) continue;
      for (Literal literal : rule.body) {
        if (literal > 0 || !guessed_[-literal]) visit(rule.head[0], literal);
      }
    }
  }

  // Greedily, in each cycle, guesses the atom that is most often negated there.
  bool break_negative_cycles() {
    for (;;) {
      const Words& stratum = plan_.stratum =
          strong_components(Graph(guessed_.size(), [&](const auto& add) {
            for_dependencies([&](Atom head, Literal literal) { add(head, std::abs(literal)); });
          }));
      Words negations(guessed_.size()), best(guessed_.size());
      for_dependencies([&](Atom head, Literal literal) {
        if (literal > 0 || stratum[head] != stratum[-literal]) return;
        Atom& leader = best[stratum[head]];
        if (++negations[-literal] > negations[leader]) leader = -literal;
      });
      const size_t before = plan_.guesses.size();
      for (Atom atom : best) {
        if (atom && !add_guess({{atom}})) return false;
      }
      if (plan_.guesses.size() == before) return true;
    }
  }

  const Program& program_;
  const double most_lane_bits_;
  const Graph defining_;
  Guessing plan_;
  std::vector<bool> guessed_;
  double lane_bits_ = 0;
};

}  // namespace

Guessing plan_guesses(const Program& program, double most_lane_bits) {
  return GuessPlanner(program, most_lane_bits).run();
}

}  // namespace kenflow
