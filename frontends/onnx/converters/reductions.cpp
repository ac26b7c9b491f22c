// Converts the Reduce operators, ArgMin, ArgMax, global pooling and the Lp norms.

#include "converters/converters.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

using AxisList = std::vector<int64_t>;
using Reduce = Operator (*)(const SymbolicType&, const AxisList&);
using Body = std::function<Value(Call, const Value& x, const AxisList& axes)>;

Value reduce(Call c, Reduce make, const Value& x, const AxisList& axes) {
  return c.apply(make(x.type(), axes), {x});
}

Value unless_kept(Call c, const Value& y, const AxisList& axes) {
  return flag(c, "keepdims", true) ? y : squeeze(c, y, resolve_axes(axes, y.rank()));
}

OnnxConverter reduction(const Body& body) {
  return [body](Call c) {
    AxisList axes = integers(c, 1, "axes");
    if (axes.empty() && !flag(c, "noop_with_empty_axes")) axes = counting(0, c.input(0).rank());
    return unless_kept(c, body(c, c.input(0), axes), axes);
  };
}

OnnxConverter plain(Reduce make) {
  return reduction([make](Call c, const Value& x, const AxisList& axes) { return reduce(c, make, x, axes); });
}

// For a reduction that ends in a function which only floats have. Integers could overflow before that.
OnnxConverter in_floats(Value (*body)(Call, const Value&, const AxisList&)) {
  return reduction([body](Call c, const Value& x, const AxisList& axes) {
    return convert(c, body(c, is_float(x.dtype()) ? x : convert(c, x, f64), axes), x.dtype());
  });
}

Value sum_of_squares(Call c, const Value& x, const AxisList& axes) {
  return reduce(c, ops::reduce_sum, map(c, "multiply", {x, x}), axes);
}

Value log_sum_exp(Call c, const Value& x, const AxisList& axes) {
  const Value peak = reduce(c, ops::reduce_max, x, axes);
  const Value shift = map(c, "where", {map(c, "is_inf", {peak}), number(x.dtype(), 0), peak});
  const Value total = reduce(c, ops::reduce_sum, map(c, "exp", {map(c, "subtract", {x, shift})}), axes);
  return map(c, "add", {map(c, "log", {total}), shift});
}

OnnxConverter position(Operator (*make)(const SymbolicType&, int64_t, bool)) {
  return [make](Call c) {
    const int64_t axis = c.attributes().integer("axis", 0);
    return unless_kept(c, c.apply(make(c.input(0).type(), axis, flag(c, "select_last_index")), {c.input(0)}),
                       {axis});
  };
}

OnnxConverter global(Reduce make) {
  return [make](Call c) { return reduce(c, make, c.input(0), counting(2, c.input(0).rank())); };
}

Values global_lp_pool(Call c) {
  return lp_norm(c, c.input(0), [&](const Value& powers) {
    return reduce(c, ops::reduce_sum, powers, counting(2, powers.rank()));
  });
}

Value unless_zero(Call c, const Value& divisor) {
  const auto rule = [](const ops::Elements& x) { return select(x[0] == 0 || is_inf(x[0]), 1, x[0]); };
  return c.apply(ops::map("divisor", {divisor.type()}, rule), {divisor});
}

// Dividing by the greatest magnitude first keeps the powers in range.
Values lp_normalization(Call c) {
  const AxisList axes = {c.attributes().integer("axis", -1)};
  const Value peak = reduce(c, ops::reduce_max, map(c, "abs", {c.input(0)}), axes);
  const Value x = map(c, "divide", {c.input(0), unless_zero(c, peak)});
  const Value norm =
      lp_norm(c, x, [&](const Value& powers) { return reduce(c, ops::reduce_sum, powers, axes); });
  return map(c, "divide", {x, map(c, "maximum", {norm, number(x.dtype(), 1)})});
}

}  // namespace

Value lp_norm(Call c, const Value& x, const std::function<Value(const Value&)>& total) {
  const double p = c.attributes().real("p", 2);
  if (!(p > 0)) fail("'p' must be positive, but is {}", p);
  if (p == 1) return total(map(c, "abs", {x}));
  if (p == 2) return map(c, "sqrt", {total(map(c, "multiply", {x, x}))});
  const Value sum = total(map(c, "power", {map(c, "abs", {x}), number(x.dtype(), p)}));
  return map(c, "power", {sum, number(x.dtype(), 1 / p)});
}

Family reduction_family() {
  using X = const Value&;
  using A = const AxisList&;
  return {
      {"ReduceSum", plain(ops::reduce_sum)},
      {"ReduceMean", plain(ops::reduce_mean)},
      {"ReduceProd", plain(ops::reduce_product)},
      {"ReduceMin", plain(ops::reduce_min)},
      {"ReduceMax", plain(ops::reduce_max)},
      {"ReduceSumSquare", reduction(sum_of_squares)},
      {"ReduceL1",
       reduction([](Call c, X x, A axes) { return reduce(c, ops::reduce_sum, map(c, "abs", {x}), axes); })},
      {"ReduceL2",
       in_floats([](Call c, X x, A axes) { return map(c, "sqrt", {sum_of_squares(c, x, axes)}); })},
      {"ReduceLogSum",
       in_floats([](Call c, X x, A axes) { return map(c, "log", {reduce(c, ops::reduce_sum, x, axes)}); })},
      {"ReduceLogSumExp", in_floats(log_sum_exp)},
      {"ArgMin", position(ops::argmin)},
      {"ArgMax", position(ops::argmax)},
      {"GlobalAveragePool", global(ops::reduce_mean)},
      {"GlobalMaxPool", global(ops::reduce_max)},
      {"GlobalLpPool", global_lp_pool},
      {"LpNormalization", lp_normalization},
  };
}

}  // namespace weft::onnx_import
