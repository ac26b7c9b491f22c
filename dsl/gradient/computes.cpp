// Derives a compute stage. A read whose indices can be inverted gives a compute, and any other a scatter.

#include <algorithm>
#include <ranges>

#include "gradient/adjoints.h"
#include "gradient/inversion.h"
#include "gradient/statements.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/stage_parts.h"

namespace weft::derive {
namespace {

using Indices = std::vector<Expr>;

std::vector<Axis> used_in(std::vector<Axis> axes, const std::vector<Expr>& exprs) {
  std::erase_if(axes, [&](const Axis& axis) {
    return std::ranges::none_of(exprs, [&](const Expr& each) { return ir::uses(each, axis); });
  });
  return axes;
}

// By what it does, since anyone can give a reducer that name.
bool is_like(const Reducer& own, const Reducer& builtin) {
  Reducer::Tuple so_far, next;
  for (const Expr& start : own.start()) {
    so_far.push_back(ir::variable("so_far", start.dtype()));
    next.push_back(ir::variable("next", start.dtype()));
  }
  return std::ranges::equal(own.start(), builtin.start(), ir::same) &&
         std::ranges::equal(own.step(so_far, next), builtin.step(so_far, next), ir::same);
}

class ComputeAdjoint {
 public:
  ComputeAdjoint(const StagePtr& stage, const Seeds& seeds, Adjoints& adjoints)
      : stage_(*stage),
        results_(results_of(stage)),
        seeds_(seeds),
        adjoints_(adjoints),
        at_(stage->axes.begin(), stage->axes.end()) {}

  /// False if it does not know the reducer.
  bool derive() {
    if (!stage_.reducer) {
      pull(stage_.values[0], seed(0), is_half(results_[0].dtype()) ? Expr() : result(0));
      return true;
    }
    const Expr& term = stage_.values[stage_.values.size() == 3 ? 1 : 0];
    const Axis any("any", 1);
    if (!is_float(term.dtype())) return false;
    const auto is = [&](const Reduction& builtin) { return is_like(*stage_.reducer, builtin.reducer); };
    if (is(sum(term, any))) {
      pull(term, seed(0));
    } else if (is(product(term, any))) {
      pull(term, of_product(term));
    } else if (is(max_over(term, any)) || is(min_over(term, any))) {
      pull(term, of_extreme(term));
    } else if (is(argmax(term, any)) || is(argmin(term, any))) {
      pull(term, with_value(seed(0), select(cast(i32, stage_.values[1]) == result(1), seed(0).value, 0)));
    } else if (is(moments(term, any)) && !adjoints_.activity.is_active(stage_.values[2])) {
      pull(term, of_moments(term));
    } else {
      return false;
    }
    return true;
  }

 private:
  [[nodiscard]] Flow seed(size_t position) const { return seeds_[position].value().at(at_); }
  [[nodiscard]] Expr result(size_t position) const { return results_[position](at_); }
  static Flow with_value(const Flow& flow, const Expr& value) { return {flow.guard, value}; }

  template <class Value>
  Expr stage_of(const std::string& role, const std::vector<Axis>& axes, const Value& value) {
    return compute(adjoints_.names.unused(stage_.name + "_" + role), axes, value, stage_.where)(axes);
  }

  Flow of_product(const Expr& term) {
    const Expr zeros = stage_of("zeros", stage_.axes, sum(cast(i32, term == 0), stage_.reduction_axes));
    const Expr rest =
        stage_of("rest", stage_.axes, product(select(term == 0, 1, term), stage_.reduction_axes));
    return with_value(seed(0), seed(0).value * select(term == 0, select(zeros == 1, rest, 0),
                                                      select(zeros == 0, rest / term, 0)));
  }

  // Ties share alike. The extreme is found again among stored terms: a saved one may have been rounded
  // otherwise.
  Flow of_extreme(const Expr& term) {
    const Expr stored = term->op == Op::load ? term : stage_of("terms", all_axes(stage_), term);
    const Expr extreme = stage_of("again", stage_.axes, (*stage_.reducer)({stored}, stage_.reduction_axes));
    const Expr is_it = stored == extreme || is_nan(stored);
    const Expr ties = stage_of("ties", stage_.axes, sum(cast(i32, is_it), stage_.reduction_axes));
    const Expr share = stage_of("share", stage_.axes, seed(0).value / cast(term.dtype(), ties));
    // Only a term that has a derivative of its own needs to be kept from an adjoint of 0.
    if (term->op == Op::load) return with_value(seed(0), select(is_it, share, 0));
    return {both(seed(0).guard, is_it), share};
  }

