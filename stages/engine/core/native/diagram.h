// Holds all stable models of a component as a decision diagram, with a layer for each guess.
//
// Guesses that leave the same values to remember meet in one node. So rows that share only a blank
// or a quota take linear room, where clasp takes exponential time to prove a total the best.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "schedule.h"

namespace kenflow {

using Total = __int128;

// Once built, it gives the extremes of any sum of weighted atoms in one pass over its edges.
class Diagram {
 public:
  // Only `weighted` atoms can have a weight later.
  Diagram(const Guessing& plan, const Words& weighted)
      : plan_(plan),
        schedule_(narrow_schedule(plan)),
        values_(schedule_.node_count()),
        weight_of_(plan.last_atom + 1),
        settled_in_(schedule_.steps().size(), [&](const auto& add) {
          for (Atom atom : weighted) add(schedule_.final_step(atom), atom);
        }) {}

  // False if it would be too large.
  bool build() {
    Words remembered;
    std::vector<State> states(1);
    std::vector<bool> forgotten(values_.size());
    size_t edge_count = 0;
    for (const Schedule::Step& step : schedule_.steps()) {
      for (int32_t node : step.read_last) forgotten[node] = true;
      Words kept;
      for (const Words* nodes : {&std::as_const(remembered), &step.written_first}) {
        std::copy_if(nodes->begin(), nodes->end(), std::back_inserter(kept),
                     [&](int32_t node) { return !forgotten[node]; });
      }
      const size_t branches = states.size() * (step.guess ? step.guess->values() : 1);
      const size_t width = remembered.size() + step.written_first.size();
      work_ += branches * (width + step.actions.size());
      if ((edge_count += branches) > kMostEdges || !add_layer(step, remembered, kept, states)) {
        return false;
      }
      remembered = std::move(kept);
    }
    prune();
    return !states.empty();
  }

  // The least and the greatest total. `terms` are an atom, its weight, an atom, and so on.
  std::pair<Total, Total> extremes(Span<int64_t> terms) {
    size_t first = layers_.size(), last = 0;
    for (size_t at = 0; at < terms.size(); at += 2) {
      weight_of_[terms[at]] += terms[at + 1];
      const auto step = size_t(schedule_.final_step(Atom(terms[at])));
      first = std::min(first, step), last = std::max(last, step);
    }
    // Every edge lies on a whole path, so the layers with no weight make no difference.
    constexpr Total kBeyond = Total(1) << 126;
    std::vector<std::pair<Total, Total>> ends(layers_[first].from_count), next;
    std::vector<Total> gains;
    for (size_t index = first; index <= last; ++index) {
      const Layer& layer = layers_[index];
      gains.assign(layer.labels.size(), 0);
      for (const auto& [atoms, label] : layer.labels) {
        for (Atom atom : atoms) gains[label] += weight_of_[atom];
      }
      next.assign(layer.to_count, {kBeyond, -kBeyond});
      for (const auto& [from, to, label] : layer.edges) {
        next[to].first = std::min(next[to].first, ends[from].first + gains[label]);
        next[to].second = std::max(next[to].second, ends[from].second + gains[label]);
      }
      ends.swap(next);
    }
    for (size_t at = 0; at < terms.size(); at += 2) weight_of_[terms[at]] = 0;
    std::pair<Total, Total> overall{kBeyond, -kBeyond};
    for (const auto& [least, greatest] : ends) {
      overall = {std::min(overall.first, least), std::max(overall.second, greatest)};
    }
    return overall;
  }

 private:
  // An edge takes 12 bytes. The work is in values read and written, and is some ten seconds.
  static constexpr size_t kMostEdges = 1 << 25, kMostWork = size_t(1) << 32;
  static constexpr size_t kMostStates = 1 << 17, kMostRemembered = 1 << 24;

  using State = std::u32string;  // a string, for its hash

  struct Edge {
    int32_t from, to, label;
  };

  struct Layer {
    size_t from_count = 0, to_count = 0;
    std::vector<Edge> edges;
    std::map<Words, int32_t> labels;  // the weighted atoms that an edge settles as true
  };

