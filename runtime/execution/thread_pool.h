#pragma once
// The work-stealing threads behind parallel loops.

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "weft/runtime/allocate.h"
#include "weft/runtime/kernel_abi.h"

namespace weft {

/// Runs the indices of a loop on several threads, with no allocation and, while they are awake, no system
/// call. Each thread starts on its own contiguous share, so that from one loop to the next a core meets the
/// data that it wrote, and then steals from the far end of the other shares.
class ThreadPool {
 public:
  /// Tasks are handed `threads[i]` on thread i. Thread 0 is whichever calls `run`.
  explicit ThreadPool(std::span<weft_thread* const> threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// Returns 0, or what a failed task returned. After a failure, tasks that have not begun may be skipped.
  int32_t run(weft_task task, int32_t begin, int32_t count, uint8_t* closure);

 private:
  /// Counted from the loop's first index.
  struct alignas(8) Range {
    int32_t begin = 0;
    int32_t end = 0;

    [[nodiscard]] int32_t size() const { return end - begin; }
  };

  /// One cache line holds all that a thread needs to start, so waking it costs one transfer between cores.
  /// `first`, `task` and `closure` need no lock: a thread reads them only while it holds claimed indices,
  /// and the loop cannot end until those are reported done.
  struct alignas(false_sharing_distance) Share {
    std::atomic<Range> unclaimed;
    std::atomic<bool> asleep = false;
    int32_t first = 0;
    weft_task task = nullptr;
    uint8_t* closure = nullptr;
    weft_thread* thread = nullptr;
  };

  static Range claim(Share& share, bool from_front);
  void work(size_t self);
  void serve(size_t self);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::atomic<size_t> started_ = 0;
  std::atomic<int32_t> status_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(false_sharing_distance) std::atomic<int32_t> unfinished_ = 0;
  std::mutex sleep_mutex_;
  std::condition_variable wake_;
};

}  // namespace weft
