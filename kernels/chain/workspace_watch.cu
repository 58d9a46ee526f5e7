// Runs workspace_watch.h on a GPU.
#include "../device/grid.h"
#include "workspace_watch.h"

extern "C" __global__ void watch_workspace(const kenflow::Watch watch) {
  using namespace kenflow;
  watch_buffers(watch, thread_index(), thread_count());
}
