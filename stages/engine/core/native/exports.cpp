// Offers the planner's steps to native.py, as C functions that answer with arrays or an error.
#include <algorithm>
#include <memory>
#include <new>
#include <stdexcept>

#include "clingo_calls.h"
#include "copies.h"
#include "extremes.h"
#include "holding.h"
#include "planner.h"
#include "terms.h"

namespace kenflow {

// What a step hands to Python, which copies the arrays out and then frees it.
class Reply {
 public:
  // Takes over each argument's memory. Strings make two arrays: their text, then their offsets.
  template <class... Parts>
  void take(Parts&&... parts) {
    (add(std::move(parts)), ...);
  }

  struct Array {
    std::shared_ptr<void> owner;
    const void* data;
    size_t bytes;
  };
  std::vector<Array> arrays;
  std::string error;

 private:
  template <class Item>
  void add(std::vector<Item> items) {
    const auto owner = std::make_shared<std::vector<Item>>(std::move(items));
    arrays.push_back({owner, owner->data(), owner->size() * sizeof(Item)});
  }
  void add(Strings strings) { take(strings.text, strings.offsets); }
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

Reply* step_read_aspif(const char* path, int64_t know_marker, int64_t may_marker,
                       Semantics semantics, const int32_t* rules, int64_t length, int64_t last_atom,
                       const Atom* watched, int64_t watched_count) {
  return reply_with([&](Reply& reply) {
    const ColumnarPart columnar{
        {rules, size_t(length)}, Atom(last_atom), {watched, size_t(watched_count)}};
    Grounding grounding =
        read_aspif(path, Atom(know_marker), Atom(may_marker), semantics, columnar);
    reply.take(grounding.program, grounding.shown_names, grounding.shown_atoms,
               grounding.bridge_names, grounding.bridge_atoms, grounding.renamed);
  });
}

// Observers for clingo's grounder, which gives up once one of them says no.
bool goes_on_after_rule(bool, const void*, size_t, const void*, size_t, const char* stop) {
  return !__atomic_load_n(stop, __ATOMIC_RELAXED);
}
bool goes_on_after_atom(uint64_t, uint32_t, const char* stop) {
  return !__atomic_load_n(stop, __ATOMIC_RELAXED);
}

Reply* step_dictionary(const char* text, const int64_t* offsets, int64_t count, int64_t sorted) {
  return reply_with([&](Reply& reply) {
    Dictionary dictionary = make_dictionary({text, offsets, size_t(count)}, sorted);
    reply.take(dictionary.distinct, dictionary.codes);
  });
}

Reply* step_holding(const uint64_t* may_hold, const uint64_t* may_fail, int64_t words,
                    const int64_t* lines, int64_t count) {
  return reply_with([&](Reply& reply) {
    Holding found = list_holding(may_hold, may_fail, size_t(words), {lines, size_t(count)});
    reply.take(found.units, found.members, found.known);
  });
}

// After the lists, for each predicate: its arity and count, its cells, their kinds.
Reply* step_plain_facts(const char* text, int64_t length) {
  return reply_with([&](Reply& reply) {
    PlainFacts facts = read_plain_facts({text, size_t(length)});
    reply.take(facts.constants, facts.strings, facts.predicates);
    for (FactRows& rows : facts.rows) {
      reply.take(Offsets{rows.arity, rows.count}, rows.cells, rows.kinds);
    }
  });
}

Reply* step_spell(int64_t first_code, int64_t constant_count, const char* text,
                  const int64_t* offsets, Spelling spelling, const char* predicate,
                  const int64_t* cells, int64_t rows, int64_t arity) {
  return reply_with([&](Reply& reply) {
    reply.take(spell({first_code, constant_count, {text, offsets, 0}}, spelling, predicate, cells,
                     rows, arity));
  });
}

// No arrays at all means a conflict.
Reply* step_propagate(const int32_t* words, const uint8_t* keep, const Status* status) {
  return reply_with([&](Reply& reply) {
    Simplified simplified = propagate(Program(words), keep, status);
    if (simplified.conflict) return;
    reply.take(simplified.facts, simplified.program, simplified.origins);
  });
}

Reply* step_with_more_watched(const int32_t* words, int64_t added, const int32_t* rules,
                              int64_t length) {
  return reply_with([&](Reply& reply) {
    reply.take(with_more_watched(Program(words), Atom(added), {rules, size_t(length)}));
  });
}

Reply* step_cut(const int32_t* words, int64_t lowest_layer) {
  return reply_with([&](Reply& reply) {
    Cut cut = (lowest_layer ? cut_lowest_layer : cut_independent_parts)(Program(words));
    reply.take(cut.shapes, cut.shape_offsets, cut.shape_of, cut.has_dependents, cut.watched,
               cut.watched_offsets, cut.component_of_rule);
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
    reply.take(code, summaries);
  });
}

Reply* step_add_here_copies(const int32_t* words, const int64_t* starts, int64_t count) {
  return reply_with([&](Reply& reply) {
    Words copied;
    Offsets offsets{0};
    std::vector<uint8_t> enumerable;
    for (int64_t index = 0; index < count; ++index) {
      enumerable.push_back(write_with_here_copy(Program(words + starts[index]), copied));
      offsets.push_back(int64_t(copied.size()));
    }
    reply.take(copied, offsets, enumerable);
  });
}

Reply* step_derivability_rules(const int32_t* words, int64_t first_free) {
  return reply_with(
      [&](Reply& reply) { reply.take(derivability_rules(Program(words), Atom(first_free))); });
}

Reply* step_classify_atoms(const int32_t* words) {
  return reply_with([&](Reply& reply) {
    const Program program(words);
    AtomSet varying = varying_atoms(program);
    reply.take(varying, shaping_atoms(program, varying));
  });
}

Reply* step_refinement(const int32_t* words, const uint8_t* model, int64_t first_free) {
  return reply_with([&](Reply& reply) {
    reply.take(Copier(Program(words), model).refinement(Atom(first_free)));
  });
}

Reply* step_bounds(const int32_t* words, int64_t first_free) {
  return reply_with(
      [&](Reply& reply) { reply.take(Copier(Program(words), nullptr).bounds(Atom(first_free))); });
}

Reply* step_approximation(const int32_t* words, const uint8_t* model, int64_t first_free) {
  return reply_with([&](Reply& reply) {
    const Program program(words);
    Copier copier(program, model);
    reply.take(copier.approximation(Atom(first_free)));
    reply.take(copier.doubts());
  });
}

Reply* step_switched_union(const int32_t* words, const int64_t* starts, const int64_t* firsts,
                           int64_t count) {
  return reply_with([&](Reply& reply) {
    std::vector<Program> programs;
    for (int64_t index = 0; index < count; ++index) programs.emplace_back(words + starts[index]);
    reply.take(switched_union(programs, firsts));
  });
}

Reply* step_extremes(const Term* terms, int64_t term_count, const int32_t* shape_of,
                     int64_t component_count, const int32_t* words, const int64_t* shape_starts,
                     int64_t shape_count, int64_t most_lanes) {
  return reply_with([&](Reply& reply) {
    Shares shares = pose_problems({terms, size_t(term_count)}, {shape_of, size_t(component_count)});
    solve_small_problems(shares, words, {shape_starts, size_t(shape_count)}, most_lanes);
    reply.take(shares.solved, shares.lone_terms, shares.groups, shares.problems, shares.statements,
               shares.starts, shares.extremes);
  });
}

Reply* step_add_rules(const Clingo* clingo, void* backend, const int32_t* words, int64_t length,
                      int64_t last_atom) {
  return reply_with([&](Reply& reply) {
    reply.take(clingo->add_rules(backend, {words, size_t(length)}, Atom(last_atom)));
  });
}

Reply* step_read_model(const Clingo* clingo, const void* model, int64_t last_atom) {
  return reply_with([&](Reply& reply) { reply.take(clingo->read_model(model, Atom(last_atom))); });
}

Reply* step_sweep_model(const Clingo* clingo, const void* model, const Atom* atoms, int64_t count,
                        uint8_t* seen) {
  return reply_with([&](Reply&) { clingo->sweep_model(model, {atoms, size_t(count)}, seen); });
}

// For each relation: its name, which columns hold integers, its rows, then each column's arrays.
Reply* step_tabulate(const char* text, const int64_t* offsets, int64_t atom_count,
                     const int64_t* selection, const int64_t* world_views, int64_t selected) {
  return reply_with([&](Reply& reply) {
    for (Relation& relation : tabulate(text, {offsets, size_t(atom_count + 1)},
                                       {selection, size_t(selected)}, world_views)) {
      std::vector<uint8_t> integers;
      for (const Column& column : relation.columns) integers.push_back(column.integers);
      reply.take(std::vector<char>(relation.name.begin(), relation.name.end()), integers,
                 relation.rows);
      for (Column& column : relation.columns) {
        column.integers ? reply.take(column.numbers) : reply.take(column.texts);
      }
    }
  });
}

}  // extern "C"

}  // namespace kenflow
