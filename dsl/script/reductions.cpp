// Records a reduction that is used as an expression in a script, as variables and loops.

#include <algorithm>
#include <ranges>

#include "script/recorder.h"
#include "weft/dsl/index_checks.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

bool is_axis(const Expr& node) { return node->op == Op::variable && node->extent.defined(); }

bool stores_to(const Recorded& step, const Tensor& array) {
  bool found = false;
  const auto inspect = [&](const Stmt& statement) {
    const auto* store = statement.as<stmt::Store>();
    found |= store != nullptr && store->tensor == array;
  };
  ir::visit(step.statement, inspect);
  for (const Arm& arm : step.arms) ir::visit(arm.body, inspect);
  return found;
}

// C++ has named `row(k)` before the reduction over `k` exists, so such reads move into its terms.
Expr with_reads_along_axes(const Expr& value, const std::vector<Recorded>& steps) {
  return ir::rewrite(value, [&](const Expr& node) {
    if (node->op != Op::variable || is_axis(node)) return node;
    const auto read =
        std::ranges::find(steps, node.node(), [](const Recorded& step) { return step.variable.node(); });
    if (read == steps.end() || read->kind != Recorded::Kind::read) return node;
    const Expr load = with_reads_along_axes(read->value, steps);
    if (!ir::contains(load, is_axis)) return node;
    if (std::any_of(read, steps.end(), [&](const Recorded& step) { return stores_to(step, load->tensor); })) {
      fail_at(read->where, "'{}' is written between this read and the reduction that uses it",
              load->tensor.name());
    }
    return load;
  });
}

/// A reduction as a stage, whose axes are those of the reductions around it.
Stage as_stage(const Reduction& reduction, const std::vector<Recorded>& steps) {
  Stage stage{.kind = StageKind::storage, .name = reduction.reducer.name(), .reducer = reduction.reducer};
  ir::Substitution renewed;
  const auto prepared = [&](const Expr& value) {
    const Expr result = ir::substitute(with_reads_along_axes(value, steps), renewed);
    ir::visit(result, [&](const Expr& node) {
      if (is_axis(node) && !contains(stage.reduction_axes, node.node(), &Expr::node) &&
          !contains(stage.axes, node.node(), &Expr::node))
        static_cast<Expr&>(stage.axes.emplace_back("", 0)) = node;
    });
    return result;
  };
  for (const Axis& axis : reduction.axes) {
    stage.where = axis->where;
    stage.reduction_axes.emplace_back(axis.name(), prepared(axis->extent), axis->where);
    renewed[axis] = stage.reduction_axes.back();
  }
  for (const Expr& value : reduction.values) {
    stage.values.push_back(prepared(value));
    stage.results.push_back({stage.name, value.dtype()});
  }
  for (TensorSpec& result : stage.results) result.shape.resize(stage.axes.size(), 1);
  return stage;
}

std::vector<Tensor> totals_for(const Stage& stage) {
  std::vector<Tensor> totals;
  totals.reserve(stage.results.size());
  for (const TensorSpec& result : stage.results)
    totals.push_back(ir::storage(result.name, result.dtype, {}, stage.where));
  return totals;
}

Stmt reducing_loops(const Stage& stage, const std::vector<Tensor>& totals, ir::Substitution axes);

// `use(values)`, after the loops of the reductions that `values` hold.
Stmt after_inner_reductions(std::vector<Expr> values,
                            const std::function<Stmt(const std::vector<Expr>&)>& use) {
  std::vector<Stmt> statements;
  std::vector<Tensor> allocated;
  const ir::LoadRule expand = [&](const Expr& load, const Facts& /*facts*/, const Expr& guard) {
    const Stage& inner = *load->tensor.stage();
    if (inner.kind != StageKind::storage || !inner.reducer) return load;
    ir::Substitution axes;
    for (size_t i = 0; i < inner.axes.size(); ++i) axes[inner.axes[i]] = load->args[i];
    const std::vector<Tensor> totals = totals_for(inner);
    const Stmt loops = reducing_loops(inner, totals, axes);
    statements.push_back(guard.defined() ? Stmt(stmt::If{guard, loops}, inner.where) : loops);
    allocated.insert(allocated.end(), totals.begin(), totals.end());
    return ir::load(totals[load->tensor.index()], {});
  };
  for (Expr& value : values) value = ir::rewrite_loads(value, Facts(), expand);
  statements.push_back(use(values));
  Stmt result = ir::sequence(statements);
  for (const Tensor& total : allocated) result = stmt::Allocate{total, Memory::automatic, result};
  return result;
}

