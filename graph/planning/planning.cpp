// Asks the recipes for each call's plan, and adds the calls that pack its inputs.

#include "weft/graph/planning.h"

#include <algorithm>
#include <ranges>

#include "ir/composing.h"
#include "planning/packed_tables.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/bodies.h"
#include "weft/graph/building.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// The same plan, with a stage after its reduction that an epilogue can join. That stage takes the reduction's
// name and its loops, so the schedule still applies.
Plan with_plain_output(const Plan& plan) {
  const Stage& last = *plan.op.outputs()[0].stage();
  if (plan.op.outputs().size() != 1 || !last.reducer || last.results.size() != 1) return plan;
  Stage total = last;
  const auto is_taken = [&](const StagePtr& stage) {
    return contains(stage->results, total.name, &TensorSpec::name);
  };
  const auto is_added = [&](const Directive& directive) { return contains(directive.names, total.name); };
  total.name += "_total";
  while (std::ranges::any_of(plan.op.stages(), is_taken) ||
         contains(plan.op.inputs(), total.name, &Tensor::name) ||
         std::ranges::any_of(plan.schedule.directives(), is_added)) {
    total.name += '_';
  }
  total.results[0].name = total.name;
  const Tensor totals(std::make_shared<const Stage>(total));
  return {Operator(plan.op.name(), plan.op.inputs(),
                   compute(last.name, last.axes, totals(last.axes), last.where), plan.op.where()),
          Schedule().compute_inline(total.name).then(plan.schedule), plan.packers};
}

// `precompute` on an elementwise stage could find another part once an epilogue has joined it.
bool survives_epilogue(const Plan& plan) {
  const Stage& last = *plan.op.outputs()[0].stage();
  return last.reducer || std::ranges::none_of(plan.schedule.directives(), [&](const Directive& directive) {
           return directive.name == "precompute" && directive.stage == last.name;
         });
}

// Its plain loops take less time to run than a plan would add to compiling them.
bool is_brief_setup(const Node& node) {
  constexpr double most_steps = 1 << 18;
  return node.known_at_load && is_declarative(*node.op) && arithmetic(node) <= most_steps;
}

template <class Work>
decltype(auto) naming(const NodePtr& node, const Work& work) try {
  return work();
} catch (const Error& error) {
  fail("node '{}': {}", node->name, error.what());
}

class Planner {
 public:
  explicit Planner(const CompileOptions& options) : options_(options) {}

  Graph plan(const Graph& graph) {
    for (const NodePtr& node : graph.nodes()) {
      naming(node, [&] {
        tables_.add_those_of(node, graph, [&]() -> const Plan& { return plan_for(logical_operator(*node)); });
      });
    }
    const auto planned = [&](const NodePtr& node, const IsShared& is_shared) -> std::optional<Values> {
      if (!node->op || is_alias(*node))
        return results_of(with_bodies(node, [&](const Graph& body) { return plan(body); }));
      const auto pack = [&](const Operator& packer, const Value& table) {
        return packed(packer, table, is_shared, node->name);
      };
      return naming(node, [&] { return plan(tables_.redirected(node, pack), is_shared); });
    };
    return rewrite(graph, planned).with_requirements(all_requirements(graph));
  }

  Values plan(const NodePtr& node, const IsShared& is_shared) {
    if (node->is("append")) return with_own_rows(node, is_shared);
    const Operator logical = logical_operator(*node);
    const Plan plain{logical, Schedule()};
    const Plan& plan = is_brief_setup(*node) ? plain : plan_for(logical);
    std::vector<Value> inputs = node->inputs;
    for (const auto& [position, packer] : plan.packers) {
      inputs.at(position) = packed(packer, inputs.at(position), is_shared, node->name);
    }
    const Choice choice = {logical, plan.schedule, useful_arithmetic(*node)};
    if (!node->fusion) return add(plan.op, inputs, node->name, choice);
    const Operator& epilogue = node->fusion->epilogue;
    if (const Plan open = with_plain_output(plan); takes_epilogue(open.op) && survives_epilogue(plan))
      return add(with_epilogue(open.op, epilogue, logical.where()), inputs, node->name,
                 {logical, open.schedule, choice.flops});

    // The plan stands as its recipe made it, and the epilogue gets a kernel of its own.
    const auto sides = inputs.begin() + std::ssize(logical.inputs());
    Values rest = add(plan.op, {inputs.begin(), sides}, node->name, choice);
    rest.insert(rest.end(), sides, inputs.end());
    return this->plan(call(epilogue, rest, node->name)[0].node(), is_shared);
  }

