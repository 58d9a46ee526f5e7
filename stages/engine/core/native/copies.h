// Writes the rules that search adds to its generator of candidates, to rule out many at once.
// docs/search.md says why each kind is sound.
#pragma once

#include "dependencies.h"
#include "planner.h"

namespace kenflow {

// The subjective atoms that shape the belief sets. The others stand only in constraints on rigid
// atoms, which all belief sets of a candidate meet or fail together.
inline AtomSet shaping_atoms(const Program& program, const AtomSet& varying) {
  AtomSet shaping(program.last_atom() + 1);
  for (const Rule& rule : program) {
    const auto varies = [&](Literal literal) { return varying[std::abs(literal)]; };
    if (rule.constraint() && std::none_of(rule.body.begin(), rule.body.end(), varies)) continue;
    for (Literal literal : rule.body) shaping[std::abs(literal)] = true;
  }
  return {shaping.begin() + program.atom_count() + 1, shaping.end()};
}

// Copies the part of a program that follows from one belief set's choices. The rest is shared with
// the generator's own belief set, whose atoms have the program's numbers.
class Copier {
 public:
  // `model` is indexed by atom, or null. The atom after the program's last is a switch.
  Copier(const Program& program, const uint8_t* model)
      : program_(program),
        model_(model),
        shared_(program.last_atom() + 1),
        cycles_(objective_cycles(program)),
        chosen_(model ? chosen_by_negation() : negated_in_cycles(program, cycles_)),
        copied_(downstream_of_choices(program, chosen_)),
        last_(3 * shared_) {}

  // With the model's choices fixed. Wherever that is a belief set, it must bear out the candidate.
  Words refinement(Atom first_free) {
    const Atom invalid = ++last_;
    for_copied_rules([&](const Rule& rule) {
      const auto body = [&](Literal literal) {
        if (!is_choice(rule.index, literal)) return in_copy(literal, 1);
        return constant(!model_[-literal]);
      };
      if (rule.constraint()) return derive(invalid, rule, body);
      if (rule.choice() || rule.head.size() == 1) {
        for (Atom atom : rule.head) {
          if (!rule.choice() || model_[atom]) derive(in_copy(atom, 1), rule, body);
        }
        return;
      }
      const Atom applies = ++last_;
      derive(applies, rule, body);
      const Atom taken = *std::max_element(rule.head.begin(), rule.head.end(),
                                           [&](Atom a, Atom b) { return model_[a] < model_[b]; });
      for (Atom atom : rule.head) {
        atom == taken ? add(in_copy(atom, 1), {applies})
                      : add(invalid, {applies, in_copy(atom, 1)});
      }
    });
    for (Atom atom = 1; atom <= program_.atom_count(); ++atom) {
      if (chosen_[atom]) add(invalid, {in_copy(model_[atom] ? -atom : atom, 1)});
    }
    for_claims(
        [&](Literal claim, Literal claimed) { add(0, {claim, -in_copy(claimed, 1), -invalid}); });
    require_founded_knowledge(invalid);
    return folded(first_free);
  }

  // With the switch on, a candidate claims exactly what must hold. Only a heuristic: the solver may
  // settle a cycle through negation that the model did not leave open.
  Words approximation(Atom first_free) {
    add_must_and_may();
    for_claims([&](Literal claim, Literal claimed) {
      add(0, {shared_, claim, -certainly(claimed)});
      add(0, {shared_, -claim, certainly(claimed)});
    });
    return folded(first_free);
  }

  // A candidate claims at least what must hold. Sound without a model, when every cycle is open.
  Words bounds(Atom first_free) {
    add_must_and_may();
    for_claims([&](Literal claim, Literal claimed) { add(0, {-claim, certainly(claimed)}); });
    return folded(first_free);
  }

