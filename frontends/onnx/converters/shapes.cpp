// Converts constants, ranges, and the operators that read or change a shape.

#include <algorithm>
#include <cmath>

#include "converters/converters.h"
#include "import/forms.h"
#include "import/importer.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/script.h"
#include "weft/graph/sizes.h"
#include "weft/operators/movement.h"
#include "weft/operators/reduce.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

Values constant_node(Call c) {
  const Attributes& given = c.attributes();
  const auto shape = [&](const char* single, size_t count) {
    return given.has(single) ? Shape() : Shape{static_cast<int64_t>(count)};
  };
  for (const char* name : {"value", "sparse_value"}) {
    const std::map<std::string, Buffer>& tensors = c.node().attributes.tensors;
    if (tensors.contains(name)) return Value::constant(tensors.at(name), c.name());
  }
  if (given.has("value_int") || given.has("value_ints")) {
    const std::vector<int64_t> values = given.integers("value_int", given.integers("value_ints"));
    return Value::constant(Buffer::of(shape("value_int", values.size()), values), c.name());
  }
  if (!given.has("value_float") && !given.has("value_floats"))
    fail("only constants of numbers are supported");
  const std::vector<double> values = given.reals("value_float", given.reals("value_floats"));
  return Value::constant(
      Buffer::of(shape("value_float", values.size()), std::vector<float>(values.begin(), values.end())),
      c.name());
}

Values constant_of_shape(Call c) {
  const auto& tensors = c.node().attributes.tensors;
  const Value value =
      tensors.contains("value") ? scalar(c, Value::constant(tensors.at("value"))) : number(f32, 0);
  return broadcast(c, value, c.extents(0));
}

Value shape_of(Call c, const Value& x) {
  if (!x.type().is_fixed()) return c.apply(ops::shape_of(x.type()), {x});
  return Value::constant(Buffer::of({static_cast<int64_t>(x.rank())}, x.bound().shape), c.name());
}

