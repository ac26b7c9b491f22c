// Finds the operand around a load, and the parts of an expression that iterations repeat.

#include "analysis/operands.h"

#include <algorithm>
#include <set>

#include "weft/dsl/index_checks.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

using ExprSet = std::set<Expr, ir::Before>;

// Storing one of these would round a product that is now fused with a sum.
ExprSet fused_products(const std::vector<Expr>& terms) {
  ExprSet products;
  for (const Expr& term : terms) {
    if (term->op == Op::multiply && is_float(term.dtype())) products.insert(term);
    ir::visit(term, [&](const Expr& node) {
      if (const auto position = fused_operand(node)) products.insert(node->args[*position]);
    });
  }
  return products;
}

// A copy may hold elements that the stage never reads, so it must not be able to fail.
bool may_be_stored(const Expr& part, const ExprSet& fused) {
  return !part->is_index && (part->op == Op::load || !part->args.empty()) && !fused.contains(part) &&
         !ir::contains(part, [](const Expr& node) { return node->op == Op::checked_index; });
}

// Shows `takes` the parts of `terms` from the top, but none inside one that it takes.
void visit_from_top(const std::vector<Expr>& terms, const std::function<bool(const Expr&)>& takes) {
  std::set<const ExprNode*> seen;
  const std::function<void(const Expr&)> visit = [&](const Expr& part) {
    if (!seen.insert(part.node()).second || part->is_index || takes(part)) return;
    for (const Expr& arg : part->args) visit(arg);
  };
  for (const Expr& term : terms) visit(term);
}

bool has_variable(const Expr& expr) {
  return ir::contains(expr, [](const Expr& node) { return node->op == Op::variable; });
}

// Sums of multiples of axes and of their quotients.
bool is_window(const Expr& index) {
  return index.dtype() == i32 && has_variable(index) && !ir::contains(index, [](const Expr& node) {
           if (!has_variable(node) || node->op == Op::variable) return false;
           if (node->op == Op::multiply) return !node->args[0].as_integer() && !node->args[1].as_integer();
           if (node->op == Op::divide) return !node->args[1].as_integer();
           return node->op != Op::add && node->op != Op::subtract && node->op != Op::negate;
         });
}

// Rewrites an expression over new axes: one for each of its windows, up to an offset.
class WindowAxes {
 public:
  explicit WindowAxes(Facts facts) : facts_(std::move(facts)) {}

  Expr rewritten(const Expr& expr) {
    if (const auto found = done_.find(expr.node()); found != done_.end()) return found->second;
    if (expr->is_index && is_window(expr)) return done_[expr.node()] = in_new_axes(expr);
    std::vector<Expr> args;
    args.reserve(expr->args.size());
    for (const Expr& arg : expr->args) args.push_back(rewritten(arg));
    return done_[expr.node()] = ir::with_args(expr, std::move(args));
  }

  std::vector<Axis> axes;
  std::vector<Expr> indices;
  bool is_bounded = true;

 private:
  Expr in_new_axes(const Expr& window) {
    for (size_t i = 0; i < axes.size(); ++i) {
      if (const Expr gap = facts_.simplify(window - indices[i]); !has_variable(gap)) return axes[i] + gap;
      if (const Expr sum = facts_.simplify(window + indices[i]); !has_variable(sum)) return sum - axes[i];
    }
    if (const Expr plain = facts_.simplify(window); !has_variable(plain)) return plain;
    const Interval range = facts_.bounds(window, Facts());
    is_bounded &= range.low.defined() && range.high.defined() && facts_.range(window).low > INT32_MIN / 2;
    if (!is_bounded) return window;
    const Expr extent = Facts().simplify(max(range.high - range.low + 1, 0));
    axes.emplace_back("i" + std::to_string(axes.size()), Dim(extent));
    indices.push_back(facts_.simplify(window - range.low));
    return axes.back() + range.low;
  }

  Facts facts_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

// Unlike `likely_count`, it goes on past the largest tensor.
double count_of(const std::vector<Axis>& axes) {
  double count = 1;
  for (const Axis& axis : axes) count *= static_cast<double>(likely_extent(axis.extent()));
  return count;
}

RepeatedPart over_own_axes(const Expr& part, const Expr& plain, const std::vector<Axis>& used) {
  RepeatedPart result{.part = part, .indices = {used.begin(), used.end()}};
  ir::Substitution renamed;
  for (const Axis& axis : used)
    renamed[axis] = result.axes.emplace_back("i" + std::to_string(result.axes.size()), axis.extent());
  result.value = ir::substitute(plain, renamed);
  return result;
}

// In whichever form is smaller. Windows come in the order of the loads' indices, which keeps their layout.
RepeatedPart as_stage(const Expr& part, const Expr& plain, const std::vector<Axis>& used,
                      const Facts& facts) {
  WindowAxes windows(facts);
  std::vector<Expr> loads = loads_in({plain});
  std::ranges::stable_sort(loads, std::greater(), [](const Expr& load) { return load->args.size(); });
  for (const Expr& load : loads) windows.rewritten(load);
  const Expr value = windows.rewritten(plain);
  if (!windows.is_bounded || windows.axes.size() > max_rank || count_of(windows.axes) > count_of(used))
    return over_own_axes(part, plain, used);
  return {part, windows.axes, value, windows.indices, count_of(windows.axes) < count_of(used)};
}

}  // namespace

