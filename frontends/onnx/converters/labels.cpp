// Converts the operators on class labels: one-hot codes and the losses.

#include "converters/converters.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/gather.h"
#include "weft/operators/normalization.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

// Whether each place along a new `axis` is the label, which may count from the end.
Value is_label(Call c, const Value& labels, const Dim& classes, size_t axis) {
  const Tensor label = ops::declare("labels", labels.type());
  const Axis place("place", as_extent(classes));
  Axes axes = axes_for(label.shape());
  const Expr given = cast(i64, label.dtype() == u64 ? min(label(axes), max_elements) : label(axes));
  axes.insert(axes.begin() + static_cast<ptrdiff_t>(axis), place);
  const Tensor y = compute("y", axes, given == place || given == place - place.extent());
  return c.apply(ops::define_with_sizes("is_label", label, y, {place.extent()}), {labels});
}

Values one_hot(Call c) {
  const size_t axis = resolve_axis(c.attributes().integer("axis", -1), c.input(0).rank() + 1);
  const Value& depth = c.input(1);
  const std::optional<std::vector<Expr>> known = c.known_sizes(1);
  const Dim classes = known && known->size() == 1 ? Dim(known->front(), SourceLocation())
                                                  : c.read_size(convert(c, scalar(c, depth), i64));
  const Value values = reshape(c, c.input(2), {2});
  return map(c, "where",
             {is_label(c, c.input(0), classes, axis), gather(c, values, number(i64, 1)),
              gather(c, values, number(i64, 0))});
}

// Before opset 13, it flattened everything from its axis on.
Values hardmax(Call c) {
  Value x = c.input(0);
  const size_t axis = resolve_axis(c.attributes().integer("axis", c.opset() < 13 ? 1 : -1), x.rank());
  if (c.opset() < 13) {
    const auto cut = c.input(0).extents().begin() + static_cast<ptrdiff_t>(axis);
    std::vector<Dim> shape(c.input(0).extents().begin(), cut);
    shape.push_back(volume({cut, c.input(0).extents().end()}));
    x = reshape(c, x, shape);
  }
  const Value best = squeeze(c, c.apply(ops::argmax(x.type(), static_cast<int64_t>(axis)), {x}), {axis});
  return reshape(c, convert(c, is_label(c, best, x.extents()[axis], axis), x.dtype()), c.input(0).extents());
}

Values eye_like(Call c) {
  const Value& x = c.input(0);
  if (x.rank() != 2) fail("it takes a matrix, not {}", type_text(x));
  const Axis row("row", x.type().shape[0]), column("column", x.type().shape[1]);
  const Tensor eye =
      compute("y", {row, column}, cast(i64, column - row) == constant(i64, c.attributes().integer("k", 0)));
  return c.cast(c.apply(ops::define_with_sizes("eye", {}, eye, {row.extent(), column.extent()}), {}),
                c.attributes().integer("dtype", c.element_type(x)));
}

Value likelihood_loss(Call c, const Value& logarithms) {
  const DType type = logarithms.dtype();
  const Value given = convert(c, c.input(1), i64), zero = number(type, 0);
  const Value ignored_label =
      Value::constant(Buffer::of<int64_t>({}, {c.attributes().integer("ignore_index", INT64_MIN)}));
  const Value is_ignored = map(c, "equal", {given, ignored_label});
  const Value labels = map(c, "where", {is_ignored, number(i64, 0), given});
  const Value places = unsqueeze(c, labels, {1});
  const Value picked = squeeze(
      c, c.apply(ops::gather_elements(logarithms.type(), places.type(), 1), {logarithms, places}), {1});
  const Value weights = c.has_input(2) ? gather(c, c.input(2), labels) : number(type, 1);
  Value losses =
      map(c, "where", {is_ignored, zero, map(c, "negate", {map(c, "multiply", {picked, weights})})});

  const auto total = [&](const Value& x) {
    return scalar(c, c.apply(ops::reduce_sum(x.type(), counting(0, x.rank())), {x}));
  };
  const size_t reduction = c.attributes().choice("reduction", {"mean", "sum", "none"});
  if (reduction == 2) return losses;
  return reduction == 1
             ? total(losses)
             : map(c, "divide", {total(losses), total(map(c, "where", {is_ignored, zero, weights}))});
}

Values cross_entropy_loss(Call c) {
  const Value logarithms = c.apply(ops::log_softmax(c.input(0).type(), {1}), {c.input(0)});
  return {likelihood_loss(c, logarithms), logarithms};
}

}  // namespace

Family label_family() {
  return {
      {"OneHot", one_hot},
      {"Hardmax", hardmax},
      {"EyeLike", eye_like},
      {"NegativeLogLikelihoodLoss", [](Call c) { return likelihood_loss(c, c.input(0)); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
  };
}

}  // namespace weft::onnx_import
