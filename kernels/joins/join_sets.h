// Intersects sets of nodes, held as sorted arrays or bitmaps (Aberger et al., EmptyHeaded, arXiv
// 1503.02368). Each way of doing so costs about as much as the smallest of the sets, which is what
// makes the joins worst-case optimal.
#pragma once

#include "join_plan.h"

namespace kenflow {

// The first of `count` positions from `begin` whose item is not `before`, or their end.
template <class Item, class Before>
KENFLOW_INLINE u64 bisect(const Item* items, u64 begin, u64 count, const Before& before) {
  while (count) {
    const u64 half = count / 2;
    const bool onwards = before(items[begin + half]);
    begin = onwards ? begin + half + 1 : begin;
    count = onwards ? count - half - 1 : half;
  }
  return begin;
}

// The same, at a cost of the logarithm of the distance.
template <class Item, class Before>
KENFLOW_INLINE u64 gallop(const Item* items, u64 begin, u64 end, const Before& before) {
  u64 count = 0;
  for (u64 stride = 1;; stride *= 2) {
    if (stride > end - begin) {
      count = end - begin;
      break;
    }
    if (!before(items[begin + stride - 1])) {
      count = stride - 1;
      break;
    }
    begin += stride;
  }
  return bisect(items, begin, count, before);
}

template <class Item>
KENFLOW_INLINE u64 first_at_least(const Item* items, u64 begin, u64 end, Item value) {
  const auto before = [value](Item item) { return item < value; };
#ifdef __CUDACC__
  // The lanes of a warp wait for the one that gallops furthest, but they bisect in step.
  return bisect(items, begin, end - begin, before);
#else
  return gallop(items, begin, end, before);
#endif
}

template <class Item>
KENFLOW_INLINE u64 first_above(const Item* items, u64 begin, u64 end, Item value) {
  return gallop(items, begin, end, [value](Item item) { return item <= value; });
}

// The members from `low` up to `end` of an array, of a bitmap, of both alike, or of neither: all.
struct NodeSet {
  const u32* items;
  const u64* words;
  u32 count, first_word, low, end;

  KENFLOW_INLINE bool is_empty() const { return low >= end; }
  KENFLOW_INLINE u32 last_word() const { return (end - 1) / 64; }
  KENFLOW_INLINE bool has_bit(u32 node) const {
    return words[node / 64 - first_word] >> (node % 64) & 1;
  }
  KENFLOW_INLINE u64 from_low() const { return ~0ull << (low % 64); }
  KENFLOW_INLINE u64 up_to_end() const { return ~0ull >> (63 - (end - 1) % 64); }

  KENFLOW_INLINE u64 within_bounds(u32 index) const {
    return (index == low / 64 ? from_low() : ~0ull) & (index == last_word() ? up_to_end() : ~0ull);
  }
  KENFLOW_INLINE u64 word(u32 index) const {
    return words[index - first_word] & within_bounds(index);
  }

  KENFLOW_INLINE void keep(u64 from, u64 to) {
    low = u32(greater(low, from)), end = u32(lesser(end, to));
  }

  // As a Narrowing's `side` says.
  KENFLOW_INLINE void keep_to_side(i64 side, u64 node) {
    if (side > 0) keep(node + (side - 1), end);
    if (side < 0) keep(0, node + (side + 2));
  }

  // Drops the array's items that are out of bounds; the bounds alone move more cheaply.
  KENFLOW_INLINE void trim() {
    const u64 begin = first_at_least(items, 0, count, low);
    if (begin < count && items[count - 1] >= end) count = first_at_least(items, begin, count, end);
    items += begin, count -= u32(begin);
  }

  KENFLOW_INLINE bool contains(u32 node) const {
    if (node < low || node >= end) return false;
    if (words) return has_bit(node);
    const u64 at = first_at_least(items, 0, count, node);
    return at < count && items[at] == node;
  }

  KENFLOW_INLINE u64 size() {
    if (items) return trim(), count;
    u64 members = 0;
    for (u32 index = low / 64; index <= last_word(); ++index) members += count_bits(word(index));
    return members;
  }

  // An array must have been trimmed.
  template <class Visit>
  KENFLOW_INLINE void for_each(const Visit& visit) const {
    if (items) {
      for (u32 at = 0; at < count; ++at) visit(items[at]);
      return;
    }
    for (u32 index = low / 64; index <= last_word(); ++index) {
      for (u64 bits = word(index); bits; bits &= bits - 1) visit(index * 64 + lowest_bit(bits));
    }
  }

