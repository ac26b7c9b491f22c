// Solves the equations between a read's indices and an element, one loop at a time.

#include "gradient/inversion.h"

#include <algorithm>

#include "weft/dsl/sizes.h"
#include "weft/dsl/stage_parts.h"

namespace weft::derive {
namespace {

// Past this, the distance is left in terms of the sizes.
constexpr int64_t farthest_clamp = 1024;

Expr without(const Expr& variable, const Expr& index) {
  return Facts().simplify(ir::substitute(index, {{variable, ir::integer(0)}}));
}

class Solver {
 public:
  Solver(const std::vector<Axis>& loops, std::vector<Axis> element) : element_(std::move(element)) {
    found_.summed = loops;
    for (const Axis& loop : loops) found_.values.emplace(loop, loop);
  }

  /// Each of the further `gaps` must be 0.
  std::optional<Inversion> solve(const std::vector<Expr>& indices, std::vector<Expr> gaps) {
    gaps_ = std::move(gaps);
    for (size_t axis = 0; axis < indices.size(); ++axis)
      gaps_.push_back(gap_for(indices[axis], element_[axis]));
    for (Expr& gap : gaps_) gap = facts().simplify(gap);
    for (size_t i = 0; i < gaps_.size(); ++i) {
      while (const std::optional<Expr> division = division_in(gaps_[i])) {
        if (!split(*division)) return std::nullopt;
      }
    }
    while (!gaps_.empty()) {
      const auto next =
          std::ranges::min_element(gaps_, {}, [&](const Expr& gap) { return unknowns_of(gap).size(); });
      const Expr gap = std::move(*next);
      gaps_.erase(next);
      if (!eliminate(gap)) return std::nullopt;
    }
    return found_;
  }

 private:
  [[nodiscard]] Facts facts() const { return Facts().with_axes(element_).with_axes(found_.summed); }

  [[nodiscard]] std::vector<Axis> unknowns_of(const Expr& expr) const {
    std::vector<Axis> unknowns = found_.summed;
    std::erase_if(unknowns, [&](const Axis& axis) { return !ir::uses(expr, axis); });
    return unknowns;
  }

  // How far a clamp has moved the index becomes an unknown.
  Expr gap_for(const Expr& index, const Axis& place) {
    Expr inner = index;
    while ((inner->op == Op::min || inner->op == Op::max) &&
           is_made_of_sizes(inner->args[0]) != is_made_of_sizes(inner->args[1]))
      inner = inner->args[is_made_of_sizes(inner->args[0]) ? 1 : 0];
    const Interval range = facts().bounds(inner, Facts());
    if (inner.node() == index.node() || !range.low.defined() || !range.high.defined()) return index - place;
    const auto clamped = [&](const Expr& value) {
      return ir::rewrite(index, [&](const Expr& node) { return ir::same(node, inner) ? value : node; });
    };
    const auto outside = [&](const Expr& distance) {
      const std::optional<int64_t> most = facts().at_most(distance, farthest_clamp);
      return most ? ir::integer(*most) : Facts().simplify(max(distance, 0));
    };
    const Expr before = outside(clamped(range.low) - range.low),
               after = outside(range.high - clamped(range.high));
    const Expr unclamped =
        place + found_.summed.emplace_back("beyond", Dim(Facts().simplify(before + after + 1))) - before;
    found_.conditions.push_back(clamped(unclamped) == place);
    return inner - unclamped;
  }

  // The outermost.
  [[nodiscard]] std::optional<Expr> division_in(const Expr& gap) const {
    std::optional<Expr> found;
    ir::visit(gap, [&](const Expr& node) {
      if ((node->op == Op::divide || node->op == Op::modulo) && !unknowns_of(node).empty()) found = node;
    });
    return found;
  }

  // The quotient and the remainder become unknowns of their own, tied to the dividend by one more equation.
  bool split(const Expr& division) {
    const Expr dividend = division->args[0], divisor = division->args[1];
    const Interval range = facts().bounds(dividend, Facts());
    if (!is_made_of_sizes(divisor) || !Facts().proves(divisor >= 0) || !range.low.defined() ||
        !range.high.defined())
      return false;
    const Expr first = Facts().simplify(range.low / divisor);
    const Axis quotient = found_.summed.emplace_back(
        "quotient", Dim(Facts().simplify(max(range.high / divisor - first + 1, 0))));
    const Axis remainder = found_.summed.emplace_back("remainder", Dim(divisor));
    for (Expr& gap : gaps_) {
      gap = ir::rewrite(gap, [&](const Expr& node) -> Expr {
        if ((node->op != Op::divide && node->op != Op::modulo) || !ir::same(node->args[0], dividend) ||
            !ir::same(node->args[1], divisor))
          return node;
        return node->op == Op::divide ? first + quotient : Expr(remainder);
      });
    }
    gaps_.push_back(dividend - (first + quotient) * divisor - remainder);
    return true;
  }

