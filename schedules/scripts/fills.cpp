// Drops the fills that nothing reads, and moves and vectorizes the others.

#include "scripts/fills.h"

#include "dependences/dependences.h"
#include "scripts/band.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/vector_access.h"

namespace weft::scripts {
namespace {

Stmt vectorized(stmt::For loop, const SourceLocation& where) {
  loop.kind = LoopKind::vectorized;
  LoopRecords unused;
  return Band({loop, where}, "").lowered(loop.body, unused);
}

Stmt innermost(const Stmt& nest) {
  const auto* loop = nest.as<stmt::For>();
  return loop == nullptr ? nest : innermost(loop->body);
}

// If `fill` gives one value to all that lies along the last axes of an array, and those are constant, how
// many they are. Otherwise 0.
size_t uniform_axes(const Stmt& fill) {
  const Stmt body = innermost(fill);
  const auto* store = body.as<stmt::Store>();
  if (store == nullptr || !is_invariant(store->value, bound_in(fill))) return 0;
  std::vector<const stmt::For*> loops;
  for (const auto* loop = fill.as<stmt::For>(); loop != nullptr; loop = loop->body.as<stmt::For>())
    loops.push_back(loop);
  for (size_t axis = store->indices.size() - loops.size(); axis < store->indices.size(); ++axis) {
    const auto runs_along_it = [&](const stmt::For* loop) {
      return ir::same(store->indices[axis], loop->counter) && loop->extent.as_integer() &&
             ir::same(loop->extent, store->tensor.dim(axis));
    };
    if (std::ranges::none_of(loops, runs_along_it)) return 0;
  }
  return loops.size();
}

}  // namespace

Stmt without_dead_fills(const Stmt& body, const std::vector<Tensor>& outputs, const TensorTest& is_wanted) {
  const std::vector<Access> accesses = accesses_in(body);
  const std::function<Stmt(const Stmt&)> drop = [&](const Stmt& statement) {
    if (!is_fill(statement)) return ir::map_parts(statement, std::identity(), drop);
    const Tensor tensor = innermost(statement).as<stmt::Store>()->tensor;
    const Access& first =
        *std::ranges::find(accesses, tensor, [](const Access& each) { return each.element->tensor; });
    // The copy out of a cache looks like a fill, but may overwrite what an earlier iteration wrote.
    const Expr& value = innermost(statement).as<stmt::Store>()->value;
    const auto at = std::ranges::find(first.path, Enclosure{statement});
    const auto* allocation =
        at == first.path.begin() ? nullptr : std::prev(at)->statement.as<stmt::Allocate>();
    const bool is_copy_out = value->op == Op::load && value->tensor.stage()->kind == StageKind::storage &&
                             (allocation == nullptr || allocation->tensor != tensor);
    const bool is_dead = is_wanted(tensor) && at != first.path.end() && !is_copy_out &&
                         is_overwritten(first, accesses, contains(outputs, tensor));
    return is_dead ? Stmt() : statement;
  };
  return drop(body);
}

Stmt take_fill(Stmt& body, const Tensor& output) {
  std::vector<Stmt> statements =
      body.as<stmt::Block>() == nullptr ? std::vector{body} : body.as<stmt::Block>()->statements;
  for (Stmt& statement : statements) {
    const Stmt inside = innermost(statement);
    const auto* store = inside.as<stmt::Store>();
    // The fills of the outputs come first. That of a scalar is a plain store.
    if (!is_fill(statement) && (statement.as<stmt::Store>() == nullptr || !store->indices.empty())) break;
    if (store->tensor != output) continue;
    statement = {};
    body = ir::sequence(statements);
    return inside;
  }
  return {};
}

std::vector<CoveringLoop> covering_loops(const Stmt& body, const Tensor& output) {
  std::vector<Access> accesses = accesses_in(body);
  std::erase_if(accesses, [&](const Access& each) { return each.element->tensor != output; });
  std::vector<CoveringLoop> loops;
  for (size_t depth = 0; !accesses.empty() && depth < accesses[0].path.size(); ++depth) {
    const Enclosure& around = accesses[0].path[depth];
    const auto is_inside = [&](const Access& each) {
      return depth < each.path.size() && each.path[depth] == around;
    };
    if (!std::ranges::all_of(accesses, is_inside)) break;
    if (around.statement.as<stmt::Let>() != nullptr || around.statement.as<stmt::Allocate>() != nullptr)
      continue;
    const auto* loop = around.statement.as<stmt::For>();
    if (loop == nullptr || loop->begin.as_integer() != 0 || find_jump(loop->body, true).defined()) break;
    const std::optional<size_t> axis = sliced_axis(output, loop->counter, accesses);
    if (!axis || !ir::same(loop->extent, output.dim(*axis))) break;
    loops.push_back({loop->counter, *axis});
  }
  return loops;
}

Stmt fill_of_slice(const Stmt& fill, const std::vector<CoveringLoop>& loops) {
  const stmt::Store& store = *fill.as<stmt::Store>();
  std::vector<size_t> others;
  std::vector<Expr> extents;
  for (size_t axis = 0; axis < store.tensor.rank(); ++axis) {
    if (contains(loops, axis, &CoveringLoop::axis)) continue;
    others.push_back(axis);
    extents.push_back(store.tensor.dim(axis));
  }
  return fill_loops(store.tensor, extents, [&](const std::vector<Expr>& at) {
    ir::Substitution position;
    for (const auto& [counter, axis] : loops) position[store.indices[axis]] = counter;
    for (size_t i = 0; i < others.size(); ++i) position[store.indices[others[i]]] = at[i];
    return ir::substitute(fill, position);
  });
}

Stmt with_late_fill(const Stmt& body, const Tensor& output,
                    const std::function<bool(const Expr&)>& may_enter) {
  Stmt rest = body;
  const Stmt fill = take_fill(rest, output);
  if (!fill.defined()) return body;
  std::vector<CoveringLoop> loops = covering_loops(rest, output);
  // A slice across the rows would be filled one element at a time.
  size_t depth = 0;
  while (depth < loops.size() && loops[depth].axis == depth && may_enter(loops[depth].counter)) ++depth;
  if (depth == 0) return body;
  loops.resize(depth);
  return ir::rewrite(rest, [&](const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    if (loop == nullptr || !ir::same(loop->counter, loops.back().counter)) return statement;
    stmt::For filling = *loop;
    filling.body = ir::sequence({fill_of_slice(fill, loops), loop->body});
    return Stmt(filling, statement->where);
  });
}

// One flat loop where that can be, since a short last axis would waste most of each vector.
Stmt vectorized_fill(const Stmt& fill) {
  const auto* outer = fill.as<stmt::For>();
  if (outer == nullptr) return fill;
  if (outer->body.as<stmt::For>() == nullptr) return vectorized(*outer, fill->where);
  const size_t axes = uniform_axes(fill);
  if (axes == 0) return ir::map_parts(fill, std::identity(), vectorized_fill);
  stmt::Store store = *innermost(fill).as<stmt::Store>();
  const Expr flat = ir::index_variable(outer->counter->name);
  Expr rest = flat;
  Expr size = ir::integer(1);
  for (size_t axis = store.indices.size(), first = axis - axes; axis-- > first;) {
    const Dim& extent = store.tensor.dim(axis);
    store.indices[axis] = axis == first ? rest : rest % extent;
    rest = rest / extent;
    size = size * extent;
  }
  return vectorized({.counter = flat, .begin = ir::integer(0), .extent = size, .body = {store, fill->where}},
                    fill->where);
}

Stmt fill_for_lanes(const Stmt& fill) {
  const stmt::For& loop = *fill.as<stmt::For>();
  const auto* store = loop.body.as<stmt::Store>();
  if (store == nullptr) return ir::map_parts(fill, std::identity(), fill_for_lanes);
  if (store->value->op != Op::load) return fill;
  Band band(fill, "");
  band.edit([&](LoopNest& nest) {
    nest.loops[0].kind = LoopKind::unrolled;
    nest.split(loop.counter->name, transposed_together, {});
  });
  LoopRecords unused;
  return band.lowered(loop.body, unused);
}

}  // namespace weft::scripts
