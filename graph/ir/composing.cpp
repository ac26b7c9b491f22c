// Builds one operator from the operators of several nodes.

#include "ir/composing.h"

#include <algorithm>
#include <map>
#include <set>

#include "weft/dsl/compose.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

constexpr size_t most_names_joined = 5;
constexpr int64_t most_elements_with_integer_inputs = 16384;

std::string joined_name(const std::vector<NodePtr>& calls) {
  std::string name;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (i == most_names_joined) return name + "_etc";
    name += (i == 0 ? "" : "_") + calls[i]->op->name();
  }
  return name;
}

// Replaces reads of `scalars` by their values. A read whose index depends on data stays, for its range check.
Expr with_scalars(const Expr& expr, const std::map<std::string, Expr>& scalars) {
  if (expr->op != Op::load || !scalars.contains(expr->tensor.name())) return expr;
  for (const Expr& index : expr->args) {
    if (!index->is_index) return expr;
  }
  return as_data(scalars.at(expr->tensor.name()));
}

// What the sizes in the types of a group's inputs must be, for its calls to take each other's results.
class SizeSolver {
 public:
  SizeSolver(const std::vector<NodePtr>& calls, const std::vector<Value>& first_inputs) : calls_(calls) {
    for (const Value& value : first_inputs) {
      for (const Dim& extent : value.type().shape) kept_.insert(extent);
    }
  }

  std::optional<ir::Substitution> solve() {
    if (std::ranges::all_of(
            calls_, [](const NodePtr& node) { return node->sizes.empty() && node->equalities.empty(); }))
      return known_;
    // Each round takes one size out.
    while (const auto extents = first_mismatch()) {
      if (!take_out(extents->first, extents->second) && !take_out(extents->second, extents->first))
        return std::nullopt;
    }
    return known_;
  }

 private:
  [[nodiscard]] std::optional<std::pair<Dim, Dim>> first_mismatch() const {
    std::map<Value, std::vector<Dim>> made;
    for (const NodePtr& node : calls_) {
      std::vector<Dim> given;
      for (const Value& value : node->inputs) {
        const auto found = made.find(value);
        std::ranges::copy(found != made.end() ? found->second : with_sizes(value.type().shape, known_),
                          std::back_inserter(given));
      }
      const std::vector<Dim> declared = extents_of(node->op->inputs());
      const ir::Substitution values = bind_sizes(declared, given);
      for (size_t i = 0; i < declared.size(); ++i) {
        if (const Dim wanted = with_sizes(declared[i], values); !ir::same(wanted, given[i]))
          return std::pair(given[i], wanted);
      }
      for (const Value& result : results_of(node))
        made[result] = with_sizes(node->op->outputs()[result.index()].shape(), values);
    }
    return std::nullopt;
  }

  // Gives the size in `extent` the value that makes it `other`, if there is one.
  bool take_out(const Dim& extent, const Dim& other) {
    const ir::Substitution solution = bind_sizes({extent}, {other});
    if (solution.size() != 1) return false;
    const auto& [size, value] = *solution.begin();
    if (kept_.contains(size) || ir::uses(value, size) || value.as_integer().value_or(0) < 0 ||
        !ir::same(with_sizes(extent, solution), other)) {
      return false;
    }
    for (auto& each : known_) each.second = with_sizes(Dim(each.second), solution);
    known_.emplace(size, value);
    return true;
  }

  const std::vector<NodePtr>& calls_;
  std::set<Expr, ir::Before> kept_;
  ir::Substitution known_;
};

}  // namespace

bool share_sizes(const std::vector<NodePtr>& calls, const std::vector<Value>& first_inputs) {
  return SizeSolver(calls, first_inputs).solve().has_value();
}

Composite compose(const std::vector<NodePtr>& calls, const std::vector<Value>& first_inputs) {
  const std::optional<ir::Substitution> sizes = SizeSolver(calls, first_inputs).solve();
  if (!sizes) internal_error("calls are composed whose extents do not follow from each other");
  std::map<Value, Tensor> tensors;
  std::map<std::string, Expr> scalars;
  TensorList parameters;
  std::vector<Value> inputs;
  // In a small kernel an integer scalar stays an input. Kernels that differ only in it, as a detector's do
  // for each class, are then compiled once.
  const bool is_large = std::ranges::any_of(calls, [](const NodePtr& node) {
    return likely_elements(Value(node)) > most_elements_with_integer_inputs;
  });
  const auto tensor_for = [&](const Value& value, bool may_be_scalar) {
    Tensor& tensor = tensors[value];
    if (tensor.defined()) return tensor;
    const SymbolicType type(value.dtype(), with_sizes(value.type().shape, *sizes));
    if (may_be_scalar && value.node()->data && value.node()->data->size() == 1 &&
        (is_float(type.dtype) || is_large)) {
      const Expr number = element_of(*value.node()->data, 0);
      tensor = compute(fmt::format("number{}", scalars.size()), axes_for(type.shape), number);
      scalars.emplace(tensor.name(), number);
    } else {
      tensor = parameters.emplace_back(input(fmt::format("x{}", inputs.size()), type.dtype, type.shape));
      inputs.push_back(value);
    }
    return tensor;
  };

  for (const Value& value : first_inputs) tensor_for(value, false);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < calls.size(); ++i) {
    std::vector<Tensor> arguments;
    for (const Value& value : calls[i]->inputs) arguments.push_back(tensor_for(value, true));
    const Operator& op = *calls[i]->op;
    outputs = instantiate(op, arguments, fmt::format("{}{}_", op.name(), i));
    for (size_t k = 0; k < outputs.size(); ++k) tensors.emplace(Value(calls[i], k), outputs[k]);
  }

  const Operator op(joined_name(calls), parameters, outputs, calls.back()->op->where());
  if (scalars.empty()) return {op, inputs};
  // Rebuilding renews the stages of the scalars too, so they are found again by name.
  outputs = rebuild_stages(op, {}, [&](Stage stage) {
    return rewrite_stage(std::move(stage), [&](const Expr& expr) { return with_scalars(expr, scalars); });
  });
  return {Operator(op.name(), parameters, outputs, op.where()), inputs};
}

Operator compose(const Fusion& fusion) {
  TensorList inputs = fusion.anchor.inputs();
  std::vector<Tensor> arguments = fusion.anchor.outputs();
  for (const Tensor& side : side_inputs(fusion.anchor, fusion.epilogue, "epilogue_"))
    inputs.push_back(arguments.emplace_back(side));
  return {fusion.anchor.name() + "_" + fusion.epilogue.name(), inputs,
          instantiate(fusion.epilogue, arguments, "epilogue_"), fusion.anchor.where()};
}

}  // namespace weft