std::vector<Expr> terms_of(const ScheduledStage& stage) {
  return stage.stage.reducer ? guarded_terms(stage.stage).terms : stage.stage.values;
}

std::vector<Expr> loads_in(const std::vector<Expr>& exprs) {
  std::vector<Expr> loads;
  ExprSet seen;
  for (const Expr& expr : exprs) {
    ir::visit(expr, [&](const Expr& node) {
      if (node->op == Op::load && seen.insert(node).second) loads.push_back(node);
    });
  }
  return loads;
}

Expr operand_around(const Expr& load, const std::vector<Expr>& terms, LoopSpace& space) {
  const LoopSet loops = space.loops_used(load);
  const ExprSet fused = fused_products(terms);
  // Around a load that every loop moves, anything would do, so only its like may join it.
  const auto is_other_operand = [&](const Expr& node) {
    return loops == space.all() && node->op == Op::load && space.loops_used(node) != loops;
  };
  Expr operand;
  visit_from_top(terms, [&](const Expr& part) {
    if (operand.defined() || !ir::uses(part, load)) return true;
    // Dot-product instructions take integers and bf16 as they are stored.
    const bool widens =
        part->op == Op::cast &&
        ((is_integer(part.dtype()) && is_integer(part->args[0].dtype())) || part->args[0].dtype() == bf16) &&
        size_in_bytes(part.dtype()) > size_in_bytes(part->args[0].dtype());
    if (space.loops_used(part) == loops && !widens && may_be_stored(part, fused) &&
        !ir::contains(part, is_other_operand))
      operand = part;
    return operand.defined();
  });
  return operand;
}

Expr load_to_pack(const std::string& tensor, const std::vector<Expr>& terms, LoopSpace& space,
                  const LoopSet& vector_loops) {
  std::vector<Expr> loads = loads_in(terms);
  std::erase_if(loads, [&](const Expr& load) { return load->tensor.name() != tensor; });
  if (loads.empty()) return {};
  return std::ranges::min(loads, {}, [&](const Expr& load) {
    return std::pair((space.loops_used(load) & vector_loops).none(), space.loops_used(load).count());
  });
}

std::vector<RepeatedPart> repeated_parts(const ScheduledStage& stage, const Axis& axis) {
  const std::vector<Axis> axes = all_axes(stage.stage);
  const Facts facts = Facts().with_axes(axes);
  const std::vector<Expr> terms = terms_of(stage);
  const ExprSet fused = fused_products(terms);
  std::vector<RepeatedPart> parts;
  visit_from_top(terms, [&](const Expr& part) {
    if (total_cost({part}) <= 1) return true;
    if (!may_be_stored(part, fused)) return false;
    const Expr plain = facts.simplify(part);
    std::vector<Axis> used = axes;
    std::erase_if(used, [&](const Axis& each) { return !ir::uses(plain, each); });
    RepeatedPart found = as_stage(part, plain, used, facts);
    const auto steps = static_cast<double>(likely_extent(axis.extent()));
    // A window along this axis makes the stage shorter than the axes that it spans.
    const auto is_plain_axis = [&](const Expr& index) { return ir::same(index, axis); };
    const bool is_repeated = ir::uses(plain, axis)
                                 ? found.has_overlap && std::ranges::none_of(found.indices, is_plain_axis)
                                 : steps > 1;
    if (!is_repeated || found.axes.size() > max_rank || count_of(found.axes) > max_elements) return false;
    found.cost = total_cost({part});
    found.repeats = count_of(axes) / std::max(count_of(found.axes), 1.0);
    parts.push_back(std::move(found));
    return true;
  });
  std::ranges::stable_sort(parts, std::greater(),
                           [](const RepeatedPart& each) { return each.cost * (1 - 1 / each.repeats); });
  return parts;
}

Expr with_loads_in_range(const Expr& expr, const Facts& facts) {
  return ir::rewrite_loads(expr, facts, [](const Expr& load, const Facts& known, const Expr& /*guard*/) {
    Expr inside = true;
    for (size_t axis = 0; axis < load->args.size(); ++axis) {
      const Expr& index = load->args[axis];
      if (!known.proves_in_range(index, load->tensor.dim(axis)))
        inside = known.simplify(inside && index >= 0 && index < load->tensor.dim(axis));
    }
    return inside.as_integer() == 1
               ? load
               : ir::make(Op::select, load.dtype(), {inside, load, constant(load.dtype(), 0)});
  });
}

double cost_of(const Expr& node) {
  constexpr double division = 6;
  if (node->op == Op::load) return 1;
  if (node->args.empty()) return 0;
  if (node->is_index)
    return node->op == Op::min || node->op == Op::max || node->op == Op::checked_index ? 1 : 0;
  if (node->op >= Op::exp) return costly;
  if (node->op == Op::cast && node.dtype() == node->args[0].dtype()) return 0;
  const bool divides = node->op == Op::divide || node->op == Op::modulo || node->op == Op::sqrt;
  return divides || node->op == Op::pick ? division : 1;
}

double total_cost(const std::vector<Expr>& exprs) {
  double cost = 0;
  for (const Expr& expr : exprs) ir::visit(expr, [&](const Expr& node) { cost += cost_of(node); });
  return cost;
}

}  // namespace weft
