// Checks user-defined reducers, and defines the built-in ones.

#include "weft/dsl/reduction.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "language/conversion.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

using Tuple = Reducer::Tuple;

Tuple typed_like(const Tuple& model, Tuple values, std::string_view what, const SourceLocation& where) {
  if (values.size() != model.size()) {
    fail_at(where, "{} has {} values, but the reducer starts from {}", what, values.size(), model.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const DType type = model[i].dtype();
    const Expr& value = require_defined(values[i], where);
    if (value->is_literal) values[i] = constant(type, {value, where});
    if (values[i].dtype() != type) {
      fail_at(where, "value {} of {} is {}, but the reducer starts from {}", i, what,
              to_string(values[i].dtype()), to_string(type));
    }
  }
  return values;
}

bool close(const Tuple& a, const Tuple& b) {
  constexpr double tolerance = 1e-4;  // Another order rounds floats differently.
  return std::ranges::equal(a, b, [](const Expr& x, const Expr& y) {
    const bool reals_match = ir::same(x, y) || x->real == y->real;  // Always so for integers.
    if (reals_match) return x->integer == y->integer;
    return std::abs(x->real - y->real) <= tolerance * (1 + std::abs(y->real));
  });
}

std::string describe(const Tuple& tuple) {
  const std::string text = listed(tuple, [](const Expr& value) { return to_string(value); });
  return tuple.size() == 1 ? text : "(" + text + ")";
}

// A schedule may reduce any subsets from the start value, in any order, and then reduce the results.
void try_order_on_samples(const Reducer& reducer, const SourceLocation& where) {
  const auto step = [&](const Tuple& a, const Tuple& b) {
    Tuple result = reducer.step(a, b);
    for (Expr& value : result) value = evaluate(value);
    return result;
  };
  constexpr size_t trials = 3;
  constexpr std::array<int, 7> numbers = {3, 1, 8, 2, 5, 7, 4};
  const auto sample = [&](size_t first) {
    Tuple values;
    for (const Expr& start : reducer.start()) {
      values.push_back(cast(start.dtype(), numbers[(first + 2 * values.size()) % numbers.size()]));
    }
    return values;
  };
  const Tuple& start = reducer.start();
  for (size_t first = 0; first < trials; ++first) {
    const Tuple a = sample(first);
    const Tuple b = sample(first + 1);
    const Tuple c = sample(first + 2);
    const Tuple in_order = step(step(step(start, a), b), c);
    for (const Tuple& other : {step(step(step(start, c), a), b),
                               step(step(step(start, step(start, b)), step(step(start, a), c)), start)}) {
      if (close(other, in_order)) continue;
      fail_at(where,
              "reducer '{}' is marked Order::any, but {}, {} and {} reduce to {} in order "
              "and to {} in another way",
              reducer.name(), describe(a), describe(b), describe(c), describe(in_order), describe(other));
    }
  }
}

Reduction reduce_with(const char* name, const Operand& value, const Expr& start,
                      Expr (*step)(const Operand&, const Operand&), Axes axes) {
  const auto both = [&](const Tuple& a, const Tuple& b) { return Tuple{step({a[0], value.where}, b[0])}; };
  return Reducer(name, {start}, both, Order::any, value.where)({value.expr}, std::move(axes), value.where);
}

Reduction extreme_position(const char* name, const Operand& value, const Axis& axis, const Expr& start,
                           Expr (*better)(const Operand&, const Operand&)) {
  const auto step = [&](const Tuple& best, const Tuple& next) {
    const Expr earlier = next[1] < best[1];
    const Expr wins = select(is_nan(best[0]), is_nan(next[0]) && earlier,
                             is_nan(next[0]) || better(next[0], best[0]) || (next[0] == best[0] && earlier));
    return Tuple{select(wins, next[0], best[0]), select(wins, next[1], best[1])};
  };
  return Reducer(name, {start, highest(i32)}, step, Order::any, value.where)({value.expr, axis}, axis,
                                                                             value.where);
}

DType type_of(const Operand& value) { return require_defined(value.expr, value.where).dtype(); }

}  // namespace

