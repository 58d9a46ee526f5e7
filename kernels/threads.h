// Shares a range of work among host threads.
#ifndef KENFLOW_THREADS_H
#define KENFLOW_THREADS_H

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "portable.h"

namespace kenflow {

// Calls work(worker, from, to) until the range is covered, and returns how many threads ran.
// Pieces shrink with what is left: few of them, yet no thread waits long for the last.
template <class Work>
u64 share_range(u64 begin, u64 end, u64 workers, const Work& work) {
  if (workers <= 1) {
    work(0, begin, end);
    return 1;
  }
  const u64 smallest = std::max<u64>(1, (end - begin) / (workers * 64));
  std::atomic<u64> next{begin};
  const auto drain = [&](u64 worker) {
    for (u64 from = next.load(); from < end;) {
      const u64 to = std::min(end, from + std::max(smallest, (end - from) / (workers * 3)));
      if (next.compare_exchange_weak(from, to)) {
        work(worker, from, to);
        from = next.load();
      }
    }
  };
  std::vector<std::thread> threads;
  try {
    threads.reserve(workers - 1);
    for (u64 worker = 1; worker < workers; ++worker) threads.emplace_back(drain, worker);
  } catch (const std::exception&) {
    // The system has no more threads. Those that started do it all, and the trace counts them.
  }
  drain(0);
  for (std::thread& thread : threads) thread.join();
  return 1 + threads.size();
}

}  // namespace kenflow

#endif
