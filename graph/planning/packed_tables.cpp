// Points lookups in a table at its packed copy.

#include "planning/packed_tables.h"

#include <algorithm>

#include "ir/composing.h"
#include "weft/dsl/compose.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"

namespace weft {

void PackedTables::add_those_of(const NodePtr& node, const Graph& graph,
                                const std::function<const Plan&()>& plan) {
  constexpr size_t least_bytes = size_t{1} << 20;
  const auto is_table = [&](const Value& input) {
    const std::optional<Buffer>& data = input.node()->data;
    return data && data->bytes() >= least_bytes && graph.uses(input) > 1;
  };
  if (!node->op || node->known_at_load || std::ranges::none_of(node->inputs, is_table) ||
      is_injective(*node->op))
    return;
  const Plan& chosen = plan();
  for (const auto& [position, unpacker] : chosen.unpackers) {
    if (is_table(node->inputs.at(position)))
      tables_.try_emplace(node->inputs[position], Layout{chosen.packers.at(position), unpacker});
  }
}

NodePtr PackedTables::redirected(const NodePtr& node, const Pack& pack) const {
  if (tables_.empty() || node->known_at_load || node->is("append") || !is_injective(*node->op)) return node;
  std::vector<NodePtr> calls;
  const std::function<Value(const Value&)> from_packed = [&](const Value& value) {
    if (const auto table = tables_.find(value); table != tables_.end()) {
      if (likely_elements(Value(node)) >= likely_elements(value)) return value;
      const auto& [packer, unpacker] = table->second;
      return Value(calls.emplace_back(call(unpacker, {pack(packer, value)})[0].node()));
    }
    const NodePtr& maker = value.node();
    if (!maker->known_at_load || !maker->op || maker->inputs.size() != 1 || !is_injective(*maker->op))
      return value;
    const Value source = from_packed(maker->inputs[0]);
    return source == maker->inputs[0] ? value : Value(calls.emplace_back(with_inputs(maker, {source})));
  };
  std::vector<Value> inputs;
  inputs.reserve(node->inputs.size());
  for (const Value& input : node->inputs) inputs.push_back(from_packed(input));
  calls.push_back(with_inputs(node, inputs));
  if (calls.size() == 1 || !share_sizes(calls)) return node;
  const Composite whole = compose(calls);
  return call(flatten(whole.op), whole.inputs, node->name)[0].node();
}

}  // namespace weft
