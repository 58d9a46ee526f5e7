// Tells a warp's search how to find triangles, 4-cycles and cliques in adjacency lists. The
// shortest list proposes a node to each lane, which looks for it in the others' bitmaps, or by
// bisection.
#pragma once

#include "warp_search.h"

namespace kenflow {

// Level 0 binds the two nodes of a driving edge, and each later one the next GraphStep's.
class GraphSteps {
 public:
  KENFLOW_INLINE GraphSteps(const Join& join, Frames own, Bindings& bindings, WarpSink& sink)
      : levels(join.step_count - 1),
        witness(join.witness_step - 1),
        join_(join),
        steps_(join.at<GraphStep>(join.steps)),
        nodes_(own.nodes()),
        bindings_(bindings),
        counts_(!steps_[levels].instruction_count && witness == levels &&
                sink.groups.only_counts(steps_[levels].variable)) {}

  const i64 levels, witness;

  KENFLOW_INLINE bool start(u64 edge) {
    const Adjacency& driver = *join_.at<Adjacency>(join_.driver);
    const u32 root = source_of(driver, edge, 0, join_.node_count), node = driver.targets[edge];
    if (root < steps_->low || root >= steps_->end || !bind(0, root)) return false;
    const NodeSet range = range_for(1);
    return node >= range.low && node < range.end && bind(1, node);
  }

  KENFLOW_INLINE bool walks(i64) const { return false; }
  KENFLOW_INLINE bool walk(i64, u64&) const { return false; }

  KENFLOW_INLINE Proposals open(i64 depth) {
    NodeSet range = range_for(depth + 1), fewest{nullptr, nullptr, ~0u, 0, 0, 0};
    u64 source = 0;
    bool all_have_bitmaps = true;
    each_list(depth + 1, [&](i64 earlier, const Adjacency& graph) {
      const NodeSet near = neighbours(graph, nodes_[earlier]);
      range.keep(near.low, near.end);
      all_have_bitmaps &= near.words != nullptr;
      if (near.count < fewest.count) fewest = near, source = earlier;
    });
    if (range.is_empty()) return {};
    const u64 words = range.last_word() - range.low / 64 + 1;
    if (counts_ && depth + 1 == levels && all_have_bitmaps && words <= fewest.count) {
      return {kByWords, range.low | u64(range.end) << 32, words};
    }
    fewest.keep(range.low, range.end);
    fewest.trim();
    return {source, reinterpret_cast<u64>(fewest.items), fewest.count};
  }

  // Returns how many matches a proposal gives: it is a node, or a word of 64 that are only counted.
  KENFLOW_INLINE u64 test(i64 depth, Proposals proposals, u64 offset) {
    if (proposals.source == kByWords) return count_in_word(proposals, offset);
    const u32 node = reinterpret_cast<const u32*>(proposals.first)[offset];
    bool everywhere = true;
    each_list(depth + 1, [&](i64 earlier, const Adjacency& graph) {
      everywhere = everywhere && (u64(earlier) == proposals.source ||
                                  neighbours(graph, nodes_[earlier]).contains(node));
    });
    return everywhere && bind(depth + 1, node);
  }

  // The node, from `first` up to `end`, whose list has this edge.
  static KENFLOW_INLINE u32 source_of(const Adjacency& graph, u64 edge, u64 first, u64 end) {
    const auto is_before = [=](i64 start) { return start <= i64(edge); };
    return bisect(graph.starts, first, end - first, is_before) - 1;
  }

 private:
  static constexpr u64 kByWords = ~0ull;

  // The plan narrows a step's set as each earlier node is bound. This follows that back.
  template <class Visit>
  KENFLOW_INLINE void each_narrowing(i64 step, const Visit& visit) const {
    for (i64 set = steps_[step].set; set >= 0;) {
      const Narrowing* narrowings = join_.at<Narrowing>(steps_[--step].narrowings);
      // A step numbers the sets that it makes in a row.
      if (!steps_[step].narrowing_count || set < narrowings->target) continue;
      const Narrowing& narrowing = narrowings[set - narrowings->target];
      visit(step, narrowing);
      set = narrowing.source;
    }
  }

  template <class Visit>
  KENFLOW_INLINE void each_list(i64 step, const Visit& visit) const {
    each_narrowing(step, [&](i64 earlier, const Narrowing& narrowing) {
      if (narrowing.adjacency != kNothing)
        visit(earlier, *join_.at<Adjacency>(narrowing.adjacency));
    });
  }

  // The nodes that comparisons with constants and with earlier nodes leave.
  KENFLOW_INLINE NodeSet range_for(i64 step) const {
    NodeSet range{nullptr, nullptr, 0, 0, u32(steps_[step].low), u32(steps_[step].end)};
    each_narrowing(step, [&](i64 earlier, const Narrowing& narrowing) {
      range.keep_to_side(narrowing.side, nodes_[earlier]);
    });
    return range;
  }

  KENFLOW_INLINE u64 count_in_word(Proposals proposals, u64 offset) const {
    const NodeSet range{nullptr, nullptr, 0, 0, u32(proposals.first), u32(proposals.first >> 32)};
    const u32 index = range.low / 64 + offset;
    u64 bits = range.within_bounds(index);
    each_list(levels, [&](i64 earlier, const Adjacency& graph) {
      const NodeSet near = neighbours(graph, nodes_[earlier]);
      bits &= near.words[index - near.first_word];
    });
    for (u64 others = steps_[levels].unequal; others; others &= others - 1) {
      const u64 node = nodes_[lowest_bit(others)];
      bits &= ~(u64(node / 64 == index) << node % 64);
    }
    return count_bits(bits);
  }

  KENFLOW_INLINE bool bind(i64 number, u32 node) {
    const GraphStep& step = steps_[number];
    for (u64 others = step.unequal; others; others &= others - 1) {
      if (nodes_[lowest_bit(others)] == node) return false;
    }
    nodes_[number] = node;
    bindings_.registers[step.variable] = join_.nodes[node];
    return bindings_.passes(step.instructions, step.instruction_count);
  }

  const Join& join_;
  const GraphStep* const steps_;
  const Own<u64> nodes_;
  Bindings& bindings_;
  const bool counts_;
};

// A warp fills the bitmaps of 32 nodes, with a lane to each of their edges.
KENFLOW_INLINE void fill_bitmaps_of(const Adjacency& graph, u64 first, u64 end) {
  for (i64 at = graph.word_starts[first] + lane(); at < graph.word_starts[end]; at += kWarp) {
    graph.words[at] = 0;
  }
  __syncwarp();
  for (i64 edge = graph.starts[first] + lane(); edge < graph.starts[end]; edge += kWarp) {
    const u32 node = GraphSteps::source_of(graph, edge, first, end), target = graph.targets[edge];
    if (const NodeSet near = neighbours(graph, node); near.words) {
      u64* words = graph.words + graph.word_starts[node];
      atomicOr(words + (target / 64 - near.first_word), 1ull << target % 64);
    }
  }
}

}  // namespace kenflow
