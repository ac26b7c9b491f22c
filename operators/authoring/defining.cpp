// Helpers for defining operators: broadcasting, negative indices, named sizes and reduction axes.

#include "weft/operators/authoring/defining.h"

#include <algorithm>

#include "weft/dsl/facts.h"
#include "weft/dsl/ir.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft::ops {

Tensor declare_broadcast(std::string name, const SymbolicType& type, const std::vector<Dim>& shape) {
  std::vector<Dim> own = type.shape;
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i].as_integer() != 1) own[i] = shape[shape.size() - own.size() + i];
  }
  return input(std::move(name), type.dtype, std::move(own));
}

Expr read_broadcast(const Tensor& tensor, const Indices& at) {
  Indices own;
  for (size_t i = 0; i < tensor.rank(); ++i) {
    own.push_back(tensor.dim(i).as_integer() == 1 ? Expr(0) : at[at.size() - tensor.rank() + i]);
  }
  return tensor(own);
}

Tensor declare_indices(const SymbolicType& indices) {
  if (!is_integer(indices.dtype)) fail("indices must be integers, not {}", to_string(indices));
  return declare("indices", indices);
}

// An index that is too negative stays as it is, so that the failure shows what the user gave.
Expr from_either_end(const Expr& index, const Dim& extent) {
  if (is_unsigned_integer(index.dtype())) return index;
  const Expr wide = index.dtype() == i32 ? index : cast(i64, index);
  const Expr size = cast(wide.dtype(), extent);
  return select(wide < 0 && wide >= -size, wide + size, wide);
}

Operator define(const std::string& kind, TensorList inputs, TensorList outputs, Attributes attributes) {
  return Operator(kind, std::move(inputs), std::move(outputs)).with_kind(kind, std::move(attributes));
}

Operator define_with_sizes(const std::string& kind, TensorList inputs, TensorList outputs,
                           const std::vector<Expr>& extents, Attributes attributes) {
  const std::vector<Dim> bound = sizes_bound_by(extents_of(inputs));
  for (const Dim& size : sizes_in(extents)) {
    if (std::ranges::none_of(bound, [&](const Dim& each) { return ir::same(each, size); }))
      inputs.push_back(input(fmt::format("size{}", inputs.size()), boolean, {size, Dim(0)}));
  }
  return define(kind, std::move(inputs), std::move(outputs), std::move(attributes));
}

ReductionAxes::ReductionAxes(const std::vector<Dim>& shape, const std::vector<size_t>& reduced_axes) {
  std::vector<Dim> extents;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool is_reduced = contains(reduced_axes, i);
    kept.emplace_back(fmt::format("i{}", i), is_reduced ? Dim(1) : shape[i]);
    if (is_reduced) {
      reduced.emplace_back(fmt::format("r{}", i), shape[i]);
      extents.push_back(shape[i]);
    }
    at.push_back(is_reduced ? reduced.back() : kept.back());
  }
  count = volume(extents);
}

bool ReductionAxes::is_long_sum_of(DType type) const {
  constexpr int64_t most_terms = 4096;
  return type == f32 && Facts().range(count).high > most_terms;
}

Expr ReductionAxes::total(const std::string& name, const Expr& term) const {
  if (reduced.empty()) return term;
  const DType wide = is_long_sum_of(term.dtype()) ? f64 : term.dtype();
  return weft::cast(term.dtype(), compute(name, kept, sum(weft::cast(wide, term), reduced))(kept));
}

FlatRows::FlatRows(const Extents& result)
    : axes(axes_for(result)),
      row("row", volume({result.begin(), result.end() - 1})),
      leading(result.size() - 1) {
  Expr rest = row;
  Dim step = 1;
  for (size_t i = leading.size(); i-- > 0;) {
    leading[i] = i == 0 ? rest : rest % result[i];
    rest = rest / result[i];
    row_at_axes = row_at_axes + axes[i] * step;
    step = volume({step, result[i]});
  }
}

Indices FlatRows::element(const Expr& k) const {
  Indices indices = leading;
  indices.push_back(k);
  return indices;
}

void require_float(const std::string& kind, const SymbolicType& type) {
  if (!is_float(type.dtype)) fail("{} takes floats, not {}", kind, to_string(type));
}

}  // namespace weft::ops