  // After `approximation`: the "may" atoms of what follows, without negation, from a choice that no
  // candidate can prevent. Each comes with its distance from such a choice.
  Words doubts() const {
    const Graph supported(shared_, [&](const auto& add) {
      for_copied_rules([&](const Rule& rule) {
        for (Atom atom : rule.head) {
          if (rule.body.empty()) add(0, atom);
          for (Literal literal : rule.body) {
            if (literal > 0 && copied_[literal]) add(literal, atom);
          }
        }
      });
    });
    Words distance(shared_), reached{0}, found;
    for (size_t next = 0; next < reached.size(); ++next) {
      for (Atom atom : supported[reached[next]]) {
        if (distance[atom]) continue;
        distance[atom] = distance[reached[next]] + 1;
        reached.push_back(atom);
        const Atom may = numbers_[in_copy(atom, kMay)];
        if (may) found.insert(found.end(), {may, distance[atom]});
      }
    }
    return found;
  }

 private:
  static constexpr int32_t kMust = 1, kMay = 2;

  // What must and what may hold, whatever is chosen.
  void add_must_and_may() {
    for_copied_rules([&](const Rule& rule) {
      for (const int32_t side : {kMust, kMay}) {
        if (side == kMust && (rule.choice() || rule.head.size() > 1)) continue;
        const auto body = [&](Literal literal) {
          if (side == kMay && is_choice(rule.index, literal)) return constant(true);
          return in_copy(literal, literal > 0 ? side : kMust + kMay - side);
        };
        for (Atom atom : rule.head) derive(in_copy(atom, side), rule, body);
      }
    });
  }

  Literal certainly(Literal literal) const { return in_copy(literal, literal > 0 ? kMust : kMay); }

  // In a founded view, each belief set derives the atom under a true K without the help of that K.
  // The second copy holds what the first derives so.
  void require_founded_knowledge(Atom invalid) {
    const SubjectiveCycles cycles(program_);
    const auto derived = [this](Atom atom) { return atom + 2 * shared_; };
    cycles.for_heads([&](const Rule& rule, Atom head) {
      const Atom applies = ++last_;
      derive(applies, rule, [&](Literal literal) {
        const bool inside = cycles.joins(head, literal) && !program_.subjective(literal);
        return inside ? derived(literal) : in_copy(literal, 1);
      });
      Words body{applies, in_copy(head, 1)};
      for (Literal literal : rule.body) {
        if (!program_.subjective(literal) || !cycles.joins(head, literal)) continue;
        if (program_.modal(literal) > 0) body.push_back(derived(program_.inner(literal)));
      }
      add(derived(head), body);
    });
    for (Atom atom = program_.atom_count() + 1; atom <= program_.last_atom(); ++atom) {
      if (!cycles.holds(atom) || program_.modal(atom) < 0) continue;
      add(0, {atom, -derived(program_.inner(atom)), -invalid});
    }
  }

  // No rule derives the atom between the two copies' numbers.
  Literal constant(bool holds) const { return (holds ? -2 : 2) * shared_; }

  // The atoms whose negation the model decided: those in a cycle through negation that the rest of
  // the model leaves open. An odd cycle always counts, since a copy of it could have no model.
  AtomSet chosen_by_negation() const {
    DisjointSets parity(2 * cycles_.size());
    std::vector<bool> applicable(program_.rule_count(), true);
    for (const Rule& rule : program_) {
      const int32_t node = shared_ + rule.index;
      const auto link = [&](Literal literal) {
        if (!cycles_.closes(rule.index, literal)) return false;
        parity.join(2 * node, 2 * std::abs(literal) + (literal < 0));
        parity.join(2 * node + 1, 2 * std::abs(literal) + (literal > 0));
        return true;
      };
      for (Atom atom : rule.head) link(atom);
      for (Literal literal : rule.body) {
        const bool holds = bool(model_[std::abs(literal)]) == (literal > 0);
        if (!link(literal) && !holds && !rule.weighted()) applicable[rule.index] = false;
      }
    }
    const Cycles open(program_, false, [&](int32_t index, Literal) { return applicable[index]; });
    AtomSet chosen(shared_);
    for (const Rule& rule : program_) {
      for (Literal literal : rule.body) {
        if (literal > 0 || !cycles_.closes(rule.index, literal)) continue;
        const bool odd = parity.find(-2 * literal) == parity.find(-2 * literal + 1);
        chosen[-literal] |= odd || open.closes(rule.index, literal);
      }
    }
    return chosen;
  }