  // Takes out the least member.
  KENFLOW_INLINE bool pop(u32& node) {
    if (is_empty()) return false;
    if (items) {
      if (!count) return false;
      node = *items++, --count;
      return true;
    }
    for (u32 index = low / 64; index <= last_word(); ++index) {
      if (const u64 bits = word(index)) {
        node = index * 64 + lowest_bit(bits);
        low = node + 1;
        return true;
      }
    }
    return false;
  }
};

// In a sparse graph, finding that a node has no bitmap would be one cache miss in three.
constexpr u32 kLeastForBitmap = 4;

KENFLOW_INLINE NodeSet neighbours(const Adjacency& graph, u32 node) {
  const u32* items = graph.targets + graph.starts[node];
  const u32 count = u32(graph.starts[node + 1] - graph.starts[node]);
  if (!count) return {items, nullptr, 0, 0, 0, 0};
  const bool has_bitmap =
      count >= kLeastForBitmap && graph.word_starts[node] < graph.word_starts[node + 1];
  const u64* words = has_bitmap ? graph.words + graph.word_starts[node] : nullptr;
  return {items, words, count, items[0] / 64, items[0], items[count - 1] + 1};
}

KENFLOW_INLINE void fill_bitmap(const Adjacency& graph, u32 node) {
  const NodeSet set = neighbours(graph, node);
  if (!set.words) return;
  u64* words = graph.words + graph.word_starts[node];
  for (u32 index = set.first_word; index <= set.last_word(); ++index) {
    words[index - set.first_word] = 0;
  }
  set.for_each([&](u32 item) { words[item / 64 - set.first_word] |= 1ull << (item % 64); });
}

// Whether it is quicker to AND two sets' words than to test one's items in the other. Both sets
// have the same bounds.
KENFLOW_INLINE bool meet_by_words(const NodeSet& set, const NodeSet& other) {
  const u32 words = set.last_word() - set.low / 64;
  return set.words && other.words && (!set.items || words <= 2 * set.count) &&
         (!other.items || words <= 2 * other.count);
}

KENFLOW_INLINE void share_bounds(NodeSet& set, NodeSet& other) {
  set.keep(other.low, other.end);
  other.low = set.low, other.end = set.end;
}

template <class Vector>
KENFLOW_INLINE NodeSet and_words(const NodeSet& set, const NodeSet& other, u64* into) {
  constexpr u32 kWords = sizeof(Vector) / 8;
  const u32 first = set.low / 64, count = set.last_word() - first + 1;
  const u64* left = set.words + (first - set.first_word);
  const u64* right = other.words + (first - other.first_word);
  u32 at = 0;
  if constexpr (kWords > 1) {
    // Copied, since the words are not aligned as a vector must be.
    for (Vector both, mask; at + kWords <= count; at += kWords) {
      __builtin_memcpy(&both, left + at, sizeof both);
      __builtin_memcpy(&mask, right + at, sizeof mask);
      both &= mask;
      __builtin_memcpy(into + at, &both, sizeof both);
    }
  }
  for (; at < count; ++at) into[at] = left[at] & right[at];
  u32 begin = 0, end = count;
  while (begin < end && !into[begin]) ++begin;
  while (begin < end && !into[end - 1]) --end;
  NodeSet both{nullptr, into, 0, first, set.low, set.end};
  both.keep(u64(first + begin) * 64, u64(first + end) * 64);
  return both;
}

KENFLOW_INLINE u64 count_common_bits(const NodeSet& set, const NodeSet& other) {
  const u32 first = set.low / 64, last = set.last_word() - first;
  const u64* left = set.words + (first - set.first_word);
  const u64* right = other.words + (first - other.first_word);
  u64 members = 0, bits = left[0] & right[0] & set.from_low();
  for (u32 at = 1; at <= last; ++at) {
    members += count_bits(bits);
    bits = left[at] & right[at];
  }
  return members + count_bits(bits & set.up_to_end());
}

// Of two sets with the same bounds, which are not empty. `room` holds the result.
template <class Vector>
KENFLOW_INLINE NodeSet intersect(NodeSet few, NodeSet many, u64* room) {
  if (meet_by_words(few, many)) return and_words<Vector>(few, many, room);
  if (!few.items || (many.items && many.count < few.count)) {
    const NodeSet swapped = few;
    few = many, many = swapped;
  }
  few.trim();
  u32* into = reinterpret_cast<u32*>(room);
  u32 count = 0;
  if (many.words) {
    for (u32 at = 0; at < few.count; ++at) {
      into[count] = few.items[at];
      count += many.has_bit(few.items[at]);
    }
  } else if (many.count / 8 > few.count) {
    for (u64 at = 0, there = 0; at < few.count; ++at) {
      there = first_at_least(many.items, there, many.count, few.items[at]);
      if (there == many.count) break;
      into[count] = few.items[at];
      count += many.items[there] == few.items[at];
    }
  } else {
    for (u32 at = 0, there = 0; at < few.count && there < many.count;) {
      const u32 left = few.items[at], right = many.items[there];
      into[count] = left;
      count += left == right, at += left <= right, there += right <= left;
    }
  }
  if (!count) return {into, nullptr, 0, 0, 0, 0};
  return {into, nullptr, count, 0, into[0], into[count - 1] + 1};
}

}  // namespace kenflow
