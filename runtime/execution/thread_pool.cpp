// Splits a loop into shares, which workers claim and steal. Idle workers spin and then sleep.

#include "thread_pool.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <system_error>

#include "weft/runtime/error.h"

namespace weft {
namespace {

// Long enough to stay awake across the serial kernels of a network, since waking costs tens of microseconds.
constexpr std::chrono::microseconds spin_time{1000};

// After this long a spinning thread starts to yield, since the thread it waits for may need its core.
constexpr std::chrono::microseconds greedy_time{50};

// A claim takes this fraction of what is left: few atomic operations, yet single indices near the end.
constexpr int32_t claims_per_share = 16;
// Reading the clock costs more than testing the condition.
constexpr int spins_per_clock_reading = 64;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

template <class Condition>
bool spin_until(const Condition& holds) {
  if (holds()) return true;
  const auto start = std::chrono::steady_clock::now();
  for (auto now = start; now < start + spin_time; now = std::chrono::steady_clock::now()) {
    if (now > start + greedy_time) std::this_thread::yield();
    for (int i = 0; i < spins_per_clock_reading; ++i) {
      if (holds()) return true;
      relax();
    }
  }
  return false;
}

}  // namespace

ThreadPool::ThreadPool(std::span<weft_thread* const> threads) : shares_(threads.size()) {
  for (size_t i = 0; i < threads.size(); ++i) shares_[i].thread = threads[i];
  workers_.reserve(threads.size());
  try {
    for (size_t i = 1; i < threads.size(); ++i) workers_.emplace_back([this, i] { serve(i); });
  } catch (const std::system_error& error) {
    stop();
    throw Error("cannot start " + std::to_string(threads.size()) + " threads: " + error.what());
  }
  // Starting a thread may allocate, as it does under a sanitizer, and that must not fall into a warm run.
  while (started_ < workers_.size()) std::this_thread::yield();
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::scoped_lock lock(sleep_mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

int32_t ThreadPool::run(weft_task task, int32_t begin, int32_t count, uint8_t* closure) {
  unfinished_.store(count, std::memory_order_relaxed);
  const auto boundary = [&](size_t i) {
    return static_cast<int32_t>((static_cast<size_t>(count) * i + shares_.size() - 1) / shares_.size());
  };
  bool someone_sleeps = false;
  for (size_t i = shares_.size(); i-- > 0;) {
    const Range range{boundary(i), boundary(i + 1)};
    if (range.size() == 0) continue;
    Share& share = shares_[i];
    share.first = begin;
    share.task = task;
    share.closure = closure;
    // A worker writes `asleep` and then reads `unclaimed`, so one side always sees the other.
    share.unclaimed = range;
    someone_sleeps |= share.asleep;
  }
  if (someone_sleeps) {
    const std::scoped_lock lock(sleep_mutex_);
    wake_.notify_all();
  }

  work(0);
  const auto finished = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
  if (!spin_until(finished)) {
    while (!finished()) std::this_thread::yield();
  }
  return status_.load(std::memory_order_relaxed) == 0 ? 0 : status_.exchange(0);
}

ThreadPool::Range ThreadPool::claim(Share& share, bool from_front) {
  Range left = share.unclaimed.load(std::memory_order_relaxed);
  while (left.size() > 0) {
    const int32_t taken = std::max(1, left.size() / claims_per_share);
    const int32_t cut = from_front ? left.begin + taken : left.end - taken;
    const Range front{left.begin, cut};
    const Range back{cut, left.end};
    if (share.unclaimed.compare_exchange_weak(left, from_front ? back : front)) {
      return from_front ? front : back;
    }
  }
  return {};
}

void ThreadPool::work(size_t self) {
  weft_thread* const thread = shares_[self].thread;
  int32_t done = 0;
  for (size_t step = 0; step < shares_.size(); ++step) {
    Share& share = shares_[(self + step) % shares_.size()];
    for (Range range = claim(share, step == 0); range.size() > 0; range = claim(share, step == 0)) {
      for (int32_t i = range.begin; i < range.end && status_.load(std::memory_order_relaxed) == 0; ++i) {
        const int32_t status = share.task(thread, share.first + i, share.closure);
        if (status != 0) status_.store(status, std::memory_order_relaxed);
      }
      done += range.size();
    }
  }
  if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

void ThreadPool::serve(size_t self) {
  ++started_;
  Share& share = shares_[self];
  const auto needed = [&] { return share.unclaimed.load().size() > 0 || stopping_; };
  while (!stopping_) {
    if (spin_until(needed)) {
      work(self);
      continue;
    }
    // Any wake-up leads back to spinning, even if the share was stolen meanwhile: more loops are coming.
    std::unique_lock lock(sleep_mutex_);
    share.asleep = true;
    if (!needed()) wake_.wait(lock);
    share.asleep = false;
  }
}

}  // namespace weft
