// Writes rules which say that no belief rests on itself, so that either engine can check that.
#include <map>
#include <set>

#include "dependencies.h"
#include "planner.h"

namespace kenflow {
namespace {

// Does the work of `write_with_here_copy`: it copies each cycle through a subjective atom.
class HereCopier {
 public:
  explicit HereCopier(const Program& program)
      : program_(program),
        cycles_(program),
        there_(program.last_atom() + 1),
        here_(program.last_atom() + 1) {}

  bool write(Words& words) {
    number_atoms();
    for (int32_t index = 0; index < program_.rule_count(); ++index) {
      Rule rule = program_[index];
      const Words head = there(rule.head), body = there(rule.body);
      rule.head = head, rule.body = body;
      rules_.add(rule);
    }
    cycles_.for_heads([&](const Rule& rule, Atom head) { copy_rule(rule, head); });
    Words modals = there_modals_, roles(modals.size(), kPlain);
    bool enumerable = true;
    for (Atom atom : looping_) {
      add(program_.watched_count() + 1, {there_[atom], -here_[atom]});
      const bool may = program_.modal(atom) < 0;
      const bool entangled = may && has_head_cycle_.count(cycles_.of(atom));
      modals.push_back((may ? -1 : 1) * here_[program_.inner(atom)]);
      roles.push_back(entangled ? kHereInHeadCycle : kHere);
      enumerable &= !entangled;
    }

    words.insert(words.end(), {last_, watched_, Atom(modals.size()), int32_t(rules_.size())});
    words.insert(words.end(), modals.begin(), modals.end());
    words.insert(words.end(), roles.begin(), roles.end());
    for (const Rule& rule : rules_) {
      RuleList::write(rule, words, [this](Literal literal) {
        return shifted(literal, std::abs(literal) > kSubjective ? last_ - kSubjective : 0);
      });
    }
    return enumerable;
  }

 private:
  // Subjective atoms count from here until the number of objective ones is known.
  static constexpr Atom kSubjective = 1 << 30;

  void number_atoms() {
    std::set<int32_t> modals;
    for (Atom atom = program_.atom_count() + 1; atom <= program_.last_atom(); ++atom) {
      if (cycles_.holds(atom) && modals.insert(program_.modal(atom)).second) {
        looping_.push_back(atom);
      }
    }
    while (last_ < program_.watched_count()) ++last_, there_[last_] = last_;
    last_ += !looping_.empty();
    for (Atom atom : looping_) {
      if (Atom& inner = here_[program_.inner(atom)]; !inner) inner = ++last_;
    }
    watched_ = last_;
    for (Atom atom = 1; atom <= program_.atom_count(); ++atom) {
      if (!there_[atom]) there_[atom] = ++last_;
    }
    for (Atom atom = 1; atom <= program_.atom_count(); ++atom) {
      if (!here_[atom] && cycles_.holds(atom)) here_[atom] = ++last_;
    }
    // There, it makes no difference whether an occurrence is founding.
    std::map<int32_t, Atom> by_modal;
    const auto number = [&](Atom atom) {
      const auto [entry, added] =
          by_modal.try_emplace(program_.modal(atom), kSubjective + 1 + Atom(by_modal.size()));
      if (added) there_modals_.push_back(entry->first);
      there_[atom] = entry->second;
    };
    for (Atom atom : looping_) number(atom);
    for (Atom atom = program_.atom_count() + 1; atom <= program_.last_atom(); ++atom) number(atom);
    for (Atom atom = program_.atom_count() + 1; atom <= program_.last_atom(); ++atom) {
      if (cycles_.holds(atom)) here_[atom] = there_[atom] + Atom(by_modal.size());
    }
  }

  Words there(Span<Literal> literals) const {
    Words renamed;
    for (Literal literal : literals) {
      renamed.push_back(literal > 0 ? there_[literal] : -there_[-literal]);
    }
    return renamed;
  }

  void add(Atom head, const Words& body) { rules_.add({0, 0, {&head, head ? 1u : 0u}, body}); }

  // The rule's reduct by the belief set, as far as it supports the cycle that `head` is in.
  void copy_rule(const Rule& rule, Atom head) {
    Words body = there(rule.body);
    for (size_t at = 0; at < rule.body.size(); ++at) {
      if (!cycles_.joins(head, rule.body[at])) continue;
      if (program_.subjective(rule.body[at])) body.push_back(body[at]);
      body[at] = here_[rule.body[at]];
    }
    Words heads;
    for (Atom atom : rule.head) {
      if (rule.choice() ? atom == head : cycles_.joins(head, atom)) heads.push_back(atom);
    }
    if (heads[0] != head) return;
    if (rule.weighted()) {
      const Atom applies = ++last_;
      rules_.add({kWeighted, rule.bound, {&applies, 1}, body, rule.weights});
      body = {applies};
    }
    if (rule.choice()) body.push_back(there_[head]);
    for (Atom atom : rule.head) {
      if (!rule.choice() && !cycles_.joins(head, atom)) body.push_back(-there_[atom]);
    }
    if (heads.size() > 1) {
      has_head_cycle_.insert(cycles_.of(head));
      for (Atom atom : heads) add(0, {here_[atom], -there_[atom]});
    }
    for (Atom& atom : heads) atom = here_[atom];
    rules_.add({0, 0, heads, body});
  }

  const Program& program_;
  const SubjectiveCycles cycles_;
  Words there_, here_, looping_, there_modals_;
  std::set<int32_t> has_head_cycle_;
  RuleList rules_;
  Atom last_ = 0, watched_ = 0;
};

}  // namespace

bool write_with_here_copy(const Program& program, Words& words) {
  return HereCopier(program).write(words);
}

Words derivability_rules(const Program& program, Atom first_free) {
  const SubjectiveCycles cycles(program);
  const AtomSet varying = varying_atoms(program);
  Words derivable(program.last_atom() + 1), words;
  for (Atom atom = 1; atom <= program.atom_count(); ++atom) {
    if (cycles.holds(atom)) derivable[atom] = first_free++;
  }
  cycles.for_heads([&](const Rule& rule, Atom head) {
    Words body, weights;
    int64_t bound = rule.bound;
    for (size_t at = 0; at < rule.body.size(); ++at) {
      const Literal literal = rule.body[at];
      if (!cycles.joins(head, literal) && varying[std::abs(literal)]) {
        bound -= rule.weight(at);  // some belief set may have it
        continue;
      }
      const bool inside = cycles.joins(head, literal), subjective = program.subjective(literal);
      if (inside && subjective) body.push_back(derivable[program.inner(literal)]);
      body.push_back(inside && !subjective ? derivable[literal] : literal);
      weights.push_back(rule.weight(at));
    }
    RuleList::write({rule.flags & kWeighted,
                     int32_t(std::max<int64_t>(bound, 0)),
                     {&derivable[head], 1},
                     body,
                     weights.data()},
                    words);
  });
  for (Atom atom = program.atom_count() + 1; atom <= program.last_atom(); ++atom) {
    if (!cycles.holds(atom)) continue;
    RuleList::write({0, 0, {}, Words{atom, -derivable[program.inner(atom)]}}, words);
  }
  return words;
}

}  // namespace kenflow
