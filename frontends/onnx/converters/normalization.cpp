// Converts softmax, and batch, layer, group and other norms.

#include "weft/operators/normalization.h"

#include "converters/converters.h"
#include "weft/graph/building.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

using AxisList = std::vector<int64_t>;

double epsilon(Call c) { return c.attributes().real("epsilon", 1e-5); }

AxisList axes_from(Call c, int64_t if_absent) {
  const size_t rank = c.input(0).rank();
  return counting(resolve_axis(c.attributes().integer("axis", if_absent), rank), rank);
}

Value standardize(Call c, const Value& x, const AxisList& axes) {
  return c.apply(ops::standardize(x.type(), axes, epsilon(c)), {x});
}

Value mean(Call c, const Value& x, const AxisList& axes) {
  return c.apply(ops::reduce_mean(x.type(), axes), {x});
}

Value inverse_root_mean_square(Call c, const Value& x, const AxisList& axes) {
  const Value squares = mean(c, map(c, "multiply", {x, x}), axes);
  return map(c, "reciprocal", {map(c, "sqrt", {map(c, "add", {squares, number(x.dtype(), epsilon(c))})})});
}

// The scale and bias in inputs 1 and 2, which run along axis 1.
Value per_channel_affine(Call c, const Value& x) {
  if (x.rank() < 2) fail("it needs a batch and channels, unlike {}", type_text(x));
  const auto parameter = [&](size_t i) { return along_axis(c.input(i), 1, x.rank(), c.name()); };
  return map(c, "add", {map(c, "multiply", {x, parameter(1)}), parameter(2)});
}

// Before opset 13, softmax flattened everything from its axis on.
OnnxConverter softmax(Operator (*make)(const SymbolicType&, const AxisList&)) {
  return [make](Call c) {
    const AxisList axes = c.opset() < 13 ? axes_from(c, 1) : AxisList{c.attributes().integer("axis", -1)};
    return c.apply(make(c.input(0).type(), axes), {c.input(0)});
  };
}

Values batch_norm(Call c) {
  if (flag(c, "training_mode") || c.wants_output(1) || (c.opset() < 7 && !flag(c, "is_test")))
    fail("training mode is not supported; export the model for inference");
  std::vector<Value> inputs = c.inputs();
  for (Value& input : inputs) input = convert(c, input, c.input(0).dtype());
  const Value& x = c.input(0);
  if (flag(c, "spatial", true)) return c.apply(ops::batch_norm(x.type(), epsilon(c)), inputs);

  // Opset 7 could keep statistics for every place in the image.
  const std::vector<Dim> shape = x.type().shape;
  const Dim each = volume(c.input(1).type().shape);
  for (Value& input : inputs)
    input = input == x ? reshape(c, x, {shape.at(0), each}) : reshape(c, input, {each});
  return reshape(c, c.apply(ops::batch_norm(inputs[0].type(), epsilon(c)), inputs), shape);
}

Values layer_norm(Call c) {
  const Value& x = c.input(0);
  const AxisList axes = axes_from(c, -1);
  Value y = map(c, "multiply", {standardize(c, x, axes), c.input(1)});
  if (c.has_input(2)) y = map(c, "add", {y, c.input(2)});
  if (!c.wants_output(1) && !c.wants_output(2)) return y;
  const Value center = mean(c, x, axes);
  return {y, convert(c, center, f32),
          convert(c, inverse_root_mean_square(c, map(c, "subtract", {x, center}), axes), f32)};
}

Values rms_norm(Call c) {
  const Value& x = c.input(0);
  const AxisList axes = axes_from(c, -1);
  const Value unit = c.apply(ops::rms_norm(x.type(), axes, epsilon(c)), {x});
  const Value y = map(c, "multiply", {convert(c, unit, c.input(1).dtype()), c.input(1)});
  // ONNX Runtime's older form has this attribute and a second output.
  static_cast<void>(c.attributes().has("stash_type"));
  return c.wants_output(1) ? Values{y, convert(c, inverse_root_mean_square(c, x, axes), f32)} : Values(y);
}

// Scale and bias are per group in opset 18, and per channel from 21.
Values group_norm(Call c) {
  const std::vector<Dim> shape = c.input(0).type().shape;
  const Dim groups(required_integer(c, "num_groups"), SourceLocation());
  if (shape.size() < 2) fail("it needs a batch and channels, unlike {}", type_text(c.input(0)));
  std::vector<Dim> grouped = shape;
  grouped[1] = shape[1] / groups;
  grouped.insert(grouped.begin() + 1, groups);
  const Value y = standardize(c, reshape(c, c.input(0), grouped), counting(2, grouped.size()));
  return c.opset() < 21 ? reshape(c, per_channel_affine(c, y), shape)
                        : per_channel_affine(c, reshape(c, y, shape));
}

Values mean_variance_norm(Call c) {
  const Value& x = c.input(0);
  AxisList axes = c.attributes().integers("axes", {0, 2, 3});
  if (axes.empty()) axes = counting(0, x.rank());
  const Value centered = map(c, "subtract", {x, mean(c, x, axes)});
  const Value deviation = map(c, "sqrt", {mean(c, map(c, "multiply", {centered, centered}), axes)});
  return map(c, "divide",
             {centered, map(c, "add", {deviation, number(x.dtype(), c.attributes().real("epsilon", 1e-9))})});
}

Values local_response_norm(Call c) {
  const Attributes& given = c.attributes();
  return c.apply(
      ops::local_response_norm(c.input(0).type(), required_integer(c, "size"), given.real("alpha", 1e-4),
                               given.real("beta", 0.75), given.real("bias", 1)),
      c.inputs());
}

}  // namespace

Family normalization_family() {
  return {
      {"Softmax", softmax(ops::softmax)},
      {"LogSoftmax", softmax(ops::log_softmax)},
      {"BatchNormalization", batch_norm},
      {"LayerNormalization", layer_norm},
      {"RMSNormalization", rms_norm},
      {"SimplifiedLayerNormalization", rms_norm},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization",
       [](Call c) {
         return per_channel_affine(c, standardize(c, c.input(0), counting(2, c.input(0).rank())));
       }},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"LRN", local_response_norm},
  };
}

}  // namespace weft::onnx_import
