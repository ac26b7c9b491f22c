// Gathers the families into one table, and defines the helpers that they share.

#include "converters/converters.h"

#include <algorithm>

#include <cmath>
#include "reader/element_types.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/ir.h"
#include "weft/dsl/printer.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/gather.h"
#include "weft/operators/movement.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {

const OnnxConverters& OnnxConverters::builtin() {
  static const OnnxConverters converters = [] {
    using namespace onnx_import;
    OnnxConverters all;
    for (const auto family : {elementwise_family,   shape_family,
                              indexing_family,      reduction_family,
                              normalization_family, window_family,
                              product_family,       resize_family,
                              control_family,       sequence_family,
                              selection_family,     quantized_family,
                              recurrent_family,     linear_attention_family,
                              fourier_family,       random_family,
                              sampling_family,      label_family,
                              attention_family,     composite_family}) {
      // The first to claim an operator keeps it, so a function body serves only where there is no kernel.
      for (const auto& [op_type, converter] : family()) all.table_.try_emplace({"", op_type}, converter);
    }
    for (const auto family : {microsoft_attention_family, microsoft_block_family, microsoft_fused_family,
                              microsoft_recurrent_family}) {
      for (const auto& [op_type, converter] : family())
        all.table_.try_emplace({microsoft_domain, op_type}, converter);
    }
    for (const auto& [op_type, converter] : preview_family())
      all.table_.try_emplace({"ai.onnx.preview", op_type}, converter);
    return all;
  }();
  return converters;
}

OnnxConverters OnnxConverters::with(const std::string& domain, const std::string& op_type,
                                    OnnxConverter converter) const {
  OnnxConverters result = *this;
  result.table_[{domain == "ai.onnx" ? "" : domain, op_type}] = std::move(converter);
  return result;
}

OnnxConverters OnnxConverters::with(const Operator& op) const {
  return with(onnx_domain_of(op.name()), op.name(),
              [op](const OnnxCall& call) { return call.apply_to_inputs(op); });
}

namespace onnx_import {
namespace {

template <class T>
T only(const std::vector<T>& values, size_t input) {
  if (values.size() != 1) fail("input {} must have one element, but has {}", input, values.size());
  return values[0];
}

}  // namespace

Dim as_extent(const Expr& size) { return named(Dim(spelled_out(size), SourceLocation())); }

Expr in_terms_of(const Value& x, const Expr& size) {
  const auto own =
      std::ranges::find_if(x.extents(), [&](const Dim& extent) { return ir::same(extent, size); });
  return own == x.extents().end() ? size : named(*own);
}

Value map(Call c, const std::string& function, const std::vector<Value>& inputs,
          const Attributes& attributes) {
  for (const Value& input : inputs) {
    if (input.dtype() != inputs.back().dtype() && function != "where" && function != "power") {
      fail("its inputs must have one type, unlike {} and {}", type_text(input), type_text(inputs.back()));
    }
  }
  const std::vector<Value> operands = stretched(c, inputs);
  return c.apply(ops::elementwise(function, types_of(operands), attributes), operands);
}

Value convert(Call c, const Value& x, DType dtype) {
  return x.dtype() == dtype ? x : c.apply(ops::cast(x.type(), dtype), {x})[0];
}

Value reshape(Call c, const Value& x, const std::vector<Dim>& shape) {
  std::vector<Dim> extents = shape;
  for (Dim& extent : extents) extent = as_extent(extent);
  return same_extents(x.type().shape, extents) ? x : c.apply(ops::reshape(x.type(), extents), {x})[0];
}

Value transpose(Call c, const Value& x, const std::vector<int64_t>& order) {
  return c.apply(ops::transpose(x.type(), order), {x});
}

Value concat(Call c, const std::vector<Value>& parts, int64_t axis) {
  // A cache of half precision stays so as it grows.
  if (const Value cache = parts.empty() ? Value() : half_source(parts[0]);
      cache.defined() && cache.node()->kind == NodeKind::input &&
      std::ranges::all_of(parts, [](const Value& part) { return part.dtype() == f32; })) {
    std::vector<Value> halves = parts;
    for (Value& part : halves) part = converted(part, cache.dtype(), c.name());
    return convert(c, concat(c, halves, axis), f32);
  }
  // Parts with a dynamic dimension, such as a detector's list for each class, are joined in pairs. One small
  // kernel then serves every join, where one with a size for each part would be slow to compile.
  if (parts.size() > 2 && is_from_data(parts[0].extents()[resolve_axis(axis, parts[0].rank())])) {
    const auto middle = parts.begin() + std::ssize(parts) / 2;
    const auto joined = [&](const std::vector<Value>& half) {
      return half.size() == 1 ? half[0] : concat(c, half, axis);
    };
    return concat(c, {joined({parts.begin(), middle}), joined({middle, parts.end()})}, axis);
  }
  // A kernel's time to compile grows with the square of its inputs, so many are joined in groups first.
  constexpr ptrdiff_t group_size = 32;
  if (std::ssize(parts) > 2 * group_size) {
    std::vector<Value> groups;
    for (ptrdiff_t first = 0; first < std::ssize(parts); first += group_size) {
      const ptrdiff_t last = std::min(first + group_size, std::ssize(parts));
      groups.push_back(concat(c, {parts.begin() + first, parts.begin() + last}, axis));
    }
    return concat(c, groups, axis);
  }
  return c.apply(ops::concat(types_of(parts), axis), parts);
}

Value slice_axis(Call c, const Value& x, size_t axis, const Expr& start, const Dim& count) {
  std::vector<ops::Stride> strides;
  for (const Dim& extent : x.type().shape) strides.push_back({0, extent});
  strides.at(axis) = {in_terms_of(x, start), in_terms_of(x, count)};
  return c.apply(ops::slice(x.type(), strides), {x});
}

Value squeeze(Call c, const Value& x, const std::vector<size_t>& axes) {
  std::vector<Dim> shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!contains(axes, axis)) {
      shape.push_back(x.type().shape[axis]);
    } else if (x.extents()[axis].as_integer().value_or(1) != 1) {
      fail("axis {} of {} does not have one element", axis, type_text(x));
    }
  }
  return reshape(c, x, shape);
}

