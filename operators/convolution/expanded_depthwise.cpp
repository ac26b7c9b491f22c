// Composes a 1x1 convolution, an activation and a depthwise convolution into one operator.

#include "weft/operators/expanded_depthwise.h"

#include <fmt/format.h>

#include "weft/dsl/compose.h"
#include "weft/dsl/stage.h"
#include "weft/operators/authoring/conv_image.h"

namespace weft::ops {
namespace {

constexpr const char* kind = "expanded_depthwise";

}  // namespace

Operator expanded_depthwise(const Conv2d& expand, const Operator& activation, const Conv2d& depthwise) {
  const ImageAxes at(expand.result_nhwc());
  const Axis k("k", expand.weights[1]);
  const Tensor x = input("x", expand.image.dtype, expand.image.shape);
  const Tensor w = input("w", {expand.image.dtype, expand.weights});
  const Tensor taps = input("taps", {depthwise.image.dtype, depthwise.weights});
  const Axes pixel = at.in(Layout::nhwc);

  TensorList inputs = {x, w, taps};
  std::vector<Tensor> arguments = {
      compute("product", pixel, sum(x(at.n, at.h, at.w, k) * w(at.c, k, 0, 0), k))};
  for (const Tensor& side : side_inputs(Operator("expand", {x, w}, arguments[0]), activation)) {
    const std::string name = fmt::format("side{}", arguments.size());
    inputs.push_back(arguments.emplace_back(input(name, side.dtype(), side.shape())));
  }
  const Tensor activated = instantiate(flatten(activation), arguments)[0];
  const Tensor expanded = compute("expanded", pixel, inline_load(activated(pixel)));
  const Operator second = conv2d(depthwise);
  return Operator(kind, inputs, instantiate(second, {expanded, taps})).with_kind(kind, second.attributes());
}

Conv2d expansion_of(const Operator& op) {
  return {SymbolicType::of(op.inputs()[0]), op.inputs()[1].type().shape, {}, 1, Layout::nhwc, Layout::nhwc};
}

Conv2d depthwise_of(const Operator& op) {
  const Conv2d expand = expansion_of(op);
  return conv_from({expand.image.dtype, expand.result_nhwc()}, op.inputs()[2].type().shape, op.attributes());
}

}  // namespace weft::ops
