// Defines the convolution and the transposed convolution over any number of spatial axes.

#include "weft/operators/conv_nd.h"

#include "weft/dsl/facts.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/authoring/sliding.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

Slides checked_slides(const ConvNd& conv, bool transposed) {
  const std::vector<Dim>& image = conv.image.shape;
  const Shape& weights = conv.weights;
  const bool fits = image.size() > 2 && weights.size() == image.size() && conv.groups > 0 &&
                    conv.groups <= max_elements && weights[0] % conv.groups == 0 &&
                    image[1].as_integer() == (transposed ? weights[0] : weights[1] * conv.groups);
  if (!fits) {
    fail("weights {} in {} groups do not fit the image {}", to_string(weights), conv.groups,
         to_string(conv.image));
  }
  return slides_of(conv.window, {weights.begin() + 2, weights.end()});
}

}  // namespace

Operator conv_nd(const ConvNd& conv) {
  const Slides slides = checked_slides(conv, false);
  const Tensor x = declare("x", conv.image);
  const Tensor w = input("w", {x.dtype(), conv.weights});
  const Axis c("c", conv.weights[1]);
  Axes axes = {Axis("i0", x.dim(0)), Axis("i1", conv.weights[0])};
  Axes taps = c;
  Indices at = {axes[0], axes[1] / (conv.weights[0] / conv.groups) * c.extent() + c};
  Indices weight_at = {axes[1], c};
  Expr inside = true;
  for (const Slide& slide : slides) {
    const Dim& extent = conv.image.shape[axes.size()];
    const Axis tap = taps.emplace_back(fmt::format("r{}", axes.size()), slide.size);
    const Axis place = axes.emplace_back(fmt::format("i{}", axes.size()), slide.places(extent));
    at.push_back(place * slide.stride + tap * slide.dilation - slide.pad_before);
    weight_at.push_back(tap);
    inside = inside && at.back() >= 0 && at.back() < extent;
  }
  return define("conv_nd", {x, w}, compute("y", axes, sum(select(inside, x(at), 0) * w(weight_at), taps)));
}

Operator conv_transpose(const ConvNd& conv) {
  const Slides slides = checked_slides(conv, true);
  const Tensor x = declare("x", conv.image);
  const Tensor w = input("w", {x.dtype(), conv.weights});
  const Axis c("c", conv.weights[0] / conv.groups);
  Axes axes = {Axis("i0", x.dim(0)), Axis("i1", conv.weights[1] * conv.groups)};
  Axes taps = c;
  // Weights are packed ahead only if plain axes index them.
  const bool has_groups = conv.groups > 1;
  const Expr channel = has_groups ? axes[1] / conv.weights[1] * c.extent() + c : Expr(c);
  Indices at = {axes[0], channel};
  Indices weight_at = {channel, has_groups ? axes[1] % conv.weights[1] : Expr(axes[1])};
  Expr inside = true;
  for (const Slide& slide : slides) {
    // Called only to refuse a bad size, stride or dilation. Pads are left out, since they may be negative.
    static_cast<void>(Slide{slide.size, slide.stride, slide.dilation}.places(max_elements));
    const Dim& extent = conv.image.shape[axes.size()];
    const Axis tap = taps.emplace_back(fmt::format("r{}", axes.size()), slide.size);
    const Axis place =
        axes.emplace_back(fmt::format("i{}", axes.size()),
                          Dim(Facts().simplify((extent - 1) * slide.stride +
                                               (slide.span() - slide.pad_before - slide.pad_after))));
    const Expr spread = place + slide.pad_before - tap * slide.dilation;
    at.push_back(spread / slide.stride);
    weight_at.push_back(tap);
    inside = inside && spread % slide.stride == 0 && at.back() >= 0 && at.back() < extent;
  }
  return define("conv_transpose", {x, w},
                compute("y", axes, sum(select(inside, x(at) * w(weight_at), 0), taps)));
}

}  // namespace weft::ops
