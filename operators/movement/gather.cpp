// Defines the operators that read at indices which another tensor holds.

#include "weft/operators/gather.h"

#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

template <class T>
std::vector<T> part(const std::vector<T>& all, size_t begin, size_t end) {
  return {all.begin() + static_cast<ptrdiff_t>(begin), all.begin() + static_cast<ptrdiff_t>(end)};
}

template <class T>
std::vector<T> joined(std::initializer_list<std::vector<T>> parts) {
  std::vector<T> all;
  for (const std::vector<T>& each : parts) all.insert(all.end(), each.begin(), each.end());
  return all;
}

}  // namespace

Operator gather(const SymbolicType& x, const SymbolicType& indices, int64_t axis) {
  const size_t along = resolve_axis(axis, x.rank());
  const Tensor source = declare("x", x);
  const Tensor positions = declare_indices(indices);
  const std::vector<Axis> axes =
      axes_for(joined({part(x.shape, 0, along), indices.shape, part(x.shape, along + 1, x.rank())}));
  const Indices all = indices_of(axes);
  const size_t end = along + indices.rank();
  const Expr position = from_either_end(positions(part(all, along, end)), x.shape[along]);
  const Indices at = joined({part(all, 0, along), Indices{position}, part(all, end, all.size())});
  return define("gather", {source, positions}, compute("y", axes, source(at)),
                {{"axis", static_cast<int64_t>(along)}});
}

Operator gather_elements(const SymbolicType& x, const SymbolicType& indices, int64_t axis) {
  if (x.rank() != indices.rank()) {
    fail("gather_elements needs equal ranks, but has {} and indices {}", to_string(x), to_string(indices));
  }
  const size_t along = resolve_axis(axis, x.rank());
  const Tensor source = declare("x", x);
  const Tensor positions = declare_indices(indices);
  const std::vector<Axis> axes = axes_for(indices.shape);
  Indices at = indices_of(axes);
  at[along] = from_either_end(positions(axes), x.shape[along]);
  return define("gather_elements", {source, positions}, compute("y", axes, source(at)),
                {{"axis", static_cast<int64_t>(along)}});
}

Operator gather_nd(const SymbolicType& x, const SymbolicType& indices, int64_t batch_axes) {
  const auto shared = static_cast<size_t>(batch_axes);
  const int64_t depth = indices.rank() == 0 ? -1 : indices.shape.back().as_integer().value_or(-1);
  if (batch_axes < 0 || shared >= indices.rank() || depth < 0 || shared + depth > x.rank()) {
    fail("gather_nd cannot index {} with {} and {} batch axes", to_string(x), to_string(indices), batch_axes);
  }
  const Tensor source = declare("x", x);
  const Tensor positions = declare_indices(indices);
  const size_t outer = indices.rank() - 1;
  const std::vector<Axis> axes =
      axes_for(joined({part(indices.shape, 0, outer), part(x.shape, shared + depth, x.rank())}));
  const Indices all = indices_of(axes);
  Indices at = part(all, 0, shared);
  for (int k = 0; k < depth; ++k) {
    at.push_back(from_either_end(positions(joined({part(all, 0, outer), Indices{k}})), x.shape[shared + k]));
  }
  return define("gather_nd", {source, positions},
                compute("y", axes, source(joined({at, part(all, outer, all.size())}))),
                {{"batch_axes", batch_axes}});
}

}  // namespace weft::ops
