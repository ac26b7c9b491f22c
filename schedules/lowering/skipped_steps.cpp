// Bounds each test of a reduction's steps over the inner loops, and solves the bound for the loop's counter.

#include "lowering/skipped_steps.h"

#include <algorithm>
#include <set>

#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

// One test at one site. Each is undefined if it is not known.
struct TestBounds {
  Expr ever, always, iterations;
};

// A test as `index < limit`. The limit is 0, or data in i64, where nothing overflows.
struct Inequality {
  Expr index, limit;
};

class TestBounder {
 public:
  TestBounder(const Stmt& body, const Expr& counter, const Facts& before, const Facts& inside)
      : counter_(counter), before_(before), inside_(inside) {
    ir::visit(body, [&](const Stmt& statement) {
      if (const auto* loop = statement.as<stmt::For>()) inner_.insert(loop->counter.node());
    });
  }

  /// Only the first test is evaluated whatever the others give, so only it may hold a check.
  [[nodiscard]] TestBounds bound(const Expr& test, const Facts& facts, bool is_first) const {
    if (!test.defined()) return {};
    if (const auto inequality = as_inequality(test, is_first)) {
      const Interval range = facts.bounds(inequality->index, inside_);
      const auto below = [&](const Expr& end) {
        return end.defined() ? cast_like(inequality->limit, end) < inequality->limit : Expr();
      };
      return {below(range.low), below(range.high), iterations(range.low, inequality->limit, is_first)};
    }
    if (!is_known_at_top(test, inside_, is_first)) return {};
    const bool is_fixed = !moves(test) && !uses_piece(test) && is_known_at_top(test, before_, is_first);
    return {test, test, is_fixed ? all_or_none(test) : Expr()};
  }

 private:
  static Expr cast_like(const Expr& limit, const Expr& index) {
    return limit.dtype() == i64 ? cast(i64, index) : index;
  }
  static Expr all_or_none(const Expr& test) { return select(test, INT32_MAX, 0); }

  [[nodiscard]] bool moves(const Expr& expr) const {
    return !counter_.as_integer() && ir::uses(expr, counter_);
  }

  // A tail that is cut into pieces has loops of its own, between the counter's and the body.
  [[nodiscard]] bool uses_piece(const Expr& expr) const {
    return ir::contains(expr, [&](const Expr& node) {
      if (node->op != Op::variable || ir::same(node, counter_)) return false;
      const Expr low = inside_.bounds(node, before_).low;
      return !low.defined() || !ir::same(low, node);
    });
  }

  [[nodiscard]] bool is_known_at_top(const Expr& expr, const Facts& facts, bool may_check) const {
    return !ir::contains(expr, [&](const Expr& node) {
      if (node->op != Op::load)
        return inner_.contains(node.node()) || (node->op == Op::checked_index && !may_check);
      for (size_t axis = 0; axis < node->args.size(); ++axis) {
        if (!facts.proves_in_range(node->args[axis], node->tensor.dim(axis))) return true;
      }
      return false;
    });
  }

  [[nodiscard]] std::optional<Inequality> as_inequality(const Expr& test, bool may_check) const {
    if ((test->op != Op::less && test->op != Op::less_equal) || test->args[0].dtype() != i32)
      return std::nullopt;
    const Expr& left = test->args[0];
    const Expr& right = test->args[1];
    const int slack = test->op == Op::less_equal ? 1 : 0;
    if (is_pure_index(left) && is_pure_index(right)) return Inequality{left - right - slack, ir::integer(0)};
    if (is_pure_index(left) && is_known_at_top(right, inside_, may_check))
      return Inequality{left - slack, cast(i64, right)};
    if (is_pure_index(right) && is_known_at_top(left, inside_, may_check))
      return Inequality{-right - slack, -cast(i64, left)};
    return std::nullopt;
  }

  // From which iteration on `least` is no longer below `limit`.
  [[nodiscard]] Expr iterations(const Expr& least, const Expr& limit, bool may_check) const {
    if (!least.defined() || uses_piece(least) || moves(limit) || uses_piece(limit) ||
        !is_known_at_top(limit, before_, may_check))
      return {};
    if (!moves(least)) return all_or_none(cast_like(limit, least) < limit);
    const auto in_iteration = [&](const Expr& iteration) {
      return ir::substitute(least, {{counter_, iteration}});
    };
    const int64_t step = Facts().simplify(in_iteration(counter_ + 1) - least).as_integer().value_or(0);
    if (step <= 0) return {};
    const Expr count =
        (limit - cast_like(limit, in_iteration(ir::integer(0))) - 1) / static_cast<int>(step) + 1;
    return limit.dtype() == i64 ? cast(i32, clamp(count, 0, INT32_MAX)) : count;
  }

  const Expr& counter_;
  const Facts& before_;
  const Facts& inside_;
  std::set<const ExprNode*> inner_;
};

// Undefined if either is.
Expr joined(Op op, const Expr& a, const Expr& b) {
  if (!a.defined() || !b.defined()) return {};
  return ir::same(a, b) ? a : ir::make(op, a.dtype(), {a, b});
}

}  // namespace

StepBounds bound_steps(std::span<const StepSite> sites, size_t settling, const Stmt& body,
                       const Expr& counter, const Facts& before, const Facts& inside) {
  StepBounds result{.settled = std::vector<bool>(settling)};
  if (sites.empty()) return result;
  const TestBounder bounder(body, counter, before, inside);
  for (size_t i = 0; i < sites[0].tests.size(); ++i) {
    TestBounds all = bounder.bound(sites[0].tests[i], sites[0].facts, i == 0);
    for (const StepSite& site : sites.subspan(1)) {
      const TestBounds one = bounder.bound(site.tests[i], site.facts, i == 0);
      all = {joined(Op::logical_or, all.ever, one.ever), joined(Op::logical_and, all.always, one.always),
             joined(Op::max, all.iterations, one.iterations)};
    }
    if (all.ever.defined()) result.may_step = inside.simplify(result.may_step && all.ever);
    if (all.iterations.defined())
      result.iterations =
          result.iterations.defined() ? min(result.iterations, all.iterations) : all.iterations;
    if (i >= settling || !all.always.defined() || inside.simplify(all.always).as_integer() == 0) continue;
    result.needs_no_test = inside.simplify(result.needs_no_test && all.always);
    result.settled[i] = true;
  }
  return result;
}

}  // namespace weft
