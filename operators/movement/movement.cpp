// Defines the operators that only rearrange elements, such as reshape, slice, concat and pad.

#include "weft/operators/movement.h"

#include <algorithm>
#include <array>

#include "weft/dsl/facts.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/elementwise.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

void require_one_each(const char* kind, const char* what, size_t count, const SymbolicType& x) {
  if (count != x.rank()) fail("{} of {} needs {} {}, but has {}", kind, to_string(x), x.rank(), what, count);
}

// Halves the range of parts at each level, so that many parts cost few comparisons.
Expr read_part(const TensorList& parts, const std::vector<Expr>& starts, size_t first, size_t last,
               size_t axis, Indices at) {
  if (last - first == 1) {
    at[axis] = at[axis] - starts[first];
    return parts[first](at);
  }
  const size_t middle = (first + last) / 2;
  return select(at[axis] < starts[middle], read_part(parts, starts, first, middle, axis, at),
                read_part(parts, starts, middle, last, axis, at));
}

std::optional<std::vector<int64_t>> constants_in(const std::vector<Expr>& exprs) {
  std::vector<int64_t> numbers;
  for (const Expr& expr : exprs) {
    if (expr->op != Op::constant) return std::nullopt;
    numbers.push_back(expr->integer);
  }
  return numbers;
}

Expr padded_index(const Expr& index, const Expr& extent, PadMode mode) {
  if (mode == PadMode::edge) return clamp(index, 0, extent - 1);
  if (mode == PadMode::wrap) return index % extent;
  const Expr period = max(2 * extent - 2, 1);
  return min(min(index % period, period - index % period), extent - 1);
}

}  // namespace

Operator reshape(const SymbolicType& x, const std::vector<Dim>& shape) {
  const std::optional<int64_t> from = volume(x.shape).as_integer();
  const std::optional<int64_t> to = volume(shape).as_integer();
  if (from && to && from != to) {
    fail("cannot reshape {} to {}: {} elements are not {}", to_string(x), to_string(shape), *from, *to);
  }
  const Tensor source = declare("x", x);
  const std::vector<Axis> axes = axes_for(shape);
  Expr flat = Dim(0);
  for (const Axis& axis : axes) flat = flat * axis.extent() + axis;
  Indices at(x.rank());
  for (size_t i = x.rank(); i-- > 0;) {
    at[i] = i == 0 ? flat : flat % x.shape[i];
    flat = flat / x.shape[i];
  }
  return define_with_sizes("reshape", source, compute("y", axes, source(at)), {shape.begin(), shape.end()});
}

Operator transpose(const SymbolicType& x, const std::vector<int64_t>& order) {
  require_one_each("a transpose", "axes", order.size(), x);
  const std::vector<size_t> positions = resolve_axes(order, x.rank());
  const Tensor source = declare("x", x);
  Axes axes;
  Indices at(x.rank());
  for (const size_t position : positions) {
    axes.emplace_back(fmt::format("i{}", axes.size()), x.shape[position]);
    at[position] = axes.back();
  }
  return define("transpose", source, compute("y", axes, source(at)),
                {{"order", std::vector<int64_t>(positions.begin(), positions.end())}});
}

Operator slice(const SymbolicType& x, const std::vector<Stride>& strides) {
  require_one_each("a slice", "strides", strides.size(), x);
  const Tensor source = declare("x", x);
  Axes axes;
  Indices at;
  std::vector<Expr> extents;
  for (const Stride& stride : strides) {
    axes.emplace_back(fmt::format("i{}", axes.size()), stride.count);
    at.push_back(axes.back() * stride.step + stride.start);
    extents.insert(extents.end(), {stride.start, stride.count});
  }
  return define_with_sizes("slice", source, compute("y", axes, source(at)), extents);
}

Operator concat(const std::vector<SymbolicType>& parts, int64_t axis) {
  if (parts.empty()) fail("concat needs at least one input");
  const size_t along = resolve_axis(axis, parts[0].rank());
  const std::vector<std::string> names = operand_names(parts.size());
  std::vector<Dim> shape = parts[0].shape;
  for (const SymbolicType& part : parts) {
    for (size_t i = 0; i < std::min(shape.size(), part.rank()); ++i) {
      if (!shape[i].as_integer() && part.shape[i].as_integer()) shape[i] = part.shape[i];
    }
  }
  TensorList inputs;
  TensorList filled;
  std::vector<Expr> starts;
  Expr end = Dim(0);
  for (const SymbolicType& part : parts) {
    bool fits = part.dtype == parts[0].dtype && part.rank() == shape.size();
    for (size_t i = 0; fits && i < shape.size(); ++i) {
      const std::optional<int64_t> extent = part.shape[i].as_integer();
      fits = i == along || !extent || shape[i].as_integer().value_or(*extent) == *extent;
    }
    if (!fits) fail("cannot join {} and {} along axis {}", to_string(parts[0]), to_string(part), along);
    shape[along] = part.shape[along];
    inputs.push_back(input(names[inputs.size()], part.dtype, shape));
    if (shape[along].as_integer() == 0) continue;
    filled.push_back(inputs.back());
    starts.push_back(end);
    end = Facts().simplify(end + shape[along]);
  }
  shape[along] = end;
  const std::vector<Axis> axes = axes_for(shape);
  const Expr value = filled.empty() ? constant(parts[0].dtype, 0)
                                    : read_part(filled, starts, 0, filled.size(), along, indices_of(axes));
  return define("concat", inputs, compute("y", axes, value), {{"axis", static_cast<int64_t>(along)}});
}

