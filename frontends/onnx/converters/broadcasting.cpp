// Broadcasts extents that only a run can tell to be 1.

#include <algorithm>

#include "converters/converters.h"
#include "import/importer.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/movement.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

struct Extent {
  Dim value;
  Dim most;
};
using Extents = std::vector<Extent>;

Extents extents_of(const Value& x) {
  Extents all;
  for (size_t axis = 0; axis < x.rank(); ++axis)
    all.push_back({x.extents()[axis], x.greatest_extents()[axis]});
  return all;
}

// A 1 among the sizes that the inputs give is left to `Session`, which compiles anew for it.
bool is_taken_as(const Dim& a, const Dim& b) {
  return (!is_from_data(a) && !is_from_data(b)) || Facts().proves(a == b);
}

Extent both(Call c, const Extent& a, const Extent& b) {
  if (b.value.as_integer() == 1) return a;
  if (a.value.as_integer() == 1) return b;
  if (is_taken_as(a.value, b.value) || a.value.as_integer()) return b.value.as_integer() ? b : a;
  if (b.value.as_integer()) return b;
  auto& made_from = c.scope().import().broadcast_from;
  if (made_from[a.value].contains(b.value)) return a;
  if (made_from[b.value].contains(a.value)) return b;
  const Dim most = max(a.most, b.most);
  const Dim result = settled(c, select(a.value == 1, b.value, a.value), most);
  for (const Dim& part : {a.value, b.value}) {
    made_from[result].insert(part);
    made_from[result].insert(made_from[part].begin(), made_from[part].end());
  }
  return {result, most};
}

Extents broadcast_of(Call c, Extents a, Extents b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t back = 1; back <= b.size(); ++back)
    a[a.size() - back] = both(c, a[a.size() - back], b[b.size() - back]);
  return a;
}

// `whole` is for the axes before the last `kept_axes`.
Value stretch(Call c, const Value& x, const Extents& whole, size_t kept_axes) {
  std::vector<Dim> shape = x.type().shape;
  std::vector<size_t> changed;
  for (size_t axis = 0; axis + kept_axes < x.rank(); ++axis) {
    const Dim &own = x.extents()[axis], &wanted = whole[whole.size() + kept_axes - x.rank() + axis].value;
    if (own.as_integer() || is_taken_as(own, wanted)) continue;
    c.require(own == wanted || own == 1,
              fmt::format("axis {} of {} does not broadcast to {}", axis, type_text(x), to_string(wanted)));
    shape[axis] = as_extent(wanted);
    changed.push_back(axis);
  }
  if (changed.empty()) return x;
  const Tensor source = ops::declare("x", x.type());
  const Axes axes = axes_for(shape);
  ops::Indices at = ops::indices_of(axes);
  for (const size_t axis : changed) at[axis] = min(at[axis], source.dim(axis) - 1);
  return c.apply(
      ops::define_with_sizes("stretch", source, compute("y", axes, source(at)), {shape.begin(), shape.end()}),
      {x});
}

}  // namespace

Dim settled(Call c, const Expr& size, const std::optional<Dim>& most) {
  const Expr spelled = spelled_out(size);
  if (spelled->args.empty() || !is_from_data(spelled)) return {spelled, SourceLocation()};
  Expr& known = c.scope().import().reusable.counts[spelled];
  if (!known.defined()) known = c.read_size(filled_with(c, spelled, 1, i32), most);
  return known;
}

std::vector<Value> stretched(Call c, std::vector<Value> inputs, size_t kept_axes) {
  const auto has_data_size = [](const Value& x) { return std::ranges::any_of(x.extents(), is_from_data); };
  if (inputs.size() < 2 || std::ranges::none_of(inputs, has_data_size)) return inputs;
  Extents whole;
  for (const Value& x : inputs) {
    Extents own = extents_of(x);
    own.erase(own.end() - static_cast<ptrdiff_t>(std::min(kept_axes, own.size())), own.end());
    whole = broadcast_of(c, whole, own);
    c.scope().import().known.note_sizes_of(x);
  }
  for (Value& x : inputs) x = stretch(c, x, whole, kept_axes);
  return inputs;
}

Value broadcast(Call c, const Value& x, const std::vector<Dim>& shape) {
  Extents given;
  for (const Dim& extent : shape) given.push_back({spelled_out(extent), spelled_out(extent)});
  c.scope().import().known.note_sizes_of(x);
  const Extents whole = broadcast_of(c, given, extents_of(x));
  const Value source = stretch(c, x, whole, 0);
  std::vector<Dim> extents;
  for (size_t i = 0; i < shape.size(); ++i) {
    const Dim& wanted = whole[whole.size() - shape.size() + i].value;
    extents.push_back(as_extent(is_from_data(shape[i]) ? wanted : shape[i]));
  }
  const Value y = c.apply(ops::broadcast(source.type(), extents), {source});
  for (size_t i = 0; i < shape.size(); ++i) {
    const Dim& result = y.extents()[y.rank() - shape.size() + i];
    c.require(shape[i] == result || shape[i] == 1,
              fmt::format("{} does not broadcast to {}", type_text(x), to_string(shape)));
  }
  return y;
}

}  // namespace weft::onnx_import
