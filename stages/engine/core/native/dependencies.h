// Finds the cycles of a ground program, and the atoms that depend on its choices.
#pragma once

#include "graph.h"

namespace kenflow {

using AtomSet = std::vector<uint8_t>;

// The strongly connected components of the graph from heads to rules to body atoms.
class Cycles {
 public:
  // `follows(rule index, literal)` chooses the edges from a rule. With `through_braces`, a
  // subjective atom leads on to the atom that it is about.
  template <class Follows>
  Cycles(const Program& program, bool through_braces, const Follows& follows)
      : first_rule_(program.last_atom() + 1),
        component_(
            strong_components(Graph(first_rule_ + program.rule_count(), [&](const auto& add) {
              for (const Rule& rule : program) {
                if (rule.constraint()) continue;
                for (Atom atom : rule.head) add(atom, first_rule_ + rule.index);
                for (Literal literal : rule.body) {
                  if (follows(rule.index, literal))
                    add(first_rule_ + rule.index, std::abs(literal));
                }
              }
              if (!through_braces) return;
              for (Atom atom = program.atom_count() + 1; atom < first_rule_; ++atom) {
                add(atom, program.inner(atom));
              }
            }))) {}

  size_t size() const { return component_.size(); }
  int32_t of_atom(Literal literal) const { return component_[std::abs(literal)]; }
  int32_t of_rule(int32_t index) const { return component_[first_rule_ + index]; }
  bool closes(int32_t index, Literal literal) const { return of_rule(index) == of_atom(literal); }

 private:
  int32_t first_rule_;
  Words component_;
};

inline Cycles objective_cycles(const Program& program) {
  return Cycles(program, false, [](int32_t, Literal) { return true; });
}

// Those in which a belief could rest on itself.
inline Cycles founding_cycles(const Program& program) {
  return Cycles(program, true, [&](int32_t, Literal literal) {
    return literal > 0 && (!program.subjective(literal) || program.role(literal) == kFounding);
  });
}

// The cycles that pass through a subjective atom. An unfounded world view has an unfounded set
// within one of them, so each is copied alone, and reads all other atoms from the belief set.
class SubjectiveCycles {
 public:
  explicit SubjectiveCycles(const Program& program)
      : program_(program), cycles_(founding_cycles(program)), subjective_(cycles_.size()) {
    for (Atom atom = program.atom_count() + 1; atom <= program.last_atom(); ++atom) {
      if (cycles_.of_atom(atom) == cycles_.of_atom(program.inner(atom))) {
        subjective_[cycles_.of_atom(atom)] = true;
      }
    }
  }

  bool holds(Atom atom) const { return subjective_[cycles_.of_atom(atom)]; }
  int32_t of(Atom atom) const { return cycles_.of_atom(atom); }
  bool joins(Atom head, Literal literal) const { return literal > 0 && of(head) == of(literal); }

  template <class Visit>
  void for_heads(const Visit& visit) const {
    for (const Rule& rule : program_) {
      for (Atom head : rule.head) {
        if (holds(head)) visit(rule, head);
      }
    }
  }

 private:
  const Program& program_;
  const Cycles cycles_;
  std::vector<bool> subjective_;
};

// The given atoms, the heads of choices and disjunctions, and all that follows from any of these.
inline AtomSet downstream_of_choices(const Program& program, AtomSet reached) {
  const Graph readers(reached.size(), [&](const auto& add) {
    for (const Rule& rule : program) {
      if (rule.choice() || rule.head.size() != 1) continue;
      for (Literal literal : rule.body) add(std::abs(literal), rule.head[0]);
    }
  });
  for (const Rule& rule : program) {
    if (!rule.choice() && rule.head.size() == 1) continue;
    for (Atom atom : rule.head) reached[atom] = true;
  }
  Words fringe;
  for (Atom atom = 1; atom <= program.atom_count(); ++atom) {
    if (reached[atom]) fringe.push_back(atom);
  }
  while (!fringe.empty()) {
    const Atom atom = fringe.back();
    fringe.pop_back();
    for (Atom head : readers[atom]) {
      if (!reached[head]) fringe.push_back(head);
      reached[head] = true;
    }
  }
  return reached;
}

inline AtomSet negated_in_cycles(const Program& program, const Cycles& cycles) {
  AtomSet negated(program.last_atom() + 1);
  for (const Rule& rule : program) {
    for (Literal literal : rule.body) {
      if (literal < 0 && cycles.closes(rule.index, literal)) negated[-literal] = true;
    }
  }
  return negated;
}

// The atoms that may differ between the belief sets of one candidate. The others are *rigid*:
// stratified rules derive them from the subjective atoms.
inline AtomSet varying_atoms(const Program& program) {
  return downstream_of_choices(program, negated_in_cycles(program, objective_cycles(program)));
}

}  // namespace kenflow
