#pragma once
// Helpers that the library's operator definitions share.

#include "weft/dsl/compute.h"
#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

using Indices = std::vector<Expr>;

inline Indices indices_of(const std::vector<Axis>& axes) { return {axes.begin(), axes.end()}; }

inline Tensor declare(std::string name, const SymbolicType& type) {
  return input(std::move(name), type.dtype, type.shape);
}

/// An input of `type` that is to be broadcast to `shape`, whose extents it takes where it has no 1.
Tensor declare_broadcast(std::string name, const SymbolicType& type, const std::vector<Dim>& shape);

/// The element of `tensor` that broadcasts to `at`.
Expr read_broadcast(const Tensor& tensor, const Indices& at);

/// The input "indices". Refuses a type that is not an integer.
Tensor declare_indices(const SymbolicType& indices);

/// `index`, counted from the end of `extent` if it is negative.
Expr from_either_end(const Expr& index, const Dim& extent);

/// The names that `map` gives to `count` inputs.
std::vector<std::string> operand_names(size_t count);

/// An operator whose name is its kind.
Operator define(const std::string& kind, TensorList inputs, TensorList outputs, Attributes attributes = {});

/// Also adds, for each named size in `extents` that no input has, an empty input of shape (size, 0) that
/// binds it. Its name is "size" and its position among the inputs.
Operator define_with_sizes(const std::string& kind, TensorList inputs, TensorList outputs,
                           const std::vector<Expr>& extents, Attributes attributes = {});

/// The loops of a stage that reduces some axes of a tensor and leaves a 1 in their place.
struct ReductionAxes {
  ReductionAxes(const std::vector<Dim>& shape, const std::vector<size_t>& reduced_axes);

  /// Whether this may be a sum of so many f32 terms that it needs f64. In f32 its error would grow past 1e-4.
  [[nodiscard]] bool is_long_sum_of(DType type) const;
  /// The sum of `term` as the stage `name`, read at `kept`.
  [[nodiscard]] Expr total(const std::string& name, const Expr& term) const;

  Axes kept;      ///< One for each axis of the tensor.
  Axes reduced;   ///< One for each axis that is reduced.
  Indices at;     ///< The element that a step reads.
  Dim count = 1;  ///< How many elements go into each result.
};

/// The leading axes of a product as one, for a `result` whose last axis has the columns.
struct FlatRows {
  explicit FlatRows(const Extents& result);
  /// Where element `k` of `row` is in a tensor that has the result's leading axes.
  [[nodiscard]] Indices element(const Expr& k) const;

  Axes axes;  ///< Of the result.
  Axis row;
  Expr row_at_axes = 0;
  Indices leading;  ///< The leading indices of `row`.
};

void require_float(const std::string& kind, const SymbolicType& type);

}  // namespace weft::ops
