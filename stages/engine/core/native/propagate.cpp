// Simplifies a program in linear time: an atom is true once a rule derives it from what is certain,
// and false once it has no rule left. Both hold in every belief set of every reduct, and a world
// view is never empty, so K and M of such an atom follow it.
#include "extract.h"
#include "graph.h"
#include "planner.h"

namespace kenflow {
namespace {

struct Occurrence {
  int32_t rule;  // ~rule where the literal is negative
  int32_t weight;
};

struct Progress {
  int64_t missing = 0;  // weight that the body still needs
  int64_t spare = 0;    // weight that it can still lose
  bool dead = true;
};

// Counts down what each body still needs, so that every occurrence of an atom is visited once.
class Propagator {
 public:
  Propagator(const Program& program, const uint8_t* keep)
      : program_(program),
        truth_(program.last_atom() + 1),
        support_(program.atom_count() + 1),
        progress_(program.rule_count()) {
    for (const Rule& rule : program) {
      if (!keep[rule.index]) continue;
      int64_t total = 0;
      for (size_t at = 0; at < rule.body.size(); ++at) total += rule.weight(at);
      progress_[rule.index] = {rule.bound, total - rule.bound, false};
      for (Atom atom : rule.head) ++support_[atom];
    }
    in_bodies_ = Groups<Occurrence>(truth_.size(), [&](const auto& add) {
      for_live_rules([&](const Rule& rule) {
        for (size_t at = 0; at < rule.body.size(); ++at) {
          add(std::abs(rule.body[at]),
              {rule.body[at] > 0 ? rule.index : ~rule.index, rule.weight(at)});
        }
      });
    });
    in_disjunctions_ = Graph(support_.size(), [&](const auto& add) {
      for_live_rules([&](const Rule& rule) {
        if (rule.choice()) return;
        for (Atom atom : rule.head) add(atom, rule.index);
      });
    });
    under_modalities_ = Graph(support_.size(), [&](const auto& add) {
      for (Atom atom = program.atom_count() + 1; atom <= program.last_atom(); ++atom) {
        add(program.inner(atom), atom);
      }
    });
  }

  Simplified run(const Status* status) {
    // First, since a solved atom has lost its rules and is about to look false.
    for (Atom atom = program_.atom_count() + 1; atom <= program_.last_atom(); ++atom) {
      const Status inner = status[program_.inner(atom) - 1];
      if (inner == kUnsolved) continue;
      assign(atom, program_.modal(atom) > 0 ? inner == kKnown : inner != kFalse);
    }
    for (Atom atom = 1; atom <= program_.atom_count(); ++atom) {
      if (!support_[atom]) assign(atom, false);
    }
    for (int32_t index = 0; index < program_.rule_count(); ++index) inspect(index);
    for (size_t next = 0; next < queue_.size() && !conflict_; ++next) spread(queue_[next]);

    Simplified simplified;
    simplified.conflict = conflict_;
    if (conflict_) return simplified;
    for (Atom atom = 1; atom <= program_.watched_count(); ++atom) {
      if (truth_[atom] > 0) simplified.facts.push_back(atom);
    }
    const RuleList rest = remaining_rules();
    Extractor<Program>(program_).extract(
        rest.size(), [&](size_t index) { return rest[index]; }, simplified.program,
        simplified.origins);
    return simplified;
  }

 private:
  template <class Visit>
  void for_live_rules(const Visit& visit) const {
    for (const Rule& rule : program_) {
      if (!progress_[rule.index].dead) visit(rule);
    }
  }

  void assign(Atom atom, bool holds) {
    if (truth_[atom]) return;
    truth_[atom] = holds ? 1 : -1;
    queue_.push_back(atom);
  }

  void retire(int32_t index) {
    if (progress_[index].dead) return;
    progress_[index].dead = true;
    for (Atom atom : program_[index].head) {
      if (--support_[atom] == 0) assign(atom, false);
    }
  }

  void inspect(int32_t index) {
    const Progress& progress = progress_[index];
    if (progress.dead) return;
    if (progress.spare < 0) return retire(index);
    if (progress.missing > 0) return;
    const Rule rule = program_[index];
    if (rule.constraint()) conflict_ = true;
    if (!rule.choice() && rule.head.size() == 1) assign(rule.head[0], true);
  }

  void spread(Atom atom) {
    const bool holds = truth_[atom] > 0;
    for (const Occurrence& occurrence : in_bodies_[atom]) {
      const bool positive = occurrence.rule >= 0;
      const int32_t index = positive ? occurrence.rule : ~occurrence.rule;
      (positive == holds ? progress_[index].missing : progress_[index].spare) -= occurrence.weight;
      inspect(index);
    }
    if (program_.subjective(atom)) return;
    for (Atom subjective : under_modalities_[atom]) assign(subjective, holds);
    if (!holds) return;
    for (int32_t index : in_disjunctions_[atom]) retire(index);
  }

  RuleList remaining_rules() const {
    RuleList rest;
    Words head, body, weights;
    for_live_rules([&](const Rule& rule) {
      head.clear(), body.clear(), weights.clear();
      for (Atom atom : rule.head) {
        if (!truth_[atom]) head.push_back(atom);
      }
      if (rule.choice() && head.empty()) return;
      const Progress& progress = progress_[rule.index];
      bool every_literal_needed = true;
      for (size_t at = 0; at < rule.body.size() && progress.missing > 0; ++at) {
        if (truth_[std::abs(rule.body[at])] || !rule.weight(at)) continue;
        body.push_back(rule.body[at]);
        weights.push_back(rule.weight(at));
        every_literal_needed &= rule.weight(at) > progress.spare;
      }
      const int32_t flags = every_literal_needed ? rule.flags & kChoice : rule.flags;
      rest.add(
          {flags, int32_t(std::max<int64_t>(0, progress.missing)), head, body, weights.data()});
    });
    return rest;
  }

  const Program& program_;
  std::vector<int8_t> truth_;
  Words support_, queue_;
  std::vector<Progress> progress_;
  Groups<Occurrence> in_bodies_;
  Graph in_disjunctions_, under_modalities_;
  bool conflict_ = false;
};

}  // namespace

Simplified propagate(const Program& program, const uint8_t* keep, const Status* status) {
  return Propagator(program, keep).run(status);
}

}  // namespace kenflow
