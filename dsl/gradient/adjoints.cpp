// Adds up the parts of an adjoint, and finds where none of them counts.

#include "gradient/adjoints.h"

#include "weft/dsl/compute.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/stage_parts.h"

namespace weft::derive {

Flow Adjoint::at(const std::vector<Expr>& indices) const {
  ir::Substitution place;
  for (size_t axis = 0; axis < axes.size(); ++axis) place.emplace(axes[axis], indices[axis]);
  return {is_taken.defined() ? ir::substitute(is_taken, place) : Expr(),
          cast(adjoint_type(tensor.dtype()), ir::load(tensor, indices))};
}

const std::vector<Axis>& Adjoints::axes_of(const Tensor& tensor) {
  return axes_.try_emplace(tensor, axes_for(tensor.shape())).first->second;
}

void Adjoints::add_whole(const Tensor& tensor, const Tensor& part, bool has_branches) {
  const Expr value = cast(adjoint_type(part.dtype()), part(axes_of(tensor)));
  add(tensor, {has_branches ? value != 0 : Expr(), value});
}

std::optional<Adjoint> Adjoints::total(const Tensor& tensor) {
  const std::vector<Flow>& parts = parts_[tensor];
  if (parts.empty()) return std::nullopt;
  const std::vector<Axis>& axes = axes_of(tensor);
  Flow all = parts[0];
  for (const Flow& part : std::span(parts).subspan(1))
    all = {all.guard.defined() && part.guard.defined() ? all.guard || part.guard : Expr(),
           all.value + part.value};
  const SourceLocation& where = tensor.stage()->where;
  Adjoint sum = {all.value->tensor, axes, all.guard};
  const bool is_whole = all.value->op == Op::load && std::ranges::equal(all.value->args, axes, ir::same) &&
                        std::ranges::equal(all.value->tensor.shape(), tensor.shape(), ir::same);
  if (!is_whole) sum.tensor = compute(names.unused("d_" + tensor.name()), axes, all.value, where);
  if (all.guard.defined() && Facts().with_axes(axes).proves(all.guard)) sum.is_taken = Expr();
  // A test on data would otherwise grow with each stage that it passes.
  if (sum.is_taken.defined() && !is_pure_index(sum.is_taken))
    sum.is_taken = compute(names.unused(tensor.name() + "_is_taken"), axes, sum.is_taken, where)(axes);
  return sum;
}

}  // namespace weft::derive