  // Outputs live in the workspace, so one that is the caller's memory, a constant or another output's state
  // is copied there.
  Value in_workspace(const Output& output, const Value& state) {
    const Node& owner = *without_aliases(output.value).node();
    const bool is_own = owner.kind != NodeKind::input && !owner.known_at_load &&
                        (!owner.is("append") || owner.inputs[0] == state);
    return is_own ? output.value : copy_of(output.value, output.name);
  }

  std::map<NodePtr, Choice> take_choices() { return std::move(choices_); }

 private:
  // The layers of a network repeat, and planning one takes longer than printing it.
  const Plan& plan_for(const Operator& logical) {
    const std::string key = fmt::format("{} {} {} {}", logical.kind(), to_string(logical.attributes()),
                                        quoted_list(logical.constant_inputs()), to_string(logical));
    const auto known = plans_.find(key);
    return known != plans_.end()
               ? known->second
               : plans_.emplace(key, options_.recipes.plan(logical, options_.target)).first->second;
  }

  static Value without_aliases(Value value) {
    while (is_alias(*value.node())) value = Value(value.node()->inputs[0]);
    return value;
  }

  Value copy_of(const Value& value, const std::string& name) {
    return plan(mapped("copy", {value}, name).node(), {});
  }

  // An append has no kernel. The one that makes its rows writes them after the past, so nothing else may need
  // them.
  Values with_own_rows(const NodePtr& node, const IsShared& is_shared) {
    // A loop copies them there instead.
    if (!node->inputs[0].node()->state_axis) return results_of(node);
    const Value& rows = node->inputs[1];
    const Node& maker = *rows.node();
    const bool are_own = choices_.contains(rows.node()) && !maker.known_at_load &&
                         maker.op->updates().empty() && !is_shared(rows);
    return results_of(with_inputs(node, {node->inputs[0], are_own ? rows : copy_of(rows, node->name)}));
  }

  Values add(const Operator& op, const std::vector<Value>& inputs, const std::string& name, Choice choice) {
    Values results = call(op, inputs, name, op.where());
    choices_.emplace(results[0].node(), std::move(choice));
    return results;
  }

  // A packer copies every element anyway, so it takes over a transpose or scaling that only it reads.
  Value packed(const Operator& packer, const Value& source, const IsShared& is_shared,
               const std::string& name) {
    Value& result = packed_[{source, to_string(packer)}];
    if (result.defined()) return result;
    NodePtr node = call(packer, {source}, "pack for " + name, packer.where())[0].node();
    const NodePtr& maker = source.node();
    if (maker->op && !is_alias(*maker) && !is_shared(source) && is_injective(*maker->op) &&
        is_injective(packer) && share_sizes({maker, node}) && !options_.recipes.has(packer.kind())) {
      const Composite both = compose({maker, node});
      node = call(flatten(both.op), both.inputs, node->name)[0].node();
    }
    return result = plan(node, is_shared);
  }

  const CompileOptions& options_;
  std::map<std::string, Plan> plans_;
  std::map<NodePtr, Choice> choices_;
  std::map<std::pair<Value, std::string>, Value> packed_;
  PackedTables tables_;
};

}  // namespace

Operator logical_operator(const Node& node) {
  // Kernels that differ only in the names of their sizes are one kernel.
  const Operator op = with_numbered_sizes(node.fusion ? node.fusion->anchor : *node.op);
  std::vector<std::string> constants;
  for (size_t i = 0; i < op.inputs().size() && !node.known_at_load; ++i) {
    if (node.inputs[i].node()->known_at_load) constants.push_back(op.inputs()[i].name());
  }
  return op.with_constant_inputs(constants);
}

PlannedGraph plan_kernels(const Graph& graph, const CompileOptions& options) {
  Planner planner(options);
  const Graph planned = planner.plan(graph);
  std::vector<Output> outputs = planned.outputs();
  // States are the last of both lists.
  auto input = planned.inputs().rbegin();
  for (Output& output : outputs | std::views::reverse)
    output.value = planner.in_workspace(output, input == planned.inputs().rend() ? Value() : *input++);
  return {Graph(planned.inputs(), outputs).with_requirements(planned.requirements()), planner.take_choices()};
}

}  // namespace weft
