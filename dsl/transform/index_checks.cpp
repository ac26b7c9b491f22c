// Wraps unproven indices in run-time checks, and turns those checks into assertions.

#include "weft/dsl/index_checks.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "weft/dsl/printer.h"
#include "weft/runtime/fail.h"

namespace weft::ir {
namespace {

using GuardedRule = std::function<Expr(const Expr& node, const Facts& facts, const Expr& guard)>;

// Applies a rule to the nodes of one operation, each under the conditions that lead to it.
class GuardedRewriter {
 public:
  GuardedRewriter(Op op, const GuardedRule& rule, Facts facts, Expr guard = {},
                  const GuardedRewriter* outer = nullptr)
      : op_(op), rule_(rule), facts_(std::move(facts)), guard_(std::move(guard)), outer_(outer) {}

  Expr operator()(const Expr& expr) {
    // What was read under fewer conditions is safe here too, and sharing it keeps a DAG from becoming a tree.
    for (const GuardedRewriter* scope = this; scope != nullptr; scope = scope->outer_) {
      if (const auto found = scope->done_.find(expr.node()); found != scope->done_.end())
        return found->second;
    }
    std::vector<Expr> args;
    for (const Expr& arg : expr->args) {
      const bool is_leaf = arg->args.empty() && arg->op != op_;
      if (is_leaf || !guard_of(expr, args.size()).defined()) {
        args.push_back((*this)(arg));
        continue;
      }
      std::vector<Expr> so_far = expr->args;
      so_far[0] = args[0];
      const Expr condition = guard_of(with_args(expr, so_far), args.size());
      const Expr guard = guard_.defined() ? make(Op::logical_and, boolean, {guard_, condition}) : condition;
      args.push_back(GuardedRewriter(op_, rule_, facts_.assuming(condition), guard, this)(arg));
    }
    const Expr rebuilt = with_args(expr, std::move(args));
    return done_[expr.node()] = expr->op == op_ ? rule_(rebuilt, facts_, guard_) : rebuilt;
  }

 private:
  Op op_;
  const GuardedRule& rule_;
  Facts facts_;
  Expr guard_;
  const GuardedRewriter* outer_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

Expr check_loads(const Expr& expr, const Facts& facts) {
  return rewrite_loads(expr, facts, [](const Expr& load, const Facts& known, const Expr& /*guard*/) {
    std::vector<Expr> indices = load->args;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      if (known.proves_in_range(indices[axis], load->tensor.dim(axis))) continue;
      indices[axis] = checked_index(load->tensor, axis, indices[axis], load->where);
    }
    return with_args(load, std::move(indices));
  });
}

Facts facts_inside(const Stage& stage, const Facts& given = {}) {
  return given.with_axes(stage.axes).with_axes(stage.reduction_axes);
}

// An affine index reaches both ends of its range, so a range that is too wide proves a bad read.
bool is_affine(const Expr& index) {
  return !contains(index, [](const Expr& node) {
    if (node->op == Op::multiply) return !node->args[0].as_integer() && !node->args[1].as_integer();
    return node->op != Op::constant && node->op != Op::variable && node->op != Op::add &&
           node->op != Op::subtract && node->op != Op::negate;
  });
}

}  // namespace

Expr checked_index(const Tensor& tensor, size_t axis, const Expr& index, const SourceLocation& where) {
  const std::string message = escape_message(located(where, "")) + "index {0} is out of range for axis " +
                              escape_message(fmt::format("{} of '{}'", axis, tensor.name())) +
                              ", whose extent is {1}";
  return make({.op = Op::checked_index, .args = {index, tensor.dim(axis)}, .name = message, .where = where});
}

Expr rewrite_loads(const Expr& expr, const Facts& facts, const LoadRule& rule) {
  return GuardedRewriter(Op::load, rule, facts)(expr);
}

Stage with_index_checks(Stage stage, const Facts& given) {
  for (Expr& value : stage.values) value = check_loads(value, facts_inside(stage, given));
  stage.body = rewrite_with_facts(stage.body, given, check_loads);
  return stage;
}

Stmt hoist_index_checks(const Stmt& statement) {
  std::vector<Stmt> checks;
  std::set<Expr, Before> checked;
  const GuardedRule hoist = [&](const Expr& node, const Facts& /*facts*/, const Expr& guard) {
    const Expr& index = node->args[0];
    const Expr& extent = node->args[1];
    // One unsigned comparison tests both ends.
    const Expr in_range =
        index.dtype() == i32 ? cast(u32, index) < cast(u32, extent) : cast(u64, index) < cast(u64, extent);
    const Expr condition = guard.defined() ? !guard || in_range : in_range;
    if (checked.insert(condition).second) {
      checks.emplace_back(stmt::Assert{condition, node->name, {index, extent}}, node->where);
    }
    return index.dtype() == i32 ? index : cast(i32, index);
  };
  const auto on_expr = [&](const Expr& expr) {
    if (!contains(expr, [](const Expr& node) { return node->op == Op::checked_index; })) return expr;
    return GuardedRewriter(Op::checked_index, hoist, Facts())(expr);
  };
  const Stmt rest = map_parts(statement, on_expr, hoist_index_checks);
  checks.push_back(rest);
  return sequence(checks);
}

void refuse_stray_indices(const Stage& stage) {
  const auto runs = [](const Axis& axis) { return axis.extent().as_integer() > 0; };
  if (!std::ranges::all_of(stage.axes, runs) || !std::ranges::all_of(stage.reduction_axes, runs)) return;
  const LoadRule refuse = [&](const Expr& load, const Facts& facts, const Expr& guard) {
    for (size_t axis = 0; axis < load->args.size() && !guard.defined(); ++axis) {
      const Expr& index = load->args[axis];
      const auto extent = load->tensor.dim(axis).as_integer();
      if (!extent || !is_affine(index)) continue;
      const Range range = facts.range(index);
      if (range.low >= 0 && range.high < *extent) continue;
      fail_at(load->where, "'{}' reads {}, where {} reaches {}, but the extent of axis {} of '{}' is {}",
              stage.name, to_string(load), to_string(index), range.low < 0 ? range.low : range.high, axis,
              load->tensor.name(), *extent);
    }
    return load;
  };
  for (const Expr& value : stage.values) rewrite_loads(value, facts_inside(stage), refuse);
}

}  // namespace weft::ir
