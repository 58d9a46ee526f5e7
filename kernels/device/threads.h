// Shares a range of work among host threads.
#ifndef KENFLOW_THREADS_H
#define KENFLOW_THREADS_H

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "portable.h"

namespace kenflow {

// Lets threads in until the work is done. On a busy machine one may start later than that, and
// nobody should wait for it: it finds the door shut, and ends.
class Door {
 public:
  bool enter() {
    const std::lock_guard<std::mutex> lock(mutex_);
    inside_ += open_;
    return open_;
  }
  void leave() {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (--inside_ == 0) emptied_.notify_one();
  }
  void shut_and_wait() {
    std::unique_lock<std::mutex> lock(mutex_);
    open_ = false;
    emptied_.wait(lock, [&] { return inside_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable emptied_;
  u64 inside_ = 0;
  bool open_ = true;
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
        if (!door->enter()) return;
        drain(worker);
        door->leave();
      }).detach();
    }
  } catch (const std::exception&) {
    // The system has no more threads. Those that started do it all, and the trace counts them.
  }
  drain(0);
  if (door) door->shut_and_wait();
  return started;
}

}  // namespace kenflow

#endif
