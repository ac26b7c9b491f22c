#pragma once
// The image axes and the padded input that every form of convolution shares.

#include "weft/dsl/compute.h"
#include "weft/operators/conv.h"

namespace weft::ops {

/// The convolution that has these attributes, as `conv2d` writes them.
Conv2d conv_from(const SymbolicType& image, const Shape& weights, const Attributes& attributes);

/// The axes "n", "h", "w" and "c" of an image.
struct ImageAxes {
  explicit ImageAxes(const Extents& nhwc)
      : n("n", nhwc[0]), h("h", nhwc[1]), w("w", nhwc[2]), c("c", nhwc[3]) {}

  [[nodiscard]] Axes in(Layout layout) const {
    return layout == Layout::nhwc ? Axes{n, h, w, c} : Axes{n, c, h, w};
  }

  Axis n, h, w, c;
};

/// The input "x" of a convolution, read as if it were padded with zeros and channels last.
class PaddedImage {
 public:
  explicit PaddedImage(const Conv2d& conv);
  /// Padded further, to at least this height and width, and as a stage in this layout.
  PaddedImage(const Conv2d& conv, const Dim& height, const Dim& width, Layout layout);

  [[nodiscard]] const Tensor& input() const { return input_; }
  Expr operator()(const Expr& n, const Expr& h, const Expr& w, const Expr& c) const;
  /// What tap (kh, kw) sees for the result at (h, w).
  [[nodiscard]] Expr tap(const Expr& n, const Expr& h, const Expr& w, const Expr& kh, const Expr& kw,
                         const Expr& c) const;

 private:
  Conv2d conv_;
  Tensor input_;
  Tensor padded_;
  Layout layout_;  ///< Of `padded_`.
};

}  // namespace weft::ops
