// Reads a convolution's input through zero padding, in either layout.

#include "weft/operators/authoring/conv_image.h"

#include "weft/dsl/facts.h"

namespace weft::ops {

namespace {

// The weights give the channels, whatever the image calls them.
Tensor declare_image(const Conv2d& conv) {
  std::vector<Dim> shape = conv.image.shape;
  shape.at(conv.input_layout == Layout::nchw ? 1 : 3) = conv.weights.at(1) * conv.groups;
  return input("x", conv.image.dtype, shape);
}

}  // namespace

PaddedImage::PaddedImage(const Conv2d& conv) : PaddedImage(conv, 0, 0, conv.input_layout) {}

PaddedImage::PaddedImage(const Conv2d& conv, const Dim& height, const Dim& width, Layout layout)
    : conv_(conv), input_(declare_image(conv)), padded_(input_), layout_(conv.input_layout) {
  conv_.image = SymbolicType::of(input_);
  const std::vector<Dim> image = conv_.image_nhwc();
  const Window& window = conv.window;
  const auto padded = [&](size_t axis, const Dim& least) -> Dim {
    return Facts().simplify(max(least, image[1 + axis] + window.pads_before[axis] + window.pads_after[axis]));
  };
  const std::vector<Dim> shape = {image[0], padded(0, height), padded(1, width), image[3]};
  if (same_extents(shape, image) && layout == layout_) return;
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
