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

std::vector<Expr> reduction_step(const Stage& stage, const std::vector<Expr>& so_far) {
  // The step is looked at by itself, so that it makes no difference what has been inlined into the values.
  std::vector<Expr> next = stage.values;
  for (Expr& value : next) {
    if (is_float(value.dtype())) value = ir::variable("next", value.dtype());
  }
  std::vector<Expr> step = stage.reducer->step(so_far, next);
  const ProductRounding rounding(step);
  ir::Substitution values;
  for (size_t i = 0; i < next.size(); ++i) {
    if (!is_float(next[i].dtype())) continue;
    const bool fuses = stage.values[i]->op == Op::multiply && rounding.may_fuse(next[i]);
    values[next[i]] = fuses ? stage.values[i] : as_data(stage.values[i]);
  }
  for (Expr& value : step) value = ir::substitute(rounding.applied_to(value), values);
  return step;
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
  std::vector<Expr> counters;
  for (size_t axis = 0; axis < storage.rank(); ++axis)
    counters.push_back(ir::index_variable(storage.name() + ".fill"));
  Stmt loops(stmt::Store{storage, counters, value}, where);
  for (size_t axis = storage.rank(); axis-- > 0;) {
    loops =
        Stmt(stmt::For{counters[axis], ir::integer(0), storage.dim(axis), LoopKind::serial, loops}, where);
  }
  return loops;
}

bool is_fill(const Stmt& statement) {
  const auto* loop = statement.as<stmt::For>();
  // A user's loop may have such a name too, but its counter has a source line.
  if (loop == nullptr || loop->counter->where.line() != 0) return false;
  const std::string& name = loop->counter->name;
  if (const auto* store = loop->body.as<stmt::Store>()) return name == store->tensor.name() + ".fill";
  return is_fill(loop->body) && name == loop->body.as<stmt::For>()->counter->name;
}

}  // namespace weft
