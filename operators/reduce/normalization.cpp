// Defines batch norm, standardization, RMS norm, softmax and local response norm.

#include "weft/operators/normalization.h"

#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

ReductionAxes checked_axes(const std::string& kind, const SymbolicType& x, const std::vector<int64_t>& axes) {
  require_float(kind, x);
  if (axes.empty()) fail("{} needs at least one axis", kind);
  return {x.shape, resolve_axes(axes, x.rank())};
}

}  // namespace

Operator batch_norm(const SymbolicType& x, double epsilon, int64_t axis) {
  require_float("batch_norm", x);
  const size_t along = resolve_axis(axis, x.rank());
  const Tensor source = declare("x", x);
  const auto per_channel = [&](const char* name) { return input(name, x.dtype, {x.shape[along]}); };
  const Tensor scale = per_channel("scale");
  const Tensor bias = per_channel("bias");
  const Tensor mean = per_channel("mean");
  const Tensor variance = per_channel("variance");
  const std::vector<Axis> axes = axes_for(x.shape);
  const Axis& c = axes[along];
  const Expr value = (source(axes) - mean(c)) * (scale(c) / sqrt(variance(c) + epsilon)) + bias(c);
  return define("batch_norm", {source, scale, bias, mean, variance}, compute("y", axes, value),
                {{"epsilon", epsilon}, {"axis", static_cast<int64_t>(along)}});
}

Operator standardize(const SymbolicType& x, const std::vector<int64_t>& axes, double epsilon) {
  const ReductionAxes loops = checked_axes("standardize", x, axes);
  const Tensor source = declare("x", x);
  const Expr count = cast(x.dtype, loops.count);
  const Tensor mean = compute("mean", loops.kept, loops.total("total", source(loops.at)) / count);
  const Expr deviation = source(loops.at) - mean(loops.kept);
  const Expr squares = loops.total("squares", deviation * deviation);
  const Tensor scale = compute("scale", loops.kept, 1 / sqrt(squares / count + epsilon));
  const std::vector<Axis> all = axes_for(x.shape);
  const Indices at = indices_of(all);
  const Tensor y = compute("y", all, (source(at) - read_broadcast(mean, at)) * read_broadcast(scale, at));
  return define("standardize", source, y, {{"axes", axes}, {"epsilon", epsilon}});
}

Operator rms_norm(const SymbolicType& x, const std::vector<int64_t>& axes, double epsilon) {
  const ReductionAxes loops = checked_axes("rms_norm", x, axes);
  const Tensor source = declare("x", x);
  const Expr squares = loops.total("squares", source(loops.at) * source(loops.at));
  const Tensor scale = compute("scale", loops.kept, 1 / sqrt(squares / cast(x.dtype, loops.count) + epsilon));
  const std::vector<Axis> all = axes_for(x.shape);
  return define("rms_norm", source, compute("y", all, source(all) * read_broadcast(scale, indices_of(all))),
                {{"axes", axes}, {"epsilon", epsilon}});
}

Operator softmax(const SymbolicType& x, const std::vector<int64_t>& axes) {
  const ReductionAxes loops = checked_axes("softmax", x, axes);
  const Tensor source = declare("x", x);
  const std::vector<Axis> all = axes_for(x.shape);
  const Indices at = indices_of(all);
  const Tensor peak = compute("peak", loops.kept, max_over(source(loops.at), loops.reduced));
  const Tensor weight = compute("weight", all, exp(source(at) - read_broadcast(peak, at)));
  const Tensor scale = compute("scale", loops.kept, 1 / loops.total("total", weight(loops.at)));
  return define("softmax", source, compute("y", all, weight(at) * read_broadcast(scale, at)),
                {{"axes", axes}});
}

Operator log_softmax(const SymbolicType& x, const std::vector<int64_t>& axes) {
  const ReductionAxes loops = checked_axes("log_softmax", x, axes);
  const Tensor source = declare("x", x);
  const std::vector<Axis> all = axes_for(x.shape);
  const Indices at = indices_of(all);
  const Tensor peak = compute("peak", loops.kept, max_over(source(loops.at), loops.reduced));
  // The peak's own 1 is kept apart, since it would swallow the rest of a confident prediction.
  const Expr below = source(loops.at) - peak(loops.kept);
  const Expr rest = loops.total("total", select(below == 0, 0, exp(below)));
  const Tensor peaks = compute("peaks", loops.kept, sum(cast(i32, below == 0), loops.reduced));
  const Tensor shift = compute("shift", loops.kept, log1p(rest + cast(x.dtype, peaks(loops.kept) - 1)));
  const Tensor y = compute("y", all, source(at) - read_broadcast(peak, at) - read_broadcast(shift, at));
  return define("log_softmax", source, y, {{"axes", axes}});
}

Operator local_response_norm(const SymbolicType& x, int64_t size, double alpha, double beta, double bias) {
  require_float("local_response_norm", x);
  if (x.rank() < 2 || size < 1) fail("local_response_norm cannot take {} channels of {}", size, to_string(x));
  const Tensor source = declare("x", x);
  const std::vector<Axis> axes = axes_for(x.shape);
  const Axis r("r", size);
  Indices at = indices_of(axes);
  at[1] = at[1] + r - (size - 1) / 2;
  const Tensor squares =
      compute("squares", axes, sum(select(at[1] >= 0 && at[1] < x.shape[1], source(at) * source(at), 0), r));
  const Expr scale = pow(bias + squares(axes) * (alpha / static_cast<double>(size)), -beta);
  return define("local_response_norm", source, compute("y", axes, source(axes) * scale),
                {{"size", size}, {"alpha", alpha}, {"beta", beta}, {"bias", bias}});
}

}  // namespace weft::ops
