// Measures the share of a kernel's lanes that work, in a build with -fsanitize-coverage=trace-pc.
//
// A step is one basic block. Between two meetings of a warp, at a shuffle, a vote or a barrier, it
// must issue each basic block as often as its busiest lane runs it, and the lanes that run it less
// often wait. So the share is what a profiler calls warp execution efficiency, if the lanes always
// joined up again as early as they could. It knows nothing of memory, or of how long a step takes.
#pragma once

#ifdef __clang__
#define HARNESS_UNMEASURED __attribute__((noinline, no_sanitize("coverage")))
#else
#pragma GCC diagnostic ignored "-Wattributes"  // only a measuring build needs GCC 12
#define HARNESS_UNMEASURED __attribute__((noinline, no_sanitize_coverage))
#endif

namespace {
namespace harness {

constexpr unsigned kMostThreads = 256, kWarp = 32, kMostWarps = kMostThreads / kWarp;
constexpr unsigned kNoThread = ~0u, kBlockSlots = 1 << 14;

// Of one launch. `Work` in stand_in_cupy.py has the same fields.
struct Work {
  unsigned long long lane_steps, warp_steps, longest_warp;
};

// How often a warp has run a basic block since its lanes last met.
struct Visits {
  unsigned long long address, meeting;
  unsigned issued, by_lane[kWarp];
};

Work work;
unsigned running = kNoThread;
unsigned long long meetings[kMostWarps], steps_of_warp[kMostWarps];
Visits visits[kMostWarps][kBlockSlots];

void end_measured_block() {
  for (unsigned long long& steps : steps_of_warp) {
    work.warp_steps += steps;
    if (steps > work.longest_warp) work.longest_warp = steps;
    steps = 0;
  }
}

}  // namespace harness
}  // namespace

// The compiler calls this at the start of each basic block.
extern "C" HARNESS_UNMEASURED __attribute__((visibility("hidden"), used)) void
__sanitizer_cov_trace_pc() {
  using namespace harness;
  if (running == kNoThread) return;
  const unsigned warp = running / kWarp;
  const auto address = reinterpret_cast<unsigned long long>(__builtin_return_address(0));
  unsigned slot = address / 4 % kBlockSlots;
  while (visits[warp][slot].address && visits[warp][slot].address != address) {
    slot = (slot + 1) % kBlockSlots;
  }
  Visits& seen = visits[warp][slot];
  if (!seen.address || seen.meeting != meetings[warp]) seen = {address, meetings[warp], 0, {}};
  ++work.lane_steps;
  if (++seen.by_lane[running % kWarp] > seen.issued) ++seen.issued, ++steps_of_warp[warp];
}
