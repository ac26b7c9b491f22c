// Turns the copies of constant inputs into packers, and makes the operator read those copies.

#include "planner/steps.h"
#include "weft/dsl/facts.h"

namespace weft::planner {

Plan with_hoisted_packs(const Draft& draft) {
  Plan plan{draft.stages().op, draft.schedule()};
  for (const HoistedPack& pack : draft.hoisted()) {
    const Operator& op = plan.op;
    const Tensor& plain = op.inputs()[pack.input];
    Stage copy = pack.copy;
    copy.name = copy.results[0].name = plain.name() == "packed" ? "copy" : "packed";
    const Tensor packed(std::make_shared<const Stage>(copy));
    plan.packers.emplace(pack.input, Operator("pack_" + draft.stages().op.name(), plain, packed, op.where()));

    std::vector<Tensor> inputs = op.inputs();
    inputs[pack.input] = input(plain.name(), packed.dtype(), packed.shape(), plain.stage()->where);
    const std::vector<Tensor> outputs = rebuild_stages(op, {}, [&](Stage stage) {
      return rewrite_stage(std::move(stage), [&](const Expr& node) {
        if (node->op != Op::load || node->tensor != plain) return node;
        ir::Substitution element;
        for (size_t axis = 0; axis < node->args.size(); ++axis) {
          if (pack.load->args[axis]->op == Op::variable) element[pack.load->args[axis]] = node->args[axis];
        }
        std::vector<Expr> indices;
        indices.reserve(pack.indices.size());
        for (const Expr& index : pack.indices) indices.push_back(ir::substitute(index, element));
        return ir::load(inputs[pack.input], indices, node->where);
      });
    });
    plan.op = Operator(op.name(), inputs, outputs, op.where()).with_updates(op.updates());
  }
  return plan;
}

}  // namespace weft::planner
