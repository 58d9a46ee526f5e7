// Runs the join kernels on a GPU. A worker is one thread, and takes slices until none is left.
#include "../device/grid.h"
#include "join_closure.h"
#include "join_graph.h"
#include "join_trie.h"

namespace kenflow {

// Workers seldom branch alike, so they are spread over the warps: WORKER_THREADS in cuda.py.
constexpr u64 kWorkerThreads = 16;

KENFLOW_INLINE bool is_worker(const JoinLaunch& launch) {
  return thread_index() % kWorkerThreads == 0 && thread_index() / kWorkerThreads < launch.workers;
}

}  // namespace kenflow

extern "C" __global__ void join_graph(const kenflow::JoinLaunch launch) {
  using namespace kenflow;
  if (is_worker(launch)) join_slices<GraphJoin<u64>>(launch, thread_index() / kWorkerThreads);
}

extern "C" __global__ void join_tries(const kenflow::JoinLaunch launch) {
  using namespace kenflow;
  if (is_worker(launch)) join_slices<TrieJoin>(launch, thread_index() / kWorkerThreads);
}

extern "C" __global__ void close_keys(const kenflow::JoinLaunch launch) {
  using namespace kenflow;
  if (is_worker(launch)) join_slices<Closure>(launch, thread_index() / kWorkerThreads);
}

extern "C" __global__ void follow_delta(const kenflow::JoinLaunch launch) {
  if (kenflow::thread_index() == 0) kenflow::follow_recursion(launch);
}

extern "C" __global__ void fill_bitmaps(const kenflow::Preparation preparation) {
  using namespace kenflow;
  for (u64 node = thread_index(); node < preparation.count; node += thread_count()) {
    fill_bitmap(*static_cast<const Adjacency*>(preparation.subject), u32(node));
  }
}

extern "C" __global__ void index_rows(const kenflow::Preparation preparation) {
  using namespace kenflow;
  for (u64 row = thread_index(); row < preparation.count; row += thread_count()) {
    index_row(*static_cast<const Table*>(preparation.subject), row);
  }
}
