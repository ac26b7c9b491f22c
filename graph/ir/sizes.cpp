// Names arithmetic on a graph's sizes, and gathers the conditions on them.

#include "weft/graph/sizes.h"

#include <algorithm>
#include <set>
#include <utility>

#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stmt.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// An input with more elements is data.
constexpr int64_t most_elements_as_sizes = 256;

ir::Substitution values_of_sizes(const Node& node) {
  ir::Substitution values;
  for (size_t i = 0; i < node.sizes.size(); ++i) values.emplace(node.op->size_dims()[i], node.sizes[i]);
  return values;
}

bool has_size(const std::vector<Dim>& extents, const Dim& size) {
  return std::ranges::any_of(extents, [&](const Dim& extent) { return ir::uses(extent, size); });
}

}  // namespace

bool is_from_data(const Expr& expr) {
  return ir::contains(expr, [](const Expr& node) { return node->is_from_data; });
}

Dim named(const Dim& extent) {
  if (extent->args.empty()) return extent;
  // A wider bound only echoes the limit on all sizes, and would keep equal kernels apart.
  constexpr int64_t widest_bound = 65536;
  const int64_t most = Facts().range(extent).high;
  const bool from_data = is_from_data(extent);
  SizeTraits traits = {.most = most > 0 && most <= widest_bound ? static_cast<int32_t>(most) : INT32_MAX};
  // The likely values of two dynamic dimensions say nothing of their difference.
  if (const int64_t likely = likely_extent(extent); !from_data || likely > 1)
    traits.likely = static_cast<int32_t>(std::min<int64_t>(likely, traits.most));
  return ir::make({.op = Op::size,
                   .name = fmt::format("n{:x}", extent->hash),
                   .extent = extent,
                   .traits = traits,
                   .is_from_data = from_data});
}

Expr spelled_out(const Expr& expr) {
  return Facts().simplify(ir::rewrite(expr, [](const Expr& node) {
    return node->op == Op::size && node->extent.defined() ? node->extent : node;
  }));
}

std::vector<Value> size_sources(const Expr& expr, const std::vector<Value>& values) {
  std::vector<Value> sources;
  for (const Dim& size : sizes_in({expr})) {
    if (!size->is_from_data) continue;
    const auto has_it = [&](const Value& value) { return has_size(value.extents(), size); };
    // A node's extents come from those of its inputs, so the trail ends where the size is made.
    Value source;
    for (const std::vector<Value>* among = &values;;) {
      const auto next = std::ranges::find_if(*among, has_it);
      if (next == among->end()) break;
      source = *next;
      among = &source.node()->inputs;
    }
    if (source.defined() && !contains(sources, source)) sources.push_back(source);
  }
  return sources;
}

bool has_sizes_of(const Value& value, const std::vector<Dim>& extents) {
  return std::ranges::all_of(sizes_in({extents.begin(), extents.end()}), [&](const Dim& size) {
    return !size->is_from_data || has_size(value.extents(), size);
  });
}

Values call_with_sizes(const Operator& op, std::vector<Value> inputs, const std::string& name,
                       const FindSources& find) {
  while (inputs.size() < op.inputs().size()) {
    const Tensor& next = op.inputs()[inputs.size()];
    if (next.rank() != 2 || next.dim(0)->op != Op::size || next.dim(1).as_integer() != 0) break;
    const Dim extent = spelled_out(next.dim(0));
    std::vector<Value> among = inputs;
    if (find) std::ranges::copy(find(extent), std::back_inserter(among));
    inputs.push_back(carrier_from(extent, size_sources(extent, among)));
  }
  return call(op, inputs, name, SourceLocation());
}

bool may_give_sizes(const Value& value) {
  return value.node()->kind == NodeKind::input && !value.node()->is_parameter &&
         (value.dtype() == i32 || value.dtype() == i64) && value.type().is_fixed() &&
         element_count(value.bound().shape) <= most_elements_as_sizes;
}

Dim size_from(const Value& input, size_t position, SourceLocation where) {
  if (!may_give_sizes(input) || std::cmp_greater_equal(position, element_count(input.bound().shape))) {
    fail_at(where,
            "a size is an element of an input of at most {} integers, i32 or i64, unlike element {} of '{}', "
            "which is {}",
            most_elements_as_sizes, position, input.node()->name, type_text(input));
  }
  return fmt::format("{}[{}]", input.node()->name, position);
}

std::vector<ElementSize> element_sizes(const Graph& graph) {
  std::vector<Expr> used;
  for (const Requirement& each : graph.requirements()) used.push_back(each.condition);
  for (const NodePtr& node : graph.nodes()) {
    if (node->kind == NodeKind::size) used.push_back(node->results[0].extents[0]);
  }
  const std::vector<Dim> sizes = sizes_in(used);
  std::vector<ElementSize> found;
  for (size_t input = 0; input < graph.inputs().size() && !sizes.empty(); ++input) {
    const Value& value = graph.inputs()[input];
    const size_t count = may_give_sizes(value) ? element_count(value.bound().shape) : 0;
    for (size_t position = 0; position < count; ++position) {
      const Dim size = size_from(value, position);
      if (std::ranges::any_of(sizes, [&](const Dim& each) { return ir::same(each, size); }))
        found.push_back({size, input, position});
    }
  }
  return found;
}

std::vector<Requirement> requirements_of(const Node& node) {
  std::vector<Requirement> all;
  const auto require = [&](const Expr& condition, const std::string& message) {
    if (!Facts().proves(condition))
      all.push_back({condition, fmt::format("node '{}': {}", node.name, message)});
  };
  if (node.kind == NodeKind::size) {
    const Dim& extent = node.results[0].extents[0];
    if (!extent->args.empty())
      require(extent >= 0, fmt::format("the extent {} is negative", to_string(extent)));
  }
  if (!node.op) return all;
  for (const auto& [given, wanted] : node.equalities) {
    require(given == wanted,
            fmt::format("the extents {} and {} of its inputs differ", to_string(given), to_string(wanted)));
  }
  if (node.is("reshape")) {
    require(volume(node.inputs[0].extents()) == volume(node.results[0].extents),
            fmt::format("cannot reshape {} to {}", type_text(node.inputs[0]),
                        to_string(node.results[0].extents)));
  }
  const ir::Substitution values = values_of_sizes(node);
  for (const stmt::Assert& check : node.op->size_checks())
    require(ir::substitute(check.condition, values), check.message);
  return all;
}

std::vector<Requirement> all_requirements(const Graph& graph) {
  std::vector<Requirement> all;
  std::set<Expr, ir::Before> seen;
  const auto add = [&](const Requirement& each) {
    if (seen.insert(each.condition).second) all.push_back(each);
  };
  std::ranges::for_each(graph.requirements(), add);
  for (const NodePtr& node : graph.nodes()) std::ranges::for_each(requirements_of(*node), add);
  return all;
}

int64_t likely_elements(const Value& value) {
  int64_t count = 1;
  for (size_t axis = 0; axis < value.rank(); ++axis) {
    const Dim &extent = value.extents()[axis], &most = value.greatest_extents()[axis];
    const int64_t likely = is_from_data(extent) ? likely_extent(named(extent)) : likely_extent(extent);
    count =
        std::min(count * (is_from_data(most) ? likely : std::min(likely, likely_extent(most))), max_elements);
  }
  return count;
}

}  // namespace weft
