// Splits off the phases of divided axes, and estimates the instructions of a stage's operations.

#include "planner/stage_view.h"

#include <algorithm>
#include <cmath>

#include "lowering/loop_values.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/register_tile.h"
#include "weft/schedules/vector_access.h"

namespace weft::planner {
namespace {

// The index expressions that `roots` compute. A load's indices count as one, in which a reshape cancels out.
std::vector<Expr> indices_in(const std::vector<Expr>& roots) {
  std::vector<Expr> indices;
  for (const Expr& root : roots) {
    ir::visit(root, [&](const Expr& node) {
      if (node->op == Op::load) {
        indices.push_back(flat_offset(node));
      } else if (!node->is_index) {
        std::ranges::copy_if(node->args, std::back_inserter(indices),
                             [](const Expr& arg) { return arg->is_index && !arg->args.empty(); });
      }
    });
  }
  return indices;
}

Names split_phases(Draft& draft, const std::string& name, const Scope& scope) {
  const Stage stage = draft.stage(name).stage;
  const Facts facts = Facts().with_axes(stage.axes).with_axes(stage.reduction_axes);
  std::vector<Expr> divisions;
  for (const Expr& index : indices_in(stage.values)) {
    ir::visit(facts.simplify(index), [&](const Expr& node) {
      if ((node->op == Op::divide || node->op == Op::modulo) && is_pure_index(node) &&
          node->args[1].as_integer() > 1)
        divisions.push_back(node);
    });
  }
  Names phases;
  for (const NestAxis& axis : axes_of(stage)) {
    const ScheduledStage& now = draft.stage(name);
    if (!now.has_loop(axis.name) || scope.parts.contains(axis.name) ||
        now.loop_position(axis.name, {}) < scope.outer_loops)
      continue;
    int64_t period = likely_extent(axis.extent);
    for (const Expr& division : divisions) {
      if (ir::uses(division, axis.variable)) period = std::min(period, division->args[1]->integer);
    }
    if (period < 2 || period * 2 > likely_extent(axis.extent)) continue;
    draft.add(Schedule().split(name, axis.name, static_cast<int>(period)));
    phases.push_back(axis.name + ".inner");
  }
  return phases;
}

bool chooses_by_index(const Expr& node) {
  if (node->op == Op::select) return is_pure_index(node->args[0]);
  return is_pure_index(node) &&
         (node->op == Op::min || node->op == Op::max || node->op == Op::abs || node->op == Op::modulo);
}

}  // namespace

int64_t Run::extent() const {
  int64_t count = 1;
  for (const ViewLoop& loop : *this) count = std::min(count * loop.extent, max_elements);
  return count;
}

LoopSet Run::loops() const {
  LoopSet set;
  for (const ViewLoop& loop : *this) set[loop.position] = true;
  return set;
}

Names Run::names() const {
  Names all;
  for (const ViewLoop& loop : *this) all.push_back(loop.name);
  return all;
}

bool Run::is_constant() const { return std::ranges::all_of(*this, &ViewLoop::is_constant); }

bool Run::is_open() const { return std::ranges::any_of(*this, &ViewLoop::is_open); }

int64_t Run::tiled_extent() const { return is_open() ? any_extent : extent(); }

// A tile whose width is a power of two has the fewest and cheapest tails at common sizes.
int64_t Run::tiled_width() const {
  constexpr int64_t whole_tiles = 64;
  return is_open() ? parts(extent(), whole_tiles) * whole_tiles : extent();
}

Work& Work::operator+=(const Work& other) {
  arithmetic += other.arithmetic;
  loads += other.loads;
  return *this;
}

StageView::StageView(Draft& draft, const std::string& stage_name, const Scope& scope)
    : StageView(draft, stage_name, scope, split_phases(draft, stage_name, scope)) {}

StageView::StageView(Draft& draft, const std::string& stage_name, const Scope& scope, const Names& phases)
    : name(stage_name),
      stage(draft.stage(stage_name)),
      space(stage),
      terms(terms_of(stage)),
      loads(loads_in(terms)),
      result(ir::load(stage.results[0], {stage.stage.axes.begin(), stage.stage.axes.end()})) {
  for (size_t i = scope.outer_loops; i < stage.loops.size(); ++i) {
    const Loop& loop = stage.loops[i];
    const Dim whole = space.loops()[i].extent();
    const auto part = scope.parts.find(loop.name);
    const bool is_part = part != scope.parts.end();
    const ViewLoop each = {{loop.name, is_part ? part->second : likely_extent(whole)},
                           i,
                           loop.is_reduction,
                           !is_part && whole.as_integer(),
                           !is_part && !whole.as_integer(),
                           contains(phases, loop.name)};
    if (each.extent > 1 || each.is_open) {
      (loop.is_reduction ? steps : results).push_back(each);
    } else {
      (loop.is_reduction ? single_steps : single_results).push_back(loop.name);
    }
  }
  int widest = 1;
  for (const std::vector<Expr>* exprs : {&terms, &loads}) {
    for (const Expr& expr : *exprs) widest = std::max(widest, size_in_bytes(expr.dtype()));
  }
  lanes = draft.target.lanes(u8) / widest;
}

std::vector<Operation> StageView::operations(const std::vector<Expr>& roots,
                                             const std::vector<Expr>& packed) {
  std::vector<Operation> found;
  std::set<Expr, ir::Before> seen;
  const std::function<void(const Expr&, bool)> visit = [&](const Expr& node, bool is_fused) {
    if ((node->args.empty() && node->op != Op::load && !node->is_index) || !seen.insert(node).second) return;
    const bool is_packed =
        std::ranges::any_of(packed, [&](const Expr& each) { return ir::same(each, node); });
    if (!is_fused) found.push_back({node, space.loops_used(node), is_packed});
    if (is_packed || is_pure_index(node)) return;
    const std::optional<size_t> product = fused_operand(node);
    for (size_t i = 0; i < node->args.size(); ++i) {
      if (node->op != Op::load || !is_pure_index(node->args[i])) visit(node->args[i], product == i);
    }
  };
  for (const Expr& root : roots) visit(root, false);
  return found;
}

Work StageView::access_work(double step) const {
  const double distance = std::abs(step);
  if (distance == 0 || step == 1) return {0, 1};
  if (distance <= widest_shuffled_step) return {2 * std::ceil(distance), std::ceil(distance)};
  // Each lane is loaded and inserted, and with data for an index also extracted.
  return {(std::isinf(step) ? 3.0 : 1.5) * lanes, static_cast<double>(lanes)};
}

Work StageView::work_of(const Operation& operation, const ViewLoop& vector) {
  if (operation.is_packed) return {0, 1};
  if (operation.expr->op == Op::load) return access_work(space.step(operation.expr, vector.position));
  if (is_pure_index(operation.expr)) return {operation.loops[vector.position] ? 2.0 : 0.0};
  // These also have to let NaN through.
  const bool is_float_extreme =
      (operation.expr->op == Op::min || operation.expr->op == Op::max) && is_float(operation.expr.dtype());
  return {is_float_extreme ? 3 : cost_of(operation.expr)};
}

bool StageView::runs_on(const ViewLoop& outer, const ViewLoop& inner, const std::vector<Expr>& accesses) {
  // No tensor bounds the product of a reduction's extents.
  const auto is_whole = [](const ViewLoop& loop) {
    return loop.is_constant || (loop.is_open && !loop.is_reduction);
  };
  return is_whole(outer) && is_whole(inner) && std::ranges::all_of(accesses, [&](const Expr& access) {
           const double step = space.step(access, inner.position);
           return std::isfinite(step) &&
                  space.step(access, outer.position) == step * static_cast<double>(inner.extent);
         });
}

Run StageView::run_ending_at(const Run& loops, size_t last, const std::vector<Expr>& accesses,
                             int64_t enough) {
  Run run = {loops[last]};
  for (size_t i = last; i-- > 0 && run.extent() < enough;) {
    ViewLoop outer = loops[i];
    // A tensor that the run walks through shows that its length cannot overflow, whatever the outermost
    // extent.
    outer.is_constant |= !outer.is_reduction && !stage.stage.reducer;
    if (!runs_on(outer, run[0], accesses)) break;
    run.insert(run.begin(), loops[i]);
  }
  return run;
}

LoopSet StageView::edge_loops(const std::vector<Expr>& roots) {
  LoopSet loops;
  for (const Expr& root : roots) {
    ir::visit(root, [&](const Expr& node) {
      if (!chooses_by_index(node)) return;
      const Expr choice = space.in_loops(node->op == Op::select ? node->args[0] : node);
      if (node->op != Op::select && !ir::contains(choice, chooses_by_index)) return;
      for (size_t i = 0; i < space.loops().size(); ++i)
        loops[i] = loops[i] || ir::uses(choice, space.loops()[i]);
    });
  }
  return loops;
}

double StageView::work() const {
  constexpr double loop_and_store = 4;
  return static_cast<double>(results.extent()) * static_cast<double>(steps.extent()) *
         (total_cost(terms) + loop_and_store);
}

}  // namespace weft::planner
