// Decides which reductions move into their readers, share a loop, or are divided among threads.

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

void write_out_short_reductions(Draft& draft) {
  for (const std::string& name : draft.stored_stages()) {
    const ScheduledStage& stage = draft.stage(name);
    if (stage.stage.reducer && !stage.is_output && !draft.stages().feeds_external_code(stage) &&
        feeds_longer_reduction(draft, stage) && draft.choose(name, "write_out", true))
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

Names factor_long_reductions(Draft& draft) {
  Names partials;
  for (const std::string& name : draft.stored_stages()) {
    const Stage stage = draft.stage(name).stage;
    const int64_t tasks = int64_t{2} * draft.target.threads;
    const auto outermost = std::ranges::find_if(
        stage.reduction_axes, [&](const Axis& axis) { return likely_extent(axis.extent()) >= tasks; });
    // The totals are reduced in a second pass, which has to be worth waking the threads for as well.
    constexpr double least_steps = 1 << 16;
    const auto has_dot = [](const NestAxis& axis) { return axis.name.find('.') != std::string::npos; };
    if (outermost == stage.reduction_axes.end() || stage.reducer->order() == Order::fixed ||
        stage.is_ragged || draft.target.threads == 1 || iterations(stage) < least_steps ||
        std::ranges::any_of(axes_of(stage), has_dot) || !has_few_results(draft, stage, *outermost) ||
        !draft.choose(name, "parallel_steps", true)) {
      continue;
    }
    const int64_t extent = likely_extent(outermost->extent());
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
