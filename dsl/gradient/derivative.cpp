// The derivative of each operation, with PyTorch's choices at ties and kinks.

#include "gradient/derivative.h"

#include <algorithm>
#include <numbers>
#include <ranges>

#include <utility>

#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"

namespace weft::derive {
namespace {

bool is_flat(const Expr& node) {
  return !is_float(node.dtype()) || node->op == Op::floor || node->op == Op::ceil || node->op == Op::round ||
         node->op == Op::trunc_divide;
}

Expr where_else_zero(const Expr& condition, const Expr& value) {
  return select(condition, value, constant(value.dtype(), 0));
}

// What the operand `own` of a minimum or a maximum gets. Beside a constant it is a ReLU or a clamp.
Expr share_of_extreme(bool is_max, const Expr& own, const Expr& other, const Expr& g) {
  if (other->op == Op::constant) return where_else_zero(!(is_max ? own <= other : own >= other), g);
  return select(own == other, g * 0.5, where_else_zero(!(is_max ? own < other : own > other), g));
}

// The adjoint of each operand, where `r` is the result.
std::vector<Expr> operand_adjoints(const Expr& node, const Expr& r, const Expr& g) {
  const Expr &a = node->args[0], &b = node->args[node->args.size() > 1 ? 1 : 0];
  // clang-format off
  switch (node->op) {
    case Op::cast: return {is_half(a.dtype()) ? cast(f32, g) : cast(a.dtype(), g)};
    case Op::add: return {g, g};
    case Op::subtract: return {g, -g};
    case Op::multiply: return {g * b, g * a};
    case Op::fma: return {g * b, g * a, g};
    case Op::divide: return {g / b, -(g * (r / b))};
    case Op::modulo: return {g, -(g * floor(a / b))};
    case Op::trunc_modulo: return {g, -(g * trunc_div(a, b))};
    case Op::min: return {share_of_extreme(false, a, b, g), share_of_extreme(false, b, a, g)};
    case Op::max: return {share_of_extreme(true, a, b, g), share_of_extreme(true, b, a, g)};
    case Op::negate: return {-g};
    case Op::abs: return {select(a > 0, g, where_else_zero(a < 0, -g))};
    case Op::sqrt: return {g * (0.5 / r)};
    case Op::exp: return {g * r};
    case Op::exp2: return {g * (r * std::numbers::ln2)};
    case Op::expm1: return {g * (r + 1)};
    case Op::log: return {g / a};
    case Op::log1p: return {g / (a + 1)};
    case Op::tanh: return {g * (1 - r * r)};
    case Op::sigmoid: return {g * (r * (1 - r))};
    case Op::erf: return {g * (exp(-(a * a)) * (2 * std::numbers::inv_sqrtpi))};
    case Op::sin: return {g * cos(a)};
    case Op::cos: return {-(g * sin(a))};
    case Op::atan: return {g / (a * a + 1)};
    case Op::atan2: {
      const Expr square = a * a + b * b, scale = where_else_zero(square != 0, g / square);
      return {scale * b, -(scale * a)};
    }
    case Op::pow: return {where_else_zero(b != 0, g * (b * pow(a, b - 1))), where_else_zero(a != 0 || b < 0, g * (r * log(a)))};
    default: internal_error("an operation has no derivative");
  }
  // clang-format on
}

bool are_opposite(const Expr& a, const Expr& b) {
  return (a->op == Op::logical_not && ir::same(a->args[0], b)) ||
         (b->op == Op::logical_not && ir::same(b->args[0], a));
}

Flow merged(const Flow& a, const Flow& b) {
  if (a.guard.defined() == b.guard.defined() && (!a.guard.defined() || ir::same(a.guard, b.guard)))
    return {a.guard, a.value + b.value};
  if (!a.guard.defined() || !b.guard.defined()) return {{}, a.or_zero() + b.or_zero()};
  if (are_opposite(a.guard, b.guard)) return {{}, select(a.guard, a.value, b.value)};
  return {a.guard || b.guard, a.or_zero() + b.or_zero()};
}

}  // namespace

Expr both(const Expr& a, const Expr& b) { return !a.defined() ? b : !b.defined() ? a : a && b; }

Expr Flow::or_zero() const { return guard.defined() ? where_else_zero(guard, value) : value; }

Activity::Level Activity::of(const Tensor& tensor) const {
  const auto found = tensors_.find(tensor);
  return found == tensors_.end() ? Level::fixed : found->second;
}

std::map<const ExprNode*, Activity::Level> Activity::levels_in(const Expr& expr) const {
  std::map<const ExprNode*, Level> levels;
  ir::visit(expr, [&](const Expr& node) {
    Level level = Level::fixed;
    for (const Expr& arg : node->args) level = std::max(level, levels.at(arg.node()));
    if (node->op == Op::load) level = std::max(level, of(node->tensor));
    if (node->op == Op::variable && variables_.contains(node)) level = variables_.at(node);
    // Bits can carry a change through integers.
    if (node->op == Op::reinterpret && level == Level::varying) level = Level::active;
    levels[node.node()] = is_flat(node) ? std::min(level, Level::varying) : level;
  });
  return levels;
}

Activity::Level Activity::of(const Expr& expr) const { return levels_in(expr).at(expr.node()); }

bool Activity::assign(const Tensor& tensor, const Expr& value) {
  const Level before = of(tensor),
              given = is_float(tensor.dtype()) ? of(value) : std::min(of(value), Level::varying);
  return (tensors_[tensor] = std::max(before, given)) != before;
}

bool Activity::bind(const Expr& variable, const Expr& value) {
  const Level before = of(variable), given = of(value);
  return (variables_[variable] = std::max(before, given)) != before;
}

void Activity::follow(const Stmt& body) {
  for (bool has_news = true; std::exchange(has_news, false);) {
    ir::visit(body, [&](const Stmt& each) {
      if (const auto* store = each.as<stmt::Store>()) has_news |= assign(store->tensor, store->value);
      if (const auto* let = each.as<stmt::Let>()) has_news |= bind(let->variable, let->value);
    });
  }
}

void Activity::keep_only_for(std::set<Tensor> results, const Stmt& body) {
  std::set<Expr, ir::Before> variables;
  const auto reach = [&](const Expr& value) {
    const auto levels = levels_in(value);
    std::set<const ExprNode*> seen;
    const std::function<void(const Expr&)> descend = [&](const Expr& node) {
      if (levels.at(node.node()) != Level::active || !seen.insert(node.node()).second) return;
      if (node->op == Op::load) results.insert(node->tensor);
      if (node->op == Op::variable) variables.insert(node);
      std::ranges::for_each(node->args, descend);
    };
    descend(value);
  };
  for (size_t known = 0;
       std::exchange(known, results.size() + variables.size()) < results.size() + variables.size();) {
    ir::visit(body, [&](const Stmt& each) {
      if (const auto* store = each.as<stmt::Store>(); store != nullptr && results.contains(store->tensor))
        reach(store->value);
      if (const auto* let = each.as<stmt::Let>(); let != nullptr && variables.contains(let->variable))
        reach(let->value);
    });
  }
  for (auto& [tensor, level] : tensors_) {
    if (!results.contains(tensor)) level = std::min(level, Level::varying);
  }
  for (auto& [variable, level] : variables_) {
    if (!variables.contains(variable)) level = std::min(level, Level::varying);
  }
}

/// Visits the nodes from the root down, each once all its users have added to its adjoint.
class Puller {
 public:
  Puller(const Expr& root, const Activity& activity) : levels_(activity.levels_in(root)) {
    std::set<Expr, ir::Before> seen;
    ir::visit(root, [&](const Expr& node) {
      if (is_active(node) && seen.insert(node).second) order_.push_back(node);
    });
  }

