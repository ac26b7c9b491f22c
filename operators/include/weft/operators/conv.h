#pragma once
// The two-dimensional convolution and its parameters.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"
#include "weft/operators/window.h"

namespace weft::ops {

struct Conv2d {
  SymbolicType image;
  Shape weights;  ///< (outputs, inputs / groups, height, width), in either layout.
  Window window = {};
  int64_t groups = 1;
  Layout input_layout = Layout::nchw;
  Layout output_layout = Layout::nchw;
  bool direct = false;  ///< Rules out Winograd's method, which can round where a direct sum is exact.

  /// The extents of the image and of the result, in the order (batch, height, width, channels) whatever the
  /// layout.
  [[nodiscard]] std::vector<Dim> image_nhwc() const;
  [[nodiscard]] std::vector<Dim> result_nhwc() const;

  /// Whether each of several channels has one filter of its own.
  [[nodiscard]] bool is_depthwise() const;
  /// Whether each pixel of the result reads just the same pixel of the image.
  [[nodiscard]] bool is_pointwise() const;

  /// The parameters of an operator that `conv2d` made.
  static Conv2d of(const Operator& op);
};

/// Kind "conv2d". Inputs "x" and "w", output "y". A bias is a separate add, which fuses as an epilogue.
Operator conv2d(const Conv2d& conv);

}  // namespace weft::ops
