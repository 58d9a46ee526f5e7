// Searches for a join's matches with a whole warp, depth first, 32 partial matches at a time.
//
// A level binds one variable. It lays the proposals for 32 partial matches end to end, and in each
// turn the lanes test the next 32 of them. So neighbouring lanes read neighbouring values, and
// neither a hub nor a run of short lists leaves lanes idle. What passes waits in a queue until
// there are 32 for the next level. The queues are first in, first out, so matches come in the
// host's order.
#pragma once

#include "warp_sink.h"

namespace kenflow {

// The values to try for one partial match. What `source` and `first` mean is up to the Steps.
struct Proposals {
  u64 source, first, count;
};

// A partial match in each lane. A lane's words lie 32 apart, so that the warp's lie together.
struct Frames {
  u64* words;

  // The first word numbers the bindings for which one match is enough. A word for each step's node
  // follows, and then what Bindings keeps.
  static KENFLOW_INLINE u64 own_words(const Join& join) { return 1 + join.step_count; }
  static KENFLOW_INLINE u64 size(const Join& join) {
    return own_words(join) + join.register_count + 2 * join.column_count;
  }

  KENFLOW_INLINE u64& ticket() const { return words[lane()]; }
  KENFLOW_INLINE Own<u64> nodes() const { return {words + kWarp + lane()}; }

  KENFLOW_INLINE void copy(const Join& join, u32 from, Frames into, u32 to) const {
    const u64 plain = kWarp * (own_words(join) + join.register_count);
    for (u64 at = 0; at < plain; at += kWarp) into.words[at + to] = words[at + from];
    const Rows* found = reinterpret_cast<const Rows*>(words + plain);
    for (i64 at = 0; at < kWarp * join.column_count; at += kWarp) {
      reinterpret_cast<Rows*>(into.words + plain)[at + to] = found[at + from];
    }
  }
};

// `Steps` is TrieSteps or GraphSteps, which know what to propose and how to test it.
template <class Steps>
class WarpSearch {
 public:
  // All that a paused search needs lies in `room`, whose size Join.block_words in join_plan.py
  // gives.
  KENFLOW_INLINE WarpSearch(const Join& join, Frames own, Bindings& bindings, WarpSink& sink,
                            u64* room)
      : join_(join),
        own_(own),
        sink_(sink),
        steps_(join, own, bindings, sink),
        saved_(own_room<Place>(room, 1)),
        levels_(own_room<Level>(room, steps_.levels)),
        queues_(room) {}

  KENFLOW_INLINE void begin(u64 first, u64 end) {
    for (i64 depth = 0; depth < steps_.levels; ++depth) levels_[depth] = {};
    place_ = {}, level_ = {};
    level_.next = first, level_.lists.total = end;
  }

  KENFLOW_INLINE void pause() { saved_[0] = place_, levels_[place_.depth] = level_; }
  KENFLOW_INLINE void resume() { place_ = saved_[0], level_ = levels_[place_.depth]; }

  // False if it was stopped before its end.
  KENFLOW_INLINE bool run(i64& turns) {
    for (;;) {
      const u32 waiting = level_.passed - level_.handed_on;
      const bool is_done = level_.next == level_.lists.total;
      const bool gets_no_more = is_done && place_.depth == place_.top;
      // Where one match is enough, waiting for more could be wasted.
      if (waiting >= kWarp || (waiting && (gets_no_more || place_.depth >= steps_.witness))) {
        descend(lesser(waiting, kWarp));
      } else if (!is_done) {
        if (!sink_.may_go_on(turns)) return false;
        take_turn();
      } else if (!gets_no_more) {
        move_to(place_.depth - 1);
      } else if (++place_.top < steps_.levels) {
        move_to(place_.top);
      } else {
        return true;
      }
    }
  }

 private:
  struct Place {
    i64 depth, top;  // the level at work, and the first that has work left
    u64 witnessed;   // the last ticket that has found its match
  };

  struct Level {
    u64 passed, handed_on;  // the ends of the queue that this level fills
    u64 parents;            // where its own partial matches start, in the queue before it
    u64 source, first;      // of this lane's proposals
    Spread lists;
    u64 next;  // the first proposal that has not been tried
  };

