// Moves zero padding into the window of the convolution that reads it.

#include <algorithm>
#include <utility>

#include "passes/passes.h"
#include "weft/dsl/ir.h"
#include "weft/graph/analysis.h"
#include "weft/graph/rewrite.h"
#include "weft/operators/conv.h"

namespace weft {
namespace {

bool is_zero(const Value& value) {
  const std::optional<Expr> scalar = scalar_value(value);
  return scalar && cast(f64, *scalar)->real == 0;
}

std::optional<Value> pad_inside(const Match& match) {
  const Node& node = *match.root().node();
  const Attributes& pad = match["pad"].node()->op->attributes();
  ops::Conv2d conv = ops::Conv2d::of(*node.op);
  const size_t height = conv.input_layout == ops::Layout::nchw ? 2 : 1;
  for (const auto& [name, own] :
       {std::pair{"before", &conv.window.pads_before}, {"after", &conv.window.pads_after}}) {
    std::vector<int64_t> amounts = pad.integers(name);
    const auto joined = [&, pads = *own](size_t i) {
      return pads[i] + (amounts[height + i] > 0 ? std::exchange(amounts[height + i], 0) : 0);
    };
    *own = {joined(0), joined(1)};
    if (std::ranges::count(amounts, 0) != std::ssize(amounts)) return std::nullopt;
  }
  conv.image = match["x"].type();
  return call(ops::conv2d(conv), {match["x"], match["w"]}, node.name)[0];
}

}  // namespace

Graph fold_padding(const Graph& graph, const PassContext& /*context*/) {
  const Pattern pad = Pattern::call("pad", {Pattern::any("x"), Pattern::constant("value").where(is_zero)});
  return rewrite(graph, {{Pattern::call("conv2d", {pad.named("pad"), Pattern::any("w")}), pad_inside}});
}

}  // namespace weft
