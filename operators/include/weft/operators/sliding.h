#pragma once

#include <cstdint>
#include <vector>

namespace weft::ops {

/// How a window slides along one axis.
struct Slide {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// From the window's first element to past its last.
  [[nodiscard]] int64_t span() const { return (size - 1) * dilation + 1; }
  /// The number of places for the window in `extent` elements. With `round_up`, a last window may overhang if
  /// it starts before the padding does. Refuses values out of range.
  [[nodiscard]] int64_t places(int64_t extent, bool round_up = false) const;
};

/// One for each spatial axis.
using Slides = std::vector<Slide>;

}  // namespace weft::ops