Value unsqueeze(Call c, const Value& x, const std::vector<int64_t>& axes) {
  std::vector<size_t> places = resolve_axes(axes, x.rank() + axes.size());
  std::ranges::sort(places);
  std::vector<Dim> shape = x.type().shape;
  for (const size_t place : places) shape.insert(shape.begin() + static_cast<ptrdiff_t>(place), Dim(1));
  return reshape(c, x, shape);
}

Value filled_with(Call c, const Expr& size, const Dim& count, DType dtype) {
  const Dim value = as_extent(size), extent = as_extent(count);
  return c.apply(ops::define_with_sizes("filled", {}, compute("y", Axis("i", extent), cast(dtype, value)),
                                        {value, extent}),
                 {});
}

Value counting_from(Call c, const Value& starts, const Dim& count) {
  const Tensor first = ops::declare("starts", starts.type());
  const Axis b("b", first.dim(0)), i("i", as_extent(count));
  return c.apply(
      ops::define_with_sizes("counting", first, compute("y", {b, i}, cast(i64, first(b)) + i), {i.extent()}),
      {starts});
}

Value swap_last_axes(Call c, const Value& x) {
  std::vector<int64_t> order = counting(0, x.rank());
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return transpose(c, x, order);
}

Value moved_axis(Call c, const Value& x, size_t from, size_t to) {
  std::vector<int64_t> order = counting(0, x.rank());
  order.erase(order.begin() + static_cast<ptrdiff_t>(from));
  order.insert(order.begin() + static_cast<ptrdiff_t>(to), static_cast<int64_t>(from));
  return from == to ? x : transpose(c, x, order);
}

Value reversed(Call c, const Value& x, size_t axis) {
  std::vector<ops::Stride> strides;
  for (const Dim& extent : x.type().shape) strides.push_back({0, extent});
  strides.at(axis) = {strides[axis].count - 1, strides[axis].count, -1};
  return c.apply(ops::slice(x.type(), strides), {x});
}

Value scaled(Call c, const Value& x, double factor) {
  if (!is_float(x.dtype()) && factor != std::trunc(factor)) fail("integers cannot be scaled by {}", factor);
  return factor == 1 ? x : map(c, "multiply", {x, number(x.dtype(), factor)});
}

Value plus_input(Call c, const Value& x, size_t input) {
  return c.has_input(input) ? map(c, "add", {x, c.input(input)}) : x;
}

Value gather(Call c, const Value& x, const Value& indices, int64_t axis) {
  return c.apply(ops::gather(x.type(), indices.type(), axis), {x, indices});
}

Value number(DType dtype, double value) {
  const Expr exact = constant(dtype, value);
  return visit_dtype(dtype, [&]<class T>(T) {
    return Value::constant(
        Buffer::of<T>({}, {is_float(dtype) ? static_cast<T>(exact->real) : static_cast<T>(exact->integer)}));
  });
}

Value scalar(Call c, const Value& x) { return reshape(c, x, {}); }

std::vector<int64_t> integers(Call c, size_t input, const std::string& attribute) {
  return c.has_input(input) ? c.integers(input) : c.attributes().integers(attribute);
}

std::vector<Expr> bounds(Call c, size_t input, const char* attribute) {
  if (!c.attributes().has(attribute)) return c.sizes(input);
  std::vector<Expr> values;
  for (const int64_t value : c.attributes().integers(attribute))
    values.push_back(ir::integer(std::clamp(value, -max_elements, max_elements)));
  return values;
}

int64_t one_integer(Call c, size_t input) { return only(c.integers(input), input); }

Dim one_extent(Call c, size_t input) { return only(c.extents(input), input); }

double one_real(Call c, size_t input) { return only(c.reals(input), input); }

int64_t required_integer(Call c, const std::string& attribute) {
  if (!c.attributes().has(attribute)) fail("it lacks the attribute '{}'", attribute);
  return c.attributes().integer(attribute, 0);
}

bool flag(Call c, const std::string& attribute, bool if_absent) {
  return c.attributes().integer(attribute, if_absent ? 1 : 0) != 0;
}

std::vector<int64_t> counting(size_t first, size_t end) {
  std::vector<int64_t> numbers;
  for (size_t i = first; i < end; ++i) numbers.push_back(static_cast<int64_t>(i));
  return numbers;
}

}  // namespace onnx_import
}  // namespace weft
