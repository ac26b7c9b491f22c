#pragma once
// Measures what this machine can do at best.

#include <map>

#include "weft/generators/jit.h"

namespace weft::tuner {

/// Operations a second, for multiply-adds in f32 on all of the target's threads.
double measure_peak(const Target& target);

/// Times plain reads on all of the target's threads, from the nearest cache that holds that much.
class ReadTimer {
 public:
  explicit ReadTimer(const Target& target);
  double seconds_for(size_t bytes);

 private:
  Kernel kernel_;
  Context context_;
  std::map<int64_t, double> seconds_by_rows_;
};

}  // namespace weft::tuner
