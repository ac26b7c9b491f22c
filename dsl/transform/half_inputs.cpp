// Makes an operator read some of its inputs from half precision.

#include <algorithm>
#include "weft/dsl/compose.h"
#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"

namespace weft {

Operator with_half_inputs(const Operator& op, const std::map<std::string, DType>& types,
                          SourceLocation where) {
  std::vector<Tensor> inputs = op.inputs();
  std::map<Tensor, Tensor> narrowed;
  for (const auto& [name, type] : types) {
    const auto found = std::ranges::find(inputs, name, &Tensor::name);
    if (found == inputs.end() || found->dtype() != f32)
      fail_at(where, "operator '{}' has no f32 input '{}'", op.name(), name);
    if (!is_half(type)) fail_at(where, "'{}' can be stored as f16 or bf16, not {}", name, to_string(type));
    const Tensor half = input(name, type, found->shape(), found->stage()->where);
    narrowed[*found] = half;
    *found = half;
  }
  const std::vector<Tensor> outputs = rebuild_stages(op, {}, [&](Stage stage) {
    return rewrite_stage(std::move(stage), [&](const Expr& node) {
      if (node->op != Op::load || !narrowed.contains(node->tensor)) return node;
      return cast(f32, ir::load(narrowed.at(node->tensor), node->args, node->where));
    });
  });
  return Operator(op.name(), inputs, outputs, op.where())
      .with_constant_inputs(op.constant_inputs())
      .with_updates(op.updates(), where);
}

}  // namespace weft
