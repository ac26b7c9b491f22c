// Operators that ONNX defines in terms of others.

#include <algorithm>
#include <array>

#include "converters/converters.h"
#include "reader/reader.h"
#include "weft/dsl/compute.h"
#include "weft/operators/gather.h"
#include "weft/operators/movement.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

OnnxConverter by_body(std::vector<OnnxFunction> versions) {
  const auto all = std::make_shared<const std::vector<OnnxFunction>>(std::move(versions));
  return [all](Call c) {
    const auto newer =
        std::ranges::find_if(*all, [&](const OnnxFunction& each) { return each.opsets.at("") > c.opset(); });
    if (newer == all->begin())
      fail("it needs opset {}, but the model has {}", newer->opsets.at(""), c.opset());
    return c.expand(*std::prev(newer));
  };
}

Values gated_gelu(Call c) {
  const char* gelu = c.attributes().choice("approximate", {"none", "tanh"}) == 0 ? "gelu" : "gelu_tanh";
  return map(c, "multiply", {map(c, gelu, {c.input(0)}), c.input(1)});
}

Values center_crop_pad(Call c) {
  const Value& x = c.input(0);
  const Shape shape = x.type().fixed().shape;
  const std::vector<size_t> axes = resolve_axes(
      c.attributes().has("axes") ? c.attributes().integers("axes") : counting(0, x.rank()), x.rank());
  const std::vector<int64_t> wanted = c.integers(1);
  if (wanted.size() != axes.size()) fail("it has {} axes, but {} sizes", axes.size(), wanted.size());
  std::vector<int64_t> before(x.rank());
  std::vector<int64_t> after(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (wanted[i] < 0) fail("it cannot give axis {} the size {}", axes[i], wanted[i]);
    const int64_t growth = wanted[i] - shape[axes[i]];
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  return c.apply(ops::pad(x.type(), before, after, ops::PadMode::constant), {x, number(x.dtype(), 0)});
}

// ONNX's own body fails on a batch of one, and divides by 0 on a side of one.
Values affine_grid(Call c) {
  const Shape size = c.integers(1);
  const TensorType type = c.input(0).type().fixed();
  const auto sides = std::ssize(size) - 2;
  if ((sides != 2 && sides != 3) || type.shape != Shape{size[0], sides, sides + 1} || !is_float(type.dtype))
    fail("the transforms {} do not suit an image of {}", to_string(type), to_string(size));
  Shape shape = size;
  shape.erase(shape.begin() + 1);
  shape.push_back(sides);
  const Axes at = axes_for(to_dims(shape));
  const Tensor theta = input("theta", type);
  Expr value = theta(at[0], at.back(), sides);
  for (int64_t column = 0; column < sides; ++column) {
    const auto extent = static_cast<double>(shape[sides - column]);
    const double span = flag(c, "align_corners") ? std::max(extent - 1, 1.0) : std::max(extent, 1.0);
    const Expr coordinate = (cast(type.dtype, at[sides - column]) * 2 - (extent - 1)) / span;
    value = value + theta(at[0], at.back(), column) * coordinate;
  }
  return c.apply(Operator("affine_grid", theta, compute("y", at, value)), {c.input(0)});
}

}  // namespace

Family composite_family() {
  // ONNX builds the bodies of these from each node's attributes, so they cannot be stored.
  Family family = {{"GeGLU", gated_gelu}, {"CenterCropPad", center_crop_pad}};
  family.emplace("AffineGrid", affine_grid);
  std::map<std::string, std::vector<OnnxFunction>> bodies;
  for (const OnnxFunction& each : onnx_standard().functions) bodies[each.name].push_back(each);
  for (auto& [op_type, versions] : bodies) family.emplace(op_type, by_body(std::move(versions)));
  return family;
}

}  // namespace weft::onnx_import
