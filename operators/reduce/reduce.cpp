// Defines the sum, mean, product and extremes over some axes, and the positions of the extremes.

#include "weft/operators/reduce.h"

#include "weft/operators/authoring/defining.h"

namespace weft::ops {
namespace {

using MakeReduction = Reduction (*)(const Operand&, Axes);

Tensor reduced_stage(const std::string& name, const Tensor& x, const ReductionAxes& loops,
                     MakeReduction reduction) {
  if (loops.reduced.empty()) return compute(name, loops.kept, x(loops.at));
  return compute(name, loops.kept, reduction(x(loops.at), loops.reduced));
}

Operator reduce(const std::string& kind, const SymbolicType& x, const std::vector<int64_t>& axes,
                MakeReduction reduction) {
  const Tensor source = declare("x", x);
  const ReductionAxes loops(x.shape, resolve_axes(axes, x.rank()));
  if (x.dtype != boolean || loops.reduced.empty()) {
    return define(kind, source, reduced_stage("y", source, loops, reduction), {{"axes", axes}});
  }
  const Tensor counted =
      compute("counted", loops.kept, reduction(cast(i32, source(loops.at)), loops.reduced));
  return define(kind, source, compute("y", loops.kept, counted(loops.kept) > 0), {{"axes", axes}});
}

Operator arg_extreme(const std::string& kind, const SymbolicType& x, int64_t axis, bool last,
                     Reduction (*reduction)(const Operand&, const Axis&)) {
  const size_t along = resolve_axis(axis, x.rank());
  const Tensor source = declare("x", x);
  ReductionAxes loops(x.shape, {along});
  const auto oriented = [&](const Expr& index) { return last ? x.shape[along] - 1 - index : index; };
  loops.at[along] = oriented(loops.at[along]);
  const Tensor position =
      compute({"extreme", "position"}, loops.kept, reduction(source(loops.at), loops.reduced[0]))[1];
  return define(kind, source, compute("y", loops.kept, cast(i64, oriented(position(loops.kept)))),
                {{"axis", axis}, {"last", int64_t{last}}});
}

}  // namespace

Operator reduce_sum(const SymbolicType& x, const std::vector<int64_t>& axes) {
  const ReductionAxes loops(x.shape, resolve_axes(axes, x.rank()));
  if (!loops.is_long_sum_of(x.dtype)) return reduce("reduce_sum", x, axes, sum);
  const Tensor source = declare("x", x);
  return define("reduce_sum", source, compute("y", loops.kept, loops.total("total", source(loops.at))),
                {{"axes", axes}});
}

Operator reduce_product(const SymbolicType& x, const std::vector<int64_t>& axes) {
  return reduce("reduce_product", x, axes, product);
}

Operator reduce_min(const SymbolicType& x, const std::vector<int64_t>& axes) {
  return reduce("reduce_min", x, axes, min_over);
}

Operator reduce_max(const SymbolicType& x, const std::vector<int64_t>& axes) {
  return reduce("reduce_max", x, axes, max_over);
}

Operator reduce_mean(const SymbolicType& x, const std::vector<int64_t>& axes) {
  const Tensor source = declare("x", x);
  const ReductionAxes loops(x.shape, resolve_axes(axes, x.rank()));
  // Narrow integers hold neither their sum nor the count.
  const DType wide = is_float(x.dtype) ? x.dtype : widest_like(x.dtype);
  const Expr total = loops.total("total", cast(wide, source(loops.at)));
  const Expr count = cast(wide, max(loops.count, 1));
  const Expr mean = is_float(wide) ? total / count : cast(x.dtype, trunc_div(total, count));
  return define("reduce_mean", source, compute("y", loops.kept, mean), {{"axes", axes}});
}

Operator argmin(const SymbolicType& x, int64_t axis, bool last) {
  return arg_extreme("argmin", x, axis, last, weft::argmin);
}

Operator argmax(const SymbolicType& x, int64_t axis, bool last) {
  return arg_extreme("argmax", x, axis, last, weft::argmax);
}

}  // namespace weft::ops