  Flow of_moments(const Expr& term) {
    Expr value = seeds_[1] ? seed(1).or_zero() : constant(term.dtype(), 0);
    if (seeds_[2]) value = value + with_value(seed(2), seed(2).value * 2 * (term - result(1))).or_zero();
    return {{}, value * stage_of("inverse_count", stage_.axes, 1 / cast(term.dtype(), result(0)))};
  }

  void pull(const Expr& value, const Flow& flow, const Expr& known = {}) {
    std::map<Tensor, size_t> positions;
    std::vector<std::vector<Leaf>> scattered;
    for (const Leaf& leaf : pull_back(value, flow, adjoints_.activity, stage_.where, known)) {
      const Tensor& source = leaf.node->tensor;
      if (const auto inversion =
              invert(leaf.node->args, all_axes(stage_), adjoints_.axes_of(source), leaf.flow.guard)) {
        gather(source, leaf.flow, *inversion);
        continue;
      }
      if (positions.try_emplace(source, scattered.size()).second) scattered.emplace_back();
      scattered[positions.at(source)].push_back(leaf);
    }
    for (const std::vector<Leaf>& reads : scattered) scatter(reads);
  }

  void gather(const Tensor& source, const Flow& flow, const Inversion& inversion) {
    const std::vector<Axis>& element = adjoints_.axes_of(source);
    Names axis_names;
    for (const Axis& axis : element) axis_names.unused(axis.name());
    std::vector<Axis> summed;
    ir::Substitution renamed;
    for (const Axis& axis : inversion.summed)
      renamed.emplace(axis, summed.emplace_back(axis_names.unused(axis.name()), axis.extent()));

    const Facts facts = Facts().with_axes(element).with_axes(summed);
    std::vector<Expr> conditions;
    Facts inside = facts;
    for (const Expr& each : inversion.conditions) {
      const Expr condition = ir::substitute(each, renamed);
      if (inside.proves(condition)) continue;
      conditions.push_back(facts.simplify(condition));
      inside = inside.assuming(condition);
    }
    const auto placed = [&](const Expr& expr) {
      return inside.simplify(ir::substitute(ir::substitute(expr, inversion.values), renamed));
    };
    Flow term = {flow.guard.defined() ? placed(flow.guard) : Expr(), placed(flow.value)};
    if (const std::optional<int64_t> settled =
            term.guard.defined() ? term.guard.as_integer() : std::nullopt) {
      if (settled == 0) return;
      term.guard = Expr();
    }
    const auto with = [](const std::vector<Expr>& tests, Flow guarded) {
      for (const Expr& test : tests | std::views::reverse) guarded.guard = both(test, guarded.guard);
      return guarded;
    };
    const Expr is_taken = term.guard.defined() ? with(conditions, term).guard : Expr();
    if (summed.empty()) return adjoints_.add(source, {is_taken, with(conditions, term).or_zero()});

    // The sum is taken only along the axes that it depends on.
    std::vector<Expr> uses = {term.or_zero()};
    std::ranges::copy_if(conditions, std::back_inserter(uses),
                         [&](const Expr& test) { return !used_in(summed, {test}).empty(); });
    const std::vector<Axis> axes = used_in(element, uses);
    std::vector<Expr> within, around;
    for (const Expr& test : conditions)
      (used_in(element, {test}).size() == used_in(axes, {test}).size() ? within : around).push_back(test);
    // A test that has axes of both kinds may be what keeps the term's reads in range.
    const bool is_mixed =
        std::ranges::any_of(around, [&](const Expr& test) { return !used_in(axes, {test}).empty(); });
    // A mean's division is made once, after the sum.
    Expr each = with(is_mixed ? conditions : within, term).or_zero(), divisor;
    if (each->op == Op::divide && each->args[1]->op == Op::constant && each->args[1]->real != 0) {
      divisor = each->args[1];
      each = Expr(each->args[0]);
    }
    Expr total =
        compute(adjoints_.names.unused("d_" + source.name() + "_from_" + stage_.name),
                is_mixed ? element : axes, sum(each, summed), stage_.where)(is_mixed ? element : axes);
    if (divisor.defined()) total = total / divisor;
    adjoints_.add(source, {taken_in_any(is_taken, element, summed), with(around, {{}, total}).or_zero()});
  }

