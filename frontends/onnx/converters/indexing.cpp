// Converts the operators that slice, split, join, pad and gather.

#include <algorithm>

#include "converters/converters.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"
#include "weft/operators/gather.h"
#include "weft/operators/movement.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

Expr from_either_end(const Expr& place, const Dim& extent) {
  if (const std::optional<int64_t> known = place.as_integer()) return *known < 0 ? place + extent : place;
  return select(place < 0, place + extent, place);
}

ops::Stride stride(const Expr& from, const Expr& to, int64_t step, const Dim& extent) {
  if (step == 0) fail("a step cannot be 0");
  const Expr last = step > 0 ? Expr(extent) : extent - 1;
  const Expr start = min(max(from_either_end(from, extent), 0), last);
  const Expr end = min(max(from_either_end(to, extent), step > 0 ? 0 : -1), last);
  const Expr distance = step > 0 ? end - start : start - end;
  const int64_t pace = step < -max_elements ? max_elements : std::min(std::abs(step), max_elements);
  const Expr count = Facts().simplify(max((distance - 1) / pace + 1, 0));
  const std::optional<int64_t> known_count = count.as_integer();
  const bool never_steps = known_count && *known_count < 2;
  return {Facts().simplify(start), count, never_steps ? 1 : step};
}

Values slice(Call c) {
  const SymbolicType x = c.input(0).type();
  const std::vector<Expr> starts = bounds(c, 1, "starts");
  const std::vector<Expr> ends = bounds(c, 2, "ends");
  std::vector<int64_t> axes = integers(c, 3, "axes");
  if (axes.empty()) axes = counting(0, starts.size());
  const std::vector<int64_t> steps = c.has_input(4) ? c.integers(4) : std::vector<int64_t>(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("its starts, ends, axes and steps differ in length");
  }
  std::vector<ops::Stride> strides;
  for (const Dim& extent : x.shape) strides.push_back({0, extent});
  const std::vector<size_t> places = resolve_axes(axes, x.rank());
  for (size_t i = 0; i < places.size(); ++i) {
    ops::Stride& own = strides[places[i]];
    own = stride(in_terms_of(c.input(0), starts[i]), in_terms_of(c.input(0), ends[i]), steps[i],
                 x.shape[places[i]]);
    // Only a constant 1 broadcasts, and a slice of one element seldom meets an empty axis.
    if (!own.count.as_integer() && !is_from_data(own.count) && Facts().proves(spelled_out(own.count) <= 1))
      own.count = c.holds(own.count == 1) ? 1 : 0;
    // Bounds from data may be far outside the axis, where a kernel's arithmetic on them would overflow.
    const auto is_other_data = [&](const Dim& size) {
      return size->is_from_data && !ir::same(size, x.shape[places[i]]);
    };
    if (std::ranges::any_of(sizes_in({own.start, own.count}), is_other_data)) {
      constexpr uint32_t deepest_count = 4;
      const bool is_short = spelled_out(own.count)->depth <= deepest_count;
      own = {
          as_extent(max(own.start, 0)),
          as_extent(is_short ? own.count : settled(c, own.count, c.input(0).greatest_extents()[places[i]])),
          own.step};
    }
  }
  return c.apply(ops::slice(x, strides), {c.input(0)});
}

std::vector<Expr> split_lengths(Call c) {
  if (c.attributes().has("split")) return bounds(c, 1, "split");
  const std::vector<Dim> lengths = c.extents(1);
  return {lengths.begin(), lengths.end()};
}

