// Builds one operator from the operators of several nodes.

#include "ir/composing.h"

#include <algorithm>
#include <map>

#include "weft/dsl/compose.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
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

}  // namespace

Composite compose(const std::vector<NodePtr>& calls, const std::vector<Value>& first_inputs) {
  std::map<Value, Tensor> tensors;
  std::map<std::string, Expr> scalars;
  TensorList parameters;
  std::vector<Value> inputs;
  // In a small kernel an integer scalar stays an input. Kernels that differ only in it, as a detector's do
  // for each class, are then compiled once.
  const bool is_large = std::ranges::any_of(calls, [](const NodePtr& node) {
    return element_count(node->results[0].bound.shape) > most_elements_with_integer_inputs;
  });
  const auto tensor_for = [&](const Value& value, bool may_be_scalar) {
    Tensor& tensor = tensors[value];
    if (tensor.defined()) return tensor;
    const SymbolicType type = value.type();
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
  for (size_t i = 1; i < fusion.epilogue.inputs().size(); ++i) {
    const Tensor& side = fusion.epilogue.inputs()[i];
    inputs.push_back(arguments.emplace_back(input("epilogue_" + side.name(), side.dtype(), side.shape())));
  }
  return {fusion.anchor.name() + "_" + fusion.epilogue.name(), inputs,
          instantiate(fusion.epilogue, arguments, "epilogue_"), fusion.anchor.where()};
}

}  // namespace weft
