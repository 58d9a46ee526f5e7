// Evaluates a linear recursion on the host, a key at a time, by finding all that it leads to. A
// bit for each node says whether this key has reached it, so no duplicate is built.
#pragma once

#include "join_sink.h"

namespace kenflow {

// Walks breadth first from each key. In its Join, `driver` leads from keys to nodes and `steps`
// from nodes to nodes. The first two registers are the key and the node.
class Closure {
 public:
  KENFLOW_INLINE Closure(const Join& join, Bindings& bindings, Sink& sink, u64* room)
      : join_(join),
        bindings_(bindings),
        sink_(sink),
        reached_(room),
        queue_(reinterpret_cast<u32*>(room + join.node_count / 64 + 1)) {
    for (u64 word = 0; word <= join.node_count / 64; ++word) reached_[word] = 0;
  }

  KENFLOW_INLINE void run(u64 begin, u64 end) {
    const Adjacency first = *join_.at<Adjacency>(join_.driver);
    const Adjacency onwards = *join_.at<Adjacency>(join_.steps);
    const i64* values = join_.nodes;
    const u32* queue = queue_;
    for (u64 key = begin; key < end && !sink_.is_stopped(); ++key) {
      if (key % kScouted == 0 && join_.node_count > kCachedNodes) scout(first, onwards, key, end);
      u64 count = reach(neighbours(first, u32(key)), 0);
      for (u64 at = 0; at < count; ++at) count = reach(neighbours(onwards, queue[at]), count);
      for (u64 at = 0; at < count; ++at) reached_[queue[at] / 64] = 0;
      if (sink_.kind == kCount) {
        sink_.add_count(count);
      } else if (count) {
        bindings_.registers[0] = values[key];
        sink_.add_all(1, count, [=](const auto& take) {
          for (u64 at = 0; at < count; ++at) take(values[queue[at]]);
        });
      }
    }
  }

 private:
  static constexpr u64 kScouted = 32, kMostScouts = 256, kCachedNodes = 1 << 16;

  // In a large sparse graph a key's walk is one cache miss after another. This first walks some
  // keys side by side, with no care for duplicates, so that their misses overlap.
  KENFLOW_INLINE void scout(const Adjacency& first, const Adjacency& onwards, u64 key, u64 end) {
    u32 scouts[kMostScouts];
    u64 count = 0;
    const auto send = [&](const Adjacency& graph, u64 from, u64 to) {
      for (i64 at = graph.starts[from]; at < graph.starts[to] && count < kMostScouts; ++at) {
        const u32 node = scouts[count++] = graph.targets[at];
        prefetch(onwards.starts + node);
        if (sink_.kind == kWrite) prefetch(join_.nodes + node);
      }
    };
    send(first, key, lesser(key + kScouted, end));
    for (u64 level = 0, next = count; level < next && count < kMostScouts; next = count) {
      for (u64 at = level; at < next; ++at) prefetch(onwards.targets + onwards.starts[scouts[at]]);
      for (; level < next; ++level) send(onwards, scouts[level], u64(scouts[level]) + 1);
    }
  }

  // Appends the nodes that are new, and returns the queue's length.
  KENFLOW_INLINE u64 reach(const NodeSet& nodes, u64 count) {
    if (nodes.words && nodes.last_word() - nodes.first_word < nodes.count) {
      for (u32 index = nodes.first_word; index <= nodes.last_word(); ++index) {
        u64 fresh = nodes.words[index - nodes.first_word] & ~reached_[index];
        if (!fresh) continue;
        reached_[index] |= fresh;
        for (; fresh; fresh &= fresh - 1) queue_[count++] = index * 64 + lowest_bit(fresh);
      }
      return count;
    }
    for (u32 at = 0; at < nodes.count; ++at) {
      const u32 node = nodes.items[at];
      const u64 word = reached_[node / 64], bit = 1ull << node % 64;
      queue_[count] = node;
      count += !(word & bit);
      reached_[node / 64] = word | bit;
    }
    return count;
  }

  const Join& join_;
  Bindings& bindings_;
  Sink& sink_;
  u64* const reached_;
  u32* const queue_;
};

}  // namespace kenflow
