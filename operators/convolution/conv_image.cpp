// Reads a convolution's input through zero padding, in either layout.

#include "weft/operators/authoring/conv_image.h"

namespace weft::ops {

PaddedImage::PaddedImage(const Conv2d& conv) : PaddedImage(conv, 0, 0, conv.input_layout) {}

PaddedImage::PaddedImage(const Conv2d& conv, int64_t height, int64_t width, Layout layout)
    : conv_(conv), input_(weft::input("x", conv.image)), padded_(input_), layout_(conv.input_layout) {
  const Shape image = conv.image_nhwc();
  const Window& window = conv.window;
  const Shape shape = {image[0], std::max(height, window.pads_before[0] + image[1] + window.pads_after[0]),
                       std::max(width, window.pads_before[1] + image[2] + window.pads_after[1]), image[3]};
  if (shape == image && layout == layout_) return;
  const ImageAxes at(shape);
  const Expr h = at.h - window.pads_before[0];
  const Expr w = at.w - window.pads_before[1];
  const Expr inside = h >= 0 && h < image[1] && w >= 0 && w < image[2];
  padded_ = compute("padded", at.in(layout), select(inside, (*this)(at.n, h, w, at.c), 0));
  layout_ = layout;
}

Expr PaddedImage::operator()(const Expr& n, const Expr& h, const Expr& w, const Expr& c) const {
  return layout_ == Layout::nhwc ? padded_(n, h, w, c) : padded_(n, c, h, w);
}

Expr PaddedImage::tap(const Expr& n, const Expr& h, const Expr& w, const Expr& kh, const Expr& kw,
                      const Expr& c) const {
  const Window& window = conv_.window;
  return (*this)(n, h * window.strides[0] + kh * window.dilations[0],
                 w * window.strides[1] + kw * window.dilations[1], c);
}

}  // namespace weft::ops
