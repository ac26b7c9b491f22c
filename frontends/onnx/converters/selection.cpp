// Operators that are scripts: they sort, scan, scatter or choose.

#include <algorithm>

#include "converters/control/stepping.h"
#include "converters/converters.h"
#include "import/importer.h"
#include "weft/dsl/ir.h"
#include "weft/graph/analysis.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/nms.h"
#include "weft/operators/roi_align.h"
#include "weft/operators/scan.h"
#include "weft/operators/scatter.h"
#include "weft/operators/sorting.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

Values top_k(Call c) {
  const std::vector<Dim> k =
      c.has_input(1) ? c.extents(1) : std::vector{Dim(required_integer(c, "k"), SourceLocation())};
  if (k.size() != 1) fail("k must be one number, but has {}", k.size());
  const ops::Direction direction =
      flag(c, "largest", true) ? ops::Direction::descending : ops::Direction::ascending;
  const Value& x = c.input(0);
  return c.apply(ops::top_k(x.type(), Dim(in_terms_of(x, k[0]), SourceLocation()),
                            c.attributes().integer("axis", -1), direction),
                 {x});
}

// Exporters search one mask for each use, and the counts must be known to be the same.
Values nonzero(Call c) {
  Value& places = c.scope().import().reusable.nonzeros[c.input(0)];
  if (places.defined()) return places;
  const Values found = c.apply(ops::nonzero(c.input(0).type()), c.inputs());
  return places = c.trim(found[0], found[1], 1);
}

Values non_max_suppression(Call c) {
  std::vector<Value> inputs = {c.input(0), c.input(1),
                               c.has_input(2) ? scalar(c, c.input(2)) : number(i64, 0),
                               c.has_input(3) ? scalar(c, c.input(3)) : number(f32, 0)};
  if (c.has_input(4)) inputs.push_back(scalar(c, c.input(4)));
  ops::OnnxNms options = {flag(c, "center_point_box"), c.has_input(4)};
  if (const std::optional<Expr> limit = scalar_value(inputs[2])) {
    options.most_per_class = std::clamp<int64_t>((*limit)->integer, 0, max_elements);
  }
  const Values chosen = c.apply(ops::onnx_nms(c.input(1).type(), options), inputs);
  return c.trim(chosen[0], chosen[1]);
}

Values roi_align(Call c) {
  const Attributes& given = c.attributes();
  const ops::RoiPooling pooling = {{given.integer("output_height", 1), given.integer("output_width", 1)},
                                   static_cast<float>(given.real("spatial_scale", 1)),
                                   given.integer("sampling_ratio", 0),
                                   c.attributes().choice("mode", {"avg", "max"}) == 1};
  const bool half_pixel = c.opset() >= 16 && c.attributes().choice("coordinate_transformation_mode",
                                                                   {"half_pixel", "output_half_pixel"}) == 0;
  if (c.input(1).rank() != 2) fail("its regions must be a matrix, not {}", type_text(c.input(1)));
  return c.apply(ops::onnx_roi_align(c.input(0).type(), c.input(1).type().shape[0], pooling, half_pixel),
                 c.inputs());
}

using MakeScatter = std::function<Operator(const SymbolicType& x, ops::ScatterReduction reduction)>;

Value scatter(Call c, const MakeScatter& make) {
  const Value& x = c.input(0);
  const size_t reduction = c.attributes().choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (reduction <= static_cast<size_t>(ops::ScatterReduction::max))
    return c.apply(make(x.type(), static_cast<ops::ScatterReduction>(reduction)), c.inputs());

  if (x.dtype() == boolean) fail("bools have no mean");
  const DType wide = widest_like(x.dtype());
  const auto summed = [&](const std::string& name, const std::function<Expr(const ops::Elements&)>& term) {
    const auto terms = [&](const Value& value) -> Value {
      return c.apply(ops::map(name, {value.type()}, term), {value});
    };
    const Value start = terms(x);
    return Value(
        c.apply(make(start.type(), ops::ScatterReduction::add), {start, c.input(1), terms(c.input(2))}));
  };
  const Value total = summed("widen", [&](const ops::Elements& each) { return cast(wide, each[0]); });
  const Value count = summed("ones", [&](const ops::Elements&) { return constant(wide, 1); });
  // Integers round down.
  const auto mean = [&](const ops::Elements& each) { return cast(x.dtype(), each[0] / each[1]); };
  return c.apply(ops::map("mean", {total.type(), count.type()}, mean), {total, count});
}

