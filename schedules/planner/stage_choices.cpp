// Decides which stages are inlined, and which parts of a stage get one of their own.

#include <algorithm>
#include <cmath>

#include "analysis/operands.h"
#include "analysis/trip_counts.h"
#include "planner/steps.h"
#include "weft/dsl/stage_parts.h"
#include "weft/schedules/structure.h"

namespace weft::planner {
namespace {

constexpr double store_cost = 3;
constexpr double least_repeats = 4;
constexpr int most_precomputed_parts = 4;  // Of one stage.
constexpr int64_t largest_table = int64_t{1} << 22;

// Such a stage is made at no cost as the product's tiles are stored, and its mask lets whole tiles be
// skipped.
bool finishes_a_product(const Draft& draft, const ScheduledStage& stage) {
  return std::ranges::any_of(tensors_read(stage.stage), [&](const Tensor& tensor) {
    const Stage& source = *tensor.stage();
    return is_matrix_product(source) && reads_one_to_one(stage.stage, source) &&
           draft.readers(source.name).size() == 1;
  });
}

bool has_edges(const Expr& part) {
  return ir::contains(part, [](const Expr& node) {
    return node->op == Op::select
               ? is_pure_index(node->args[0])
               : node->is_index && (node->op == Op::min || node->op == Op::max || node->op == Op::abs);
  });
}

bool is_worth_storing(const RepeatedPart& part) {
  const bool has_math = ir::contains(part.part, [](const Expr& node) { return cost_of(node) >= costly; });
  if (part.repeats < least_repeats ||
      !(has_math || (part.has_overlap && (has_edges(part.part) || part.cost >= store_cost))))
    return false;
  // It must not be much larger than something that is there anyway.
  const auto spans_it = [&](const Expr& load) {
    return std::ranges::all_of(part.axes, [&](const Axis& axis) { return ir::uses(load, axis); }) &&
           std::ranges::all_of(load->args, [&](const Expr& index) {
             return std::ranges::count_if(part.axes,
                                          [&](const Axis& axis) { return ir::uses(index, axis); }) <= 1;
           });
  };
  const bool is_constant =
      std::ranges::all_of(part.axes, [](const Axis& axis) { return axis.extent().as_integer().has_value(); });
  return (is_constant && likely_count(part.axes) <= largest_table) ||
         std::ranges::any_of(loads_in({part.value}), spans_it);
}

// The axis whose costliest repeated part is most worth storing.
std::optional<std::string> most_repeating_axis(const ScheduledStage& stage) {
  const std::vector<Expr> terms = terms_of(stage);
  const auto may_pay = [](const Expr& term) { return total_cost({term}) >= costly || has_edges(term); };
  if (std::ranges::none_of(terms, may_pay) && structure_of(stage.stage) != Structure::stencil)
    return std::nullopt;
  std::optional<std::string> best;
  double most = 0;
  for (const Axis& axis : all_axes(stage.stage)) {
    const std::vector<RepeatedPart> parts = repeated_parts(stage, axis);
    if (parts.empty() || parts[0].cost <= most || !is_worth_storing(parts[0])) continue;
    most = parts[0].cost;
    best = axis.name();
  }
  return best;
}

}  // namespace

double iterations(const Stage& stage) {
  return static_cast<double>(likely_count(stage.axes)) *
         static_cast<double>(likely_count(stage.reduction_axes));
}

bool reads_one_to_one(const Stage& reader, const Stage& reduction) {
  const std::vector<Expr> loads = loads_from(reader, reduction.name);
  if (loads.empty()) return false;
  const auto is_single = [](const Axis& axis) { return axis.extent().as_integer() == 1; };
  std::set<const ExprNode*> used;
  for (size_t axis = 0; axis < reduction.axes.size(); ++axis) {
    const Expr& index = loads[0]->args[axis];
    if (is_single(reduction.axes[axis])) continue;
    if (index->op != Op::variable || !ir::same(index->extent, reduction.axes[axis].extent()) ||
        !used.insert(index.node()).second)
      return false;
  }
  return std::ranges::all_of(reader.axes,
                             [&](const Axis& axis) { return is_single(axis) || used.contains(axis.node()); });
}

void inline_cheap_stages(Draft& draft) {
  for (const std::string& name : draft.stored_stages()) {
    const ScheduledStage& stage = draft.stage(name);
    if (stage.is_output || stage.stage.reducer || stage.stage.kind == StageKind::script ||
        draft.stages().feeds_external_code(stage))
      continue;
    double reads = 0;
    bool feeds_script = false;
    for (const std::string& each : draft.readers(name)) {
      const Stage& reader = draft.stage(each).stage;
      feeds_script |= reader.kind == StageKind::script;
      scripts::for_each_load(reader.body, [&](const Expr& load, const scripts::Path& path) {
        if (stage.makes(load->tensor))
          reads += std::ranges::all_of(load->args, is_pure_index) ? likely_runs(path) : INFINITY;
      });
      reads += static_cast<double>(loads_from(reader, name).size()) * iterations(reader);
    }
    const double cost = total_cost(stage.stage.values);
    const double size = iterations(stage.stage);
    const bool is_cheap = reads * cost <= size * (cost + store_cost) + reads &&
                          !(reads > size && finishes_a_product(draft, stage));
    // A script may want its operand in just that layout.
    if (feeds_script && reads > size) continue;
    // Read no more than once, it is never worth storing; and far more often, never worth inlining.
    constexpr double most_repeated_work = 256;
    const bool is_open = reads > size && reads * cost <= most_repeated_work * size;
    if (is_open ? draft.choose(name, "inline", is_cheap) : is_cheap)
      draft.add(Schedule().compute_inline(name));
  }
}

void precompute_repeated_parts(Draft& draft) {
  for (const std::string& name : draft.stored_stages()) {
    if (draft.stage(name).stage.kind == StageKind::script) continue;
    for (int count = 0; count < most_precomputed_parts; ++count) {
      const std::optional<std::string> axis = most_repeating_axis(draft.stage(name));
      if (!axis || (count == 0 && !draft.choose(name, "precompute", true))) break;
      draft.add(Schedule().precompute(name, *axis, draft.fresh_name(name + "_part" + std::to_string(count))));
    }
  }
}

}  // namespace weft::planner
