// Drops the fills that nothing reads, and vectorizes the others.

#include "scripts/fills.h"

#include "dependences/dependences.h"
#include "scripts/band.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"

namespace weft::scripts {
namespace {

Stmt vectorized(stmt::For loop, const SourceLocation& where) {
  loop.kind = LoopKind::vectorized;
  return Band({loop, where}, "").lowered(loop.body);
}

}  // namespace

Stmt without_dead_fills(const Stage& stage) {
  const std::vector<Access> accesses = accesses_in(stage.body);
  const std::function<Stmt(const Stmt&)> drop = [&](const Stmt& statement) {
    if (!is_fill(statement)) return ir::map_parts(statement, std::identity(), drop);
    const Tensor tensor = accesses_in(statement).back().element->tensor;
    const Access& fill =
        *std::ranges::find(accesses, tensor, [](const Access& each) { return each.element->tensor; });
    return is_overwritten(fill, accesses, contains(stage.buffers, tensor)) ? Stmt() : statement;
  };
  return drop(stage.body);
}

// One flat loop where the shape is constant, since a short last axis would waste most of each vector.
Stmt vectorized_fill(const Stmt& fill) {
  const Tensor tensor = accesses_in(fill).back().element->tensor;
  const auto& outer = *fill.as<stmt::For>();
  if (outer.body.as<stmt::Store>() != nullptr) return vectorized(outer, fill->where);
  const auto is_constant = [](const Dim& extent) { return extent.as_integer().has_value(); };
  if (!std::ranges::all_of(tensor.shape(), is_constant))
    return ir::map_parts(fill, std::identity(), vectorized_fill);
  const Expr flat = ir::index_variable(outer.counter->name);
  stmt::Store store{tensor, std::vector<Expr>(tensor.rank())};
  ir::visit(fill, [&](const Stmt& each) {
    if (const auto* old = each.as<stmt::Store>()) store.value = old->value;
  });
  Expr rest = flat;
  for (size_t axis = tensor.rank(); axis-- > 0;) {
    store.indices[axis] = axis == 0 ? rest : rest % tensor.dim(axis);
    rest = rest / tensor.dim(axis);
  }
  const Expr size = ir::integer(element_count(tensor.type().shape));
  return vectorized({.counter = flat, .begin = ir::integer(0), .extent = size, .body = {store, fill->where}},
                    fill->where);
}

}  // namespace weft::scripts
