// Recognises sums, products, extremes and bit operations into variables and array elements.

#include "dependences/accumulations.h"

#include <algorithm>
#include <set>

#include "weft/dsl/stage.h"

namespace weft::scripts {
namespace {

struct Operation {
  const char* name;
  Expr (*identity)(DType);
};

const std::map<Op, Operation>& operations() {
  constexpr auto zero = [](DType type) { return constant(type, 0); };
  constexpr auto all_bits = [](DType type) {
    return is_signed_integer(type) ? constant(type, -1) : highest(type);
  };
  static const std::map<Op, Operation> all = {
      {Op::add, {"sum", zero}},
      {Op::multiply, {"product", [](DType type) { return constant(type, 1); }}},
      {Op::min, {"min", highest}},
      {Op::max, {"max", lowest}},
      {Op::bitwise_and, {"and", all_bits}},
      {Op::bitwise_or, {"or", zero}},
      {Op::bitwise_xor, {"xor", zero}}};
  return all;
}

bool is_storage_load(const Expr& node) {
  return node->op == Op::load && node->tensor.stage()->kind == StageKind::storage;
}

bool reads(const Expr& expr, const Tensor& tensor) {
  return ir::contains(expr, [&](const Expr& node) { return node->op == Op::load && node->tensor == tensor; });
}

Op family_of(const Expr& node) { return node->op == Op::subtract ? Op::add : node->op; }

// `value` without `element`, if that is one of the operands that it combines with `op`. Undefined if it is
// nothing but the element.
std::optional<Expr> other_operands(const Expr& value, const Expr& element, Op op) {
  if (value->op == Op::load)
    return ir::same(without_checks(value), element) ? std::optional(Expr()) : std::nullopt;
  if (family_of(value) != op) return std::nullopt;
  const bool is_left = reads(value->args[0], element->tensor);
  const Expr& other = value->args[is_left ? 1 : 0];
  if (reads(other, element->tensor) || (value->op == Op::subtract && !is_left)) return std::nullopt;
  const std::optional<Expr> rest = other_operands(value->args[is_left ? 0 : 1], element, op);
  if (!rest) return std::nullopt;
  if (rest->defined()) return ir::with_args(value, {cast(value.dtype(), *rest), other});
  return value->op == Op::subtract ? ir::make(Op::negate, value.dtype(), {cast(value.dtype(), other)})
                                   : other;
}

bool mentions(const Stmt& statement, const Expr& variable) {
  bool found = false;
  ir::visit_exprs(statement, [&](const Expr& node) { found |= node.node() == variable.node(); });
  return found;
}

// `body` with `read` in its first store, if that makes it an accumulation and nothing else needs the value.
Stmt with_read_inside(const stmt::Let& read, const Stmt& body) {
  if (const auto* let = body.as<stmt::Let>()) {
    const Stmt inner = ir::uses(let->value, read.variable) ? Stmt() : with_read_inside(read, let->body);
    return inner.defined() ? Stmt(stmt::Let{let->variable, let->value, inner}, body->where) : Stmt();
  }
  if (const auto* block = body.as<stmt::Block>(); block != nullptr && !block->statements.empty()) {
    const Stmt first = with_read_inside(read, block->statements[0]);
    if (!first.defined()) return {};
    const Stmt rest = ir::sequence({block->statements.begin() + 1, block->statements.end()});
    return mentions(rest, read.variable) ? Stmt() : ir::sequence({first, rest});
  }
  const auto* store = body.as<stmt::Store>();
  if (store == nullptr || store->tensor != read.value->tensor) return {};
  const Stmt whole = ir::substitute(body, {{read.variable, read.value}});
  return accumulation_of(*whole.as<stmt::Store>()) ? whole : Stmt();
}

// In `count(k) = count(k) + 1`, C++ reads a variable `k` twice.
Stmt without_second_reads(const stmt::Let& read, const Stmt& body) {
  const auto* let = body.as<stmt::Let>();
  if (let == nullptr) return body;
  const Stmt rest = without_second_reads(read, let->body);
  if (ir::same(let->value, read.value)) return ir::substitute(rest, {{let->variable, read.variable}});
  return {stmt::Let{let->variable, let->value, rest}, body->where};
}

}  // namespace

Expr without_checks(const Expr& expr) {
  return ir::rewrite(expr, [](const Expr& node) {
    if (node->op != Op::checked_index) return node;
    return node->args[0].dtype() == i32 ? node->args[0] : cast(i32, node->args[0]);
  });
}

Stmt with_plain_accumulations(const Stmt& body) {
  if (const auto* loop = body.as<stmt::For>(); loop != nullptr && loop->keeps_order) return body;
  const auto* let = body.as<stmt::Let>();
  if (let == nullptr || !is_storage_load(let->value))
    return ir::map_parts(body, std::identity(), with_plain_accumulations);
  const Stmt inner =
      with_plain_accumulations(let->value->args.empty() ? without_second_reads(*let, let->body) : let->body);
  const Stmt joined = with_read_inside(*let, inner);
  return joined.defined() ? joined : Stmt(stmt::Let{let->variable, let->value, inner}, body->where);
}

std::optional<Accumulation> accumulation_of(const stmt::Store& store) {
  const Op op = family_of(store.value);
  const auto reads_target = [&](const Expr& index) { return reads(index, store.tensor); };
  if (!operations().contains(op) || std::ranges::any_of(store.indices, reads_target)) return std::nullopt;
  const auto term = other_operands(store.value, without_checks(ir::load(store.tensor, store.indices)), op);
  return term ? std::optional(Accumulation{op, *term}) : std::nullopt;
}

std::map<Tensor, Op> accumulators_in(const Stmt& statement) {
  std::map<Tensor, Op> found;
  std::set<Tensor> others;
  ir::visit(statement, [&](const Stmt& each) {
    if (const auto* allocation = each.as<stmt::Allocate>()) others.insert(allocation->tensor);
    const auto* store = each.as<stmt::Store>();
    const std::optional<Accumulation> accumulation =
        store == nullptr ? std::nullopt : accumulation_of(*store);
    const bool fits =
        accumulation && found.try_emplace(store->tensor, accumulation->op).first->second == accumulation->op;
    const auto note_others = [&](const Expr& expr) {
      ir::visit(expr, [&](const Expr& node) {
        if (node->op == Op::load && !(fits && node->tensor == store->tensor)) others.insert(node->tensor);
      });
      return expr;
    };
    ir::map_parts(each, note_others, std::identity());
  });
  std::erase_if(found, [&](const auto& entry) { return others.contains(entry.first); });
  return found;
}

Reducer reducer_for(Op op, DType type) {
  const auto step = [&](const Reducer::Tuple& so_far, const Reducer::Tuple& next) {
    return Reducer::Tuple{ir::make(op, type, {so_far[0], next[0]})};
  };
  const Operation& operation = operations().at(op);
  return {operation.name, {operation.identity(type)}, step, Order::any};
}

}  // namespace weft::scripts
