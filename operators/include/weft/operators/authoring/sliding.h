#pragma once
// A `Window`, one axis at a time.

#include "weft/dsl/attributes.h"
#include "weft/dsl/expr.h"
#include "weft/operators/window.h"
#include "weft/runtime/buffer.h"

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
  [[nodiscard]] Dim places(const Dim& extent, bool round_up = false) const;
  /// Whether there is at least one place. `places` itself refuses only a constant extent that is too short.
  [[nodiscard]] Expr fits(const Dim& extent, bool round_up = false) const;
};

/// One for each spatial axis.
using Slides = std::vector<Slide>;

/// Refuses a `window` that has another number of axes than `kernel`.
Slides slides_of(const Window& window, const Shape& kernel);
Window window_of(const Slides& slides);

/// "strides", "dilations", "pads_before" and "pads_after", each with a number for each of `axes`.
Attributes attributes_of(const Window& window, size_t axes);
/// Those may be absent, or one number. "pads" stands for both of the last two.
Window window_from(const Attributes& attributes);

/// "nchw" or "nhwc".
const char* layout_name(Layout layout);
Layout layout_from(const Attributes& attributes, const std::string& name);

}  // namespace weft::ops