  // A test on indices alone is an edge, which some step gets past.
  Expr taken_in_any(const Expr& guard, const std::vector<Axis>& element, const std::vector<Axis>& summed) {
    if (!guard.defined() || used_in(summed, {guard}).empty()) return guard;
    if (is_pure_index(guard)) return {};
    return stage_of("takes", used_in(element, {guard}),
                    max_over(cast(i32, guard), used_in(summed, {guard}))) > 0;
  }

  void scatter(const std::vector<Leaf>& reads) {
    const Tensor& source = reads[0].node->tensor;
    const Tensor sums =
        storage_like(source, adjoints_.names.unused("d_" + source.name() + "_from_" + stage_.name),
                     adjoint_type(source.dtype()));
    std::vector<Stmt> additions;
    additions.reserve(reads.size());
    for (const Leaf& read : reads) additions.push_back(added(sums, read.node->args, read.flow, stage_.where));
    const Stmt body = ir::sequence(
        {zeroed(sums, stage_.where), loops_over(all_axes(stage_), ir::sequence(additions), stage_.where)});
    const bool has_branches =
        std::ranges::any_of(reads, [](const Leaf& read) { return read.flow.guard.defined(); });
    adjoints_.add_whole(source,
                        results_of(script_stage(adjoints_.names.unused("scatter_" + source.name()), {sums},
                                                body, stage_.where))[0],
                        has_branches);
  }

  const Stage& stage_;
  std::vector<Tensor> results_;
  const Seeds& seeds_;
  Adjoints& adjoints_;
  Indices at_;
};

// A reduction as the loops that it stands for.
StagePtr as_script(const Stage& stage) {
  const Reducer& reducer = stage.reducer.value();
  const GuardedTerms guarded = stage.is_ragged ? guarded_terms(stage) : GuardedTerms{{}, stage.values};
  std::vector<Tensor> buffers, totals;
  Reducer::Tuple so_far;
  for (const TensorSpec& result : stage.results) {
    buffers.push_back(ir::storage(result.name, result.dtype, {result.shape.begin(), result.shape.end()}));
    totals.push_back(ir::storage("total", result.dtype, {}));
    so_far.push_back(ir::variable("so_far", result.dtype));
  }
  const Reducer::Tuple next = reducer.step(so_far, guarded.terms);
  std::vector<Stmt> starts, steps, ends;
  for (size_t i = 0; i < totals.size(); ++i) {
    starts.emplace_back(stmt::Store{totals[i], {}, reducer.start()[i]}, stage.where);
    steps.emplace_back(stmt::Store{totals[i], {}, next[i]}, stage.where);
    ends.emplace_back(stmt::Store{buffers[i], {stage.axes.begin(), stage.axes.end()}, totals[i]()},
                      stage.where);
  }
  Stmt step = ir::sequence(steps);
  for (size_t i = 0; i < totals.size(); ++i) step = stmt::Let{so_far[i], totals[i](), step};
  for (const Expr& test : guarded.tests | std::views::reverse) step = stmt::If{test, step};
  Stmt body = ir::sequence(
      {ir::sequence(starts), loops_over(stage.reduction_axes, step, stage.where), ir::sequence(ends)});
  for (const Tensor& total : totals) body = stmt::Allocate{total, Memory::automatic, body};
  return script_stage(stage.name, buffers, loops_over(stage.axes, body, stage.where), stage.where);
}

}  // namespace

void derive_compute(const StagePtr& stage, const Seeds& seeds, Adjoints& adjoints) {
  if (!ComputeAdjoint(stage, seeds, adjoints).derive()) derive_script(*as_script(*stage), seeds, adjoints);
}

}  // namespace weft::derive
