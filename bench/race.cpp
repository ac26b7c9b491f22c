// Sizes and times bursts of work, and picks the fastest of several candidates.

#include "race.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

namespace weft::bench {
namespace {

constexpr double burst_seconds = 0.003;
constexpr std::chrono::milliseconds pool_rest{12};

double seconds_per_call(const Work& work, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
}

}  // namespace

Burst::Burst(Work work, int threads) : work_(std::move(work)), threads_(threads) {
  const double once = std::min(time(), time());
  calls_ = static_cast<int>(std::ceil(burst_seconds / once));
}

double Burst::time() const {
  seconds_per_call(work_, 1 + (calls_ / 4));
  const double seconds = seconds_per_call(work_, calls_);
  if (threads_ > 1) std::this_thread::sleep_for(pool_rest);
  return seconds;
}

Work fastest(const std::vector<Work>& candidates, int threads) {
  std::vector<double> best(candidates.size(), INFINITY);
  std::vector<Burst> bursts;
  for (const Work& work : candidates) bursts.emplace_back(work, threads);
  for (int round = 0; round < 3; ++round) {
    for (size_t i = 0; i < bursts.size(); ++i) best[i] = std::min(best[i], bursts[i].time());
  }
  return candidates[std::ranges::min_element(best) - best.begin()];
}

double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   position - std::floor(position));
}

}  // namespace weft::bench
