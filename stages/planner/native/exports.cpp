// The C interface that native.py loads. Every step answers with a list of arrays, or an error.
#include <algorithm>
#include <memory>
#include <new>
#include <stdexcept>

#include "planner.h"

namespace kenflow {

class Reply {
 public:
  template <class Item>
  void add(std::vector<Item> items) {
    const auto owner = std::make_shared<std::vector<Item>>(std::move(items));
    arrays.push_back({owner, owner->data(), owner->size() * sizeof(Item)});
  }

  void add(Strings strings) {
    add(std::move(strings.text));
    add(std::move(strings.offsets));
  }

  struct Array {
    std::shared_ptr<void> owner;
    const void* data;
    size_t bytes;
  };
  std::vector<Array> arrays;
  std::string error;
};

namespace {

// Null means out of memory.
template <class Step>
Reply* reply_with(const Step& step) {
  try {
    auto reply = std::make_unique<Reply>();
    try {
      step(*reply);
    } catch (const std::runtime_error& error) {
      reply->error = error.what();
    }
    return reply.release();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace

extern "C" {

const char* reply_error(const Reply* reply) { return reply->error.c_str(); }
int64_t reply_length(const Reply* reply) { return int64_t(reply->arrays.size()); }
int64_t reply_bytes(const Reply* reply, int64_t index) { return reply->arrays[index].bytes; }
void reply_free(Reply* reply) { delete reply; }

void reply_take(Reply* reply, int64_t index, char* target) {
  Reply::Array& array = reply->arrays[index];
  std::copy_n(static_cast<const char*>(array.data), array.bytes, target);
  array = {};
}

Reply* step_read_aspif(const char* path, int64_t know_marker, int64_t may_marker) {
  return reply_with([&](Reply& reply) {
    Grounding grounding = read_aspif(path, Atom(know_marker), Atom(may_marker));
    reply.add(std::move(grounding.program));
    reply.add(std::move(grounding.shown_names));
    reply.add(std::move(grounding.shown_atoms));
  });
}

// No arrays at all means a conflict.
Reply* step_propagate(const int32_t* words, const uint8_t* keep, const Status* status) {
  return reply_with([&](Reply& reply) {
    Simplified simplified = propagate(Program(words), keep, status);
    if (simplified.conflict) return;
    reply.add(std::move(simplified.facts));
    reply.add(std::move(simplified.program));
    reply.add(std::move(simplified.origins));
  });
}

Reply* step_cut(const int32_t* words, int64_t lowest_layer) {
  return reply_with([&](Reply& reply) {
    Cut cut = (lowest_layer ? cut_lowest_layer : cut_independent_parts)(Program(words));
    reply.add(std::move(cut.shapes));
    reply.add(std::move(cut.shape_offsets));
    reply.add(std::move(cut.shape_of));
    reply.add(std::move(cut.has_dependents));
    reply.add(std::move(cut.watched));
    reply.add(std::move(cut.watched_offsets));
    reply.add(std::move(cut.component_of_rule));
  });
}

Reply* step_compile_lanes(const int32_t* words, const int64_t* starts, int64_t count,
                          int64_t most_candidate_bits) {
  return reply_with([&](Reply& reply) {
    std::vector<uint32_t> code;
    std::vector<LaneSummary> summaries;
    for (int64_t index = 0; index < count; ++index) {
      summaries.push_back(
          compile_lanes(Program(words + starts[index]), int32_t(most_candidate_bits), code));
    }
    reply.add(std::move(code));
    reply.add(std::move(summaries));
  });
}

// For each relation: its name, which columns hold integers, its rows, then each column's arrays.
Reply* step_tabulate(const char* text, const int64_t* offsets, int64_t atom_count,
                     const int64_t* selection, const int64_t* world_views, int64_t selected) {
  return reply_with([&](Reply& reply) {
    for (Relation& relation : tabulate(text, {offsets, size_t(atom_count + 1)},
                                       {selection, size_t(selected)}, world_views)) {
      std::vector<uint8_t> integers;
      for (const Column& column : relation.columns) integers.push_back(column.integers);
      reply.add(std::vector<char>(relation.name.begin(), relation.name.end()));
      reply.add(std::move(integers));
      reply.add(std::move(relation.rows));
      for (Column& column : relation.columns) {
        column.integers ? reply.add(std::move(column.numbers)) : reply.add(std::move(column.texts));
      }
    }
  });
}

}  // extern "C"

}  // namespace kenflow