Reducer::Reducer(std::string name, Tuple start, const std::function<Tuple(const Tuple&, const Tuple&)>& step,
                 Order order, SourceLocation where)
    : name_(std::move(name)), start_(std::move(start)), order_(order) {
  if (start_.empty()) fail_at(where, "reducer '{}' needs a value to start from", name_);
  Tuple so_far;
  Tuple next;
  for (Expr& value : start_) {
    if (require_defined(value, where)->op != Op::constant) {
      fail_at(where, "reducer '{}' must start from a constant, not {}", name_, to_string(value));
    }
    value = cast(value.dtype(), value);
    so_far.push_back(ir::variable(fmt::format("so_far{}", so_far.size()), value.dtype()));
    next.push_back(ir::variable(fmt::format("next{}", next.size()), value.dtype()));
  }
  parameters_ = so_far;
  parameters_.insert(parameters_.end(), next.begin(), next.end());
  step_ = typed_like(start_, step(so_far, next), fmt::format("the step of reducer '{}'", name_), where);
  for (const Expr& value : step_) {
    ir::visit(value, [&](const Expr& node) {
      const bool outside = node->op == Op::load || node->op == Op::size || node->op == Op::variable;
      if (outside &&
          std::ranges::none_of(parameters_, [&](const Expr& each) { return ir::same(each, node); })) {
        fail_at(where, "the step of reducer '{}' may use only its arguments and constants, not {}", name_,
                to_string(node));
      }
    });
  }
  if (order == Order::any) try_order_on_samples(*this, where);
}

Reduction Reducer::operator()(Tuple values, Axes axes, SourceLocation where) const {
  return {*this, typed_like(start_, std::move(values), fmt::format("the call of reducer '{}'", name_), where),
          std::move(axes)};
}

Tuple Reducer::step(const Tuple& so_far, const Tuple& next) const {
  ir::Substitution arguments;
  for (size_t i = 0; i < start_.size(); ++i) {
    arguments[parameters_[i]] = so_far.at(i);
    // An index expression must become data, or the step's arithmetic on it would not wrap.
    arguments[parameters_[start_.size() + i]] = cast(start_[i].dtype(), next.at(i));
  }
  Tuple result;
  for (const Expr& value : step_) result.push_back(ir::substitute(value, arguments));
  return result;
}

Reduction sum(const Operand& value, Axes axes) {
  return reduce_with("sum", value, constant(type_of(value), 0), operator+, std::move(axes));
}

Reduction product(const Operand& value, Axes axes) {
  return reduce_with("product", value, constant(type_of(value), 1), operator*, std::move(axes));
}

Reduction min_over(const Operand& value, Axes axes) {
  return reduce_with("min", value, highest(type_of(value)), min, std::move(axes));
}

Reduction max_over(const Operand& value, Axes axes) {
  return reduce_with("max", value, lowest(type_of(value)), max, std::move(axes));
}

Reduction argmin(const Operand& value, const Axis& axis) {
  return extreme_position("argmin", value, axis, highest(type_of(value)), operator<);
}

Reduction argmax(const Operand& value, const Axis& axis) {
  return extreme_position("argmax", value, axis, lowest(type_of(value)), operator>);
}

Reduction moments(const Operand& value, Axes axes) {
  const DType type = type_of(value);
  if (!is_float(type)) fail_at(value.where, "moments takes floats, not {}", to_string(type));
  // The pairwise update of Chan, Golub and LeVeque. The count is an integer, since an f32 stops at 2^24.
  const auto step = [&](const Tuple& a, const Tuple& b) {
    const Expr count = a[0] + b[0];
    const Expr share = cast(type, b[0]) / cast(type, max(count, 1));
    const Expr rest = cast(type, a[0]) / cast(type, max(count, 1));
    const Expr gap = b[1] - a[1];
    const Expr finite = abs(gap) < highest(type);
    return Tuple{count, select(finite, a[1] + gap * share, a[1] * rest + b[1] * share),
                 a[2] + (b[2] - a[2]) * share + (gap * rest) * (gap * share)};
  };
  const Expr zero = constant(type, 0);
  return Reducer("moments", {0, zero, zero}, step, Order::any, value.where)({1, value.expr, zero},
                                                                            std::move(axes), value.where);
}

}  // namespace weft
