// Runs the join kernels on a GPU. A worker is a block of four warps, and each warp searches alone.
//
// A launch ends once some warp has taken `turns` turns, so that the host can notice Ctrl-C and time
// limits. Each warp then leaves its place in its scratch memory, for a launch that `resumes`.
#include "warp_closure.h"
#include "warp_graph.h"
#include "warp_trie.h"

namespace kenflow {

constexpr u32 kWarps = 4, kThreads = kWarps * kWarp;  // WARPS in join_plan.py
constexpr u64 kSharedWords = 32, kNoSlice = ~0ull;

KENFLOW_INLINE u32 warp() { return threadIdx.x / kWarp; }

// Sets a warp up to search for one join's matches, and calls use(search, sink, saved).
template <class Search, class Use>
KENFLOW_INLINE void with_search(const JoinLaunch& launch, const Join& join, Table* target,
                                const Use& use) {
  __shared__ u64 shared[kWarps][kSharedWords * kWarp];
  u64* room =
      launch.scratch + (u64(blockIdx.x) * kWarps + warp()) * (launch.scratch_words / kWarps);
  const Own<u64> saved = own_room<u64>(room, 2);
  // The lanes' variables lie in shared memory, unless a rule has a great many.
  const Frames own{Frames::size(join) <= kSharedWords ? shared[warp()] : room};
  u64* registers = own.words + kWarp * Frames::own_words(join);
  Bindings bindings(join, *launch.status, registers);
  WarpSink sink(launch, join, target, bindings);
  Search search(join, own, bindings, sink, room + kWarp * Frames::size(join));
  use(search, sink, saved);
}

// Hands a warp slices until none is left, or the launch is stopped.
template <class Search>
KENFLOW_INLINE void search_slices(const JoinLaunch& launch) {
  const auto take_slices = [&](Search& search, WarpSink& sink, Own<u64> saved) {
    u64 slice = launch.resumes ? saved[0] : kNoSlice;
    if (slice != kNoSlice) search.resume(), sink.position = saved[1];
    for (i64 turns = launch.turns;; slice = kNoSlice) {
      if (slice == kNoSlice) {
        const u64 next = from_lane(0, lane() ? 0 : fetch_add(&launch.status->next_slice, 1));
        if (next >= launch.slices) break;
        slice = next;
        sink.position = launch.sink == kWrite ? launch.positions[slice] : 0;
        search.begin(launch.cuts[slice], launch.cuts[slice + 1]);
      }
      const bool has_ended = search.run(turns);
      sink.flush();
      if (!has_ended) {
        search.pause();
        break;
      }
      if (launch.sink == kCount && !lane()) launch.positions[slice] = sink.position;
    }
    saved[0] = slice, saved[1] = sink.position;
  };
  with_search<Search>(launch, *launch.join, launch.targets[0], take_slices);
}

// The whole block enters a growing set's new rows in their chains.
KENFLOW_INLINE void lengthen(Chains& chains) {
  const u64 end = peek(&chains.table->rows);
  for (u64 row = chains.chained_rows + threadIdx.x; row < end; row += kThreads) {
    chains.before[row] = atomicExch(last_for_row(chains, row), row + 1);
  }
  __syncthreads();
  if (!threadIdx.x) chains.chained_rows = end;
  __syncthreads();
}

// The block's warps share the new rows of one rule. False if the launch is to end.
KENFLOW_INLINE bool follow(const JoinLaunch& launch, Join& join, Table* target, u64 rows,
                           i64& turns) {
  const u64 begin = join.cursor + rows * warp() / kWarps;
  const u64 end = join.cursor + rows * (warp() + 1) / kWarps, before = peek(&target->rows);
  for (i64 depth = 1; depth < join.step_count; ++depth) {
    if (Chains* chains = join.at<Step>(join.steps)[depth].chains) lengthen(*chains);
  }
  __syncthreads();
  if (begin < end) {
    with_search<WarpSearch<TrieSteps>>(launch, join, target, [&](auto& search, auto&, auto) {
      search.begin(begin, end);
      search.run(turns);
    });
  }
  __syncthreads();
  const bool goes_on = !peek(&launch.status->stop);
  if (!threadIdx.x) {
    join.added += lesser(peek(&target->rows), target->capacity) - before;
    join.cursor += goes_on ? rows : 0;
  }
  __syncthreads();
  return goes_on;
}

}  // namespace kenflow

using namespace kenflow;

extern "C" __global__ void __launch_bounds__(kThreads, 4) join_graph(const JoinLaunch launch) {
  search_slices<WarpSearch<GraphSteps>>(launch);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4) join_tries(const JoinLaunch launch) {
  search_slices<WarpSearch<TrieSteps>>(launch);
}

extern "C" __global__ void __launch_bounds__(kThreads, 4) close_keys(const JoinLaunch launch) {
  search_slices<WarpClosure>(launch);
}

// One block takes a recursion from round to round, with barriers in place of launches, for as long
// as each round adds few rows. A round that was stopped is left for the host to launch again.
extern "C" __global__ void __launch_bounds__(kThreads, 1) follow_delta(const JoinLaunch launch) {
  for (i64 turns = launch.turns;;) {
    u64 followed = 0;
    Join* join = launch.join;
    for (u64 index = 0; index < launch.join_count; ++index, join = join->next()) {
      const u64 rows = peek(&join->source->rows) - join->cursor;
      if (rows > launch.status->most) return;
      if (rows && !follow(launch, *join, launch.targets[index], rows, turns)) return;
      followed += rows;
    }
    if (!followed) return;
    if (!threadIdx.x) ++launch.status->rounds;
  }
}

extern "C" __global__ void fill_bitmaps(const Preparation preparation) {
  const auto& graph = *static_cast<const Adjacency*>(preparation.subject);
  for (u64 node = thread_index() - lane(); node < preparation.count; node += thread_count()) {
    fill_bitmaps_of(graph, node, lesser(node + kWarp, preparation.count));
  }
}

extern "C" __global__ void index_rows(const Preparation preparation) {
  for (u64 row = thread_index(); row < preparation.count; row += thread_count()) {
    index_row(*static_cast<const Table*>(preparation.subject), row);
  }
}
