// Looks at the memory of the four workspace buffers, for the audits. It finds words that the reset
// left, bytes that a kernel wrote past the layout, and changes that no kernel made.
//
// For the last, a fingerprint of each buffer is subtracted from its `drift` after every kernel, and
// added before the next. So the drift ends at zero if nothing else wrote in between.
#pragma once

#include "../device/portable.h"

namespace kenflow {

constexpr u64 kWatchedBuffers = 4, kGuardBytes = 64, kLineBytes = 64;
constexpr u8 kGuard = 0xa5;
// A larger buffer is sampled, so that a fingerprint takes microseconds.
constexpr u64 kMostSampledLines = 128;

enum Moment : u64 { kAfterReset, kBeforeKernel, kAfterKernel, kAtEnd };

struct Sightings {
  u64 unzeroed_words, overrun_bytes, drift[kWatchedBuffers];
};

struct Watch {
  u8 *assumptions, *worlds, *membership, *verdicts;  // each is followed by room for a guard
  u64 assumption_bytes, world_bytes, membership_bytes, verdict_bytes;
  Sightings* sightings;
  Moment moment;
  u64 gap;    // how many kernels have run, so that changes in two gaps do not cancel
  u64 round;  // it shifts the sample
  u64 workers;
};

// Bytes past the buffer's size count as zero.
KENFLOW_INLINE u64 word_at(const u8* bytes, u64 size, u64 at) {
  if (at + 8 <= size) return *reinterpret_cast<const u64*>(bytes + at);
  u64 word = 0;
  for (; at < size; ++at) word = word << 8 | bytes[at];
  return word;
}

// Does the share of one buffer that falls to one of several threads.
KENFLOW_SHARED_CODE void watch_buffer(const Watch& watch, u8* bytes, u64 size, u64& drift,
                                      u64 thread, u64 threads) {
  u64 unzeroed = 0, overrun = 0, fingerprint = 0;
  if (watch.moment == kAfterReset) {
    for (u64 at = 8 * thread; at < size; at += 8 * threads) unzeroed += !!word_at(bytes, size, at);
    for (u64 at = thread; at < kGuardBytes; at += threads) bytes[size + at] = kGuard;
  }
  if (watch.moment == kAtEnd) {
    for (u64 at = thread; at < kGuardBytes; at += threads) overrun += bytes[size + at] != kGuard;
  }
  const u64 step = (size / kLineBytes / kMostSampledLines + 1) * kLineBytes;
  const u64 first = watch.round * kLineBytes % step;
  for (u64 line = first + thread * step; line < size; line += threads * step) {
    for (u64 at = line; at < line + kLineBytes; at += 8) {
      fingerprint +=
          scrambled(word_at(bytes, size, at) ^ (at + (watch.gap << 48)) * 0x9e3779b97f4a7c15);
    }
  }
  const bool opens_gap = watch.moment == kAfterReset || watch.moment == kAfterKernel;
  if (fingerprint) atomic_add(&drift, opens_gap ? 0 - fingerprint : fingerprint);
  if (unzeroed) atomic_add(&watch.sightings->unzeroed_words, unzeroed);
  if (overrun) atomic_add(&watch.sightings->overrun_bytes, overrun);
}

KENFLOW_INLINE void watch_buffers(const Watch& watch, u64 thread, u64 threads) {
  u64* drift = watch.sightings->drift;
  watch_buffer(watch, watch.assumptions, watch.assumption_bytes, drift[0], thread, threads);
  watch_buffer(watch, watch.worlds, watch.world_bytes, drift[1], thread, threads);
  watch_buffer(watch, watch.membership, watch.membership_bytes, drift[2], thread, threads);
  watch_buffer(watch, watch.verdicts, watch.verdict_bytes, drift[3], thread, threads);
}

}  // namespace kenflow
