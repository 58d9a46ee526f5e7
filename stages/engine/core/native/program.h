// Defines the flat ground program, one array of 32-bit words. program.py reads the same format.
//
//   atom count, watched count, subjective count, rule count
//   for each subjective atom: +a for K a, -a for M a
//   for each subjective atom: its role
//   for each rule: flags, head length, body length, bound, head, body, weights (if weighted)
//
// Atoms count from 1: first the watched ones (shown, or under K or M), then the other objective
// ones, then the subjective ones. A negative literal is `not`.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <vector>

namespace kenflow {

using Atom = int32_t;
using Literal = int32_t;
using Words = std::vector<int32_t>;

inline Literal shifted(Literal literal, Atom by) { return literal + (literal > 0 ? by : -by); }

// An atom's standing in a world view.
enum Status : uint8_t { kUnsolved, kFalse, kPossible, kKnown };

// All that the planner and the engines know of the semantics; with only plain atoms it is g94.
enum Role : int32_t {
  kPlain,
  kFounding,  // faeel: a positive dependency. K or M of one atom may occur in both roles
  kCompared,  // s16: a world view must claim as few of these as it can
  kHere,      // about the here-copy that semantics.cpp adds
  kHereInHeadCycle,
};

enum RuleFlag : int32_t { kChoice = 1, kWeighted = 2 };

template <class Item>
struct Span {
  const Item* first = nullptr;
  size_t count = 0;

  Span() = default;
  Span(const Item* first, size_t count) : first(first), count(count) {}
  Span(const std::vector<Item>& items) : first(items.data()), count(items.size()) {}
  const Item* begin() const { return first; }
  const Item* end() const { return first + count; }
  size_t size() const { return count; }
  bool empty() const { return count == 0; }
  const Item& operator[](size_t index) const { return first[index]; }
};

// A view of one ground rule. With no head it is a constraint, and with several a disjunction.
struct Rule {
  int32_t flags = 0;
  int32_t bound = 0;  // the weight that the body needs; for a plain body, its length
  Span<Atom> head;
  Span<Literal> body;
  const int32_t* weights = nullptr;
  int32_t index = 0;  // its place in the Program or RuleList that handed it out

  bool choice() const { return flags & kChoice; }
  bool weighted() const { return flags & kWeighted; }
  bool constraint() const { return head.empty(); }
  int32_t weight(size_t index) const { return weighted() ? weights[index] : 1; }
};

// Lets a `for` loop go through the rules of a Program or a RuleList.
template <class Owner>
struct RuleIterator {
  const Owner& owner;
  int32_t index;

  Rule operator*() const { return owner[index]; }
  void operator++() { ++index; }
  bool operator!=(const RuleIterator& other) const { return index != other.index; }
};

// Holds rules in the flat format as they are added, and finds each by its index.
class RuleList {
 public:
  size_t size() const { return starts_.size(); }
  Rule operator[](size_t index) const { return read(words_.data() + starts_[index], index); }
  RuleIterator<RuleList> begin() const { return {*this, 0}; }
  RuleIterator<RuleList> end() const { return {*this, int32_t(size())}; }

  void add(const Rule& rule) {
    starts_.push_back(words_.size());
    write(rule, words_);
  }

  static Rule read(const int32_t* at, int32_t index = 0) {
    const int32_t* body = at + 4 + at[1];
    return {at[0], at[3], {at + 4, size_t(at[1])}, {body, size_t(at[2])}, body + at[2], index};
  }

  static size_t length(const int32_t* at) {
    return 4 + at[1] + (at[0] & kWeighted ? 2 : 1) * size_t(at[2]);
  }

  static void write(const Rule& rule, Words& words) {
    write(rule, words, [](Literal literal) { return literal; });
  }

  template <class Rename>
  static void write(const Rule& rule, Words& words, const Rename& rename) {
    const auto length = int32_t(rule.body.size());
    words.insert(words.end(), {rule.flags, int32_t(rule.head.size()), length,
                               rule.weighted() ? rule.bound : length});
    for (Atom atom : rule.head) words.push_back(rename(atom));
    for (Literal literal : rule.body) words.push_back(rename(literal));
    if (rule.weighted()) words.insert(words.end(), rule.weights, rule.weights + length);
  }

 private:
  Words words_;
  std::vector<size_t> starts_;
};

// A view of a flat program that someone else owns.
class Program {
 public:
  explicit Program(const int32_t* words) : words_(words) {
    rules_.reserve(words[3]);
    const int32_t* at = words + 4 + 2 * subjective_count();
    for (int32_t index = 0; index < words[3]; ++index) {
      rules_.push_back(at);
      at += RuleList::length(at);
    }
  }

  Atom atom_count() const { return words_[0]; }
  Atom watched_count() const { return words_[1]; }
  Atom subjective_count() const { return words_[2]; }
  Atom last_atom() const { return atom_count() + subjective_count(); }
  int32_t rule_count() const { return words_[3]; }
  Rule operator[](size_t index) const { return RuleList::read(rules_[index], index); }
  RuleIterator<Program> begin() const { return {*this, 0}; }
  RuleIterator<Program> end() const { return {*this, rule_count()}; }

  bool subjective(Literal literal) const { return std::abs(literal) > atom_count(); }
  bool watched(Atom atom) const { return atom <= watched_count(); }
  // +a for K a, -a for M a.
  int32_t modal(Literal literal) const { return words_[3 + std::abs(literal) - atom_count()]; }
  Role role(Literal literal) const {
    return Role(words_[3 + subjective_count() + std::abs(literal) - atom_count()]);
  }
  Atom inner(Literal literal) const { return std::abs(modal(literal)); }

  // True of a constraint on world views rather than on belief sets.
  bool subjective_constraint(const Rule& rule) const {
    if (!rule.constraint() || rule.weighted() || rule.body.empty()) return false;
    for (Literal literal : rule.body) {
      if (!subjective(literal)) return false;
    }
    return true;
  }

 private:
  const int32_t* words_;
  std::vector<const int32_t*> rules_;
};

// Adds watched atoms after the program's own, so that all its later atoms move up. The added rules
// mention only watched atoms.
inline Words with_more_watched(const Program& program, Atom added, Span<int32_t> rules) {
  const Atom watched = program.watched_count();
  Words words{program.atom_count() + added, watched + added, program.subjective_count(),
              program.rule_count()};
  const Atom first_subjective = program.atom_count() + 1, last = program.last_atom();
  for (Atom atom = first_subjective; atom <= last; ++atom) words.push_back(program.modal(atom));
  for (Atom atom = first_subjective; atom <= last; ++atom) words.push_back(program.role(atom));
  for (const Rule& rule : program) {
    RuleList::write(rule, words, [&](Literal literal) {
      return std::abs(literal) <= watched ? literal : shifted(literal, added);
    });
  }
  for (const int32_t* at = rules.begin(); at < rules.end(); at += RuleList::length(at)) ++words[3];
  words.insert(words.end(), rules.begin(), rules.end());
  return words;
}

}  // namespace kenflow
