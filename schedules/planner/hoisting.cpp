// Turns the copies of constant inputs into packers, and makes the operator read those copies.

#include <set>
#include "planner/steps.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/facts.h"

namespace weft::planner {
namespace {

// Where the copy holds the element of the input that `element` names.
std::vector<Expr> packed_indices(const HoistedPack& pack, const std::vector<Expr>& element) {
  ir::Substitution axes;
  for (size_t axis = 0; axis < element.size(); ++axis) {
    if (pack.load->args[axis]->op == Op::variable) axes[pack.load->args[axis]] = element[axis];
  }
  std::vector<Expr> indices;
  indices.reserve(pack.indices.size());
  for (const Expr& index : pack.indices) indices.push_back(ir::substitute(index, axes));
  return indices;
}

// None if the copy holds only a part of the input, or if its extents do not tell the input's.
std::optional<Operator> unpacker(const HoistedPack& pack, const Tensor& packed) {
  const Tensor& plain = pack.load->tensor;
  std::vector<Axis> axes;
  std::set<Expr, ir::Before> seen;
  for (const Expr& index : pack.load->args) {
    const Dim& extent = plain.dim(axes.size());
    const bool is_whole = index->op == Op::variable
                              ? ir::same(index->extent, extent) && seen.insert(index).second
                              : extent.as_integer() == 1;
    if (!is_whole || !extent.as_integer()) return std::nullopt;
    axes.emplace_back("i" + std::to_string(axes.size()), extent);
  }
  const Expr element = ir::load(packed, packed_indices(pack, {axes.begin(), axes.end()}));
  return Operator("unpack", packed, compute(packed.name() + "_plain", axes, element));
}

}  // namespace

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
    if (const std::optional<Operator> inverse = unpacker(pack, inputs[pack.input]))
      plan.unpackers.emplace(pack.input, *inverse);
    const std::vector<Tensor> outputs = rebuild_stages(op, {}, [&](Stage stage) {
      return rewrite_stage(std::move(stage), [&](const Expr& node) {
        if (node->op != Op::load || node->tensor != plain) return node;
        return ir::load(inputs[pack.input], packed_indices(pack, node->args), node->where);
      });
    });
    plan.op = Operator(op.name(), inputs, outputs, op.where()).with_updates(op.updates());
  }
  return plan;
}

}  // namespace weft::planner
