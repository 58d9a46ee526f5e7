// Evaluates a linear recursion with a warp to each key, by the plan that join_closure.h runs on the
// host. The warp searches breadth first, and shares out the neighbours of 32 nodes at a time.
#pragma once

#include "warp_search.h"

namespace kenflow {

// It pauses only between keys, so a launch can outlast its turns by one pass over the graph.
class WarpClosure {
 public:
  KENFLOW_INLINE WarpClosure(const Join& join, Frames, Bindings& bindings, WarpSink& sink,
                             u64* room)
      : join_(join),
        bindings_(bindings),
        sink_(sink),
        saved_(own_room<Rows>(room, 1)),
        reached_(room),
        queue_(reinterpret_cast<u32*>(room + join.node_count / 64 + 1)) {
    for (u64 word = lane(); word <= join.node_count / 64; word += kWarp) reached_[word] = 0;
  }

  KENFLOW_INLINE void begin(u64 first, u64 end) { keys_ = {first, end}; }
  KENFLOW_INLINE void pause() { saved_[0] = keys_; }
  KENFLOW_INLINE void resume() { keys_ = saved_[0]; }

  // False if it was stopped before its end.
  KENFLOW_INLINE bool run(i64& turns) {
    for (; keys_.begin < keys_.end; ++keys_.begin) {
      if (!sink_.may_go_on(turns)) return false;
      __syncwarp();
      count_ = 0;
      turns -= reach(*join_.at<Adjacency>(join_.driver), !lane(), keys_.begin);
      for (u64 next = 0; next < count_;) {
        const u64 at = next + lane();
        next = lesser(next + kWarp, count_);
        turns -= reach(*join_.at<Adjacency>(join_.steps), at < next, at < next ? queue_[at] : 0);
      }
      bindings_.registers[0] = join_.nodes[keys_.begin];
      for (u64 at = lane(); at - lane() < count_; at += kWarp) {
        if (at < count_) {
          bindings_.registers[1] = join_.nodes[queue_[at]];
          reached_[queue_[at] / 64] = 0;
        }
        sink_.add(at < count_);
      }
    }
    return true;
  }

 private:
  // Queues the new neighbours of each lane's node, if it has one. Returns how many turns that took.
  KENFLOW_INLINE u64 reach(const Adjacency& graph, bool has_node, u32 node) {
    const NodeSet near = has_node ? neighbours(graph, node) : NodeSet{};
    const bool by_words = near.words && near.last_word() - near.first_word < near.count;
    const Spread lists = Spread::of(by_words ? near.last_word() - near.first_word + 1 : near.count);
    const u64 own_list =
        by_words ? reinterpret_cast<u64>(near.words) : reinterpret_cast<u64>(near.items);
    for (u64 item = lane(); item - lane() < lists.total; item += kWarp) {
      const u32 owner = lists.owner(item);
      const u64 offset = item - from_lane(owner, lists.begin), list = from_lane(owner, own_list);
      const u64 first_word = from_lane(owner, by_words ? near.first_word : kNoRow);
      u64 index = 0, bits = 0;
      if (item < lists.total && first_word != kNoRow) {
        index = first_word + offset, bits = reinterpret_cast<const u64*>(list)[offset];
      } else if (item < lists.total) {
        const u32 target = reinterpret_cast<const u32*>(list)[offset];
        index = target / 64, bits = 1ull << target % 64;
      }
      bits &= ~peek(reached_ + index);
      if (bits) bits &= ~fetch_or(reached_ + index, bits);
      if (!in_any_lane(bits)) continue;
      const Spread fresh = Spread::of(count_bits(bits));
      for (u64 at = count_ + fresh.begin; bits; bits &= bits - 1) {
        queue_[at++] = index * 64 + lowest_bit(bits);
      }
      count_ += fresh.total;
    }
    __syncwarp();
    return lists.total / kWarp + 1;
  }

  const Join& join_;
  Bindings& bindings_;
  WarpSink& sink_;
  const Own<Rows> saved_;
  u64* const reached_;
  u32* const queue_;
  Rows keys_;
  u64 count_;
};

}  // namespace kenflow
