// Times two models in alternating bursts.

#include "timing.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ctime>
#include <thread>
#include <utility>

#include "weft/dsl/compute.h"

namespace weft::tuner {
namespace {

constexpr double burst_seconds = 0.001;
constexpr double long_run = 0.005;
constexpr double longest_race = 2;
// A race ends early once it is decided. The more pairs of bursts it has timed, the smaller the gap it needs.
constexpr size_t first_look = 3, second_look = 9, most_pairs = 31;
constexpr double hopeless_ratio = 0.4, losing_ratio = 0.9, winning_ratio = 1.15;
// Two copies of one kernel differ by about this much, through where their buffers happen to lie.
constexpr double least_gain = 1.02;
constexpr size_t cache_line_bytes = 64;

void evict(const Buffer& buffer) {
  const auto* bytes = static_cast<const char*>(buffer.data());
  for (size_t offset = 0; offset < buffer.bytes(); offset += cache_line_bytes) {
#if defined(__x86_64__)
    __builtin_ia32_clflush(bytes + offset);
#elif defined(__aarch64__)
    asm volatile("dc civac, %0" : : "r"(bytes + offset) : "memory");
#endif
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

// On one thread, only the time in which it ran, since other programs may have had the core in between.
double clock_seconds(const Target& target) {
  timespec now{};
  clock_gettime(target.threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

class Runner {
 public:
  Runner(const CompiledModel& model, const std::vector<Buffer>& inputs, bool cold_weights)
      : program_(model.program()), workspace_(model), inputs_(inputs), cold_weights_(cold_weights) {}

  // Seconds for a run, after one that warms the caches and wakes the threads. A long run needs none.
  double burst() {
    rest(program_.target);
    const double warming = time_runs(1);
    if (std::exchange(has_run_, true) && !cold_weights_ && warming > long_run) return warming;
    const int runs = static_cast<int>(std::ceil(burst_seconds / std::max(warming, 1e-6)));
    if (!cold_weights_) return time_runs(runs) / runs;
    double total = 0;
    for (int run = 0; run < runs; ++run) {
      for (const ProgramConstant& constant : program_.constants) {
        if (constant.data) evict(*constant.data);
      }
      total += time_runs(1);
    }
    return total / runs;
  }

 private:
  double time_runs(int count) {
    const double start = clock_seconds(program_.target);
    for (int run = 0; run < count; ++run) workspace_.run(inputs_);
    return std::max(clock_seconds(program_.target) - start, 1e-9);
  }

  const Program& program_;
  Workspace workspace_;
  const std::vector<Buffer>& inputs_;
  bool cold_weights_;
  bool has_run_ = false;
};

}  // namespace

void rest(const Target& target) {
  constexpr std::chrono::microseconds until_threads_sleep(1500);
  if (target.threads > 1) std::this_thread::sleep_for(until_threads_sleep);
}

Race race(const CompiledModel& holder, const CompiledModel& challenger, const std::vector<Buffer>& inputs,
          bool cold_weights) {
  Runner first(holder, inputs, cold_weights);
  Runner second(challenger, inputs, cold_weights);
  std::vector<double> times;
  std::vector<double> ratios;
  const Stopwatch watch;
  while (ratios.size() < most_pairs) {
    const double held = first.burst();
    times.push_back(second.burst());
    ratios.push_back(held / times.back());
    const double best = std::ranges::max(ratios);
    if (best < hopeless_ratio) break;
    if (ratios.size() >= first_look && (best < losing_ratio || watch.seconds() > longest_race)) break;
    if (ratios.size() >= second_look && (median(ratios) < 1 || quantile(ratios, 0.1) > winning_ratio)) break;
  }
  const double ratio = median(ratios);
  return {median(times), ratio, ratio > least_gain && quantile(ratios, 0.25) > 1};
}

}  // namespace weft::tuner
