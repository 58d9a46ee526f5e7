// Shares a range of work among host threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "portable.h"

namespace kenflow {

// Lets threads in until the work is done: each holds a shared lock while it works. On a busy
// machine one may start later than that, and nobody waits for it: it finds the door shut, and ends.
struct Door {
  std::shared_mutex mutex;
  bool open = true;
};

// Calls work(worker, from, to) until the range is covered, and returns how many threads started.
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
  std::shared_ptr<Door> door;
  u64 started = 1;
  try {
    door = std::make_shared<Door>();
    for (; started < workers; ++started) {
      std::thread([door, &drain, worker = started] {
        const std::shared_lock inside(door->mutex);
        if (door->open) drain(worker);
      }).detach();
    }
  } catch (const std::exception&) {
    // The system has no more threads. Those that started do it all, and the trace counts them.
  }
  drain(0);
  if (door) {
    const std::lock_guard emptied(door->mutex);
    door->open = false;
  }
  return started;
}

// As share_range, for work(item) that needs no scratch memory.
template <class Work>
u64 share_items(u64 items, u64 workers, const Work& work) {
  return share_range(0, items, workers, [&](u64, u64 from, u64 to) {
    for (u64 item = from; item < to; ++item) work(item);
  });
}

}  // namespace kenflow
