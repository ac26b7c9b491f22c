// Derives a stage's depth, product rounding, reduction step, loads and fill loops.

#include "weft/dsl/stage_parts.h"

#include <algorithm>
#include <set>

#include "weft/dsl/rewriting.h"
#include "weft/runtime/fail.h"

namespace weft {

namespace {

Stmt map_roots(const Stmt& statement, const std::function<Expr(const Expr&)>& rule) {
  return ir::map_parts(statement, rule, [&](const Stmt& inner) { return map_roots(inner, rule); });
}

}  // namespace

Stage with_depth(Stage stage) {
  stage.depth = 1;
  for (const Tensor& read : tensors_read(stage)) stage.depth = std::max(stage.depth, read.stage()->depth + 1);
  if (stage.depth > max_stages) {
    fail_at(stage.where,
            "'{}' ends a chain of more than {} stages, the most that an operator has; use a graph",
            stage.name, max_stages);
  }
  return stage;
}

Stage with_product_rounding(Stage stage) {
  std::vector<Expr> roots = stage.values;
  map_roots(stage.body, [&](const Expr& root) { return roots.emplace_back(root); });
  const ProductRounding rounding(roots);
  for (Expr& value : stage.values) value = rounding.applied_to(value);
  stage.body = map_roots(stage.body, [&](const Expr& root) { return rounding.applied_to(root); });
  return stage;
}

std::vector<Axis> all_axes(const Stage& stage) {
  std::vector<Axis> axes = stage.axes;
  axes.insert(axes.end(), stage.reduction_axes.begin(), stage.reduction_axes.end());
  return axes;
}

std::vector<Expr> reduction_step(const Reducer& reducer, const std::vector<Expr>& so_far,
                                 const std::vector<Expr>& terms) {
  // The step is looked at by itself, so that it makes no difference what has been inlined into the terms.
  std::vector<Expr> next = terms;
  for (Expr& value : next) {
    if (is_float(value.dtype())) value = ir::variable("next", value.dtype());
  }
  std::vector<Expr> step = reducer.step(so_far, next);
  const ProductRounding rounding(step);
  ir::Substitution values;
  for (size_t i = 0; i < next.size(); ++i) {
    if (!is_float(next[i].dtype())) continue;
    const bool fuses = terms[i]->op == Op::multiply && rounding.may_fuse(next[i]);
    values[next[i]] = fuses ? terms[i] : as_data(terms[i]);
  }
  for (Expr& value : step) value = ir::substitute(rounding.applied_to(value), values);
  return step;
}

GuardedTerms guarded_terms(const Stage& reduction) {
  const Reducer::Tuple& start = reduction.reducer->start();
  GuardedTerms found{{}, {reduction.values.begin(), reduction.values.begin() + std::ssize(start)}};
  const auto gives_start = [&](size_t arm) {
    for (size_t i = 0; i < start.size(); ++i) {
      const Expr& term = found.terms[i];
      if (term->op != Op::select || !ir::same(term->args[0], found.terms[0]->args[0]) ||
          !ir::same(term->args[arm], start[i])) {
        return false;
      }
    }
    return true;
  };
  const bool start_changes_nothing = reduction.reducer->order() == Order::any;
  for (bool may_skip = start_changes_nothing || reduction.is_ragged; may_skip;
       may_skip = start_changes_nothing) {
    const bool counts_if_true = gives_start(2);
    if (!counts_if_true && !gives_start(1)) break;
    std::ranges::copy(conjuncts(found.terms[0]->args[0], counts_if_true), std::back_inserter(found.tests));
    for (Expr& term : found.terms) term = Expr(term->args[counts_if_true ? 1 : 2]);
  }
  return found;
}

std::vector<Expr> conjuncts(const Expr& condition, bool wanted) {
  const std::vector<Expr>& args = condition->args;
  if (condition->op == Op::logical_not) return conjuncts(args[0], !wanted);
  if (condition->op == (wanted ? Op::logical_and : Op::logical_or)) {
    std::vector<Expr> tests = conjuncts(args[0], wanted);
    std::ranges::copy(conjuncts(args[1], wanted), std::back_inserter(tests));
    return tests;
  }
  if (wanted) return {condition};
  const bool orders =
      (condition->op == Op::less || condition->op == Op::less_equal) && args[0].dtype() == i32;
  if (!orders) return {ir::make(Op::logical_not, boolean, {condition})};
  return {ir::make(condition->op == Op::less ? Op::less_equal : Op::less, boolean, {args[1], args[0]})};
}

bool is_pure_index(const Expr& expr) {
  return expr->is_index &&
         !ir::contains(expr, [](const Expr& node) { return node->op == Op::checked_index; });
}

std::vector<Expr> loads_from(const Stage& reader, const std::string& producer) {
  std::set<Expr, ir::Before> loads;
  const auto note = [&](const Expr& node) {
    if (node->op != Op::load) return;
    const Stage& source = *node->tensor.stage();
    if (source.kind != StageKind::storage && source.name == producer) loads.insert(node);
  };
  for (const Expr& value : reader.values) ir::visit(value, note);
  return {loads.begin(), loads.end()};
}

Stmt fill_loops(const Tensor& storage, const Expr& value, const SourceLocation& where) {
  return fill_loops(
      storage, {storage.shape().begin(), storage.shape().end()},
      [&](const std::vector<Expr>& at) { return Stmt(stmt::Store{storage, at, value}, where); });
}

Stmt fill_loops(const Tensor& storage, const std::vector<Expr>& extents,
                const std::function<Stmt(const std::vector<Expr>&)>& store) {
  std::vector<Expr> counters(extents.size());
  for (Expr& counter : counters) counter = ir::index_variable(storage.name() + ".fill");
  Stmt loops = store(counters);
  for (size_t axis = extents.size(); axis-- > 0;)
    loops =
        Stmt(stmt::For{counters[axis], ir::integer(0), extents[axis], LoopKind::serial, loops}, loops->where);
  return loops;
}

bool is_fill(const Stmt& statement) {
  const auto* loop = statement.as<stmt::For>();
  // A user's loop may have such a name too, but its counter has a source line.
  if (loop == nullptr || loop->counter->where.line() != 0) return false;
  return loop->counter->name.ends_with(".fill") &&
         (loop->body.as<stmt::Store>() != nullptr || is_fill(loop->body));
}

}  // namespace weft
