// Operators that ONNX defines in terms of others.

#include <algorithm>
#include <array>

#include <cmath>
#include "converters/converters.h"
#include "reader/element_types.h"
#include "reader/reader.h"
#include "weft/dsl/compute.h"
#include "weft/operators/gather.h"
#include "weft/operators/movement.h"
#include "weft/operators/normalization.h"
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

// Each head of the keys or values, once for each query head that shares it.
Value for_each_query_head(Call c, const Value& x) {
  std::vector<Dim> shape = x.extents();
  const Shape heads = SymbolicType(f32, {c.input(0).extents()[1], shape[1]}).fixed().shape;
  if (heads[1] == 0 || heads[0] % heads[1] != 0) fail("{} query heads cannot share {}", heads[0], heads[1]);
  const Value repeated = broadcast(c, unsqueeze(c, x, {2}), {heads[0] / heads[1], 1, 1});
  shape[1] = heads[0];
  return reshape(c, repeated, shape);
}

Values flex_attention(Call c) {
  for (const size_t input : {0, 1, 2}) {
    if (c.input(input).rank() != 4)
      fail("it takes tensors with four axes, unlike {}", type_text(c.input(input)));
  }
  const Value& q = c.input(0);
  const int64_t precision = c.attributes().integer("softmax_precision", onnx_element_type(q.dtype()));
  const auto changed = [&](const char* by, const Value& x) -> Value {
    return c.node().attributes.graphs.contains(by) ? c.subgraph(by, {x}) : Values(x);
  };
  const auto depth = static_cast<double>(SymbolicType(f32, {q.extents()[3]}).fixed().shape[0]);
  const Value products = matrix_product(c, q, swap_last_axes(c, for_each_query_head(c, c.input(1))));
  const Value scores =
      changed("score_mod",
              c.cast(scaled(c, products, c.attributes().real("scale", 1 / std::sqrt(depth))), precision));
  const Value shares = changed("prob_mod", c.apply(ops::softmax(scores.type()), {scores}));
  return matrix_product(c, convert(c, shares, q.dtype()), for_each_query_head(c, c.input(2)));
}

}  // namespace

Family preview_family() { return {{"FlexAttention", flex_attention}}; }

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
