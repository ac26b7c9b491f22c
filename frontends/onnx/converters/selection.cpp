// Operators that are scripts: they sort, scan, scatter or choose.

#include <algorithm>

#include "converters/converters.h"
#include "weft/dsl/ir.h"
#include "weft/graph/analysis.h"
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
  const std::vector<Expr> k = c.has_input(1) ? c.sizes(1) : std::vector<Expr>{required_integer(c, "k")};
  if (k.size() != 1) fail("k must be one number, but has {}", k.size());
  const ops::Direction direction =
      flag(c, "largest", true) ? ops::Direction::descending : ops::Direction::ascending;
  const Value& x = c.input(0);
  return c.apply(ops::top_k(x.type(), Dim(in_terms_of(x, k[0]), SourceLocation()),
                            c.attributes().integer("axis", -1), direction),
                 {x});
}

Values nonzero(Call c) {
  const Values found = c.apply(ops::nonzero(c.input(0).type()), c.inputs());
  return c.trim(found[0], found[1], 1);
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

Values cumsum(Call c) {
  return c.apply(ops::cumsum(c.input(0).type(), one_integer(c, 1), flag(c, "exclusive"), flag(c, "reverse")),
                 {c.input(0)});
}

}  // namespace

Family selection_family() {
  return {
      {"TopK", top_k},
      {"NonZero", nonzero},
      {"NonMaxSuppression", non_max_suppression},
      {"RoiAlign", roi_align},
      {"CumSum", cumsum},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
  };
}

}  // namespace weft::onnx_import
