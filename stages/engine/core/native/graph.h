// Groups items and finds what is connected. Nothing recurses: a chain can be millions long.
#pragma once

#include <algorithm>
#include <numeric>
#include <string_view>
#include <unordered_map>

#include "program.h"

namespace kenflow {

// Items by key, in two flat arrays.
template <class Item>
class Groups {
 public:
  Groups() = default;

  // `each(add)` calls add(key, item) for every pair. It runs twice: to count, then to place.
  template <class Each>
  Groups(size_t key_count, const Each& each) : starts_(key_count + 2) {
    each([this](size_t key, const Item&) { ++starts_[key + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    items_.resize(starts_.back());
    each([this](size_t key, const Item& item) { items_[starts_[key + 1]++] = item; });
  }

  size_t size() const { return starts_.size() - 2; }
  Span<Item> operator[](size_t key) const {
    return {items_.data() + starts_[key], starts_[key + 1] - starts_[key]};
  }

 private:
  std::vector<size_t> starts_;
  std::vector<Item> items_;
};

using Graph = Groups<int32_t>;

// Keeps each distinct run of words once, end to end in `words`. Run n lies from `starts[n]` on.
template <class Word>
struct DistinctRuns {
  std::vector<Word>& words;
  std::vector<int64_t>& starts;
  std::unordered_multimap<size_t, int32_t> by_hash{};

  int32_t number(const std::vector<Word>& run) {
    const size_t hash = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(run.data()), sizeof(Word) * run.size()});
    for (auto [entry, last] = by_hash.equal_range(hash); entry != last; ++entry) {
      const int64_t* ends = &starts[entry->second];
      if (std::equal(run.begin(), run.end(), words.data() + ends[0], words.data() + ends[1])) {
        return entry->second;
      }
    }
    words.insert(words.end(), run.begin(), run.end());
    starts.push_back(int64_t(words.size()));
    return by_hash.emplace(hash, int32_t(by_hash.size()))->second;
  }
};

class DisjointSets {
 public:
  explicit DisjointSets(size_t count) : parent_(count) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  int32_t find(int32_t item) {
    while (parent_[item] != item) item = parent_[item] = parent_[parent_[item]];
    return item;
  }

  void join(int32_t a, int32_t b) {
    a = find(a), b = find(b);
    parent_[std::max(a, b)] = std::min(a, b);
  }

 private:
  Words parent_;
};

// Each node's strongly connected component, by Tarjan's algorithm. A component's number is higher
// than that of any other which it reaches.
inline Words strong_components(const Graph& graph) {
  const auto count = int32_t(graph.size());
  Words component(count, -1), order(count, 0), low(count), open;
  std::vector<std::pair<int32_t, size_t>> path;
  int32_t visited = 0, found = 0;
  const auto enter = [&](int32_t node) {
    order[node] = low[node] = ++visited;
    open.push_back(node);
    path.emplace_back(node, 0);
  };
  for (int32_t root = 0; root < count; ++root) {
    if (!order[root]) enter(root);
    while (!path.empty()) {
      const auto [node, edge] = path.back();
      if (edge < graph[node].size()) {
        ++path.back().second;
        const int32_t next = graph[node][edge];
        if (!order[next]) {
          enter(next);
        } else if (component[next] < 0) {
          low[node] = std::min(low[node], order[next]);
        }
        continue;
      }
      path.pop_back();
      if (!path.empty()) low[path.back().first] = std::min(low[path.back().first], low[node]);
      if (low[node] != order[node]) continue;
      for (; component[node] < 0; open.pop_back()) component[open.back()] = found;
      ++found;
    }
  }
  return component;
}

}  // namespace kenflow
