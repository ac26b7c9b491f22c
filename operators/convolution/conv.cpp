// Defines the two-dimensional convolution, and checks its shapes and window.

#include "weft/operators/conv.h"

#include <algorithm>

#include "weft/operators/authoring/conv_image.h"
#include "weft/operators/authoring/sliding.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

int64_t window_extent(const Conv2d& conv, size_t axis) {
  return (conv.weights[2 + axis] - 1) * conv.window.dilations[axis] + 1;
}

void check(const Conv2d& conv) {
  const auto refuse = [&](const std::string& problem) {
    fail("conv2d of {} ({}) with weights {}: {}", to_string(conv.image), layout_name(conv.input_layout),
         to_string(conv.weights), problem);
  };
  if (conv.image.shape.size() != 4 || conv.weights.size() != 4) refuse("both must have rank 4");
  // These refuse a shape that is out of range.
  volume(conv.image.shape);
  element_count(conv.weights);
  if (conv.groups < 1 || conv.groups > max_elements || conv.weights[0] % conv.groups != 0) {
    refuse(fmt::format("{} filters do not make {} groups", conv.weights[0], conv.groups));
  }
  const int64_t channels = conv.weights[1] * conv.groups;
  if (conv.image_nhwc()[3].as_integer().value_or(channels) != channels) {
    refuse(fmt::format("the weights want {} input channels, and the image has {}", channels,
                       conv.image_nhwc()[3]->integer));
  }
  const Window window = window_from(attributes_of(conv.window, 2));
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto within = [&](const PerAxis& values, int64_t least) {
      return values[axis] >= least && values[axis] <= max_elements;
    };
    if (!within(window.strides, 1) || !within(window.dilations, 1))
      refuse("strides and dilations must be positive");
    if (!within(window.pads_before, 0) || !within(window.pads_after, 0))
      refuse("padding must not be negative");
    const int64_t padded = window.pads_before[axis] + window.pads_after[axis] +
                           conv.image_nhwc()[1 + axis].as_integer().value_or(max_elements);
    if (conv.weights[2 + axis] < 1 || window_extent(conv, axis) > padded) {
      refuse(fmt::format("the window spans {}, and must span from 1 to the padded image's {}",
                         window_extent(conv, axis), padded));
    }
  }
}

}  // namespace

std::vector<Dim> Conv2d::image_nhwc() const {
  const std::vector<Dim>& shape = image.shape;
  return input_layout == Layout::nhwc ? shape
                                      : std::vector{shape.at(0), shape.at(2), shape.at(3), shape.at(1)};
}

std::vector<Dim> Conv2d::result_nhwc() const {
  check(*this);
  const std::vector<Dim> source = image_nhwc();
  const Slides slides = slides_of(window, {weights[2], weights[3]});
  return {source[0], slides[0].places(source[1]), slides[1].places(source[2]), weights[0]};
}

bool Conv2d::is_depthwise() const { return groups > 1 && weights.at(0) == groups && weights.at(1) == 1; }

bool Conv2d::is_pointwise() const {
  return std::ranges::all_of(slides_of(window, {weights.at(2), weights.at(3)}), [](const Slide& slide) {
    return slide.size == 1 && slide.stride == 1 && slide.pad_before == 0 && slide.pad_after == 0;
  });
}

Conv2d Conv2d::of(const Operator& op) {
  if (op.kind() != "conv2d") fail("operator '{}' is not a conv2d", op.name());
  return conv_from(SymbolicType::of(op.inputs()[0]), op.inputs()[1].type().shape, op.attributes());
}

Conv2d conv_from(const SymbolicType& image, const Shape& weights, const Attributes& attributes) {
  return {image,
          weights,
          window_from(attributes),
          attributes.integer("groups", 1),
          layout_from(attributes, "input_layout"),
          layout_from(attributes, "output_layout"),
          attributes.integer("direct", 0) != 0};
}

Operator conv2d(const Conv2d& conv) {
  const ImageAxes at(conv.result_nhwc());
  const PaddedImage x(conv);
  const Tensor w = input("w", {conv.image.dtype, conv.weights});
  const Axis k("k", conv.weights[1]);
  const Axis kh("kh", conv.weights[2]);
  const Axis kw("kw", conv.weights[3]);
  const Expr group = at.c / std::max<int64_t>(conv.weights[0] / conv.groups, 1);
  const Expr product = x.tap(at.n, at.h, at.w, kh, kw, group * conv.weights[1] + k) * w(at.c, k, kh, kw);
  const Attributes attributes = attributes_of(conv.window, 2)
                                    .with("groups", conv.groups)
                                    .with("input_layout", layout_name(conv.input_layout))
                                    .with("output_layout", layout_name(conv.output_layout));
  return Operator("conv2d", {x.input(), w},
                  compute("y", at.in(conv.output_layout), sum(product, {kh, kw, k})))
      .with_kind("conv2d", conv.direct ? attributes.with("direct", int64_t{1}) : attributes)
      .with_constant_inputs({"w"});
}

}  // namespace weft::ops
