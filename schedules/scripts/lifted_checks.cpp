// Tests an index at the first and the last iteration of its loop, in 64 bits, where nothing wraps.

#include "scripts/lifted_checks.h"

#include <algorithm>

#include "analysis/operands.h"
#include "dependences/accesses.h"

namespace weft::scripts {
namespace {

// Such a loop is one vector, or too short to gain.
constexpr int64_t longest_short_loop = 64;
// In a longer body, checks are not noticed.
constexpr double most_operations = 32;

bool is_short(const Stmt& statement) {
  const auto* loop = statement.as<stmt::For>();
  return loop != nullptr && loop->extent.as_integer().value_or(longest_short_loop + 1) <= longest_short_loop;
}

// The exact value of `index` when the loop's counter is `at`. Undefined unless it is linear in the counter.
Expr exact_value(const Expr& index, const stmt::For& loop, const Variables& inside, const Expr& at) {
  const auto has_check = [](const Expr& node) { return node->op == Op::checked_index; };
  if (index.dtype() != i32 || ir::contains(index, has_check)) return {};
  if (is_invariant(index, inside)) return cast(i64, index);
  if (ir::same(index, loop.counter)) return at;
  if (index->op == Op::cast) return exact_value(index->args[0], loop, inside, at);
  // A product with the counter itself cannot outgrow 64 bits, nor can sums with small factors.
  const auto is_factor = [&](size_t side) {
    return ir::same(index->args[side], loop.counter) &&
           std::abs(index->args[1 - side].as_integer().value_or(INT32_MAX)) <= INT16_MAX;
  };
  if (index->op != Op::add && index->op != Op::subtract &&
      !(index->op == Op::multiply && (is_factor(0) || is_factor(1))))
    return {};
  const Expr a = exact_value(index->args[0], loop, inside, at);
  const Expr b = exact_value(index->args[1], loop, inside, at);
  return a.defined() && b.defined() ? ir::make(index->op, i64, {a, b}) : Expr();
}

}  // namespace

LiftedChecks::LiftedChecks(const Stmt& loop) {
  const stmt::For& counted = *loop.as<stmt::For>();
  bool is_worth_a_copy = !is_short(loop);
  ir::visit(counted.body, [&](const Stmt& each) {
    if (each.as<stmt::Repeat>() != nullptr || (each.as<stmt::For>() != nullptr && !is_short(each)))
      is_worth_a_copy = false;
  });
  double cost = 0;
  ir::visit_exprs(counted.body, [&](const Expr& node) { cost += cost_of(node); });
  if (!is_worth_a_copy || cost > most_operations) return;
  const Variables inside = bound_in(loop);
  const Expr first = cast(i64, counted.begin);
  const Expr last = first + cast(i64, counted.extent) - 1;
  ir::visit_exprs(counted.body, [&](const Expr& node) {
    if (node->op != Op::checked_index || !is_invariant(node->args[1], inside)) return;
    const auto is_alike = [&](const Expr& each) {
      return std::ranges::equal(each->args, node->args, ir::same);
    };
    if (std::ranges::any_of(checks_, is_alike) ||
        !exact_value(node->args[0], counted, inside, first).defined())
      return;
    checks_.push_back(node);
    for (const Expr& end : {first, last}) {
      const Expr in_range =
          cast(u64, exact_value(node->args[0], counted, inside, end)) < cast(u64, node->args[1]);
      condition_ = condition_.defined() ? condition_ & in_range : in_range;
    }
  });
}

Expr LiftedChecks::settled(const Expr& expr) const {
  return ir::rewrite(expr, [&](const Expr& node) {
    const auto is_alike = [&](const Expr& each) {
      return std::ranges::equal(each->args, node->args, ir::same);
    };
    return node->op == Op::checked_index && std::ranges::any_of(checks_, is_alike) ? node->args[0] : node;
  });
}

}  // namespace weft::scripts
