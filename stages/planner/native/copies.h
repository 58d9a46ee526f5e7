// Rules that search adds to its generator. docs/search.md says why each kind is sound.
#ifndef KENFLOW_COPIES_H
#define KENFLOW_COPIES_H

#include "dependencies.h"
#include "planner.h"

namespace kenflow {

// The subjective atoms that shape the belief sets. The others stand only in constraints on rigid
// atoms, which all belief sets of a candidate meet or fail together.
inline AtomSet shaping_atoms(const Program& program, const AtomSet& varying) {
  AtomSet shaping(program.last_atom() + 1);
  for (int32_t index = 0; index < program.rule_count(); ++index) {
    const Rule rule = program.rule(index);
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
  // `model` is indexed by atom. The atom after the program's last is the approximation's switch.
  Copier(const Program& program, const uint8_t* model)
      : program_(program),
        model_(model),
        shared_(program.last_atom() + 1),
        cycles_(objective_cycles(program)),
        chosen_(chosen_by_negation()),
        copied_(downstream_of_choices(program, chosen_)),
        last_(3 * shared_) {}

  // With the model's choices fixed. Wherever that is a belief set, it must bear out the candidate.
  Words refinement(Atom first_free) {
    const Atom invalid = ++last_;
    for_copied_rules([&](int32_t index, const Rule& rule) {
      const auto body = [&](Literal literal) {
        if (!is_choice(index, literal)) return in_copy(literal, 1);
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
    return folded(first_free);
  }

  // What must and what may hold, whatever is chosen. With the switch on, a candidate claims exactly
  // what must hold.
  Words approximation(Atom first_free) {
    constexpr int32_t kMust = 1, kMay = 2;
    for_copied_rules([&](int32_t index, const Rule& rule) {
      for (const int32_t side : {kMust, kMay}) {
        if (side == kMust && (rule.choice() || rule.head.size() > 1)) continue;
        const auto body = [&](Literal literal) {
          if (is_choice(index, literal)) return constant(side == kMay);
          return in_copy(literal, literal > 0 ? side : kMust + kMay - side);
        };
        for (Atom atom : rule.head) derive(in_copy(atom, side), rule, body);
      }
    });
    for_claims([&](Literal claim, Literal claimed) {
      const Literal certain = in_copy(claimed, claimed > 0 ? kMust : kMay);
      add(0, {shared_, claim, -certain});
      add(0, {shared_, -claim, certain});
    });
    return folded(first_free);
  }

 private:
  // No rule derives the atom between the two copies' numbers.
  Literal constant(bool holds) const { return (holds ? -2 : 2) * shared_; }

  // The atoms whose negation the model decided: those in a cycle through negation that the rest of
  // the model leaves open. An odd cycle always counts, since a copy of it could have no model.
  AtomSet chosen_by_negation() const {
    DisjointSets parity(2 * cycles_.size());
    std::vector<bool> applicable(program_.rule_count(), true);
    for (int32_t index = 0; index < program_.rule_count(); ++index) {
      const Rule rule = program_.rule(index);
      const int32_t node = shared_ + index;
      const auto link = [&](Literal literal) {
        if (!cycles_.closes(index, literal)) return false;
        parity.join(2 * node, 2 * std::abs(literal) + (literal < 0));
        parity.join(2 * node + 1, 2 * std::abs(literal) + (literal > 0));
        return true;
      };
      for (Atom atom : rule.head) link(atom);
      for (Literal literal : rule.body) {
        const bool holds = bool(model_[std::abs(literal)]) == (literal > 0);
        if (!link(literal) && !holds && !rule.weighted()) applicable[index] = false;
      }
    }
    const Cycles open(program_, false, [&](int32_t index, Literal) { return applicable[index]; });
    AtomSet chosen(shared_);
    for (int32_t index = 0; index < program_.rule_count(); ++index) {
      for (Literal literal : program_.rule(index).body) {
        if (literal > 0 || !cycles_.closes(index, literal)) continue;
        const bool odd = parity.find(-2 * literal) == parity.find(-2 * literal + 1);
        chosen[-literal] |= odd || open.closes(index, literal);
      }
    }
    return chosen;
  }

  bool is_choice(int32_t index, Literal literal) const {
    return literal < 0 && chosen_[-literal] && cycles_.closes(index, literal);
  }

  Literal in_copy(Literal literal, int32_t copy) const {
    const Atom shift = copied_[std::abs(literal)] ? copy * shared_ : 0;
    return literal > 0 ? literal + shift : literal - shift;
  }

  template <class Visit>
  void for_copied_rules(const Visit& visit) const {
    const auto is_copied = [this](Literal literal) { return copied_[std::abs(literal)]; };
    for (int32_t index = 0; index < program_.rule_count(); ++index) {
      const Rule rule = program_.rule(index);
      const Span<Literal> deciding = rule.constraint() ? rule.body : rule.head;
      if (std::any_of(deciding.begin(), deciding.end(), is_copied)) visit(index, rule);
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
  Words folded(Atom first_free) const {
    Words free(shared_), words{last_, shared_, 0, rule_count_ + 1};
    std::iota(free.begin(), free.end(), 1);
    RuleList::write({kChoice, 0, free, {}}, words);
    words.insert(words.end(), rules_.begin(), rules_.end());
    const Simplified simplified =
        propagate(Program(words.data()), AtomSet(rule_count_ + 1, true).data(), nullptr);
    const Program rest(simplified.program.data());
    words.clear();
    for (int32_t index = 1; index < rest.rule_count(); ++index) {
      RuleList::write(rest.rule(index), words, [&](Literal literal) {
        const Atom shift = std::abs(literal) > shared_ ? first_free - shared_ - 1 : 0;
        return literal > 0 ? literal + shift : literal - shift;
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
  Words rules_, body_;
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
    for (int32_t index = 0; index < program.rule_count(); ++index) {
      const Rule rule = program.rule(index);
      head.clear(), body.clear();
      for (Atom atom : rule.head) head.push_back(atom + shift);
      for (Literal one : rule.body) body.push_back(one > 0 ? one + shift : one - shift);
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

#endif
