// Writes some rules as a program of their own.
#pragma once

#include "program.h"

namespace kenflow {

// Atoms are numbered by first appearance, so two sets of rules that differ only in their atoms'
// names give the same words. `Source` says which atoms are watched or subjective, as Program does.
template <class Source>
class Extractor {
 public:
  explicit Extractor(const Source& source) : source_(source), renamed_(source.last_atom() + 1) {}

  // Appends the program to `words`, and the source's numbers of its watched atoms to `origins`.
  template <class RuleAt>
  void extract(size_t rule_count, const RuleAt& rule_at, Words& words, Words& origins) {
    for (size_t index = 0; index < rule_count; ++index) {
      const Rule rule = rule_at(index);
      for (Atom atom : rule.head) meet(atom);
      for (Literal literal : rule.body) meet(std::abs(literal));
    }
    Atom next = 0;
    for (const Words* atoms : {&watched_, &hidden_, &subjective_}) {
      for (Atom atom : *atoms) renamed_[atom] = ++next;
    }
    const auto rename = [this](Literal literal) {
      return literal > 0 ? renamed_[literal] : -renamed_[-literal];
    };
    words.insert(words.end(), {Atom(watched_.size() + hidden_.size()), Atom(watched_.size()),
                               Atom(subjective_.size()), int32_t(rule_count)});
    for (Atom atom : subjective_) words.push_back(rename(source_.modal(atom)));
    for (Atom atom : subjective_) words.push_back(source_.role(atom));
    for (size_t index = 0; index < rule_count; ++index) {
      RuleList::write(rule_at(index), words, rename);
    }
    origins.insert(origins.end(), watched_.begin(), watched_.end());
    for (Words* atoms : {&watched_, &hidden_, &subjective_}) {
      for (Atom atom : *atoms) renamed_[atom] = 0;
      atoms->clear();
    }
  }

 private:
  void meet(Atom atom) {
    if (renamed_[atom]) return;
    renamed_[atom] = -1;
    if (source_.subjective(atom)) {
      subjective_.push_back(atom);
      meet(std::abs(source_.modal(atom)));
    } else {
      (source_.watched(atom) ? watched_ : hidden_).push_back(atom);
    }
  }

  const Source& source_;
  Words renamed_, watched_, hidden_, subjective_;
};

}  // namespace kenflow
