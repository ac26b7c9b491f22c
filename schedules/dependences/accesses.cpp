// Collects a script's reads and writes with the statements around each, and finds a loop's jumps.

#include "dependences/accesses.h"

#include <algorithm>

#include "weft/dsl/stage.h"

namespace weft::scripts {
namespace {

Expr keep_expr(const Expr& expr) { return expr; }
Stmt keep_stmt(const Stmt& statement) { return statement; }

void collect(const Stmt& statement, SourceLocation where, Path& path, std::vector<Access>& accesses) {
  if (!statement.defined()) return;
  if (statement->where.line() != 0) where = statement->where;
  const auto note_reads = [&](const Expr& expr) {
    ir::visit(expr, [&](const Expr& node) {
      if (node->op == Op::load && node->tensor.stage()->kind == StageKind::storage) {
        accesses.push_back({node, false, where, path});
      }
    });
    return expr;
  };
  if (const auto* store = statement.as<stmt::Store>()) {
    note_reads(store->value);
    for (const Expr& index : store->indices) note_reads(index);
    accesses.push_back({ir::load(store->tensor, store->indices), true, where, path});
    return;
  }
  ir::map_parts(statement, note_reads, keep_stmt);
  map_inside(statement, path, [&](const Stmt& inner) {
    collect(inner, where, path, accesses);
    return inner;
  });
}

}  // namespace

std::vector<Access> accesses_in(const Stmt& statement) {
  std::vector<Access> accesses;
  Path path;
  collect(statement, {}, path, accesses);
  return accesses;
}

std::optional<size_t> sliced_axis(const Tensor& array, const Expr& counter,
                                  const std::vector<Access>& accesses) {
  for (size_t axis = 0; axis < array.rank(); ++axis) {
    const auto fits = [&](const Access& each) {
      if (each.element->tensor != array) return true;
      const Expr& index = each.element->args[axis];
      return ir::same(index->op == Op::checked_index ? index->args[0] : index, counter);
    };
    if (std::ranges::all_of(accesses, fits)) return axis;
  }
  return std::nullopt;
}

Stmt map_inside(const Stmt& statement, Path& path, const std::function<Stmt(const Stmt&)>& rule) {
  const auto enter = [&](const Stmt& inner, bool is_else) {
    if (!inner.defined()) return inner;
    path.push_back({statement, is_else});
    Stmt result = rule(inner);
    path.pop_back();
    return result;
  };
  if (const auto* branch = statement.as<stmt::If>()) {
    return {stmt::If{branch->condition, enter(branch->then, false), enter(branch->otherwise, true)},
            statement->where};
  }
  if (statement.as<stmt::Block>() != nullptr) return ir::map_parts(statement, keep_expr, rule);
  return ir::map_parts(statement, keep_expr, [&](const Stmt& inner) { return enter(inner, false); });
}

void for_each_load(const Stmt& statement, const std::function<void(const Expr&, const Path&)>& visitor) {
  Path path;
  const auto in_expr = [&](const Expr& expr) {
    ir::visit(expr, [&](const Expr& node) {
      if (node->op == Op::load) visitor(node, path);
    });
    return expr;
  };
  const std::function<Stmt(const Stmt&)> search = [&](const Stmt& each) {
    ir::map_parts(each, in_expr, keep_stmt);
    return map_inside(each, path, search);
  };
  search(statement);
}

Stmt find_jump(const Stmt& body, bool or_continue) {
  if (body.as<stmt::Break>() != nullptr || (or_continue && body.as<stmt::Continue>() != nullptr)) return body;
  Stmt found;
  if (body.as<stmt::For>() != nullptr || body.as<stmt::Repeat>() != nullptr) return found;
  ir::map_parts(body, keep_expr, [&](const Stmt& inner) {
    if (!found.defined()) found = find_jump(inner, or_continue);
    return inner;
  });
  return found;
}

Variables bound_in(const Stmt& statement) {
  Variables bound;
  ir::visit(statement, [&](const Stmt& each) {
    if (const auto* loop = each.as<stmt::For>()) bound.insert(loop->counter.node());
    if (const auto* let = each.as<stmt::Let>()) bound.insert(let->variable.node());
  });
  return bound;
}

bool is_invariant(const Expr& expr, const Variables& inside) {
  return !ir::contains(
      expr, [&](const Expr& node) { return node->op == Op::load || inside.contains(node.node()); });
}

bool has_loop(const Stmt& statement) {
  bool found = false;
  ir::visit(statement, [&](const Stmt& each) {
    found |= each.as<stmt::For>() != nullptr || each.as<stmt::Repeat>() != nullptr;
  });
  return found;
}

}  // namespace weft::scripts
