// Expands picks into selects, and decides which float products may fuse with a sum.

#include "weft/dsl/rewriting.h"

#include <algorithm>
#include <unordered_map>

namespace weft {

namespace {

bool is_float_sum(const Expr& node) {
  return is_float(node.dtype()) && (node->op == Op::add || node->op == Op::subtract);
}

bool is_choice(const Expr& value) { return value->op == Op::select || value->op == Op::pick; }

// A math function may be computed as a product, and a choice may settle on one.
bool may_be_product(const Expr& value) {
  const auto multiplies = [](const Expr& each) { return each->op == Op::multiply || each->op >= Op::exp; };
  const auto may_multiply = [&](const Expr& arm) { return multiplies(arm) || is_choice(arm); };
  return is_float(value.dtype()) && !is_half(value.dtype()) &&
         (multiplies(value) ||
          (is_choice(value) && std::any_of(value->args.begin() + 1, value->args.end(), may_multiply)));
}

}  // namespace

Expr as_selects(const Expr& pick) {
  Expr result = pick->args.back();
  // This avoids `select()`, which would choose a new type for two literals.
  for (size_t i = pick->args.size() - 2; i > 0; --i)
    result = ir::make(Op::select, pick.dtype(), {pick->args[0] == i - 1, pick->args[i], result});
  return result;
}

Expr flat_offset(const Expr& load) {
  Expr offset = ir::integer(0);
  for (size_t axis = 0; axis < load->args.size(); ++axis)
    offset = ir::make(Op::add, i32,
                      {ir::make(Op::multiply, i32, {offset, load->tensor.dim(axis)}), load->args[axis]});
  return offset;
}

Expr as_data(const Expr& value) {
  const bool needs_cast = (value.dtype() == i32 && value->is_index) || may_be_product(value);
  return needs_cast ? ir::make(Op::cast, value.dtype(), {value}) : cast(value.dtype(), value);
}

std::optional<size_t> fused_operand(const Expr& sum) {
  if (!is_float_sum(sum)) return std::nullopt;
  if (sum->args[1]->op == Op::multiply) return 1;
  return sum->args[0]->op == Op::multiply ? std::optional<size_t>(0) : std::nullopt;
}

ProductRounding::ProductRounding(const std::vector<Expr>& roots) : rounded_(roots.begin(), roots.end()) {
  const auto note_operands = [&](const Expr& node) {
    const std::optional<size_t> fusing = fused_operand(node);
    if (is_float_sum(node) && !fusing) return;
    for (size_t i = 0; i < node->args.size(); ++i) {
      if (i != fusing && is_float(node->args[i].dtype())) rounded_.insert(node->args[i]);
    }
  };
  for (const Expr& root : roots) ir::visit(root, note_operands);
}

Expr ProductRounding::applied_to(const Expr& root) const {
  std::unordered_map<const ExprNode*, Expr> done;
  const std::function<Expr(const Expr&)> apply = [&](const Expr& node) {
    if (const auto found = done.find(node.node()); found != done.end()) return found->second;
    std::vector<Expr> args;
    for (const Expr& operand : node->args) {
      const bool fuses = operand->op == Op::multiply && may_fuse(operand);
      args.push_back(is_float_sum(node) && !fuses && may_be_product(operand) ? as_data(apply(operand))
                                                                             : apply(operand));
    }
    return done[node.node()] = ir::with_args(node, std::move(args));
  };
  return apply(root);
}

}  // namespace weft