  bool add_layer(const Schedule::Step& step, const Words& remembered, const Words& kept,
                 std::vector<State>& states) {
    const Span<Atom> settled = settled_in_[layers_.size()];
    Layer& layer = layers_.emplace_back();
    std::unordered_map<State, int32_t> numbers;
    State reached(kept.size(), 0);
    Words label;
    for (size_t from = 0; from < states.size(); ++from) {
      for (size_t value = 0; value < (step.guess ? step.guess->values() : 1); ++value) {
        if (work_ > kMostWork) return false;
        for (size_t at = 0; at < remembered.size(); ++at)
          values_[remembered[at]] = states[from][at];
        for (int32_t node : step.written_first) values_[node] = 0;
        if (step.guess && value < step.guess->atoms.size()) {
          values_[schedule_.guessed(step.guess->atoms[value])] = 1;
        }
        const auto passes = [this](const Schedule::Action& action) { return act(action); };
        if (!std::all_of(step.actions.begin(), step.actions.end(), passes)) continue;
        for (size_t at = 0; at < kept.size(); ++at) reached[at] = char32_t(values_[kept[at]]);
        label.clear();
        for (Atom atom : settled) {
          if (values_[atom]) label.push_back(atom);
        }
        work_ += 8 * label.size();
        layer.edges.push_back(
            {int32_t(from), numbers.try_emplace(reached, int32_t(numbers.size())).first->second,
             layer.labels.try_emplace(label, int32_t(layer.labels.size())).first->second});
        if (numbers.size() > kMostStates || numbers.size() * kept.size() > kMostRemembered) {
          return false;
        }
      }
    }
    for (const auto& entry : layer.labels) labelled_ += 16 + entry.first.size();
    layer.from_count = states.size(), layer.to_count = numbers.size();
    layer.edges.shrink_to_fit();
    states.resize(numbers.size());
    for (const auto& [state, number] : numbers) states[number] = state;
    return labelled_ <= 2 * kMostEdges;
  }

  // False where the guesses so far lead to no stable model.
  bool act(const Schedule::Action& action) {
    if (action.kind == Schedule::kCompareWithGuess) {
      return values_[action.subject] == values_[schedule_.guessed(action.subject)];
    }
    if (action.kind == Schedule::kApplyLoop) {
      const Span<int32_t> rules = schedule_.rules_of(action.subject);
      for (bool grew = true; grew; work_ += 4 * rules.size()) {
        grew = false;
        for (int32_t index : rules) {
          const Rule rule = plan_.rules[index];
          if (!values_[rule.head[0]] && applies(rule)) grew |= derive(rule);
        }
      }
      return true;
    }
    // A weighted body tallies the weight that holds, and a plain one whether any literal fails.
    const Rule rule = plan_.rules[action.subject];
    int64_t& tally = values_[schedule_.tally(action.subject)];
    if (action.kind == Schedule::kTally) {
      if (holds(rule.body[action.position]) != rule.weighted()) return true;
      const int64_t enough = rule.weighted() ? std::max(rule.bound, 0) : 1;
      tally = std::min(tally + rule.weight(action.position), enough);
      return true;
    }
    const bool tallied = rule.weighted() ? tally >= rule.bound : !tally;
    if (!(action.kind == Schedule::kApply ? applies(rule) : tallied)) return true;
    if (!rule.constraint()) derive(rule);
    return !rule.constraint();
  }

  bool holds(Literal literal) const {
    return bool(values_[schedule_.source(literal)]) == (literal > 0);
  }

  bool applies(const Rule& rule) const {
    int64_t weight = 0;
    for (size_t at = 0; at < rule.body.size(); ++at)
      weight += holds(rule.body[at]) * rule.weight(at);
    return weight >= rule.bound;
  }

  bool derive(const Rule& rule) {
    if (rule.choice() && !values_[schedule_.guessed(rule.head[0])]) return false;
    values_[rule.head[0]] = 1;
    return true;
  }

  // Removes the edges that lead to no stable model.
  void prune() {
    std::vector<bool> alive(layers_.back().to_count, true);
    for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
      auto& edges = layer->edges;
      const auto is_dead = [&](const Edge& edge) { return !alive[edge.to]; };
      edges.erase(std::remove_if(edges.begin(), edges.end(), is_dead), edges.end());
      alive.assign(layer->from_count, false);
      for (const Edge& edge : edges) alive[edge.from] = true;
    }
  }

  const Guessing& plan_;
  const Schedule schedule_;
  std::vector<int64_t> values_;  // by node
  std::vector<Total> weight_of_;
  Graph settled_in_;
  std::vector<Layer> layers_;
  size_t work_ = 0, labelled_ = 0;
};

}  // namespace kenflow
