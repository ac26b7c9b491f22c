#pragma once
// Timing that stays comparable on a shared machine.

#include <functional>
#include <vector>

namespace weft::bench {

using Work = std::function<void()>;

/// Times short bursts of one piece of work. A shared machine changes speed within seconds, so only bursts
/// that are close in time can be compared.
class Burst {
 public:
  /// Waits after each burst if `threads` is above 1, so that one side's pool stops spinning before the
  /// other's starts.
  Burst(Work work, int threads);

  /// Seconds for one call, with warm caches.
  [[nodiscard]] double time() const;

 private:
  Work work_;
  int threads_;
  int calls_ = 1;
};

/// The fastest of `candidates`, timed in turns.
Work fastest(const std::vector<Work>& candidates, int threads);

double quantile(std::vector<double> values, double fraction);

}  // namespace weft::bench
