// Declares inputs, and turns the indexing of a tensor into a load.

#include "weft/dsl/tensor.h"

#include "language/conversion.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

const TensorSpec& spec_of(const Tensor& tensor, const SourceLocation& where = {}) {
  if (!tensor.defined()) fail_at(where, "a Tensor is used before it is given a value");
  return tensor.stage()->results[tensor.index()];
}

Expr as_index(const Tensor& tensor, size_t axis, const Expr& index, const SourceLocation& where) {
  if (!is_integer(require_defined(index, where).dtype())) {
    fail_at(where, "index {} of '{}' is {}, but must be an integer", axis, tensor.name(),
            to_string(index.dtype()));
  }
  if (const auto value = index.as_integer(); value && *value >= 0 && *value <= max_elements) {
    return ir::integer(*value);
  }
  if (index.dtype() == i32) return index;
  if (size_in_bytes(index.dtype()) < size_in_bytes(i32)) return cast(i32, index);
  if (index->op == Op::cast && index.dtype() == i64 && index->args[0].dtype() == i32) return index->args[0];
  // Narrowing first could wrap a wild index into range.
  return ir::checked_index(tensor, axis, index, where);
}

}  // namespace

const std::string& Tensor::name() const { return spec_of(*this).name; }

DType Tensor::dtype() const { return spec_of(*this).dtype; }

const std::vector<Dim>& Tensor::shape() const { return spec_of(*this).shape; }

const Dim& Tensor::dim(size_t axis, SourceLocation where) const {
  const TensorSpec& spec = spec_of(*this, where);
  if (axis >= spec.shape.size()) fail_at(where, "{} has no axis {}", to_string(spec), axis);
  return spec.shape[axis];
}

TensorType Tensor::type() const {
  TensorType result{.dtype = dtype()};
  for (const Dim& extent : shape()) {
    const auto value = extent.as_integer();
    if (!value) fail_at(stage_->where, "{} must have a constant shape here", to_string(spec_of(*this)));
    result.shape.push_back(*value);
  }
  return result;
}

Expr Tensor::operator()(const std::vector<Expr>& indices, SourceLocation where) const {
  const TensorSpec& spec = spec_of(*this, where);
  if (indices.size() != spec.shape.size()) {
    fail_at(where, "{} takes {} indices, not {}", to_string(spec), spec.shape.size(), indices.size());
  }
  std::vector<Expr> converted;
  converted.reserve(indices.size());
  for (const Expr& index : indices) converted.push_back(as_index(*this, converted.size(), index, where));
  return ir::load(*this, std::move(converted), where);
}

Expr Tensor::operator()(const std::vector<Axis>& indices, SourceLocation where) const {
  return (*this)(std::vector<Expr>(indices.begin(), indices.end()), where);
}

Tensor input(std::string name, DType dtype, std::vector<Dim> shape, SourceLocation where) {
  const TensorSpec spec{name, dtype, std::move(shape)};
  return Tensor(
      std::make_shared<const Stage>(Stage{.name = std::move(name), .results = {spec}, .where = where}));
}

Tensor input(std::string name, const TensorType& type, SourceLocation where) {
  return input(std::move(name), type.dtype, to_dims(type.shape), where);
}

std::vector<Dim> to_dims(const Shape& shape) {
  std::vector<Dim> dims;
  dims.reserve(shape.size());
  for (const int64_t extent : shape) dims.emplace_back(extent, SourceLocation());
  return dims;
}

std::vector<Axis> axes_for(const std::vector<Dim>& shape, const std::string& prefix) {
  std::vector<Axis> axes;
  axes.reserve(shape.size());
  for (const Dim& extent : shape) axes.emplace_back(prefix + std::to_string(axes.size()), extent);
  return axes;
}

}  // namespace weft
