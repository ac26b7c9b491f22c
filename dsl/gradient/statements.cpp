// Small passes over statements.

#include "gradient/statements.h"

#include <algorithm>
#include <ranges>

#include "gradient/inversion.h"
#include "weft/dsl/stage_parts.h"

namespace weft::derive {
namespace {

Expr unchanged(const Expr& expr) { return expr; }

bool uses(const Stmt& statement, const Expr& variable) {
  bool found = false;
  ir::visit_exprs(statement, [&](const Expr& node) { found |= node.node() == variable.node(); });
  return found;
}

bool is_loop(const Stmt& statement) {
  return statement.as<stmt::For>() != nullptr || statement.as<stmt::Repeat>() != nullptr;
}

// Of the loop around `statement`.
template <class Jump>
bool has_jump(const Stmt& statement) {
  bool found = statement.as<Jump>() != nullptr;
  if (!is_loop(statement)) {
    ir::map_parts(statement, unchanged, [&](const Stmt& inner) {
      found |= has_jump<Jump>(inner);
      return inner;
    });
  }
  return found;
}

bool may_jump(const Stmt& statement) {
  return has_jump<stmt::Break>(statement) || has_jump<stmt::Continue>(statement);
}

Stmt set_flag(const Tensor& flag, const Expr& value) { return stmt::Store{flag, {}, cast(boolean, value)}; }

Stmt with_flags(const Stmt& statement, const Tensor& skips, const Tensor& has_left) {
  if (!may_jump(statement)) return statement;
  if (statement.as<stmt::Continue>() != nullptr) return set_flag(skips, true);
  if (statement.as<stmt::Break>() != nullptr)
    return ir::sequence({set_flag(skips, true), set_flag(has_left, true)});
  const auto* block = statement.as<stmt::Block>();
  if (block == nullptr)
    return ir::map_parts(statement, unchanged,
                         [&](const Stmt& inner) { return with_flags(inner, skips, has_left); });
  Stmt rest;
  for (const Stmt& each : block->statements | std::views::reverse)
    rest = ir::sequence({with_flags(each, skips, has_left),
                         may_jump(each) && rest.defined() ? Stmt(stmt::If{!skips(), rest}) : rest});
  return rest;
}

// Whether each use of `variable` comes before any store to `read`.
bool is_used_in_time(const Stmt& statement, const Expr& variable, const Tensors& read) {
  if (statement.as<stmt::Store>() != nullptr || !uses(statement, variable) ||
      !overlap(writes_of(statement), read))
    return true;
  bool is_in_time = !is_loop(statement), has_changed = false;
  ir::map_parts(statement, unchanged, [&](const Stmt& inner) {
    is_in_time &= has_changed ? !uses(inner, variable) : is_used_in_time(inner, variable, read);
    has_changed |= statement.as<stmt::Block>() != nullptr && overlap(writes_of(inner), read);
    return inner;
  });
  return is_in_time;
}

Stmt pruned(const Stmt& body, const Tensors& needed) {
  return ir::rewrite(body, [&](const Stmt& each) -> Stmt {
    if (const auto* store = each.as<stmt::Store>()) return needed.contains(store->tensor) ? each : Stmt();
    if (const auto* block = each.as<stmt::Block>()) return ir::sequence(block->statements);
    if (each.as<stmt::Assert>() != nullptr || (writes_of(each).empty() && !may_jump(each))) return {};
    if (const auto* allocation = each.as<stmt::Allocate>())
      return needed.contains(allocation->tensor) ? each : allocation->body;
    const auto* let = each.as<stmt::Let>();
    return let == nullptr || uses(let->body, let->variable) ? each : let->body;
  });
}

}  // namespace

Tensor storage_like(const Tensor& tensor, const std::string& name, DType dtype) {
  return ir::storage(name, dtype, {tensor.shape().begin(), tensor.shape().end()}, tensor.stage()->where);
}

Stmt zeroed(const Tensor& storage, const SourceLocation& where) {
  return fill_loops(storage, constant(storage.dtype(), 0), where);
}

Stmt added(const Tensor& storage, const std::vector<Expr>& at, const Flow& flow,
           const SourceLocation& where) {
  const Stmt store(stmt::Store{storage, at, ir::load(storage, at, where) + flow.value}, where);
  return flow.guard.defined() ? Stmt(stmt::If{flow.guard, store}, where) : store;
}

Stmt loops_over(const std::vector<Axis>& axes, Stmt body, const SourceLocation& where) {
  ir::Substitution counters;
  for (const Axis& axis : axes)
    counters.emplace(axis,
                     ir::make({.op = Op::variable, .name = axis.name(), .where = where, .is_index = true}));
  body = ir::substitute(body, counters);
  for (const Axis& axis : axes | std::views::reverse)
    body = Stmt(stmt::For{counters.at(axis), ir::integer(0), axis.extent(), LoopKind::serial, body}, where);
  return body;
}

StagePtr script_stage(const std::string& name, const std::vector<Tensor>& buffers, const Stmt& body,
                      const SourceLocation& where) {
  Stage stage = {.kind = StageKind::script, .name = name, .where = where, .buffers = buffers, .body = body};
  for (const Tensor& buffer : buffers)
    stage.results.push_back({buffer.name(), buffer.dtype(), buffer.shape()});
  return std::make_shared<const Stage>(with_depth(std::move(stage)));
}

Expr increment_of(const stmt::Store& store) {
  const Expr &value = store.value, before = ir::load(store.tensor, store.indices);
  if (!is_float(value.dtype()) || (value->op != Op::add && value->op != Op::subtract)) return {};
  if (ir::same(value->args[0], before)) return value->op == Op::add ? value->args[1] : -value->args[1];
  return value->op == Op::add && ir::same(value->args[1], before) ? value->args[0] : Expr();
}

Tensors reads_of(const Expr& expr) {
  Tensors read;
  ir::visit(expr, [&](const Expr& node) {
    if (node->op == Op::load && node->tensor.stage()->kind == StageKind::storage) read.insert(node->tensor);
  });
  return read;
}

Tensors reads_of(const Stmt& statement) {
  Tensors read;
  const auto note = [&](const Expr& expr) {
    read.merge(reads_of(expr));
    return expr;
  };
  ir::visit(statement, [&](const Stmt& each) {
    if (const auto* store = each.as<stmt::Store>()) {
      std::ranges::for_each(store->indices, note);
      note(increment_of(*store).defined() ? increment_of(*store) : store->value);
    } else {
      ir::map_parts(each, note, [](const Stmt& inner) { return inner; });
    }
  });
  return read;
}

Tensors writes_of(const Stmt& statement) {
  Tensors written, own;
  ir::visit(statement, [&](const Stmt& each) {
    if (const auto* allocation = each.as<stmt::Allocate>()) own.insert(allocation->tensor);
    if (const auto* store = each.as<stmt::Store>(); store != nullptr && !own.contains(store->tensor))
      written.insert(store->tensor);
  });
  return written;
}

bool overlap(const Tensors& a, const Tensors& b) {
  return std::ranges::any_of(a, [&](const Tensor& each) { return b.contains(each); });
}

bool is_written_once(const Tensor& storage, const Stmt& body) {
  int stores = 0;
  bool is_apart = true;
  std::vector<Expr> counters;
  const auto tells = [&](const Expr& counter, const Expr& index) {
    const auto is_other = [&](const Expr& each) {
      return each.node() != counter.node() && ir::uses(index, each);
    };
    return is_pure_index(index) && std::ranges::none_of(counters, is_other) &&
           coefficient_of(counter, index).value_or(0).as_integer().value_or(0) != 0;
  };
  const std::function<Stmt(const Stmt&)> walk = [&](const Stmt& each) {
    if (is_fill(each) || !writes_of(each).contains(storage)) return each;
    if (const auto* store = each.as<stmt::Store>()) {
      ++stores;
      for (const Expr& counter : counters)
        is_apart &=
            std::ranges::any_of(store->indices, [&](const Expr& index) { return tells(counter, index); });
    }
    is_apart &= each.as<stmt::Repeat>() == nullptr;
    const auto* loop = each.as<stmt::For>();
    if (loop != nullptr) counters.push_back(loop->counter);
    ir::map_parts(each, unchanged, walk);
    if (loop != nullptr) counters.pop_back();
    return each;
  };
  walk(body);
  return stores == 1 && is_apart;
}

Stmt with_reads_in_place(const Stmt& body) {
  return ir::rewrite(body, [](const Stmt& each) {
    const auto* let = each.as<stmt::Let>();
    if (let == nullptr || let->value->op != Op::load ||
        !is_used_in_time(let->body, let->variable, reads_of(let->value)))
      return each;
    return ir::substitute(let->body, {{let->variable, let->value}});
  });
}

Stmt without_jumps(const Stmt& body) {
  return ir::rewrite(body, [](const Stmt& each) -> Stmt {
    const auto* loop = each.as<stmt::For>();
    if (loop == nullptr || !may_jump(loop->body)) return each;
    const Tensor skips = ir::storage("skips", boolean, {}), has_left = ir::storage("has_left", boolean, {});
    const bool leaves = has_jump<stmt::Break>(loop->body);
    stmt::For plain = *loop;
    plain.body =
        stmt::Allocate{skips, Memory::automatic,
                       ir::sequence({set_flag(skips, false), with_flags(loop->body, skips, has_left)})};
    if (!leaves) return {plain, each->where};
    plain.body = stmt::If{!has_left(), plain.body};
    return stmt::Allocate{has_left, Memory::automatic,
                          ir::sequence({set_flag(has_left, false), Stmt(plain, each->where)})};
  });
}

Stmt only_for(const Tensors& results, const Stmt& body) {
  for (Tensors needed = results;;) {
    Stmt kept = pruned(body, needed);
    const size_t before = needed.size();
    needed.merge(reads_of(kept));
    if (needed.size() == before) return kept;
  }
}

Stmt without_stores_to(const Tensors& dropped, const Stmt& body) {
  return ir::rewrite(body, [&](const Stmt& each) {
    const auto* store = each.as<stmt::Store>();
    return store != nullptr && dropped.contains(store->tensor) ? Stmt() : each;
  });
}

Stmt renewed(const Stmt& body, const std::function<std::string(const std::string&)>& scratch_name) {
  Stmt own = body;
  if (const auto* loop = body.as<stmt::For>()) {
    stmt::For copy = *loop;
    copy.counter = ir::make(*loop->counter.node());
    copy.kind = LoopKind::serial;
    copy.body = ir::substitute(loop->body, {{loop->counter, copy.counter}});
    own = Stmt(copy, body->where);
  } else if (const auto* let = body.as<stmt::Let>()) {
    const Expr variable = ir::make(*let->variable.node());
    own = Stmt(stmt::Let{variable, let->value, ir::substitute(let->body, {{let->variable, variable}})},
               body->where);
  } else if (const auto* allocation = body.as<stmt::Allocate>()) {
    const Tensor& old = allocation->tensor;
    own = ir::replace_tensors(body, {{old, storage_like(old, scratch_name(old.name()), old.dtype())}});
  }
  return ir::map_parts(own, unchanged, [&](const Stmt& inner) { return renewed(inner, scratch_name); });
}

}  // namespace weft::derive
