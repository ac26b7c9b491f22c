// Finds a test on data that a loop's body can make once, at its top.

#include <set>

#include "lowering/body/loop_body.h"
#include "weft/dsl/stage.h"

namespace weft {

Expr invariant_test(const Stmt& body, const Facts& facts,
                    const std::function<bool(const Tensor&)>& is_made_later) {
  std::set<const ExprNode*> declared;
  std::set<std::string> written;
  ir::visit(body, [&](const Stmt& statement) {
    if (const auto* loop = statement.as<stmt::For>()) declared.insert(loop->counter.node());
    if (const auto* let = statement.as<stmt::Let>()) declared.insert(let->variable.node());
    if (const auto* store = statement.as<stmt::Store>()) written.insert(store->tensor.name());
  });
  const auto must_stay_inside = [&](const Expr& node) {
    if (node->op != Op::load) return node->op == Op::checked_index || declared.contains(node.node());
    for (size_t axis = 0; axis < node->args.size(); ++axis) {
      if (!facts.proves_in_range(node->args[axis], node->tensor.dim(axis))) return true;
    }
    return written.contains(node->tensor.name()) || is_made_later(node->tensor);
  };
  Expr found;
  ir::visit_exprs(body, [&](const Expr& node) {
    if (found.defined() || node->op != Op::select) return;
    const Expr& test = node->args[0];
    if (!test->is_index && !ir::contains(test, must_stay_inside)) found = test;
  });
  return found;
}

Stmt with_test_as(const Stmt& body, const Expr& test, bool holds) {
  return ir::rewrite_exprs(body, [&](const Expr& node) {
    return node->op == Op::select && ir::same(node->args[0], test) ? node->args[holds ? 1 : 2] : node;
  });
}

}  // namespace weft