Values split(Call c) {
  const Value& x = c.input(0);
  const size_t axis = resolve_axis(c.attributes().integer("axis", 0), x.rank());
  const Dim extent = x.type().shape[axis];
  const size_t count = c.node().outputs.size();
  const bool even = !c.has_input(1) && !c.attributes().has("split");
  const std::vector<Expr> lengths = even ? std::vector<Expr>() : split_lengths(c);
  if (!even && lengths.size() != count) fail("it has {} lengths for {} outputs", lengths.size(), count);
  Values parts;
  Expr start = Dim(0);
  for (size_t i = 0; i < count; ++i) {
    const Expr length =
        even ? Facts().simplify(min(ceil_div(extent, Dim(count)), extent - start)) : lengths[i];
    parts.push_back(slice_axis(c, x, axis, start, Dim(length, SourceLocation())));
    start = Facts().simplify(start + length);
  }
  if (start.as_integer() && extent.as_integer() && start.as_integer() != extent.as_integer()) {
    fail("its lengths add up to {}, but axis {} of {} does not", *start.as_integer(), axis, type_text(x));
  }
  c.require(start == extent, fmt::format("its lengths do not add up to axis {} of {}", axis, type_text(x)));
  return parts;
}

Values pad(Call c) {
  const Value& x = c.input(0);
  const std::vector<Expr> pads = bounds(c, 1, c.opset() < 2 ? "paddings" : "pads");
  const std::vector<size_t> axes =
      resolve_axes(c.has_input(3) ? c.integers(3) : counting(0, x.rank()), x.rank());
  const auto saturates = [](const Expr& each) {
    return std::abs(each.as_integer().value_or(0)) == max_elements;
  };
  if (std::ranges::any_of(pads, saturates)) fail("a pad must be less than {} elements", max_elements);
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  std::vector<Expr> before(x.rank(), Dim(0));
  std::vector<Expr> after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = pads[axes.size() + i];
  }
  const auto mode =
      static_cast<ops::PadMode>(c.attributes().choice("mode", {"constant", "edge", "reflect", "wrap"}));
  const Operator op = ops::pad_by(x.type(), before, after, mode);
  if (mode != ops::PadMode::constant) return c.apply(op, {x});
  return c.apply(
      op, {x, c.has_input(2) ? scalar(c, c.input(2)) : number(x.dtype(), c.attributes().real("value", 0))});
}

// A known single position is a slice, which needs no check when it runs.
Values gather_node(Call c) {
  const Value& x = c.input(0);
  const Value& indices = c.input(1);
  const size_t axis = resolve_axis(c.attributes().integer("axis", 0), x.rank());
  const std::optional<int64_t> extent = x.extents()[axis].as_integer();
  const std::optional<Expr> known =
      extent && indices.rank() < 2 && is_integer(indices.dtype()) ? scalar_value(indices) : std::nullopt;
  const auto any_positions = [&] {
    return c.apply(ops::gather(x.type(), indices.type(), static_cast<int64_t>(axis)), {x, indices});
  };
  if (!known) return any_positions();
  const int64_t index = (*known)->integer;
  if (index < -*extent || index >= *extent)
    fail("index {} is out of range for axis {} of {}", index, axis, type_text(x));
  // Each slice is its own kernel, so a long axis, such as a detector's classes, shares one gather.
  if (*extent > int64_t{max_rank}) return any_positions();
  const Value picked = slice_axis(c, x, axis, index < 0 ? index + *extent : index, 1);
  return indices.rank() == 0 ? squeeze(c, picked, {axis}) : picked;
}

Values triangle(Call c) {
  const Value k = c.has_input(1) ? scalar(c, c.input(1)) : number(i64, 0);
  return c.apply(ops::triangle(c.input(0).type(), flag(c, "upper", true)), {c.input(0), k});
}

}  // namespace

Family indexing_family() {
  return {
      {"Slice", slice},
      {"Split", split},
      {"Concat",
       [](Call c) {
         return concat(c, c.inputs(),
                       c.opset() < 4 ? c.attributes().integer("axis", 1) : required_integer(c, "axis"));
       }},
      {"Pad", pad},
      {"Trilu", triangle},
      {"Gather", gather_node},
      {"GatherElements",
       [](Call c) {
         return c.apply(
             ops::gather_elements(c.input(0).type(), c.input(1).type(), c.attributes().integer("axis", 0)),
             c.inputs());
       }},
      {"GatherND",
       [](Call c) {
         return c.apply(
             ops::gather_nd(c.input(0).type(), c.input(1).type(), c.attributes().integer("batch_dims", 0)),
             c.inputs());
       }},
  };
}

}  // namespace weft::onnx_import
