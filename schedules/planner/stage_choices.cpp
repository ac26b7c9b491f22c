// Decides which stages are inlined, and which parts of a stage get one of their own.

#include <algorithm>

#include "analysis/operands.h"
#include "lowering/loop_values.h"
#include "lowering/totals.h"
#include "planner/steps.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/register_tile.h"
#include "weft/schedules/structure.h"

namespace weft::planner {
namespace {

constexpr double store_cost = 3;
constexpr double least_repeats = 4;
constexpr int most_precomputed_parts = 4;  // Of one stage.
constexpr int64_t largest_table = int64_t{1} << 22;

double iterations(const Stage& stage) {
  return static_cast<double>(likely_count(stage.axes)) *
         static_cast<double>(likely_count(stage.reduction_axes));
}

// Whether each element of `reader` reads an element of `reduction` that no other reads, and together they
// read all.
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

// The stage that `reduction` can move into, to be finished there as it is stored.
const ScheduledStage* finisher(const Draft& draft, const ScheduledStage& reduction) {
  if (!reduction.stage.reducer || reduction.is_output) return nullptr;
  const auto found = finisher_of(draft.stages(), reduction);
  const size_t* position = std::get_if<size_t>(&found);
  const ScheduledStage* reader = position == nullptr ? nullptr : &draft.stages().all[*position];
  return reader != nullptr && reads_one_to_one(reader->stage, reduction.stage) ? reader : nullptr;
}

// The tests and the terms of a reduction that `reader` finishes, over the reader's axes and `steps`.
GuardedTerms terms_in(const Stage& reader, Stage reduction, const std::vector<Axis>& steps) {
  ir::Substitution element;
  const Expr read = loads_from(reader, reduction.name)[0];
  for (size_t axis = 0; axis < read->args.size(); ++axis) element[reduction.axes[axis]] = read->args[axis];
  for (size_t axis = 0; axis < steps.size(); ++axis) element[reduction.reduction_axes[axis]] = steps[axis];
  for (Expr& value : reduction.values) value = ir::substitute(value, element);
  return guarded_terms(reduction);
}

// Whether two reductions that `reader` finishes take the same steps, and read some of the same elements.
bool are_siblings(const Stage& reader, const Stage& a, const Stage& b) {
  // By itself, a product of integers may get an instruction for its dot products.
  const auto may_share = [](const Stage& each) {
    return each.reducer->order() == Order::any && has_neutral_start(*each.reducer) &&
           (is_float(each.results[0].dtype) || !is_matrix_product(each));
  };
  const auto same_extent = [](const Axis& x, const Axis& y) { return ir::same(x.extent(), y.extent()); };
  if (!may_share(a) || !may_share(b) || !std::ranges::equal(a.reduction_axes, b.reduction_axes, same_extent))
    return false;
  const GuardedTerms first = terms_in(reader, a, a.reduction_axes);
  const GuardedTerms second = terms_in(reader, b, a.reduction_axes);
  const auto same = [](const Expr& x, const Expr& y) { return ir::same(x, y); };
  const std::vector<Expr> loads = loads_in(first.terms);
  return std::ranges::equal(first.tests, second.tests, same) &&
         std::ranges::find_first_of(loads, loads_in(second.terms), same) != loads.end();
}

// The first reductions of `reader` that are siblings of each other, or of each other's siblings.
Names sibling_reductions(const Draft& draft, const ScheduledStage& reader) {
  constexpr size_t most_siblings = 6;
  std::vector<const Stage*> reductions;
  for (const Tensor& tensor : tensors_read(reader.stage)) {
    if (tensor.stage()->kind != StageKind::compute || tensor.stage()->results.size() > 1) continue;
    const ScheduledStage& each = draft.stage(tensor.stage()->name);
    if (finisher(draft, each) == &reader && !contains(reductions, &each.stage))
      reductions.push_back(&each.stage);
  }
  for (const Stage* first : reductions) {
    Names family = {first->name};
    for (size_t known = 0; known < family.size(); ++known) {
      for (const Stage* other : reductions) {
        if (family.size() < most_siblings && !contains(family, other->name) &&
            are_siblings(reader.stage, draft.stage(family[known]).stage, *other))
          family.push_back(other->name);
      }
    }
    if (family.size() > 1) return family;
  }
  return {};
}

// Whether a longer reduction reads each result of this short one once, as a search does the distances between
// points.
bool feeds_longer_reduction(const Draft& draft, const ScheduledStage& stage) {
  const Names readers = draft.readers(stage.name());
  if (!has_few_steps(stage) || readers.size() != 1) return false;
  const Stage& reader = draft.stage(readers[0]).stage;
  return reader.reducer && likely_count(reader.reduction_axes) > likely_count(stage.stage.reduction_axes) &&
         static_cast<double>(loads_from(reader, stage.name()).size()) * iterations(reader) <=
             static_cast<double>(likely_count(stage.stage.axes));
}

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

// Threads that divide the results would be too few, or would each read all of the operands.
bool has_few_results(const Draft& draft, const Stage& stage, const Axis& outermost) {
  constexpr int64_t most_results = 4096;
  constexpr int64_t least_steps_a_result = 16;
  const int64_t results = likely_count(stage.axes);
  const auto leads = [&](const Expr& load) {
    return !load->args.empty() && ir::uses(load->args[0], outermost);
  };
  return results < int64_t{4} * draft.target.threads ||
         (results <= most_results && likely_count(stage.reduction_axes) >= least_steps_a_result * results &&
          std::ranges::any_of(
              loads_in(stage.values),
              [&](const Expr& load) { return load->args.size() > 1 && leads(load); }));
}

}  // namespace

void inline_cheap_stages(Draft& draft) {
  for (const std::string& name : draft.stored_stages()) {
    const ScheduledStage& stage = draft.stage(name);
    if (stage.is_output || stage.stage.reducer || stage.stage.kind == StageKind::script) continue;
    double reads = 0;
    bool feeds_script = false;
    for (const std::string& each : draft.readers(name)) {
      const Stage& reader = draft.stage(each).stage;
      feeds_script |= reader.kind == StageKind::script;
      reads += static_cast<double>(loads_from(reader, name).size()) * iterations(reader);
    }
    const double cost = total_cost(stage.stage.values);
    const double size = iterations(stage.stage);
    const bool is_cheap = reads * cost <= size * (cost + store_cost) + reads &&
                          !(reads > size && finishes_a_product(draft, stage));
    if (feeds_script) continue;
    // Read no more than once, it is never worth storing; and far more often, never worth inlining.
    constexpr double most_repeated_work = 256;
    const bool is_open = reads > size && reads * cost <= most_repeated_work * size;
    if (is_open ? draft.choose(name, "inline", is_cheap) : is_cheap)
      draft.add(Schedule().compute_inline(name));
  }
}

void write_out_short_reductions(Draft& draft) {
  for (const std::string& name : draft.stored_stages()) {
    const ScheduledStage& stage = draft.stage(name);
    if (stage.stage.reducer && !stage.is_output && feeds_longer_reduction(draft, stage) &&
        draft.choose(name, "write_out", true))
      draft.add(Schedule().compute_inline(name));
  }
}

void join_sibling_reductions(Draft& draft) {
  Names readers = draft.stored_stages();
  std::erase_if(readers,
                [&](const std::string& name) { return draft.stage(name).stage.reducer.has_value(); });
  for (const std::string& name : readers) {
    const Names family = sibling_reductions(draft, draft.stage(name));
    if (family.empty() || !draft.choose(name, "join", true)) continue;
    for (const std::string& each : family) draft.add(Schedule().compute_inline(each));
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

Names factor_long_reductions(Draft& draft) {
  Names partials;
  for (const std::string& name : draft.stored_stages()) {
    const Stage stage = draft.stage(name).stage;
    const int64_t tasks = int64_t{2} * draft.target.threads;
    const auto outermost = std::ranges::find_if(
        stage.reduction_axes, [&](const Axis& axis) { return axis.extent().as_integer() >= tasks; });
    // The totals are reduced in a second pass, which has to be worth waking the threads for as well.
    constexpr double least_steps = 1 << 16;
    const auto has_dot = [](const NestAxis& axis) { return axis.name.find('.') != std::string::npos; };
    if (outermost == stage.reduction_axes.end() || stage.reducer->order() == Order::fixed ||
        stage.is_ragged || draft.target.threads == 1 || iterations(stage) < least_steps ||
        std::ranges::any_of(axes_of(stage), has_dot) || !has_few_results(draft, stage, *outermost) ||
        !draft.choose(name, "parallel_steps", true)) {
      continue;
    }
    const int64_t extent = outermost->extent()->integer;
    constexpr int64_t whole_vectors = 64;
    const int64_t share =
        even_block(extent, parts(extent, tasks), extent >= tasks * whole_vectors ? whole_vectors : 1);
    partials.push_back(draft.fresh_name(name + "_parts"));
    draft.add(Schedule()
                  .split(name, outermost->name(), static_cast<int>(share))
                  .rfactor(name, outermost->name() + ".outer", partials.back()));
  }
  return partials;
}

void inline_reductions(Draft& draft, const Names& except) {
  for (const std::string& name : draft.stored_stages()) {
    const ScheduledStage* reader = contains(except, name) ? nullptr : finisher(draft, draft.stage(name));
    if (reader != nullptr && !reader->stage.reducer && draft.choose(name, "inline", true)) {
      draft.add(Schedule().compute_inline(name));
    }
  }
}

}  // namespace weft::planner
