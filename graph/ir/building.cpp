// Adds elementwise nodes, reshapes and transposes, and merges those that follow each other.

#include "weft/graph/building.h"

#include <algorithm>

#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/movement.h"

namespace weft {

std::vector<SymbolicType> types_of(const std::vector<Value>& values) {
  std::vector<SymbolicType> types;
  types.reserve(values.size());
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

Value mapped(const std::string& function, const std::vector<Value>& inputs, const std::string& name) {
  return call(ops::elementwise(function, types_of(inputs)), inputs, name, SourceLocation());
}

Value converted(const Value& x, DType type, const std::string& name) {
  if (x.dtype() == type) return x;
  const Value half = half_source(x);
  return half.defined() && half.dtype() == type
             ? half
             : call(ops::cast(x.type(), type), {x}, name, SourceLocation())[0];
}

Value sliced(const Value& x, size_t axis, int64_t start, int64_t count, const std::string& name) {
  std::vector<ops::Stride> strides;
  for (const Dim& extent : x.type().shape) strides.push_back({0, extent});
  strides.at(axis) = {Dim(start), count};
  return call(ops::slice(x.type(), strides), {x}, name, SourceLocation());
}

Value reshaped(const Value& x, const Extents& shape, const std::string& name) {
  if (same_extents(x.extents(), shape)) return x;
  const Node& node = *x.node();
  if (is_alias(node) && node.op && has_sizes_of(node.inputs[0], shape))
    return reshaped(node.inputs[0], shape, name);
  std::vector<Dim> local = shape;
  for (Dim& extent : local) extent = named(extent);
  return call_with_sizes(ops::reshape(x.type(), local), {x}, name);
}

Value transposed(const Value& x, const std::vector<int64_t>& order, const std::string& name) {
  if (std::ranges::is_sorted(order)) return x;
  if (!x.node()->is("transpose")) return call(ops::transpose(x.type(), order), {x}, name);
  const std::vector<int64_t> first = order_of(*x.node());
  std::vector<int64_t> both = order;
  for (int64_t& axis : both) axis = first[axis];
  return transposed(x.node()->inputs[0], both, name);
}

std::vector<int64_t> order_of(const Node& transpose) { return transpose.op->attributes().integers("order"); }

std::vector<int64_t> inverse(const std::vector<int64_t>& order) {
  std::vector<int64_t> result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[order[i]] = static_cast<int64_t>(i);
  return result;
}

Value along_axis(const Value& values, size_t axis, size_t rank, const std::string& name) {
  std::vector<Dim> shape(rank - axis, Dim(1));
  shape[0] = volume(values.extents());
  return reshaped(values, shape, name);
}

}  // namespace weft
