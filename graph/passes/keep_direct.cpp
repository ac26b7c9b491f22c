// Rules out Winograd's method where its rounding would show. That is harmless in a learned filter, but not in
// one that counts, averages or takes differences, whose direct sums are exact.

#include <algorithm>
#include <cmath>
#include <set>

#include "passes/passes.h"
#include "weft/dsl/compose.h"
#include "weft/graph/rewrite.h"
#include "weft/recipes/variants.h"

namespace weft {
namespace {

// A filter that someone designed repeats one 3x3 pattern, or holds whole numbers.
template <class T>
bool looks_designed(std::span<const T> filter) {
  constexpr size_t pattern_taps = 9;
  std::set<double> magnitudes;
  bool is_whole = is_float(dtype_of<T>());
  for (const T tap : filter) {
    const auto value = static_cast<double>(tap);
    if (!std::isfinite(value)) return true;
    is_whole = is_whole && value == std::trunc(value);
    if (value != 0 && magnitudes.size() <= pattern_taps) magnitudes.insert(std::abs(value));
  }
  // A filter of zeros gives zeros either way.
  return !magnitudes.empty() && (is_whole || magnitudes.size() <= pattern_taps);
}

// The stored constant that `weights` are mostly made of, if there is one.
const Buffer* main_source(const Value& weights) {
  const auto size = [](const Value& value) { return element_count(value.bound().shape); };
  Value source = weights;
  while (source.node()->known_at_load && !source.node()->inputs.empty())
    source = std::ranges::max(source.node()->inputs, {}, size);
  // The constant must supply over half of the weights. That allows for padding, but not for repeating it.
  const bool is_most = source.node()->data && 2 * size(source) > size(weights);
  return is_most ? &*source.node()->data : nullptr;
}

bool looks_learned(const Value& weights) {
  const Buffer* source = main_source(weights);
  if (source == nullptr) return false;
  // In a constant of another shape the filters cannot be told apart, so it is judged as a whole.
  const size_t filters = source->shape() == weights.bound().shape ? source->shape()[0] : 1;
  return visit_dtype(source->dtype(), [&]<class T>(T) {
    const std::span<const T> taps = source->values<T>();
    const size_t each = taps.size() / filters;
    for (size_t filter = 0; filter < filters; ++filter) {
      if (looks_designed(taps.subspan(filter * each, each))) return false;
    }
    return true;
  });
}

// Whether a small error in that input can make a large one, or a NaN.
bool magnifies_errors(const Node& node, size_t input) {
  static const std::set<std::string> in_any_input = {
      "equal", "less",  "less_equal", "greater", "greater_equal", "nonzero",    "sign",   "floor",
      "ceil",  "round", "sqrt",       "log",     "power",         "reciprocal", "modulo", "remainder"};
  if (node.is("cast")) return !is_float(node.results[0].dtype);
  return node.is("divide") ? input == 1 : in_any_input.contains(node.op->kind());
}

// The values that reach such an input with no reduction on the way.
std::set<Value> sensitive_values(const Graph& graph) {
  std::set<Value> sensitive;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    if (!(*node)->op) continue;
    const bool passes_on = sensitive.contains(Value(*node)) && is_injective(*(*node)->op);
    for (size_t i = 0; i < (*node)->inputs.size(); ++i) {
      if (passes_on || magnifies_errors(**node, i)) sensitive.insert((*node)->inputs[i]);
    }
  }
  return sensitive;
}

}  // namespace

Graph keep_direct(const Graph& graph, const PassContext& context) {
  const std::set<Value> sensitive = sensitive_values(graph);
  // `rewrite` shows the nodes in this order, but on their new inputs.
  auto original = graph.nodes().begin();
  return rewrite(graph, [&](const NodePtr& node, const IsShared&) -> std::optional<Values> {
    const bool is_sensitive = sensitive.contains(Value(*original++));
    if (!node->is("conv2d")) return std::nullopt;
    ops::Conv2d conv = ops::Conv2d::of(*node->op);
    if (!ops::suits_winograd(conv) || element_count(conv.weights) == 0) return std::nullopt;
    if (context.level > 0 && !is_sensitive && looks_learned(node->inputs[1])) return std::nullopt;
    conv.direct = true;
    return call(ops::conv2d(conv), node->inputs, node->name);
  });
}

}  // namespace weft