  void settle(const Axis& unknown, const Expr& value) {
    std::erase_if(found_.summed, [&](const Axis& axis) { return ir::same(axis, unknown); });
    const auto update = [&](Expr& expr) {
      expr = facts().simplify(ir::substitute(expr, {{unknown, value}}));
    };
    found_.conditions.insert(found_.conditions.end(), {value >= 0, value < unknown.extent()});
    std::ranges::for_each(gaps_, update);
    std::ranges::for_each(found_.conditions, update);
    for (auto& each : found_.values) update(each.second);
  }

  // If the other unknowns together span less than one step of `unknown`, as the digits of a number do, a
  // division finds it.
  bool eliminate_as_digit(const Axis& unknown, const Expr& step, const Expr& rest) {
    Expr known = rest;
    bool is_positive = Facts().proves(step > 0);
    for (const Axis& other : unknowns_of(rest)) {
      known = without(other, known);
      is_positive |= ir::same(other.extent(), step);
    }
    const Expr lower_digits = Facts().simplify(rest - known);
    const Interval range = facts().bounds(lower_digits, Facts());
    if (!is_positive || !range.low.defined() || !range.high.defined() ||
        !Facts().proves(range.high - range.low < step))
      return false;
    const Expr wanted = Facts().simplify(-known - range.low);
    gaps_.push_back(lower_digits - range.low - wanted % step);
    settle(unknown, wanted / step);
    return true;
  }

  bool eliminate(const Expr& gap) {
    std::vector<Axis> unknowns = unknowns_of(gap);
    if (unknowns.empty()) {
      found_.conditions.push_back(facts().simplify(gap == 0));
      return true;
    }
    if (!std::ranges::all_of(unknowns,
                             [&](const Axis& each) { return coefficient_of(each, gap).has_value(); }))
      return false;
    // Solving for the longest loop leaves the least to sum over.
    std::ranges::stable_sort(unknowns, std::greater(),
                             [](const Axis& each) { return likely_extent(each.extent()); });
    for (const bool as_digit : {true, false}) {
      for (const Axis& unknown : unknowns) {
        const Expr coefficient = coefficient_of(unknown, gap).value();
        const int sign = Facts().proves(coefficient <= 0) ? -1 : 1;
        const Expr step = Facts().simplify(coefficient * sign),
                   rest = Facts().simplify(without(unknown, gap) * sign);
        if (as_digit && eliminate_as_digit(unknown, step, rest)) return true;
        if (as_digit || !Facts().proves(step > 0)) continue;
        const Expr wanted = Facts().simplify(-rest);
        found_.conditions.push_back(wanted % step == 0);
        settle(unknown, wanted / step);
        return true;
      }
    }
    return false;
  }

  std::vector<Axis> element_;
  std::vector<Expr> gaps_;
  Inversion found_;
};

}  // namespace

std::optional<Expr> coefficient_of(const Expr& variable, const Expr& index) {
  const Expr rest = without(variable, index);
  const Expr gain = Facts().simplify(ir::substitute(index, {{variable, ir::integer(1)}}) - rest);
  if (!is_made_of_sizes(gain) || Facts().simplify(index - rest - gain * variable).as_integer() != 0)
    return std::nullopt;
  return gain;
}

std::optional<Inversion> invert(const std::vector<Expr>& indices, const std::vector<Axis>& loops,
                                const std::vector<Axis>& element, const Expr& guard) {
  if (!std::ranges::all_of(indices, is_pure_index)) return std::nullopt;
  // An equation in the guard saves one more loop.
  std::vector<Expr> more;
  for (const Expr& test : guard.defined() ? conjuncts(guard) : std::vector<Expr>()) {
    if (test->op == Op::equal && std::ranges::all_of(test->args, is_pure_index) &&
        test->args[0].dtype() == i32)
      more.push_back(test->args[0] - test->args[1]);
  }
  std::optional<Inversion> found = Solver(loops, element).solve(indices, more);
  return found || more.empty() ? found : Solver(loops, element).solve(indices, {});
}

}  // namespace weft::derive
