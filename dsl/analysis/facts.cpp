// Records what loops and conditions establish, and passes questions about it to the `Reasoner`.

#include "weft/dsl/facts.h"

#include <algorithm>
#include <numeric>

#include "analysis/reasoner.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage.h"

namespace weft {
namespace {

using Fact = Facts::Fact;
using FactPtr = std::shared_ptr<const Fact>;

// A later store would make a fact about such an expression stale.
bool reads_storage(const Expr& expr) {
  return ir::contains(expr, [](const Expr& node) {
    return node->op == Op::load && node->tensor.stage()->kind == StageKind::storage;
  });
}

FactPtr linked(Fact fact) {
  fact.memory = std::make_shared<Fact::Memory>();
  return std::make_shared<const Fact>(std::move(fact));
}

FactPtr with_not_negative(const FactPtr& older, const Polynomial& value) {
  if (value.is_constant()) return older;
  if (value.terms.size() > 1) {
    return linked({.kind = Fact::Kind::not_negative, .low = value, .older = older});
  }
  const auto& [atom, count] = *value.terms.begin();
  const int64_t edge = floor_divide(value.constant, std::abs(count));
  const Range range = count > 0 ? Range{-edge, INT64_MAX} : Range{INT64_MIN, edge};
  // A quotient of sizes, such as a count of tiles, also says how large its dividend is.
  const int64_t divisor = constant_divisor(atom, Op::divide);
  const bool bounds_sizes = count > 0 && divisor > 0 && is_made_of_sizes(atom);
  FactPtr before =
      bounds_sizes
          ? with_not_negative(older, Polynomial::of(atom->args[0]).plus(saturating_multiply(edge, divisor)))
          : older;
  // No size of a positive product is 0.
  if (atom->op == Op::multiply && atom->is_index && range.low > 0) {
    for (const Expr& factor : factors_of(atom)) {
      if (factor->op == Op::size) before = with_not_negative(before, Polynomial::atom(factor).plus(-1));
    }
  }
  return linked({.kind = Fact::Kind::range, .subject = atom, .range = range, .older = before});
}

FactPtr with_condition(const FactPtr& older, const Expr& condition, bool holds) {
  const std::vector<Expr>& args = condition->args;
  if (condition->op == Op::logical_not) return with_condition(older, args[0], !holds);
  if (condition->op == (holds ? Op::logical_and : Op::logical_or)) {
    return with_condition(with_condition(older, args[0], holds), args[1], holds);
  }
  if (condition->op == Op::load || args.size() != 2 || args[0].dtype() != i32 || reads_storage(condition))
    return older;
  Reasoner reasoner(older.get());
  const Polynomial gap = reasoner.polynomial(args[1]).minus(reasoner.polynomial(args[0]));
  if (condition->op == Op::less || condition->op == Op::less_equal) {
    const int64_t least = condition->op == Op::less ? 1 : 0;
    return with_not_negative(older, holds ? gap.plus(-least) : gap.times(-1).plus(least - 1));
  }
  if ((condition->op == Op::equal) == holds)
    return with_not_negative(with_not_negative(older, gap), gap.times(-1));
  // Being unequal to one end of a range shortens it.
  if (reasoner.proves_not_negative(gap)) return with_not_negative(older, gap.plus(-1));
  if (reasoner.proves_not_negative(gap.times(-1))) return with_not_negative(older, gap.times(-1).plus(-1));
  return older;
}

}  // namespace

Facts Facts::with_loop(const Expr& counter, const Expr& begin, const Expr& extent) const {
  Reasoner reasoner(newest_.get());
  Facts result;
  if (reads_storage(begin) || reads_storage(extent)) {
    // Only its range lasts. With no fact at all, `bounds` would take it for a variable from outside.
    const Range first = reasoner.range(begin);
    const Range range = {
        first.low,
        std::min<int64_t>(first.high + std::max<int64_t>(reasoner.range(extent).high, 1) - 1, INT32_MAX)};
    result.newest_ = linked({.kind = Fact::Kind::loop,
                             .subject = counter,
                             .range = range,
                             .low = Polynomial::number(range.low),
                             .high = Polynomial::number(range.high),
                             .older = newest_});
    return result;
  }
  const Polynomial low = reasoner.polynomial(begin);
  const Polynomial count = reasoner.polynomial(extent);
  const Polynomial high = low.plus(count).plus(-1);
  // The body runs only if the extent is at least 1.
  result.newest_ = linked({.kind = Fact::Kind::loop,
                           .subject = counter,
                           .range = {reasoner.range(low).low, reasoner.range(high).high},
                           .low = low,
                           .high = high,
                           .older = with_not_negative(newest_, count.plus(-1))});
  return result;
}

Facts Facts::with_axes(const std::vector<Axis>& axes) const {
  Facts result = *this;
  for (const Axis& axis : axes) result = result.with_loop(axis, ir::integer(0), axis->extent);
  return result;
}

Facts Facts::assuming(const Expr& condition) const {
  Facts result;
  result.newest_ = with_condition(newest_, condition, true);
  return result;
}

bool Facts::proves(const Expr& condition) const { return simplify(condition).as_integer() == 1; }

bool Facts::proves_in_range(const Expr& index, const Expr& extent) const {
  if (index->op == Op::checked_index && ir::same(index->args[1], extent)) return true;
  Reasoner reasoner(newest_.get());
  const Polynomial value = reasoner.polynomial(index);
  return reasoner.proves_not_negative(value) &&
         reasoner.proves_not_negative(reasoner.polynomial(extent).minus(value).plus(-1));
}

Range Facts::range(const Expr& integer) const { return Reasoner(newest_.get()).range(integer); }

std::optional<int64_t> Facts::at_most(const Expr& count, int64_t limit) const {
  Reasoner reasoner(newest_.get());
  const Polynomial value = reasoner.polynomial(count);
  const auto holds = [&](int64_t bound) { return reasoner.proves_not_negative(value.times(-1).plus(bound)); };
  const Range known = reasoner.range(value);
  int64_t high = std::clamp<int64_t>(known.high, 0, limit);
  if (!holds(high)) return std::nullopt;
  for (int64_t low = std::max<int64_t>(known.low, 0); low < high;) {
    const int64_t middle = std::midpoint(low, high);
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

Expr Facts::simplify(const Expr& expr) const { return Reasoner(newest_.get()).simplify(expr); }

Interval Facts::bounds(const Expr& index, const Facts& outer) const {
  Reasoner reasoner(newest_.get());
  const auto end = [&](bool upper) {
    const auto found = reasoner.bound(reasoner.polynomial(index), upper, outer.newest_.get());
    return found ? outer.simplify(found->to_expr()) : Expr();
  };
  return {end(false), end(true)};
}

namespace ir {

Stmt map_parts(const Stmt& statement, const Facts& facts, const std::function<Expr(const Expr&)>& on_expr,
               const std::function<Stmt(const Stmt&, const Facts&)>& on_stmt) {
  Facts inside = facts;
  if (const auto* loop = statement.as<stmt::For>()) {
    inside = facts.with_loop(loop->counter, loop->begin, loop->extent);
  } else if (const auto* let = statement.as<stmt::Let>(); let != nullptr && let->value.dtype() == i32) {
    inside = facts.with_loop(let->variable, let->value, integer(1));
  } else if (const auto* branch = statement.as<stmt::If>()) {
    const auto arm = [&](const Stmt& body, const Expr& condition) {
      return body.defined() ? on_stmt(body, facts.assuming(condition)) : body;
    };
    return {stmt::If{on_expr(branch->condition), arm(branch->then, branch->condition),
                     arm(branch->otherwise, make(Op::logical_not, boolean, {branch->condition}))},
            statement->where};
  }
  return map_parts(statement, on_expr, [&](const Stmt& inner) { return on_stmt(inner, inside); });
}

Stmt rewrite_with_facts(const Stmt& statement, const Facts& facts,
                        const std::function<Expr(const Expr&, const Facts&)>& rule) {
  return map_parts(
      statement, facts, [&](const Expr& expr) { return rule(expr, facts); },
      [&](const Stmt& inner, const Facts& known) { return rewrite_with_facts(inner, known, rule); });
}

}  // namespace ir
}  // namespace weft
