#pragma once
// A stopwatch, and order statistics for its measurements.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace weft {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The one of `values` that is nearest to that fraction of the way from the least to the greatest.
inline double quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  return values.at(static_cast<size_t>(std::lround(fraction * static_cast<double>(values.size() - 1))));
}

inline double median(const std::vector<double>& values) { return quantile(values, 0.5); }

}  // namespace weft
