// Finds what a stage reads, and rebuilds the stages of an operator.

#include "weft/dsl/stage.h"

#include <algorithm>
#include "weft/dsl/external.h"
#include "weft/dsl/rewriting.h"
#include "weft/runtime/contains.h"

namespace weft {

std::vector<Tensor> results_of(const StagePtr& stage) {
  std::vector<Tensor> results;
  results.reserve(stage->results.size());
  for (size_t i = 0; i < stage->results.size(); ++i) results.emplace_back(stage, i);
  return results;
}

std::vector<Tensor> tensors_read(const Stage& stage) {
  std::vector<Tensor> tensors;
  const auto add = [&](const Tensor& tensor) {
    if (tensor.stage()->kind != StageKind::storage && !contains(tensors, tensor)) tensors.push_back(tensor);
  };
  const auto note = [&](const Expr& node) {
    if (node->op == Op::load) add(node->tensor);
  };
  if (const auto* call = stage.body.as<stmt::Call>()) std::ranges::for_each(call->inputs, add);
  for (const Expr& value : stage.values) ir::visit(value, note);
  ir::visit_exprs(stage.body, note);
  return tensors;
}

Stage rewrite_stage(Stage stage, const std::function<Expr(const Expr&)>& rule) {
  for (Expr& value : stage.values) value = ir::rewrite(value, rule);
  stage.body = ir::rewrite_exprs(stage.body, rule);
  return stage;
}

Expr inline_load(const Expr& load) {
  const Stage& stage = *load->tensor.stage();
  ir::Substitution indices;
  for (size_t i = 0; i < stage.axes.size(); ++i) indices[stage.axes[i]] = load->args[i];
  return as_data(ir::substitute(stage.values[0], indices));
}

std::vector<Tensor> rebuild_stages(const Operator& op, std::map<Tensor, Tensor> replacements,
                                   const std::function<Stage(Stage)>& edit) {
  const auto replaced = [&](const Tensor& tensor) {
    const auto found = replacements.find(tensor);
    return found == replacements.end() ? tensor : found->second;
  };
  for (const StagePtr& old : op.stages()) {
    Stage stage = rewrite_stage(*old, [&](const Expr& node) {
      if (node->op != Op::load || !replacements.contains(node->tensor)) return node;
      return ir::load(replaced(node->tensor), node->args, node->where);
    });
    if (is_external(stage)) stage.body = rewrite_operands(stage.body, replaced);
    const StagePtr rebuilt = std::make_shared<const Stage>(edit ? edit(std::move(stage)) : std::move(stage));
    for (size_t i = 0; i < old->results.size(); ++i) replacements.try_emplace(Tensor(old, i), rebuilt, i);
  }
  std::vector<Tensor> outputs;
  outputs.reserve(op.outputs().size());
  for (const Tensor& output : op.outputs()) outputs.push_back(replaced(output));
  return outputs;
}

}  // namespace weft
