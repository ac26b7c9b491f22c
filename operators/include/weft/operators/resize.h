#pragma once
// Resizing, one axis at a time: a table says which elements each new one is mixed from.

#include <array>

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Kind "resample": element `i` along `axis` of "y" is the sum over `t` of `weights(i, t)` times element
/// `positions(i, t)` of "x". Positions are i32 and are clamped into the axis. With one tap the operator only
/// picks, takes any type and has no "weights".
Operator resample(const SymbolicType& x, int64_t axis, const Dim& extent, int64_t taps);

struct Interpolation {
  enum class Filter : uint8_t { linear, cubic };

  Filter filter = Filter::linear;
  double cubic_a = -0.75;
  /// Above 1, widens the filter by this much, which stops aliasing when shrinking.
  double stretch = 1;
  /// Whether taps beyond the ends weigh nothing. If not, they repeat the edge.
  bool exclude_outside = false;
};

/// The inputs "positions" and "weights" of `resample`, as stages. They interpolate an axis of `extent`
/// elements at `coordinates`, which is a vector of f64.
std::array<Tensor, 2> interpolation_table(const Tensor& coordinates, const Dim& extent, DType dtype,
                                          const Interpolation& interpolation);

}  // namespace weft::ops
