#include "conv_image.h"

namespace weft::ops {

PaddedImage::PaddedImage(const Conv2d& conv) : PaddedImage(conv, 0, 0) {}

PaddedImage::PaddedImage(const Conv2d& conv, int64_t height, int64_t width)
    : conv_(conv), input_(weft::input("x", conv.image)), padded_(input_) {
  const Shape image = conv.image_nhwc();
  const Window& window = conv.window;
  const Shape shape = {image[0], std::max(height, window.pads_before[0] + image[1] + window.pads_after[0]),
                       std::max(width, window.pads_before[1] + image[2] + window.pads_after[1]), image[3]};
  if (shape == image) return;
  const ImageAxes at(shape);
  const Expr h = at.h - window.pads_before[0];
  const Expr w = at.w - window.pads_before[1];
  const Expr inside = h >= 0 && h < image[1] && w >= 0 && w < image[2];
  padded_ = compute("padded", at.in(conv.input_layout), select(inside, (*this)(at.n, h, w, at.c), 0));
}

Expr PaddedImage::operator()(const Expr& n, const Expr& h, const Expr& w, const Expr& c) const {
  return conv_.input_layout == Layout::nhwc ? padded_(n, h, w, c) : padded_(n, c, h, w);
}

Expr PaddedImage::tap(const Expr& n, const Expr& h, const Expr& w, const Expr& kh, const Expr& kw,
                      const Expr& c) const {
  const Window& window = conv_.window;
  return (*this)(n, h * window.strides[0] + kh * window.dilations[0],
                 w * window.strides[1] + kw * window.dilations[1], c);
}

}  // namespace weft::ops
