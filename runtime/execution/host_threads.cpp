// Divides a loop into shares, and has the host run them.

#include "host_threads.h"

#include <algorithm>

namespace weft {

HostThreads::HostThreads(std::span<weft_thread* const> threads, weft_host_parallel parallel, void* host)
    : shares_(threads.size()), parallel_(parallel), host_(host) {
  for (size_t i = 0; i < threads.size(); ++i) shares_[i].thread = threads[i];
}

int32_t HostThreads::run(weft_task task, int32_t begin, int32_t count, uint8_t* closure) {
  used_ = std::min(count, static_cast<int32_t>(shares_.size()));
  for (int64_t i = 0; i < used_; ++i) {
    shares_[i].next = begin + count * i / used_;
    shares_[i].end = begin + count * (i + 1) / used_;
  }
  task_ = task;
  closure_ = closure;
  status_ = 0;
  if (used_ > 1)
    parallel_(
        host_, used_, [](void* job, int32_t share) { static_cast<HostThreads*>(job)->work(share); }, this);
  // This finds nothing left, unless the host has failed to run any share.
  work(0);
  return status_;
}

void HostThreads::work(int32_t self) {
  for (int32_t step = 0; step < used_; ++step) {
    Share& share = shares_[(self + step) % used_];
    for (int64_t index = share.next++; index < share.end && status_ == 0; index = share.next++) {
      if (const int32_t status = task_(shares_[self].thread, static_cast<int32_t>(index), closure_);
          status != 0)
        status_ = status;
    }
  }
}

}  // namespace weft