Stmt step_of(const Stage& stage, const std::vector<Tensor>& totals, const std::vector<Expr>& terms) {
  std::vector<Expr> so_far;
  so_far.reserve(totals.size());
  for (const Tensor& total : totals) so_far.push_back(ir::variable(total.name(), total.dtype()));
  const std::vector<Expr> next = stage.reducer->step(so_far, terms);
  std::vector<Stmt> stores;
  for (size_t i = 0; i < totals.size(); ++i)
    stores.emplace_back(stmt::Store{totals[i], {}, next[i]}, stage.where);
  Stmt step = ir::sequence(stores);
  for (size_t i = 0; i < totals.size(); ++i)
    step = Stmt(stmt::Let{so_far[i], ir::load(totals[i], {}), step}, stage.where);
  return step;
}

Stmt reducing_loops(const Stage& stage, const std::vector<Tensor>& totals, ir::Substitution axes) {
  const std::function<Stmt(size_t)> from_loop = [&](size_t depth) {
    if (depth == stage.reduction_axes.size()) {
      std::vector<Expr> terms = stage.values;
      for (Expr& term : terms) term = ir::substitute(term, axes);
      return after_inner_reductions(
          terms, [&](const std::vector<Expr>& each) { return step_of(stage, totals, each); });
    }
    const Axis& axis = stage.reduction_axes[depth];
    return after_inner_reductions({ir::substitute(axis->extent, axes)}, [&](const std::vector<Expr>& given) {
      const DType wide = given[0].dtype() == u64 ? u64 : i64;
      const Expr extent =
          given[0].dtype() == i32 ? given[0] : cast(i32, clamp(cast(wide, given[0]), 0, INT32_MAX));
      const Expr counter = axes[axis] = ir::make(
          {.op = Op::variable, .name = axis.name(), .where = axis->where, .is_index = extent->is_index});
      return Stmt(stmt::For{.counter = counter,
                            .begin = ir::integer(0),
                            .extent = extent,
                            .body = from_loop(depth + 1),
                            .keeps_order = stage.reducer->order() == Order::fixed},
                  axis->where);
    });
  };
  std::vector<Stmt> statements;
  for (size_t i = 0; i < totals.size(); ++i)
    statements.emplace_back(stmt::Store{totals[i], {}, stage.reducer->start()[i]}, stage.where);
  statements.push_back(from_loop(0));
  return ir::sequence(statements);
}

}  // namespace

std::vector<Expr> record_reduction(Recorder& recorder, const Reduction& reduction) {
  const auto stage = std::make_shared<const Stage>(as_stage(reduction, recorder.steps()));
  std::vector<Expr> results;
  if (!stage->axes.empty()) {
    for (const Tensor& result : results_of(stage))
      results.push_back(ir::load(result, {stage->axes.begin(), stage->axes.end()}));
    return results;
  }
  const std::vector<Tensor> totals = totals_for(*stage);
  for (const Tensor& total : totals) recorder.allocate(total);
  recorder.add(reducing_loops(*stage, totals, {}));
  for (const Tensor& total : totals) results.push_back(recorder.read(ir::load(total, {}, stage->where)));
  return results;
}

Reduction::operator Expr() const {
  const SourceLocation where = axes.empty() ? SourceLocation() : axes[0]->where;
  Recorder* const recorder = Recorder::active();
  if (recorder == nullptr) {
    fail_at(where,
            "outside a script, a {} must be the whole body of a compute. To do more with it, read it from "
            "another stage",
            reducer.name());
  }
  if (values.size() != 1)
    fail_at(where, "{} has {} results, so it is no expression; pass it to reduce()", reducer.name(),
            values.size());
  return record_reduction(*recorder, *this)[0];
}

}  // namespace weft