Operator pad(const SymbolicType& x, const std::vector<int64_t>& before, const std::vector<int64_t>& after,
             PadMode mode) {
  const auto amounts = [](const std::vector<int64_t>& numbers) {
    std::vector<Expr> all;
    all.reserve(numbers.size());
    for (const int64_t number : numbers) all.push_back(constant(i32, number));
    return all;
  };
  return pad_by(x, amounts(before), amounts(after), mode);
}

Operator pad_by(const SymbolicType& x, const std::vector<Expr>& before, const std::vector<Expr>& after,
                PadMode mode) {
  require_one_each("a pad", "amounts before", before.size(), x);
  require_one_each("a pad", "amounts after", after.size(), x);
  const Tensor source = declare("x", x);
  Axes axes;
  Indices at;
  Expr inside = true;
  const auto may_grow = [](const Expr& amount) { return amount.as_integer().value_or(1) > 0; };
  for (size_t i = 0; i < x.rank(); ++i) {
    const Expr extent = Facts().simplify(x.shape[i] + before[i] + after[i]);
    if (extent.as_integer().value_or(0) < 0)
      fail("the pads crop more than axis {} of {} has", i, to_string(x));
    axes.emplace_back(fmt::format("i{}", i), extent);
    const Expr index = axes.back() - before[i];
    const bool grows = may_grow(before[i]) || may_grow(after[i]);
    // As in PyTorch, a border wraps around what cropping leaves, but mirrors the whole axis.
    const bool crops_first = mode == PadMode::wrap;
    const Expr cropped = crops_first ? max(-before[i], 0) : Expr(0);
    const Expr kept = x.shape[i] - cropped + (crops_first ? min(after[i], 0) : Expr(0));
    at.push_back(grows && mode != PadMode::constant ? padded_index(index - cropped, kept, mode) + cropped
                                                    : index);
    if (may_grow(before[i])) inside = inside && index >= 0;
    if (may_grow(after[i])) inside = inside && index < x.shape[i];
  }
  TensorList inputs = source;
  Expr value = source(at);
  if (mode == PadMode::constant)
    value = select(inside, value, inputs.emplace_back(input("value", x.dtype, {}))());
  const Tensor y = compute("y", axes, value);
  const auto known_before = constants_in(before);
  const auto known_after = constants_in(after);
  if (!known_before || !known_after) {
    std::vector<Expr> amounts = before;
    amounts.insert(amounts.end(), after.begin(), after.end());
    return define_with_sizes("pad", inputs, y, amounts).with_kind("");
  }
  constexpr std::array mode_names = {"constant", "edge", "reflect", "wrap"};
  return define(
      "pad", inputs, y,
      {{"before", *known_before}, {"after", *known_after}, {"mode", mode_names[static_cast<size_t>(mode)]}});
}

Operator broadcast(const SymbolicType& x, const std::vector<Dim>& shape) {
  const std::vector<Dim> result = broadcast_shape({shape, x.shape});
  const Tensor source = declare_broadcast("x", x, result);
  const std::vector<Axis> axes = axes_for(result);
  return define_with_sizes("broadcast", source, compute("y", axes, read_broadcast(source, indices_of(axes))),
                           {result.begin(), result.end()});
}

Operator repeat(const SymbolicType& x, const Extents& repeats) {
  require_one_each("a repeat", "counts", repeats.size(), x);
  const Tensor source = declare("x", x);
  Axes axes;
  Indices at;
  for (size_t i = 0; i < x.rank(); ++i) {
    axes.emplace_back(fmt::format("i{}", i), volume({x.shape[i], repeats[i]}));
    at.push_back(repeats[i].as_integer() == 1 ? Expr(axes.back()) : axes.back() % x.shape[i]);
  }
  const Tensor y = compute("y", axes, source(at));
  const std::vector<Expr> counts(repeats.begin(), repeats.end());
  const auto known = constants_in(counts);
  return known ? define("repeat", source, y, {{"repeats", *known}})
               : define_with_sizes("repeat", source, y, counts).with_kind("");
}

Operator triangle(const SymbolicType& x, bool upper) {
  if (x.rank() < 2) fail("a triangle needs matrices, not {}", to_string(x));
  const Tensor source = declare("x", x);
  const Tensor k = input("k", i64, {});
  const std::vector<Axis> axes = axes_for(x.shape);
  const Expr diagonal = cast(i64, axes[x.rank() - 1] - axes[x.rank() - 2]);
  const Expr value = select(upper ? diagonal >= k() : diagonal <= k(), source(axes), constant(x.dtype, 0));
  return define("triangle", {source, k}, compute("y", axes, value), {{"upper", int64_t{upper}}});
}

Operator shape_of(const SymbolicType& x) {
  const Axis i("i0", x.rank());
  std::vector<Expr> extents;
  extents.reserve(x.rank());
  for (const Dim& extent : x.shape) extents.push_back(cast(i64, extent));
  return define("shape_of", declare("x", x),
                compute("y", i, extents.empty() ? constant(i64, 0) : pick(i, extents)));
}

Operator range(DType dtype, const Dim& count) {
  const Tensor start = input("start", dtype, {});
  const Tensor step = input("step", dtype, {});
  const Axis i("i0", count);
  return define_with_sizes("range", {start, step}, compute("y", i, start() + cast(dtype, i) * step()),
                           {count});
}

}  // namespace weft::ops
