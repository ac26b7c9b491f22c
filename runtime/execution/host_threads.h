#pragma once
// Parallel loops on the threads of the program that calls Weft.

#include <atomic>
#include <span>
#include <vector>

#include "weft/runtime/allocate.h"
#include "weft/runtime/kernel_abi.h"

namespace weft {

/// Each share starts on its own stretch of the indices and then helps the others, so it does not matter how
/// many the host runs at once.
class HostThreads {
 public:
  HostThreads(std::span<weft_thread* const> threads, weft_host_parallel parallel, void* host);

  /// As `ThreadPool::run`.
  int32_t run(weft_task task, int32_t begin, int32_t count, uint8_t* closure);

 private:
  struct alignas(false_sharing_distance) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    weft_thread* thread = nullptr;
  };

  void work(int32_t self);

  std::vector<Share> shares_;
  weft_host_parallel parallel_;
  void* host_;
  // Of the loop that is running.
  int32_t used_ = 0;
  weft_task task_ = nullptr;
  uint8_t* closure_ = nullptr;
  std::atomic<int32_t> status_ = 0;
};

}  // namespace weft