Values shape_node(Call c) {
  const auto rank = static_cast<int64_t>(c.input(0).rank());
  const auto place = [&](const char* name, int64_t if_absent) {
    const int64_t given = c.attributes().integer(name, if_absent);
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const int64_t count = std::max<int64_t>(place("end", rank) - place("start", 0), 0);
  const Value all = shape_of(c, c.input(0));
  return count == rank ? all : slice_axis(c, all, 0, place("start", 0), count);
}

Values size_node(Call c) {
  const Value all = shape_of(c, c.input(0));
  return scalar(c, c.apply(ops::reduce_product(all.type(), {0}), {all}));
}

// A size of Reshape that may be 0, which then stands for the input's extent.
Expr with_zero_as_copy(Call c, const std::vector<Expr>& sizes, size_t axis) {
  const std::vector<Dim>& x = c.input(0).extents();
  const Expr& size = sizes[axis];
  if (flag(c, "allowzero") || axis >= x.size() || ir::same(size, x[axis])) return size;
  if (size.as_integer()) return size.as_integer() == 0 ? Expr(x[axis]) : size;
  const Facts if_zero = Facts().assuming(size <= 0 && size >= 0);
  if (Facts().proves(size > 0) || if_zero.proves(x[axis] <= 0)) return size;
  // With an empty input, a copy could be right only if another size made up for it.
  const auto is_other = [&](const Expr& each) {
    return &each != &size && (is_from_data(each) || each.as_integer().value_or(1) <= 0);
  };
  if (is_from_data(size) && (std::ranges::any_of(sizes, is_other) || !if_zero.proves(volume(x) <= 0)))
    return select(size == 0, x[axis], size);
  c.require(size != 0 || x[axis] == 0,
            fmt::format("the size {} is 0, which would stand for an extent of its input", to_string(size)));
  return size;
}

// The shape, where each size that may be -1 is then what the others leave.
std::vector<Dim> with_rest_from_data(Call c, const std::vector<Expr>& sizes, bool has_rest) {
  const std::vector<Dim>& x = c.input(0).extents();
  const auto may_be_rest = [&](const Expr& size) {
    return !has_rest && is_from_data(size) && !Facts().proves(size >= 0) &&
           std::ranges::none_of(x, [&](const Dim& extent) { return ir::same(extent, size); });
  };
  Expr others = Dim(1);
  for (const Expr& size : sizes) others = others * (may_be_rest(size) ? max(size, -size) : size);
  std::vector<Dim> shape;
  for (const Expr& size : sizes) {
    const Expr extent = may_be_rest(size) ? select(size == -1, volume(x) / others, size) : size;
    shape.push_back(extent->op == Op::select ? settled(c, extent) : Dim(extent, SourceLocation()));
  }
  return shape;
}

Values reshape_node(Call c) {
  const SymbolicType x(c.input(0).dtype(), c.input(0).extents());
  const std::vector<Expr> given = bounds(c, 1, "shape");
  std::vector<Expr> sizes;
  std::optional<size_t> open;
  for (size_t axis = 0; axis < given.size(); ++axis) {
    if (given[axis].as_integer() == -1 && !open) open = axis;
    sizes.push_back(open == axis ? Expr(Dim(1)) : with_zero_as_copy(c, given, axis));
  }
  std::vector<Dim> shape = with_rest_from_data(c, sizes, open.has_value());
  if (open) {
    // Sizes on both sides cancel first, since a dynamic dimension may be 0.
    std::vector<Dim> above = x.shape;
    std::vector<Dim> below;
    for (const Dim& extent : shape) {
      const auto twin =
          std::ranges::find_if(above, [&](const Dim& other) { return ir::same(extent, other); });
      if (twin == above.end()) {
        below.push_back(extent);
      } else {
        above.erase(twin);
      }
    }
    Dim rest = volume(above);
    for (const Dim& part : below) rest = exact_quotient(rest, part).value_or(Facts().simplify(rest / part));
    shape[*open] = rest;
  }
  return reshape(c, c.input(0), shape);
}

Values flatten(Call c) {
  const std::vector<Dim> shape = c.input(0).type().shape;
  const int64_t axis = c.attributes().integer("axis", 1);
  const auto cut = axis == std::ssize(shape)
                       ? shape.end()
                       : shape.begin() + static_cast<ptrdiff_t>(resolve_axis(axis, shape.size()));
  return reshape(c, c.input(0), {volume({shape.begin(), cut}), volume({cut, shape.end()})});
}

// Drops each axis before `end` that has one element.
Value squeezed_before(Call c, const Value& x, size_t end) {
  if (end == 0) return x;
  const Dim& extent = x.extents()[end - 1];
  const auto with = [&] { return squeezed_before(c, x, end - 1); };
  const auto without = [&] { return squeezed_before(c, squeeze(c, x, {end - 1}), end - 1); };
  if (!is_from_data(extent))
    return extent.as_integer() == 1 || (!extent.as_integer() && c.holds(extent == 1)) ? without() : with();
  count_nodes(c.scope().import(), x.rank());
  const Value is_single = map(c, "equal", {filled_with(c, extent, 1, i32), number(i32, 1)});
  return choose(c, is_single, without, with, true);
}

Values squeeze_node(Call c) {
  const Value& x = c.input(0);
  const std::vector<size_t> axes = resolve_axes(integers(c, 1, "axes"), x.rank());
  return axes.empty() ? squeezed_before(c, x, x.rank()) : squeeze(c, x, axes);
}

Values transpose_node(Call c) {
  std::vector<int64_t> backward = counting(0, c.input(0).rank());
  std::ranges::reverse(backward);
  return transpose(c, c.input(0), c.attributes().integers("perm", backward));
}

// An image's extents and the block size.
std::array<Dim, 5> blocked_image(Call c) {
  const std::vector<Dim> shape = c.input(0).type().shape;
  const int64_t block = required_integer(c, "blocksize");
  if (shape.size() != 4 || block < 1) fail("cannot cut {} into blocks of {}", type_text(c.input(0)), block);
  return {shape[0], shape[1], shape[2], shape[3], block};
}

Values depth_to_space(Call c) {
  const auto [n, depth, h, w, b] = blocked_image(c);
  const Dim channels = depth / volume({b, b});
  const Value moved =
      c.attributes().choice("mode", {"DCR", "CRD"}) == 0
          ? transpose(c, reshape(c, c.input(0), {n, b, b, channels, h, w}), {0, 3, 4, 1, 5, 2})
          : transpose(c, reshape(c, c.input(0), {n, channels, b, b, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(c, moved, {n, channels, volume({h, b}), volume({w, b})});
}

Values space_to_depth(Call c) {
  const auto [n, channels, h, w, b] = blocked_image(c);
  const Value blocks = reshape(c, c.input(0), {n, channels, h / b, b, w / b, b});
  const Value moved = c.attributes().choice("mode", {"DCR", "CRD"}) == 0
                          ? transpose(c, blocks, {0, 3, 5, 1, 2, 4})
                          : transpose(c, blocks, {0, 1, 3, 5, 2, 4});
  return reshape(c, moved, {n, volume({channels, b, b}), h / b, w / b});
}

Dim known_range_count(long double count) {
  if (!(count <= max_elements)) fail("a range cannot have {} elements", count);
  return static_cast<int64_t>(std::max(count, 0.0L));
}

Dim range_count_from_data(Call c) {
  const DType type = c.input(0).dtype();
  const Tensor start = input("start", type, {}), limit = input("limit", type, {}),
               step = input("step", type, {});
  const Tensor result = script("range_count", [&](Script& s) {
    const Array count = s.output("count", i32, {});
    s.require(step() != 0, "the step of a range cannot be 0");
    // The difference of two integers is exact as a u64.
    const Expr rises = step() > 0, from = select(rises, start(), limit()),
               to = select(rises, limit(), start());
    const auto between = [](const Expr& low, const Expr& high) { return cast(u64, high) - cast(u64, low); };
    const Expr steps =
        s.let("steps", is_float(type)
                           ? ceil((cast(f64, to) - cast(f64, from)) / abs(cast(f64, step())))
                           : cast(f64, (between(from, to) - 1) / select(rises, cast(u64, step()),
                                                                        between(step(), constant(type, 0)))) +
                                 1);
    s.require(to <= from || steps <= max_elements,
              fmt::format("a range has at most {} elements", max_elements));
    count() = select(to <= from, 0, cast(i32, steps));
    return count;
  });
  return c.read_size(c.apply(Operator("range_count", {start, limit, step}, result),
                             {scalar(c, c.input(0)), scalar(c, c.input(1)), scalar(c, c.input(2))}));
}

Dim range_count(Call c) {
  const auto is_constant = [](const Value& each) { return each.node()->known_at_load; };
  if (is_float(c.input(0).dtype()) && std::ranges::all_of(c.inputs(), is_constant))
    return known_range_count(std::ceil((one_real(c, 1) - one_real(c, 0)) / one_real(c, 2)));
  std::array<Expr, 3> operands;
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::optional<std::vector<Expr>> known = c.known_sizes(i);
    if (!known) return range_count_from_data(c);
    operands.at(i) = known->at(0);
  }
  const auto saturates = [](const Expr& each) {
    return each->op == Op::constant && std::abs(each->integer) == max_elements;
  };
  if (std::ranges::all_of(operands, [](const Expr& each) { return each->op == Op::constant; })) {
    const auto exact = [&](size_t i) -> __int128_t {
      return saturates(operands[i]) ? one_integer(c, i) : operands[i]->integer;
    };
    const __int128_t stride = exact(2);
    if (stride == 0) fail("the step of a range cannot be 0");
    const __int128_t steps = (exact(1) - exact(0) + stride - (stride > 0 ? 1 : -1)) / stride;
    return known_range_count(static_cast<long double>(steps));
  }
  if (std::ranges::any_of(operands, saturates)) return range_count_from_data(c);
  const auto& [start, limit, step] = operands;
  c.require(step != 0, "the step of a range cannot be 0");
  const auto count = [](const Expr& distance, const Expr& stride) {
    return max(ceil_div(distance, stride), 0);
  };
  const Expr rising = count(limit - start, step);
  const Expr falling = count(start - limit, -step);
  // A known step picks its side here, since a select would hide the result's upper bound.
  if (const std::optional<int64_t> known = step.as_integer())
    return {Facts().simplify(*known < 0 ? falling : rising), SourceLocation()};
  return {Facts().simplify(select(step < 0, falling, rising)), SourceLocation()};
}

Values range_node(Call c) {
  const std::vector<Value> inputs = {scalar(c, c.input(0)), scalar(c, c.input(2))};
  static_cast<void>(scalar(c, c.input(1)));
  return c.apply(ops::range(c.input(0).dtype(), as_extent(range_count(c))), inputs);
}

}  // namespace

Values tile(Call c) {
  if (c.opset() < 6) fail("before opset 6 it repeats along one axis, which is not supported");
  std::vector<Dim> repeats = c.extents(1);
  for (Dim& count : repeats) count = as_extent(count);
  return c.apply(ops::repeat(c.input(0).type(), repeats), {c.input(0)});
}

Family shape_family() {
  return {
      {"Constant", constant_node},
      {"ConstantOfShape", constant_of_shape},
      {"Shape", shape_node},
      {"Size", size_node},
      {"Range", range_node},
      {"Reshape", reshape_node},
      {"Flatten", flatten},
      {"Squeeze", squeeze_node},
      {"Unsqueeze", [](Call c) { return unsqueeze(c, c.input(0), integers(c, 1, "axes")); }},
      {"Transpose", transpose_node},
      {"DepthToSpace", depth_to_space},
      {"SpaceToDepth", space_to_depth},
      {"Expand", [](Call c) { return broadcast(c, c.input(0), c.extents(1)); }},
      {"Tile", tile},
  };
}

}  // namespace weft::onnx_import
