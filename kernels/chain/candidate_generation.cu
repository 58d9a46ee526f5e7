// Runs candidate_generation.h on a GPU, where a thread writes one word at a time.
#include "../device/grid.h"
#include "candidate_generation.h"

extern "C" __global__ void generate_candidates(const kenflow::Round round) {
  using namespace kenflow;
  for (u64 item = thread_index(); item < generation_items(round); item += thread_count()) {
    generate_word(round, item);
  }
}
