#pragma once
// Tensor types whose extents may be named sizes, with helpers for axes and broadcasting.

#include "weft/dsl/sizes.h"

namespace weft {

/// A shape, given as numbers or as extents that may have named sizes.
struct Extents : std::vector<Dim> {
  Extents() = default;
  Extents(std::initializer_list<Dim> extents) : std::vector<Dim>(extents) {}
  Extents(std::vector<Dim> extents) : std::vector<Dim>(std::move(extents)) {}
  Extents(const Shape& shape) : Extents(to_dims(shape)) {}
  template <std::input_iterator Iterator>
  Extents(Iterator first, Iterator last) : std::vector<Dim>(first, last) {}
};

/// An element type and a shape whose extents may be named sizes.
struct SymbolicType {
  SymbolicType(DType element, Extents extents) : dtype(element), shape(std::move(extents)) {}
  SymbolicType() = default;
  SymbolicType(const TensorType& type) : SymbolicType(type.dtype, type.shape) {}
  static SymbolicType of(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

  [[nodiscard]] size_t rank() const { return shape.size(); }
  [[nodiscard]] bool is_fixed() const;
  /// Refuses a shape that has a named size.
  [[nodiscard]] TensorType fixed() const;

  DType dtype = f32;
  std::vector<Dim> shape;
};

std::string to_string(const std::vector<Dim>& shape);  ///< "[n, 3]"
std::string to_string(const SymbolicType& type);       ///< "f32[n, 3]"

/// Refuses an extent that has a named size.
int64_t constant_extent(const Dim& extent);

/// The product of the extents.
Dim volume(const std::vector<Dim>& shape);

/// `whole / part`, if `whole` is written as a multiple of `part`.
std::optional<Dim> exact_quotient(const Dim& whole, const Dim& part);

bool same_extents(const std::vector<Dim>& a, const std::vector<Dim>& b);

/// `axis` as a position below `rank`. A negative one counts from the end.
size_t resolve_axis(int64_t axis, size_t rank);
/// Also refuses an axis that is given twice.
std::vector<size_t> resolve_axes(const std::vector<int64_t>& axes, size_t rank);

/// The shape that NumPy's rules give. A named size is taken to equal any extent but 1 that it meets.
std::vector<Dim> broadcast_shape(const std::vector<std::vector<Dim>>& shapes);

}  // namespace weft
