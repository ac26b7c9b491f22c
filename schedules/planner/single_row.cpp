// Plans a product a second time for a single row, which shares no operand: its tile is wide, and nothing is
// worth packing.

#include <algorithm>

#include "analysis/operands.h"
#include "directives/variants.h"
#include "planner/steps.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/stage_parts.h"
#include "weft/schedules/structure.h"

namespace weft::planner {
namespace {

// The axes that move the operand which the last axis does not, and no other operand.
std::vector<Axis> row_axes(const Stage& product) {
  std::vector<Expr> loads = loads_in(product.values);
  const auto is_column_operand = [&](const Expr& load) { return ir::uses(load, product.axes.back()); };
  const auto is_window = [&](const Expr& load) {
    return !is_column_operand(load) &&
           std::ranges::any_of(load->args, [](const Expr& index) { return !index->args.empty(); });
  };
  if (std::ranges::any_of(loads, is_window)) return {};
  std::vector<Axis> rows = product.axes;
  std::erase_if(rows, [&](const Axis& axis) {
    return std::ranges::any_of(
        loads, [&](const Expr& load) { return is_column_operand(load) && ir::uses(load, axis); });
  });
  return rows;
}

}  // namespace

Plan with_single_row_variant(Plan plan, const Target& target) {
  std::vector<StagePtr> products = plan.op.stages();
  std::erase_if(products, [](const StagePtr& stage) { return !is_matrix_product(*stage); });
  if (products.size() != 1) return plan;
  Names rows;
  for (const Axis& axis : row_axes(*products[0])) rows.push_back(axis.name());
  if (rows.empty()) return plan;
  const Schedule start = Schedule().variant(products[0]->name, rows, 1, 1);
  const std::vector<ScheduleVariant> variants = variants_of(plan.op, start);
  if (variants.size() == 1 || variants[0].op.sizes().size() == plan.op.sizes().size()) return plan;
  Knobs defaults;
  const Schedule single = plan_by_structure(variants[0].op, target, defaults, false).schedule;
  plan.schedule = start.then(single).otherwise().then(plan.schedule);
  return plan;
}

}  // namespace weft::planner