Values scatter_elements(Call c) {
  return scatter(c, [&](const SymbolicType& x, ops::ScatterReduction reduction) {
    return ops::scatter_elements(x, c.input(1).type(), c.attributes().integer("axis", 0), reduction);
  });
}

Values scatter_nd(Call c) {
  return scatter(c, [&](const SymbolicType& x, ops::ScatterReduction reduction) {
    return ops::scatter_nd(x, c.input(1).type(), reduction);
  });
}

OnnxConverter running(Operator (*make)(const SymbolicType&, int64_t, bool, bool)) {
  return [make](Call c) {
    return c.apply(make(c.input(0).type(), one_integer(c, 1), flag(c, "exclusive"), flag(c, "reverse")),
                   {c.input(0)});
  };
}

// With no axis, these operators flatten their input.
std::pair<Value, size_t> input_and_axis(Call c) {
  const Value& x = c.input(0);
  if (!c.attributes().has("axis")) return {reshape(c, x, {volume(x.extents())}), 0};
  return {x, resolve_axis(c.attributes().integer("axis", 0), x.rank())};
}

Values compress(Call c) {
  const auto [x, axis] = input_and_axis(c);
  const Value& wanted = c.input(1);
  if (wanted.rank() != 1) fail("its condition must be a vector, not {}", type_text(wanted));
  const Values found = c.apply(ops::nonzero(wanted.type()), {wanted});
  return gather(c, x, c.trim(squeeze(c, found[0], {0}), found[1]), static_cast<int64_t>(axis));
}

Values unique(Call c) {
  const auto [x, axis] = input_and_axis(c);
  const Value moved = moved_axis(c, x, axis, 0);
  const std::vector<Dim>& shape = moved.extents();
  const Value rows = reshape(c, moved, {shape[0], volume({shape.begin() + 1, shape.end()})});
  const Values found = c.apply(ops::unique_rows(rows.type(), flag(c, "sorted", true)), {rows});
  const Value first = c.trim(found[0], found[3]);
  c.scope().import().known.note_sizes_of(first);
  return {gather(c, x, first, static_cast<int64_t>(axis)), first, found[1],
          slice_axis(c, found[2], 0, 0, first.extents()[0])};
}

Values reverse_sequence(Call c) {
  const Value& x = c.input(0);
  const size_t batch = resolve_axis(c.attributes().integer("batch_axis", 1), x.rank());
  const size_t time = resolve_axis(c.attributes().integer("time_axis", 0), x.rank());
  if (batch == time) fail("its batch and its time cannot be one axis");
  const Value given = checked_lengths(c, c.input(1), x.extents()[batch], x.extents()[time]);
  const Tensor source = ops::declare("x", x.type()), lengths = input("lengths", i32, {source.dim(batch)});
  const Axes axes = axes_for(source.shape());
  ops::Indices at = ops::indices_of(axes);
  at[time] = select(at[time] < lengths(at[batch]), lengths(at[batch]) - 1 - at[time], at[time]);
  return c.apply(Operator("reverse_sequence", {source, lengths}, compute("y", axes, source(at))), {x, given});
}

}  // namespace

Family selection_family() {
  return {
      {"TopK", top_k},
      {"NonZero", nonzero},
      {"NonMaxSuppression", non_max_suppression},
      {"RoiAlign", roi_align},
      {"CumSum", running(ops::cumsum)},
      {"CumProd", running(ops::cumprod)},
      {"LogCumSumExp",
       [](Call c) {
         return c.apply(ops::log_cumsum_exp(c.input(0).type(), c.attributes().integer("axis", 0)),
                        c.inputs());
       }},
      {"Compress", compress},
      {"Unique", unique},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
  };
}

}  // namespace weft::onnx_import
