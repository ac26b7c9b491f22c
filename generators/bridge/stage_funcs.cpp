// Defines a `Func` for each stage: a pure one, one with an update, or an extern one.

#include "bridge/stage_funcs.h"

#include <ranges>

#include "bridge/extern_stage.h"
#include "weft/dsl/external.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/refusal.h"

namespace weft::bridge {
namespace {

namespace hl = Halide::Internal;

bool has_node(const Expr& expr, Op op) {
  return ir::contains(expr, [&](const Expr& node) { return node->op == op; });
}

// Nothing if Halide can express the stage.
std::optional<std::string> reason_to_be_extern(const Stage& stage) {
  if (stage.kind == StageKind::script) return "it is a script";
  // Halide would take every step up to the bound, however few count.
  if (stage.is_ragged && has_node(stage.values[0]->args[0], Op::load))
    return "the length of its reduction comes from data";
  return std::nullopt;
}

class Builder {
 public:
  Builder(const ScheduledStages& stages, bool is_scheduled, Scope scope, Names names, std::string prefix)
      : stages_(stages), is_scheduled_(is_scheduled), names_(std::move(names)), prefix_(std::move(prefix)) {
    result_.scope = std::move(scope);
  }

  OperatorFuncs build() && {
    for (const ScheduledStage& stage : stages_.all) add(stage);
    for (const Tensor& output : stages_.op.outputs())
      result_.outputs.push_back(result_.funcs.at(output.name()));
    return std::move(result_);
  }

 private:
  Halide::Func new_func(const std::string& hint) { return Halide::Func(names_.fresh(prefix_ + hint)); }

  void add(const ScheduledStage& scheduled) {
    const Stage& stage = scheduled.stage;
    if (is_external(stage))
      fail_at(stage.where, "'{}' is a Halide pipeline already; use its own Funcs", stage.name);
    StageFuncs& funcs = result_.stages[stage.name];
    funcs.func = new_func(stage.name);
    std::vector<Source> sources;
    if (const std::optional<std::string> reason = reason_to_be_extern(stage)) {
      result_.externs[stage.name] = *reason;
      funcs.is_extern = true;
      sources = define_extern(scheduled, funcs.func);
    } else {
      define_compute(scheduled, funcs);
      for (size_t i = 0; i < stage.results.size(); ++i) sources.push_back({funcs.func, static_cast<int>(i)});
    }
    result_.funcs[stage.name] = funcs.func;
    for (size_t i = 0; i < sources.size(); ++i) {
      const std::string& name = stage.results[i].name;
      result_.scope.tensors[name] = sources[i];
      result_.funcs[name] = sources[i].func.outputs() == 1 ? sources[i].func : copy_of(sources[i], name);
    }
    // A tuple that has the name of its first result is still to be found.
    if (funcs.func.outputs() > 1 && !result_.func(stage.name).function().same_as(funcs.func.function()))
      result_.funcs.try_emplace(stage.name + ".tuple", funcs.func);
  }

  Halide::Func copy_of(const Source& source, const std::string& hint) {
    std::vector<Halide::Var> vars;
    Names own;
    for (const std::string& name : source.func.function().args()) vars.emplace_back(own.fresh(name));
    Halide::Func copy = new_func(hint);
    copy(vars) = source.at({vars.begin(), vars.end()});
    return copy;
  }

  std::vector<Source> define_extern(const ScheduledStage& scheduled, const Halide::Func& func) {
    if (scheduled.finish().defined()) {
      fail_at(scheduled.stage.where,
              "compute_inline has moved a reduction into '{}', which Halide cannot express, since its length "
              "comes from data",
              scheduled.name());
    }
    std::vector<Halide::ExternFuncArgument> inputs;
    for (const Tensor& read : tensors_read(scheduled.stage)) {
      const Source& source = result_.scope.tensors.at(read.name());
      const bool is_input = read.stage()->kind == StageKind::input;
      if (const Halide::Parameter image = image_behind(source.func); is_input && image.defined()) {
        inputs.emplace_back(image);
        continue;
      }
      // An extern stage reads memory. The schedule of a user's own `Func` is left to the user.
      Halide::Func stored = is_input ? copy_of(source, read.name() + "_copy") : result_.funcs.at(read.name());
      inputs.emplace_back(stored.compute_root());
    }
    Translator sizes(result_.scope);
    return define_extern_stage(func, scheduled.stage,
                               is_scheduled_ ? std::optional(Schedule(scheduled.directives)) : std::nullopt,
                               stages_.op, inputs, sizes);
  }

  // Halide cannot tell that it may reorder a reduction, so the axes start in the order of their loops.
  static Halide::RDom define_domain(const ScheduledStage& scheduled, StageFuncs& funcs,
                                    Translator& translator) {
    std::vector<Axis> axes = scheduled.stage.reduction_axes;
    std::ranges::sort(axes, std::greater(), [&](const Axis& axis) {
      return std::ranges::min(scheduled.positions_of(axis.name()));
    });
    std::vector<hl::ReductionVariable> variables;
    variables.reserve(axes.size());
    for (const Axis& axis : axes)
      variables.push_back({funcs.names.fresh(axis.name()), 0, translator.value(max(axis.extent(), 0))});
    if (axes.empty()) variables.push_back({funcs.names.fresh("once"), 0, 1});
    Halide::RDom domain{hl::ReductionDomain(variables)};
    for (size_t i = 0; i < axes.size(); ++i) {
      funcs.axes.emplace(axes[i].name(), domain[static_cast<int>(i)]);
      translator.bind(axes[i], domain[static_cast<int>(i)]);
    }
    return domain;
  }

