// Runs the chain's kernels on the host. Their bodies are spread over threads, and compiled
// once for each instruction set.
#include "../device/instruction_sets.h"
#include "../device/threads.h"
#include "candidate_generation.h"
#include "model_filtering.h"
#include "workspace_watch.h"
#include "world_view_validation.h"

namespace kenflow {
namespace {

template <class Vector, u32 kCount>
KENFLOW_INLINE u64 filter_run(const Round& round, const TileRun& run, u64* scratch) {
  using Filter = LaneFilter<Vector, kCount>;
  u64 lanes = 0;
  for (u32 word = 0; word < kTileWords; word += Filter::kBlockWords) {
    Filter filter(round, run.task, word, reinterpret_cast<Vector*>(scratch));
    lanes += filter.run(run.begin, run.end);
  }
  return lanes;
}

// Most components of a table need one word; setting up a whole tile would cost more than they do.
// Never inlined, so that scratch memory is not seen as two types in one function.
__attribute__((noinline)) u64 filter_one_word(const Round& round, const TileRun& run,
                                              u64* scratch) {
  return LaneFilter<u64, 1>(round, run.task, 0, scratch).run(run.begin, run.end);
}

template <class Vector, u32 kCount>
KENFLOW_INLINE void filter_tiles(const Round& round, u64 begin, u64 end, u64* scratch) {
  u64 lanes = 0;
  TileRuns runs(round, begin, end);
  for (TileRun run; runs.next(run);) {
    lanes += round.tile_lanes(run.task) <= 64 ? filter_one_word(round, run, scratch)
                                              : filter_run<Vector, kCount>(round, run, scratch);
  }
  atomic_add(&round.membership->lanes, lanes);
}

KENFLOW_INLINE void tally_tiles(const Round& round, u64 begin, u64 end) {
  constexpr u64 kCachedTiles = 128;  // each tile is read once per word, so stay within L1
  u64 models = 0;
  for (u64 from = begin; from < end; from += kCachedTiles) {
    TileRuns runs(round, from, lesser(from + kCachedTiles, end));
    for (TileRun run; runs.next(run);) {
      for (u32 word = 0; word < kTileWords; ++word) models += tally_word(round, run, word);
    }
  }
  atomic_add(&round.membership->models, models);
}

struct Form {
  InstructionSet instruction_set;
  void (*filter)(const Round&, u64 begin, u64 end, u64* scratch);
  void (*tally)(const Round&, u64 begin, u64 end);
};

#define KENFLOW_FORM(name, instruction_set, attributes, Vector, count)                  \
  attributes void filter_##name(const Round& round, u64 begin, u64 end, u64* scratch) { \
    filter_tiles<Vector, count>(round, begin, end, scratch);                            \
  }                                                                                     \
  attributes void tally_##name(const Round& round, u64 begin, u64 end) {                \
    tally_tiles(round, begin, end);                                                     \
  }                                                                                     \
  constexpr Form name{instruction_set, filter_##name, tally_##name};

KENFLOW_FORM(plain, kPlain, , u64, 4)
#if defined(__x86_64__)
using Vector256 = u64 __attribute__((vector_size(32)));
using Vector512 = u64 __attribute__((vector_size(64)));
KENFLOW_FORM(avx2, kAvx2, __attribute__((target("avx2,popcnt"))), Vector256, 4)
KENFLOW_FORM(avx512, kAvx512, __attribute__((target("avx512f,popcnt"))), Vector512, 2)
#elif defined(__aarch64__)
using Vector128 = u64 __attribute__((vector_size(16)));
KENFLOW_FORM(neon, kNeon, , Vector128, 8)
#endif

const Form& form_for(u64 instruction_set) {
#if defined(__x86_64__)
  if (instruction_set == kAvx2) return avx2;
  if (instruction_set == kAvx512) return avx512;
#elif defined(__aarch64__)
  if (instruction_set == kNeon) return neon;
#endif
  return plain;
}

}  // namespace

extern "C" {

int supports_instruction_set(u64 instruction_set) { return is_supported(instruction_set); }

void generate_candidates(const Round* round, u64, Execution* ran) {
  const auto work = [&](u64 item) { generate_word(*round, item); };
  *ran = {kPlain, share_items(generation_items(*round), round->workers, work)};
}

void filter_models(const Round* round, u64 instruction_set, Execution* ran) {
  const Form& form = form_for(instruction_set);
  const auto work = [&](u64 worker, u64 from, u64 to) {
    form.filter(*round, from, to, round->scratch + worker * round->scratch_slots * kTileWords);
  };
  *ran = {form.instruction_set,
          share_range(round->slice_begin, round->slice_end, round->workers, work)};
}

void tally_models(const Round* round, u64 instruction_set, Execution* ran) {
  const Form& form = form_for(instruction_set);
  const auto work = [&](u64, u64 from, u64 to) { form.tally(*round, from, to); };
  *ran = {form.instruction_set,
          share_range(round->slice_begin, round->slice_end, round->workers, work)};
}

void validate_world_views(const Round* round, u64, Execution* ran) {
  const auto work = [&](u64 item) { validate_word(*round, item); };
  *ran = {kPlain, share_items(validation_items(*round), round->workers, work)};
}

void watch_workspace(const Watch* watch, u64, Execution* ran) {
  watch_buffers(*watch, 0, 1);
  *ran = {kPlain, 1};
}

}  // extern "C"

}  // namespace kenflow
