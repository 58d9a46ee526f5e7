// Makes the calls into clingo's C interface that would be too many for Python. The library is the
// one that Python has loaded, so its functions arrive as addresses, and nothing links to it.
#pragma once

#include <algorithm>
#include <stdexcept>

#include "program.h"

namespace kenflow {

struct WeightedLiteral {
  Literal literal;
  int32_t weight;
};

// In the order of _FUNCTIONS in stages/engine/solving/search/clasp.py.
struct Clingo {
  const char* (*error_message)();
  bool (*add_atom)(void* backend, void* symbol, Atom* atom);
  bool (*rule)(void* backend, bool choice, const Atom* head, size_t, const Literal* body, size_t);
  bool (*weight_rule)(void* backend, bool choice, const Atom* head, size_t, int32_t bound,
                      const WeightedLiteral* body, size_t);
  bool (*is_true)(const void* model, Literal literal, bool* holds);
  bool (*context)(const void* model, void** control);
  bool (*add_clause)(void* control, const Literal* clause, size_t);

  void require(bool succeeded) const {
    if (!succeeded) throw std::runtime_error(std::string("clingo failed: ") + error_message());
  }

  // Returns the last atom that the backend now has, and whether any rule was a disjunction.
  Words add_rules(void* backend, Span<int32_t> words, Atom last_atom) const {
    std::vector<WeightedLiteral> weighted;
    bool disjunctive = false;
    for (const int32_t* at = words.begin(); at < words.end(); at += RuleList::length(at)) {
      const Rule added = RuleList::read(at);
      disjunctive |= !added.choice() && added.head.size() > 1;
      Atom highest = 0;
      for (Atom atom : added.head) highest = std::max(highest, atom);
      for (Literal literal : added.body) highest = std::max(highest, std::abs(literal));
      for (Atom given; last_atom < highest;) {
        require(add_atom(backend, nullptr, &given));
        if (given != ++last_atom) throw std::runtime_error("clingo skipped an atom's number.");
      }
      if (!added.weighted()) {
        require(rule(backend, added.choice(), added.head.begin(), added.head.size(),
                     added.body.begin(), added.body.size()));
        continue;
      }
      weighted.clear();
      for (size_t index = 0; index < added.body.size(); ++index) {
        weighted.push_back({added.body[index], added.weight(index)});
      }
      require(weight_rule(backend, added.choice(), added.head.begin(), added.head.size(),
                          added.bound, weighted.data(), weighted.size()));
    }
    return {last_atom, disjunctive};
  }

  // Indexed by atom.
  std::vector<uint8_t> read_model(const void* model, Atom last_atom) const {
    std::vector<uint8_t> values(last_atom + 1);
    for (Atom atom = 1; atom <= last_atom; ++atom) values[atom] = holds(model, atom);
    return values;
  }

  // Notes the atoms' values in `seen`, 1 for false and 2 for true, and demands of the next model a
  // value that is still unseen.
  void sweep_model(const void* model, Span<Atom> atoms, uint8_t* seen) const {
    Words unseen;
    for (size_t index = 0; index < atoms.size(); ++index) {
      if (seen[index] != 3) seen[index] |= holds(model, atoms[index]) ? 2 : 1;
      if (seen[index] != 3) unseen.push_back(seen[index] == 1 ? atoms[index] : -atoms[index]);
    }
    void* control;
    require(context(model, &control));
    require(add_clause(control, unseen.data(), unseen.size()));
  }

 private:
  bool holds(const void* model, Atom atom) const {
    bool truth;
    require(is_true(model, atom, &truth));
    return truth;
  }
};

}  // namespace kenflow