  static bool is_fused(const ScheduledStage& scheduled, const Axis& axis) {
    return std::ranges::any_of(scheduled.relations, [&](const LoopRelation& relation) {
      return relation.from.size() > 1 &&
             contains(scheduled.positions_of(axis.name()), scheduled.positions_of(relation.to[0])[0]);
    });
  }

  static void define_reduction(const ScheduledStage& scheduled, StageFuncs& funcs, Halide::Func func,
                               const std::vector<Halide::Var>& vars, Translator& translator) {
    const Stage& stage = scheduled.stage;
    const Reducer& reducer = *stage.reducer;
    // In a tile of fused loops, Halide's bounds overshoot the last row.
    for (const Axis& axis : stage.axes) {
      if (func.name() == funcs.func.name() || !is_fused(scheduled, axis)) continue;
      const Halide::Expr last = translator.value(axis.extent() - 1);
      translator.bind(axis, Halide::max(Halide::min(funcs.axes.at(axis.name()).var, last), 0));
    }
    Halide::RDom domain = define_domain(scheduled, funcs, translator);
    if (stage.is_ragged) domain.where(translator.value(stage.values[0]->args[0]));
    std::vector<Halide::Expr> values;
    for (const Expr& start : reducer.start()) values.push_back(translator.definition(start));
    func(vars) = Halide::Tuple(values);

    const std::vector<Halide::Expr> position(vars.begin(), vars.end());
    std::vector<Expr> so_far;
    std::vector<Expr> terms;
    for (size_t i = 0; i < values.size(); ++i) {
      so_far.push_back(ir::variable("so_far", reducer.start()[i].dtype()));
      translator.bind(so_far.back(), Source{func, static_cast<int>(i)}.at(position));
      terms.push_back(stage.values[i]);
      // `propagate_adjoints` needs the step to be a plain sum, so a term's checks stay inside the term.
      if (!has_node(terms.back(), Op::checked_index)) continue;
      terms.back() = ir::variable("term", so_far.back().dtype());
      translator.bind(terms.back(), translator.definition(stage.values[i]));
    }
    values.clear();
    for (const Expr& step : reduction_step(reducer, so_far, terms)) values.push_back(translator.step(step));
    // Halide finds an update's domain by its variables.
    const auto uses_domain = [](const Halide::Expr& value) { return hl::extract_rdom(value).defined(); };
    if (std::ranges::none_of(values, uses_domain))
      values[0] = hl::Select::make(domain[0] >= 0, values[0], hl::make_zero(values[0].type()));
    func(vars) = Halide::Tuple(values);
  }

  void define_compute(const ScheduledStage& scheduled, StageFuncs& funcs) {
    const Stage& stage = scheduled.stage;
    Translator translator(result_.scope, Facts().with_axes(all_axes(stage)),
                          std::ranges::any_of(scheduled.loops, &Loop::is_partitioned));
    std::vector<Halide::Var> vars;
    for (const Axis& axis : stage.axes | std::views::reverse) {
      vars.emplace_back(funcs.names.fresh(axis.name()));
      funcs.axes.emplace(axis.name(), vars.back());
      translator.bind(axis, vars.back());
    }
    std::vector<Halide::Expr> values;
    const auto first_step = std::ranges::find(scheduled.loops, true, &Loop::is_reduction);
    if (!stage.reducer) {
      for (const Expr& value : stage.values) values.push_back(translator.definition(value));
    } else if (!scheduled.finish().defined() &&
               (first_step == scheduled.loops.end() || !first_step->is_accumulated)) {
      define_reduction(scheduled, funcs, funcs.func, vars, translator);
      return;
    } else {
      funcs.totals = new_func(stage.name + "_totals");
      define_reduction(scheduled, funcs, funcs.totals, vars, translator);
      for (int i = 0; i < funcs.totals.outputs(); ++i)
        values.push_back(Source{funcs.totals, i}.at({vars.begin(), vars.end()}));
      // The finish runs even if the reduction has no steps, so nothing may follow from those.
      Translator finisher(result_.scope, Facts().with_axes(stage.axes));
      for (size_t i = 0; i < vars.size(); ++i) finisher.bind(stage.axes[vars.size() - 1 - i], vars[i]);
      for (size_t i = 0; i < scheduled.totals.size(); ++i) finisher.bind(scheduled.totals[i], values[i]);
      if (scheduled.finish().defined()) values = {finisher.definition(scheduled.finish())};
    }
    funcs.func(vars) = Halide::Tuple(values);
  }

  const ScheduledStages& stages_;
  bool is_scheduled_;
  Names names_;
  std::string prefix_;
  OperatorFuncs result_;
};

}  // namespace

OperatorFuncs define_funcs(const ScheduledStages& stages, bool is_scheduled, Scope scope, Names names,
                           const std::string& prefix) {
  return Builder(stages, is_scheduled, std::move(scope), std::move(names), prefix).build();
}

Halide::Parameter image_behind(const Halide::Func& func) {
  const hl::Call* call = func.has_update_definition() ? nullptr : func.function().is_wrapper();
  return call != nullptr && call->call_type == hl::Call::Image ? call->param : Halide::Parameter();
}

}  // namespace weft::bridge
