#pragma once
// Follows an element back through the nodes that only move it.

#include "weft/graph/graph.h"

namespace weft {

/// Where in its first input `node` finds the element at `indices`, if it is a reshape, a transpose, a slice
/// or a broadcast. Sizes are the graph's.
std::optional<std::vector<Expr>> source_indices(const Node& node, const std::vector<Expr>& indices);

/// How many elements come before the one at `indices`.
Expr flat_position(const std::vector<Dim>& shape, const std::vector<Expr>& indices);

/// The float that `value` holds, if it is a single one that is known at load.
std::optional<double> constant_number(const Value& value);

/// `value` before any casts to half precision and back, which only lose digits.
Value unrounded(const Value& value);

/// A value times a constant.
struct Scaled {
  Value value;
  double factor = 1;
};

/// What `value` is a multiple of, if it multiplies or divides that by a finite number other than 0.
std::optional<Scaled> as_scaled(const Value& value);

}  // namespace weft
