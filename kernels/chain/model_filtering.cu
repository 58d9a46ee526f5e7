// Runs model_filtering.h on a GPU. Sixteen neighbouring threads make a worker, and take one word
// each of the same tiles. So they run one program in step, and touch neighbouring addresses.
#include "../device/grid.h"
#include "model_filtering.h"

namespace kenflow {

// A worker's slots lie side by side, a cache line each, as on the host. Interleaving all threads
// would put them up to 2 MiB apart: a page each, and a 64-bit product for every address.
struct InterleavedMemory {
  u64* first;
  KENFLOW_INLINE u64& operator[](u64 index) const { return first[index * kTileWords]; }
};

// The tiles of this thread's worker; none for the spare threads of the last block.
KENFLOW_INLINE TileRuns own_tiles(const Round& round) {
  const u64 share = (round.slice_end - round.slice_begin + round.workers - 1) / round.workers;
  const u64 begin = round.slice_begin + thread_index() / kTileWords * share;
  return TileRuns(round, begin, lesser(begin + share, round.slice_end));
}

}  // namespace kenflow

extern "C" __global__ void filter_models(const kenflow::Round round) {
  using namespace kenflow;
  const u64 worker = thread_index() / kTileWords, word = thread_index() % kTileWords;
  if (worker >= round.workers) return;
  const InterleavedMemory memory{round.scratch + worker * round.scratch_slots * kTileWords + word};
  u64 lanes = 0;
  TileRuns runs = own_tiles(round);
  for (TileRun run; runs.next(run);) {
    LaneFilter<u64, 1, InterleavedMemory> filter(round, run.task, word, memory);
    lanes += filter.run(run.begin, run.end);
  }
  if (lanes) atomic_add(&round.membership->lanes, lanes);
}

extern "C" __global__ void tally_models(const kenflow::Round round) {
  using namespace kenflow;
  u64 models = 0;
  TileRuns runs = own_tiles(round);
  for (TileRun run; runs.next(run);) models += tally_word(round, run, thread_index() % kTileWords);
  if (models) atomic_add(&round.membership->models, models);
}
