// Translates between a stage's axes and its loops, and probes loads in the middle of the nest.

#include "analysis/loop_space.h"

#include <algorithm>
#include <cmath>

#include "lowering/loop_values.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

// A step is the average over this many iterations, so that `i / 2` has a step of about a half.
constexpr int64_t probed_iterations = 8;

bool is_data(const Expr& node) { return node->op == Op::load || is_float(node.dtype()); }

}  // namespace

int64_t likely_count(const std::vector<Axis>& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count = std::min(count * likely_extent(axis.extent()), max_elements);
  return count;
}

LoopSpace::LoopSpace(const ScheduledStage& stage) {
  const std::vector<NestAxis> axes = axes_of(stage.stage);
  LoopValues values(stage, axes, LoopValues::Tails::guarded);
  for (const Loop& loop : stage.loops) {
    loops_.emplace_back(loop.name, Dim(Facts().simplify(values.extent(loop.name))), stage.stage.where);
    values.set(loop.name, loops_.back());
  }
  while (values.next_test()) {
  }
  facts_ = Facts().with_axes(loops_);
  axes_ = values.axis_values();

  std::map<std::string, Expr> counters;
  for (const NestAxis& axis : axes) counters[axis.name] = axis.variable;
  for (const LoopRelation& relation : stage.relations) {
    Expr whole = counters.at(relation.from[0]);
    for (size_t i = 1; i < relation.from.size(); ++i)
      whole = whole * values.extent(relation.from[i]) + counters.at(relation.from[i]);
    counters[relation.to[0]] = relation.is_split() ? whole / values.stride(relation) : whole;
    if (relation.is_split()) counters[relation.to[1]] = whole % values.stride(relation);
  }
  for (const Loop& loop : stage.loops) in_axes_.push_back(counters.at(loop.name));
}

LoopSet LoopSpace::all() const {
  LoopSet loops;
  for (size_t i = 0; i < loops_.size(); ++i) loops[i] = loops_[i].extent().as_integer() != 1;
  return loops;
}

Expr LoopSpace::in_loops(const Expr& expr) const { return facts_.simplify(ir::substitute(expr, axes_)); }

LoopSet LoopSpace::loops_used(const Expr& expr) {
  if (const auto found = used_.find(expr.node()); found != used_.end()) return found->second.second;
  LoopSet loops;
  if (is_pure_index(expr)) {
    const Expr index = in_loops(expr);
    for (size_t i = 0; i < loops_.size(); ++i) loops[i] = ir::uses(index, loops_[i]);
  } else if (expr->op == Op::variable) {
    loops = all();
  } else {
    for (const Expr& arg : expr->args) loops |= loops_used(arg);
  }
  used_[expr.node()] = {expr, loops};
  return loops;
}

// With the other loops in the middle of their ranges, away from any edge that is clamped.
int64_t LoopSpace::offset_at(const Expr& load, size_t loop, int64_t counter) {
  ir::Substitution counters;
  for (size_t i = 0; i < loops_.size(); ++i)
    counters[loops_[i]] = ir::integer(i == loop ? counter : likely_extent(loops_[i].extent()) / 2);
  int64_t offset = 0;
  for (size_t axis = 0; axis < load->args.size(); ++axis) {
    const Expr index = ir::rewrite(ir::substitute(load->args[axis], axes_), [](const Expr& node) {
      if (node->op == Op::load) return constant(node.dtype(), 0);
      return node->op == Op::checked_index ? cast(i32, node->args[0]) : node;
    });
    const int64_t rows = std::clamp(offset, -max_elements, max_elements);
    offset = rows * likely_extent(load->tensor.dim(axis)) +
             evaluate(with_likely_sizes(ir::substitute(index, counters)))->integer;
  }
  return offset;
}

double LoopSpace::step(const Expr& load, size_t loop) {
  if (!loops_used(load)[loop]) return 0;
  const auto [known, is_new] = steps_.try_emplace({load.node(), loop}, INFINITY);
  const auto is_moving_data = [&](const Expr& node) { return is_data(node) && loops_used(node)[loop]; };
  const auto has_moving_data = [&](const Expr& index) { return ir::contains(index, is_moving_data); };
  if (!is_new || std::ranges::any_of(load->args, has_moving_data)) return known->second;
  const int64_t extent = likely_extent(loops_[loop].extent());
  const int64_t count = std::clamp<int64_t>(extent, 2, probed_iterations);
  const int64_t first = extent / 2 / probed_iterations * probed_iterations;
  const int64_t distance = offset_at(load, loop, first + count - 1) - offset_at(load, loop, first);
  return known->second = static_cast<double>(distance) / static_cast<double>(count - 1);
}

}  // namespace weft
