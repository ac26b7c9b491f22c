#include "loop_body.h"

namespace weft {
namespace {

bool has_load(const Expr& expr) {
  return ir::contains(expr, [](const Expr& node) { return node->op == Op::load; });
}

class Interior {
 public:
  explicit Interior(const Facts& outer) : outer_(outer) {}

  Expr settle_selects(const Expr& expr, const Facts& facts) {
    return ir::rewrite(expr, [&](const Expr& node) {
      if (node->op != Op::select) return node;
      // The interior is where the arm that reads memory is chosen.
      const bool wanted = has_load(node->args[1]) || !has_load(node->args[2]);
      return ir::with_args(node, {settle(node->args[0], wanted, facts), node->args[1], node->args[2]});
    });
  }

  [[nodiscard]] bool settled_any() const { return settled_any_; }
  [[nodiscard]] const Expr& condition() const { return condition_; }

 private:
  Expr settle(const Expr& test, bool wanted, const Facts& facts) {
    const std::vector<Expr>& args = test->args;
    if (test->op == Op::logical_not) return ir::with_args(test, {settle(args[0], !wanted, facts)});
    if (test->op == (wanted ? Op::logical_and : Op::logical_or)) {
      return ir::with_args(test, {settle(args[0], wanted, facts), settle(args[1], wanted, facts)});
    }
    if (!test->is_index || (test->op != Op::less && test->op != Op::less_equal)) return test;
    const Expr gap = args[1] - args[0] - (test->op == Op::less ? 1 : 0);
    const Expr least = facts.bounds(wanted ? gap : -gap - 1, outer_).low;
    if (!least.defined()) return test;
    const Expr needed = outer_.assuming(condition_).simplify(least >= 0);
    if (needed.as_integer() == 0) return test;
    condition_ = outer_.simplify(condition_ && needed);
    settled_any_ = true;
    return ir::integer(wanted ? 1 : 0, boolean);
  }

  const Facts& outer_;
  Expr condition_ = true;
  bool settled_any_ = false;
};

}  // namespace

Stmt partition_body(const Stmt& body, const Facts& facts) {
  Interior interior(facts);
  const Stmt fast = ir::rewrite_with_facts(body, facts, [&](const Expr& expr, const Facts& known) {
    return interior.settle_selects(expr, known);
  });
  return interior.settled_any() ? Stmt(stmt::If{interior.condition(), fast, body}) : body;
}

}  // namespace weft
