// Encodes a script's integer expressions and conditions as linear constraints, and has isl decide them.

#include "dependences/formulas.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <isl/ctx.h>
#include <isl/options.h>
#include <isl/set.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"

namespace weft::scripts {
namespace {

// Factors beyond this are not multiplied out, so that no coefficient overflows.
constexpr int64_t largest_factor = INT32_MAX;

// Each exact `min` or `max` doubles the solver's time. Later ones of data are only bounded by their operands.
constexpr int most_clamps_of_data = 4;

bool is_small(const Linear& value) {
  const auto fits = [](int64_t number) { return std::abs(number) <= largest_factor; };
  return fits(value.constant) &&
         std::ranges::all_of(value.terms, [&](const auto& term) { return fits(term.second); });
}

// Wider types have too many values for a coefficient.
bool is_modelled(DType type) { return is_integer(type) && size_in_bytes(type) <= 4; }

Linear number(int64_t value) { return {.constant = value}; }

Formula between(const Linear& low, const Linear& value, const Linear& end) {
  return all_of({compare(low, "<=", value), compare(value, "<", end)});
}

Formula within(const Linear& value, DType type) {
  return between(number(lowest(type)->integer), value, number(highest(type)->integer + 1));
}

}  // namespace

Formula all_of(const std::vector<Formula>& parts) {
  return parts.empty() ? "0 = 0" : fmt::format("({})", fmt::join(parts, " and "));
}

Formula any_of(const std::vector<Formula>& parts) {
  return parts.empty() ? "0 = 1" : fmt::format("({})", fmt::join(parts, " or "));
}

Linear Linear::plus(const Linear& other, int64_t times) const {
  Linear sum = *this;
  for (const auto& [unknown, count] : other.terms) sum.terms[unknown] += count * times;
  sum.constant += other.constant * times;
  sum.is_opaque |= other.is_opaque;
  return sum;
}

Formula compare(const Linear& a, const char* relation, const Linear& b) {
  const Linear gap = a.plus(b, -1);
  Formula text = std::to_string(gap.constant);
  for (const auto& [unknown, count] : gap.terms) {
    text += fmt::format(" {} {}*v{}", count < 0 ? '-' : '+', std::abs(count), unknown);
  }
  return fmt::format("{} {} 0", text, relation);
}

Instance::Instance(std::span<const Enclosure> path, Instance* outer) : outer_(outer) {
  for (const auto& [statement, is_else] : path) {
    if (const auto* let = statement.as<stmt::Let>()) {
      bound_[let->variable] = let->value;
    } else if (const auto* branch = statement.as<stmt::If>()) {
      require(condition(branch->condition, !is_else));
    } else if (const auto* loop = statement.as<stmt::For>()) {
      const Linear begin = value(loop->begin);
      const Linear counter = new_unknown(begin.is_opaque);
      require(between(begin, counter, begin.plus(value(loop->extent))));
      bound_[loop->counter] = {};
      values_[loop->counter] = counter;
      if (find_jump(loop->body, true).defined()) is_exact_ = false;
    } else if (statement.as<stmt::Repeat>() != nullptr) {
      is_exact_ = false;
    }
  }
}

Linear Instance::new_unknown(bool is_opaque) {
  const int id = root().unknowns_made_++;
  unknowns_.push_back(fmt::format("v{}", id));
  return {.terms = {{id, 1}}, .is_opaque = is_opaque};
}

bool Instance::varies_here(const Expr& expr) const {
  return ir::contains(expr, [&](const Expr& node) {
    if (node->op == Op::load) return node->tensor.stage()->kind == StageKind::storage;
    return node->op == Op::variable && bound_.contains(node);
  });
}

// Whether all instances that can be compared with this one see the same value.
bool Instance::is_fixed(const Expr& expr) const { return outer_ == nullptr || !varies_here(expr); }

Linear Instance::value(const Expr& integer) {
  if (outer_ != nullptr && !varies_here(integer)) return outer_->value(integer);
  if (const auto known = values_.find(integer); known != values_.end()) return known->second;
  Linear result = encode(integer);
  if (!is_small(result)) {
    const Linear large = std::exchange(result, new_unknown(result.is_opaque));
    require(compare(result, "=", large));
  }
  // Two reads of one element need not agree.
  if (integer->op != Op::load || integer->tensor.stage()->kind != StageKind::storage)
    values_[integer] = result;
  return result;
}

Linear Instance::opaque(DType type) {
  is_exact_ = false;
  const Linear unknown = new_unknown(true);
  if (is_modelled(type)) require(within(unknown, type));
  return unknown;
}

Linear Instance::encode(const Expr& integer) {
  const std::vector<Expr>& args = integer->args;
  if (!is_modelled(integer.dtype())) return opaque(integer.dtype());
  switch (integer->op) {
    case Op::constant:
      return number(integer->integer);
    case Op::size: {
      const Linear size = new_unknown();
      require(between({}, size, number(max_elements + 1)));
      return size;
    }
    case Op::variable:
      return bound_.contains(integer) ? value(bound_.at(integer)) : opaque(integer.dtype());
    case Op::checked_index:
      return value(args[0]);
    case Op::cast:
      if (!is_modelled(args[0].dtype())) break;
      return args[0].dtype() == integer.dtype() ? value(args[0]) : wrapped(value(args[0]), integer.dtype());
    case Op::add:
    case Op::subtract:
    case Op::negate:
    case Op::multiply:
      return integer->is_index ? unwrapped(integer) : wrapped(unwrapped(integer), integer.dtype());
    case Op::divide:
    case Op::modulo:
      return division(integer);
    case Op::min:
    case Op::max: {
      const Linear a = value(args[0]);
      const Linear b = value(args[1]);
      const bool least = integer->op == Op::min;
      if ((a.is_opaque || b.is_opaque) && ++root().clamps_of_data_ > most_clamps_of_data) {
        const Linear result = opaque(integer.dtype());
        for (const Linear& bound : {a, b})
          require(least ? compare(result, "<=", bound) : compare(bound, "<=", result));
        return result;
      }
      return choice(compare(a, "<=", b), least ? a : b, compare(b, "<", a), least ? b : a);
    }
    case Op::select: {
      const Formula holds = condition(args[0], true);
      const Formula fails = condition(args[0], false);
      const Linear first = value(args[1]);
      Linear chosen = choice(holds, first, fails, value(args[2]));
      chosen.is_opaque |= !args[0]->is_index;
      return chosen;
    }
    default:
      break;
  }
  return opaque(integer.dtype());
}

Linear Instance::unwrapped(const Expr& integer) {
  if (integer->op == Op::multiply) return product(integer);
  const Linear first = value(integer->args[0]);
  if (integer->op == Op::negate) return Linear().plus(first, -1);
  return first.plus(value(integer->args[1]), integer->op == Op::add ? 1 : -1);
}

Linear Instance::wrapped(const Linear& exact, DType type) {
  const Linear result = new_unknown(exact.is_opaque);
  require(within(result, type));
  require(compare(result, "=", exact.plus(new_unknown(), int64_t{1} << (8 * size_in_bytes(type)))));
  return result;
}

Linear Instance::product(const Expr& node) {
  const bool swapped = !is_fixed(node->args[1]) || (is_fixed(node->args[0]) && node->args[0]->op == Op::size);
  const Expr& factor = node->args[swapped ? 0 : 1];
  const Linear a = value(node->args[swapped ? 1 : 0]);
  const Linear b = value(factor);
  if (a.terms.empty()) return Linear().plus(b, a.constant);
  if (b.terms.empty()) return Linear().plus(a, b.constant);
  const Linear result = opaque(i64);
  if (outer_ == nullptr) {
    require(any_of({compare(result, "=", {}), all_of({compare(a, "!=", {}), compare(b, "!=", {})})}));
  } else if (is_fixed(factor)) {
    root().products_.push_back({a, result, factor, b});
  }
  return result;
}

Linear Instance::division(const Expr& node) {
  const Expr& divisor = node->args[1];
  const Linear whole = value(node->args[0]);
  const Linear by = value(divisor);
  if (by.terms.empty() ? by.constant <= 0 : !is_fixed(divisor)) return opaque(node.dtype());

  const Linear quotient = new_unknown(whole.is_opaque || by.is_opaque);
  const Linear rest = new_unknown(quotient.is_opaque);
  const Linear multiple = by.terms.empty() ? Linear().plus(quotient, by.constant) : opaque(i64);
  const Formula divides = all_of({compare(whole, "=", multiple.plus(rest)), between({}, rest, by)});
  require(by.terms.empty() ? divides : any_of({compare(by, "<=", {}), divides}));
  if (!by.terms.empty() && outer_ != nullptr) root().products_.push_back({quotient, multiple, divisor, by});
  // The quotient and the remainder of the same operands must share these unknowns.
  values_[ir::make(Op::divide, node.dtype(), node->args)] = quotient;
  values_[ir::make(Op::modulo, node.dtype(), node->args)] = rest;
  return node->op == Op::divide ? quotient : rest;
}

Linear Instance::choice(const Formula& first_if, const Linear& first, const Formula& second_if,
                        const Linear& second) {
  ++choices_;
  const Linear result = new_unknown(first.is_opaque || second.is_opaque);
  require(any_of(
      {all_of({first_if, compare(result, "=", first)}), all_of({second_if, compare(result, "=", second)})}));
  return result;
}

// What is not understood is taken to be possible either way.
Formula Instance::condition(const Expr& test, bool holds) {
  const std::vector<Expr>& args = test->args;
  if (test->op == Op::logical_not) return condition(args[0], !holds);
  if (test->op == Op::logical_and || test->op == Op::logical_or) {
    const std::vector<Formula> parts = {condition(args[0], holds), condition(args[1], holds)};
    return (test->op == Op::logical_and) == holds ? all_of(parts) : any_of(parts);
  }
  const bool is_equality = test->op == Op::equal || test->op == Op::not_equal;
  const bool is_order = test->op == Op::less || test->op == Op::less_equal;
  if ((!is_equality && !is_order) || !is_modelled(args[0].dtype())) {
    is_exact_ = false;
    return all_of({});
  }
  const Linear a = value(args[0]);
  const Linear b = value(args[1]);
  if (is_equality) return compare(a, (test->op == Op::equal) == holds ? "=" : "!=", b);
  const bool strict = (test->op == Op::less) == holds;
  return compare(holds ? a : b, strict ? "<" : "<=", holds ? b : a);
}

// `a * n` is not linear, but it grows by at least `n` when `a` does. That is what keeps rows apart.
Formula Instance::product_laws() const {
  std::vector<Formula> laws;
  for (size_t i = 0; i < products_.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      const Product& p = products_[i];
      const Product& q = products_[j];
      if (!ir::same(p.factor, q.factor)) continue;
      const auto below = [](const Product& low, const Product& high) {
        return all_of({compare(low.varying, "<", high.varying),
                       compare(low.result.plus(low.factor_value), "<=", high.result)});
      };
      const Formula equal = all_of({compare(p.varying, "=", q.varying), compare(p.result, "=", q.result)});
      laws.push_back(any_of({compare(p.factor_value, "<", {}), equal, below(p, q), below(q, p)}));
    }
  }
  return all_of(laws);
}

bool implies(const std::vector<std::string>& unknowns, const Formula& premise, const Formula& conclusion) {
  const std::unique_ptr<isl_ctx, decltype(&isl_ctx_free)> context(isl_ctx_alloc(), isl_ctx_free);
  isl_options_set_on_error(context.get(), ISL_ON_ERROR_CONTINUE);
  // Counted in steps and not in time, so that a schedule is accepted on every machine or on none.
  constexpr unsigned long most_operations = 100'000;
  isl_ctx_set_max_operations(context.get(), most_operations);
  const auto solutions = [&](const Formula& formula) {
    const std::string text = fmt::format("{{ [{}] : {} }}", fmt::join(unknowns, ", "), formula);
    return std::unique_ptr<isl_set, decltype(&isl_set_free)>(
        isl_set_read_from_str(context.get(), text.c_str()), isl_set_free);
  };
  return isl_set_is_subset(solutions(premise).get(), solutions(conclusion).get()) == isl_bool_true;
}

}  // namespace weft::scripts
