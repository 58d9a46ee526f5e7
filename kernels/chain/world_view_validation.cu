// Runs world_view_validation.h on a GPU, where a thread judges 64 candidates at a time.
#include "../device/grid.h"
#include "world_view_validation.h"

extern "C" __global__ void validate_world_views(const kenflow::Round round) {
  using namespace kenflow;
  for (u64 item = thread_index(); item < validation_items(round); item += thread_count()) {
    validate_word(round, item);
  }
}
