#pragma once
// Tensor types whose extents may be named sizes, with helpers for axes and broadcasting.

#include "weft/dsl/tensor.h"

namespace weft {

/// An element type and a shape whose extents may be named sizes.
struct SymbolicType {
  SymbolicType(DType element, std::vector<Dim> extents) : dtype(element), shape(std::move(extents)) {}
  SymbolicType(const TensorType& type) : SymbolicType(type.dtype, to_dims(type.shape)) {}

  [[nodiscard]] size_t rank() const { return shape.size(); }
  [[nodiscard]] bool is_fixed() const;
  /// Refuses a shape that has a named size.
  [[nodiscard]] TensorType fixed() const;

  DType dtype;
  std::vector<Dim> shape;
};

std::string to_string(const std::vector<Dim>& shape);  ///< "[n, 3]"
std::string to_string(const SymbolicType& type);       ///< "f32[n, 3]"

/// The product of the extents.
Dim volume(const std::vector<Dim>& shape);

/// `axis` as a position below `rank`. A negative one counts from the end.
size_t resolve_axis(int64_t axis, size_t rank);
/// Also refuses an axis that is given twice.
std::vector<size_t> resolve_axes(const std::vector<int64_t>& axes, size_t rank);

/// The shape that NumPy's rules give. A named size is taken to equal any extent but 1 that it meets.
std::vector<Dim> broadcast_shape(const std::vector<std::vector<Dim>>& shapes);

}  // namespace weft