  std::vector<Leaf> pull(const Expr& root, const Flow& seed, const Expr& result,
                         const SourceLocation& where) {
    add(root, seed);
    std::vector<Leaf> leaves;
    for (const Expr& node : order_ | std::views::reverse) {
      const auto found = flows_.find(node);
      if (found == flows_.end()) continue;
      const Flow flow = found->second;
      if (node->op == Op::reinterpret)
        fail_at(node->where.line() == 0 ? where : node->where,
                "a float that is made of bits has no gradient; attach one with with_gradient");
      if (node->op == Op::load || node->op == Op::variable) {
        leaves.push_back({node, flow});
      } else {
        pass_on(node, result.defined() && ir::same(node, root) ? result : node, flow);
      }
    }
    return leaves;
  }

 private:
  [[nodiscard]] bool is_active(const Expr& node) const {
    return levels_.at(node.node()) == Activity::Level::active;
  }

  void add(const Expr& node, const Flow& flow) {
    if (!is_active(node)) return;
    const auto [known, is_new] = flows_.try_emplace(node, flow);
    if (!is_new) known->second = merged(known->second, flow);
  }

  void pass_on(const Expr& node, const Expr& result, const Flow& flow) {
    std::vector<Expr> operands = node->args;
    if (node->op == Op::select || node->op == Op::pick) {
      for (size_t i = 1; i < operands.size(); ++i)
        add(operands[i], {both(flow.guard, ir::guard_of(node, i)), flow.value});
      return;
    }
    // A clamp passes nothing on at either bound.
    if (node->op == Op::min && operands[0]->op == Op::max && !is_active(operands[1]) &&
        !is_active(operands[0]->args[1])) {
      const Expr& x = operands[0]->args[0];
      return add(x, {flow.guard, where_else_zero(x > operands[0]->args[1] && x < operands[1], flow.value)});
    }
    const std::vector<Expr> adjoints = operand_adjoints(node, result, flow.value);
    for (size_t i = 0; i < adjoints.size(); ++i) add(operands[i], {flow.guard, adjoints[i]});
  }

  std::map<const ExprNode*, Activity::Level> levels_;
  std::vector<Expr> order_;
  std::map<Expr, Flow, ir::Before> flows_;
};

std::vector<Leaf> pull_back(const Expr& root, const Flow& seed, const Activity& activity,
                            const SourceLocation& where, const Expr& result) {
  return Puller(root, activity).pull(root, seed, result, where);
}

}  // namespace weft::derive