  static_assert(sizeof(Place) == 3 * 8 && sizeof(Level) == 9 * 8, "see Join.block_words");
  static constexpr u32 kNoParent = kWarp;

  KENFLOW_INLINE Frames queue(i64 depth, u64 slot) const {
    return {queues_ + (2 * depth + slot / kWarp % 2) * kWarp * Frames::size(join_)};
  }

  KENFLOW_INLINE void move_to(i64 depth) {
    levels_[place_.depth] = level_;
    level_ = levels_[place_.depth = depth];
    loaded_ = kNoParent;
  }

  // Within a long list a lane keeps its parent from turn to turn, and copies nothing.
  KENFLOW_INLINE void load(u32 parent) {
    if (parent == loaded_) return;
    const u64 slot = level_.parents + (loaded_ = parent);
    queue(place_.depth - 1, slot).copy(join_, slot % kWarp, own_, lane());
  }

  KENFLOW_INLINE void descend(u32 count) {
    const u64 parents = level_.handed_on;
    level_.handed_on += count;
    move_to(place_.depth + 1);
    level_.parents = parents;
    __syncwarp();
    Proposals proposals{};
    if (lane() < count) {
      load(lane());
      proposals = steps_.open(place_.depth);
    }
    // No search gets through 2^58 values, and the sum of 32 such lengths still fits.
    level_.lists = Spread::of(lesser(proposals.count, 1ull << 58));
    level_.source = proposals.source, level_.first = proposals.first, level_.next = 0;
  }

  KENFLOW_INLINE void take_turn() {
    const i64 depth = place_.depth;
    const u64 item = level_.next + lane(), total = level_.lists.total;
    u64 matches = 0, after = lesser(item + 1, total), list_end = total;
    if (depth == 0) {
      matches = item < total && steps_.start(item);
    } else if (steps_.walks(depth)) {
      if (level_.first) load(lane()), matches = steps_.walk(depth, level_.first);
      after = in_any_lane(level_.first) ? 0 : total;
    } else {
      const u32 parent = level_.lists.owner(item);
      const u64 list_begin = from_lane(parent, level_.lists.begin);
      list_end = from_lane(parent, level_.lists.end);
      const Proposals proposals{from_lane(parent, level_.source), from_lane(parent, level_.first),
                                list_end - list_begin};
      if (item < total) {
        load(parent);
        u64 offset = item - list_begin;
        if (!is_witnessed()) matches = steps_.test(depth, proposals, offset);
        after = list_begin + offset + 1;
      }
    }
    if (depth + 1 < steps_.levels) {
      pass_on(matches);
    } else {
      sink_.add(depth < steps_.witness ? matches : is_first_witness(matches));
    }
    level_.next = from_lane(kWarp - 1, item < total && is_witnessed() ? list_end : after);
  }

  KENFLOW_INLINE void pass_on(bool has_passed) {
    const Chosen chosen(has_passed);
    const u64 slot = level_.passed + chosen.rank();
    if (has_passed) {
      if (place_.depth + 1 == steps_.witness) own_.ticket() = slot + 1;
      own_.copy(join_, lane(), queue(place_.depth, slot), slot % kWarp);
    }
    level_.passed += chosen.count();
  }

  KENFLOW_INLINE bool is_witnessed() const {
    return place_.depth >= steps_.witness && own_.ticket() <= place_.witnessed;
  }

  // Tickets only rise from lane to lane, so a match is the first if the one before has another.
  KENFLOW_INLINE bool is_first_witness(bool is_match) {
    const Chosen chosen(is_match);
    if (!chosen.lanes) return false;
    const u64 ticket = is_match ? own_.ticket() : 0;
    const u64 before = from_lane(kWarp - 1 - __clz(chosen.earlier() | 1), ticket);
    place_.witnessed = from_lane(kWarp - 1 - __clz(chosen.lanes), ticket);
    return is_match && (!chosen.earlier() || before != ticket);
  }

  const Join& join_;
  const Frames own_;
  WarpSink& sink_;
  Steps steps_;
  const Own<Place> saved_;
  const Own<Level> levels_;
  u64* const queues_;
  Place place_;
  Level level_;
  u32 loaded_ = kNoParent;
};

}  // namespace kenflow
