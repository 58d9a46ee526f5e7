// Runs the join kernels on the host, where a worker is a thread.
#include "../device/instruction_sets.h"
#include "../device/threads.h"
#include "join_closure.h"
#include "join_graph.h"
#include "join_trie.h"

namespace kenflow {
namespace {

void match_plain(const JoinLaunch& launch, u64 worker) {
  join_slices<GraphJoin<u64>>(launch, worker);
}

#if defined(__x86_64__)
using Words256 = u64 __attribute__((vector_size(32)));

// AVX-512 takes this form too: few of the bitmaps that meet are longer than a vector or two.
__attribute__((target("avx2,popcnt"), flatten)) void match_wide(const JoinLaunch& launch,
                                                                u64 worker) {
  join_slices<GraphJoin<Words256>>(launch, worker);
}
constexpr InstructionSet kWide = kAvx2;
#elif defined(__aarch64__)
using Words128 = u64 __attribute__((vector_size(16)));

void match_wide(const JoinLaunch& launch, u64 worker) {
  join_slices<GraphJoin<Words128>>(launch, worker);
}
constexpr InstructionSet kWide = kNeon;
#else
constexpr auto match_wide = match_plain;
constexpr InstructionSet kWide = kPlain;
#endif

void close_plain(const JoinLaunch& launch, u64 worker) { join_slices<Closure>(launch, worker); }

void join_plain(const JoinLaunch& launch, u64 worker) { join_slices<TrieJoin>(launch, worker); }

// The workers take their slices from a counter of their own.
u64 start_workers(const JoinLaunch& launch, void (*work)(const JoinLaunch&, u64)) {
  return share_range(0, launch.workers, launch.workers,
                     [&](u64 worker, u64, u64) { work(launch, worker); });
}

}  // namespace

extern "C" {

void join_graph(const JoinLaunch* launch, u64 instruction_set, Execution* ran) {
  const bool wide = instruction_set != kPlain;
  *ran = {wide ? kWide : kPlain, start_workers(*launch, wide ? match_wide : match_plain)};
}

void join_tries(const JoinLaunch* launch, u64, Execution* ran) {
  *ran = {kPlain, start_workers(*launch, join_plain)};
}

void close_keys(const JoinLaunch* launch, u64, Execution* ran) {
  *ran = {kPlain, start_workers(*launch, close_plain)};
}

void follow_delta(const JoinLaunch* launch, u64, Execution* ran) {
  follow_recursion(*launch);
  *ran = {kPlain, 1};
}

void fill_bitmaps(const Preparation* preparation, u64, Execution* ran) {
  const auto& graph = *static_cast<const Adjacency*>(preparation->subject);
  const auto work = [&](u64 node) { fill_bitmap(graph, u32(node)); };
  *ran = {kPlain, share_items(preparation->count, preparation->workers, work)};
}

void index_rows(const Preparation* preparation, u64, Execution* ran) {
  const auto& table = *static_cast<const Table*>(preparation->subject);
  const auto work = [&](u64 row) { index_row(table, row); };
  *ran = {kPlain, share_items(preparation->count, preparation->workers, work)};
}

}  // extern "C"

}  // namespace kenflow