  bool is_choice(int32_t index, Literal literal) const {
    return literal < 0 && chosen_[-literal] && cycles_.closes(index, literal);
  }

  Literal in_copy(Literal literal, int32_t copy) const {
    return shifted(literal, copied_[std::abs(literal)] ? copy * shared_ : 0);
  }

  template <class Visit>
  void for_copied_rules(const Visit& visit) const {
    const auto is_copied = [this](Literal literal) { return copied_[std::abs(literal)]; };
    for (const Rule& rule : program_) {
      const Span<Literal> deciding = rule.constraint() ? rule.body : rule.head;
      if (std::any_of(deciding.begin(), deciding.end(), is_copied)) visit(rule);
    }
  }

  // A true K a claims a of every belief set, and a false M a claims `not a`.
  template <class Visit>
  void for_claims(const Visit& visit) const {
    for (Atom atom = program_.atom_count() + 1; atom <= program_.last_atom(); ++atom) {
      const int32_t modal = program_.modal(atom);
      if (copied_[std::abs(modal)]) visit(modal > 0 ? atom : -atom, modal);
    }
  }

  void add(Atom head, const Words& body) {
    RuleList::write({0, 0, {&head, head ? 1u : 0u}, body}, rules_);
    ++rule_count_;
  }

  template <class Rename>
  void derive(Atom head, const Rule& rule, const Rename& rename) {
    body_.clear();
    for (Literal literal : rule.body) body_.push_back(rename(literal));
    RuleList::write({rule.flags & kWeighted, rule.bound, {&head, 1}, body_, rule.weights}, rules_);
    ++rule_count_;
  }

  // Propagates with the shared atoms left free, and numbers the other atoms from `first_free`.
  Words folded(Atom first_free) {
    Words free(shared_), words{last_, last_, 0, rule_count_ + 1};
    std::iota(free.begin(), free.end(), 1);
    RuleList::write({kChoice, 0, free, {}}, words);
    words.insert(words.end(), rules_.begin(), rules_.end());
    const Simplified simplified =
        propagate(Program(words.data()), AtomSet(rule_count_ + 1, true).data(), nullptr);
    const Program rest(simplified.program.data());
    const Atom shift = first_free - shared_ - 1;
    numbers_.resize(last_ + 1);
    for (Atom atom = shared_ + 1; atom <= rest.atom_count(); ++atom) {
      numbers_[simplified.origins[atom - 1]] = atom + shift;
    }
    words.clear();
    for (int32_t index = 1; index < rest.rule_count(); ++index) {
      RuleList::write(rest[index], words, [&](Literal literal) {
        return std::abs(literal) <= shared_ ? literal : shifted(literal, shift);
      });
    }
    return words;
  }

  const Program& program_;
  const uint8_t* model_;
  const Atom shared_;
  const Cycles cycles_;
  const AtomSet chosen_, copied_;
  Atom last_;
  Words rules_, body_, numbers_;
  int32_t rule_count_ = 0;
};

// Programs side by side, each with its rules under a switch. A program's atoms start after
// `firsts[i]`, and its switch is the one after its last; `firsts` ends with the total.
inline Words switched_union(const std::vector<Program>& programs, const int64_t* firsts) {
  Words words, head, body;
  auto last = Atom(firsts[programs.size()]);
  for (size_t number = 0; number < programs.size(); ++number) {
    const Program& program = programs[number];
    const auto shift = Atom(firsts[number]);
    for (const Rule& rule : program) {
      head.clear(), body.clear();
      for (Atom atom : rule.head) head.push_back(atom + shift);
      for (Literal literal : rule.body) body.push_back(shifted(literal, shift));
      if (rule.weighted()) {
        RuleList::write({kWeighted, rule.bound, {&++last, 1}, body, rule.weights}, words);
        body = {last};
      }
      body.push_back(shift + program.last_atom() + 1);
      RuleList::write({rule.flags & kChoice, 0, head, body}, words);
    }
  }
  return words;
}

}  // namespace kenflow
