// Finds triangles, 4-cycles and cliques in adjacency lists, on the host. Binding a node
// narrows the candidates of the later ones at once, so a clique's next level is one intersection
// and not one for each edge (Danisch, Balalau and Sozio, WWW 2018).
#pragma once

#include "join_sink.h"

namespace kenflow {

constexpr u64 kMostGraphSteps = 8, kMostSets = kMostGraphSteps * (kMostGraphSteps - 1) / 2;

// Searches depth first for a pattern's matches, binding one node at each step.
template <class Vector>
class GraphJoin {
 public:
  KENFLOW_INLINE GraphJoin(const Join& join, Bindings& bindings, Sink& sink, u64* room)
      : join_(join),
        steps_(join.at<GraphStep>(join.steps)),
        last_(join.step_count - 1),
        bindings_(bindings),
        sink_(sink),
        room_(room),
        takes_all_(!steps_[last_].instruction_count && last_ < join.witness_step),
        counts_(takes_all_ && sink.groups.only_counts(steps_[last_].variable)) {}

  // A range of the first two nodes' edges, which may start and end within one node's.
  KENFLOW_INLINE void run(u64 begin, u64 end) {
    const Adjacency& driver = *join_.at<Adjacency>(join_.driver);
    for (u64 root = 0; begin < end; begin = driver.starts[root + 1]) {
      root = first_above(driver.starts, root, join_.node_count + 1, i64(begin)) - 1;
      if (root < steps_->low || root >= steps_->end) continue;
      const u64 last_edge = lesser(end, driver.starts[root + 1]) - 1;
      extend(u32(root), driver.targets[begin], u64(driver.targets[last_edge]) + 1);
    }
  }

 private:
  KENFLOW_INLINE void extend(u32 node, u64 second_low, u64 second_end) {
    for (i64 depth = 0;;) {
      if (bind(depth, node)) {
        if (depth == last_) {
          sink_.add();
          if (depth >= join_.witness_step) depth = join_.witness_step - 1;
        } else {
          const GraphStep& next = steps_[++depth];
          NodeSet& left = left_[depth] = sets_[next.set];
          if (depth == 1) left.keep(second_low, second_end);
          if (left.items) left.trim();
          if (depth == last_ && take_all(next, left)) --depth;
        }
      }
      while (depth > 0 && !left_[depth].pop(node)) --depth;
      if (depth == 0 || sink_.is_stopped()) return;
    }
  }

  // False if nothing, or nothing more, is to be done beneath this node.
  KENFLOW_INLINE bool bind(i64 depth, u32 node) {
    const GraphStep& step = steps_[depth];
    for (u64 others = step.unequal; others; others &= others - 1) {
      if (nodes_[lowest_bit(others)] == node) return false;
    }
    nodes_[depth] = node;
    bindings_.registers[step.variable] = join_.nodes[node];
    if (!bindings_.passes(step.instructions, step.instruction_count)) return false;
    for (i64 at = 0; at < step.narrowing_count; ++at) {
      const Narrowing& narrowing = join_.at<Narrowing>(step.narrowings)[at];
      NodeSet set = narrowing.source >= 0 ? sets_[narrowing.source] : all_for(~narrowing.source);
      set.keep_to_side(narrowing.side, node);
      if (narrowing.adjacency != kNothing) {
        NodeSet near = neighbours(*join_.at<Adjacency>(narrowing.adjacency), node);
        share_bounds(set, near);
        if (set.is_empty()) return false;
        if (counts_ && depth + 1 == last_ && !steps_[last_].unequal && meet_by_words(set, near)) {
          return sink_.add_count(count_common_bits(set, near)), false;
        }
        u64* room = room_ + narrowing.target * join_.set_words;
        set = set.items || set.words ? intersect<Vector>(set, near, room) : near;
      }
      if (set.is_empty()) return false;
      sets_[narrowing.target] = set;
    }
    return true;
  }

  KENFLOW_INLINE NodeSet all_for(i64 depth) const {
    return {nullptr, nullptr, 0, 0, u32(steps_[depth].low), u32(steps_[depth].end)};
  }

  KENFLOW_INLINE bool take_all(const GraphStep& step, NodeSet& set) {
    if (!takes_all_ || (step.unequal && !counts_)) return false;
    u64 count = set.size();
    if (!counts_) {
      const i64* values = join_.nodes;
      sink_.add_all(step.variable, count,
                    [&](const auto& take) { set.for_each([&](u32 node) { take(values[node]); }); });
      return true;
    }
    for (u64 others = step.unequal; others; others &= others - 1) {
      const u32 node = nodes_[lowest_bit(others)];
      bool comes_again = false;
      for (u64 later = others & (others - 1); later; later &= later - 1) {
        comes_again |= nodes_[lowest_bit(later)] == node;
      }
      count -= !comes_again && set.contains(node);
    }
    sink_.add_count(count);
    return true;
  }

  const Join& join_;
  const GraphStep* const steps_;
  const i64 last_;
  Bindings& bindings_;
  Sink& sink_;
  u64* const room_;
  const bool takes_all_, counts_;
  u32 nodes_[kMostGraphSteps];
  NodeSet sets_[kMostSets], left_[kMostGraphSteps];
};

}  // namespace kenflow
