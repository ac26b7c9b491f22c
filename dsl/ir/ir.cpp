// Makes, compares, visits and rewrites expression nodes.

#include "weft/dsl/ir.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <unordered_map>
#include <unordered_set>

#include "ir/short_lived_memory.h"
#include "weft/runtime/fail.h"

namespace weft::ir {
namespace {

using NodeSet = std::pmr::unordered_set<const ExprNode*>;
using NodeMap = std::pmr::unordered_map<const ExprNode*, Expr>;

bool is_index_node(const ExprNode& node) {
  if (node.op == Op::variable) return node.is_index;
  if (node.op == Op::checked_index) return true;
  if (node.dtype != i32 && node.dtype != boolean) return false;
  switch (node.op) {
    case Op::load:
    case Op::cast:
    case Op::reinterpret:
    case Op::bitwise_and:
    case Op::bitwise_or:
    case Op::bitwise_xor:
    case Op::shift_left:
    case Op::shift_right:
    case Op::popcount:
      return false;
    default:
      return std::ranges::all_of(node.args, [](const Expr& arg) { return arg->is_index; });
  }
}

// Leaves out serials and addresses, so that the order of trees, and with it the generated code, is
// repeatable.
uint64_t hash_of(const ExprNode& node) {
  constexpr int rotation = 23;
  constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15U;  // The multiplier of Fibonacci hashing.
  uint64_t hash = 0;
  const auto mix = [&](uint64_t value) { hash = (std::rotl(hash, rotation) ^ value) * golden_ratio; };
  mix(static_cast<uint64_t>(node.op) + 1);
  mix(static_cast<uint64_t>(node.dtype));
  mix(node.integer);
  mix(std::bit_cast<uint64_t>(node.real));
  if (node.op == Op::variable || node.op == Op::size) mix(std::hash<std::string>()(node.name));
  if (node.op == Op::load) mix(std::hash<std::string>()(node.tensor.name()));
  for (const Expr& arg : node.args) mix(arg->hash);
  return hash;
}

bool search(const Expr& expr, const std::function<bool(const Expr&)>& test, NodeSet& seen) {
  if (!seen.insert(expr.node()).second) return false;
  for (const Expr& arg : expr->args) {
    if (search(arg, test, seen)) return true;
  }
  return test(expr);
}

// The same for a small tree, for which a record of the nodes seen costs more than it saves. Gives up, with
// false, once `nodes_left` is negative.
template <class Test>
bool search_small(const Expr& expr, const Test& test, int& nodes_left) {
  if (--nodes_left < 0) return false;
  for (const Expr& arg : expr->args) {
    if (search_small(arg, test, nodes_left)) return true;
  }
  return nodes_left >= 0 && test(expr);
}

template <class Test>
bool has_node(const Expr& expr, const Test& test) {
  int nodes_left = 256;
  if (search_small(expr, test, nodes_left)) return true;
  ShortLivedMemory memory;
  NodeSet seen(&memory);
  return nodes_left < 0 && search(expr, test, seen);
}

Expr rewrite_once(const Expr& expr, const std::function<Expr(const Expr&)>& rule, NodeMap& done) {
  if (const auto found = done.find(expr.node()); found != done.end()) return found->second;
  std::vector<Expr> args;
  for (size_t i = 0; i < expr->args.size(); ++i) {
    Expr arg = rewrite_once(expr->args[i], rule, done);
    if (arg.node() == expr->args[i].node()) continue;
    if (args.empty()) args = expr->args;
    args[i] = std::move(arg);
  }
  if (args.empty()) return done[expr.node()] = rule(expr);
  return done[expr.node()] = rule(with_args(expr, std::move(args)));
}

}  // namespace

Expr make(ExprNode node) {
  static std::atomic<uint64_t> variables_made = 0;
  if (node.op == Op::variable) node.serial = ++variables_made;
  node.depth = 1;
  for (const Expr& arg : node.args) node.depth = std::max(node.depth, arg->depth + 1);
  if (node.depth > max_expression_depth) {
    fail_at(node.where,
            "an expression is nested more than {} deep; use a reduction or a loop, or give a part of it a "
            "stage of its own",
            max_expression_depth);
  }
  node.is_index = is_index_node(node);
  node.hash = hash_of(node);
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr make(Op op, DType type, std::vector<Expr> args) {
  return make({.op = op, .dtype = type, .args = std::move(args)});
}

Expr integer(int64_t value, DType type) {
  // Most nodes that are made are small indices. Each thread has its own, so none contends for their counts.
  thread_local std::array<Expr, 1024> small;
  if (type != i32 || value < 0 || value >= std::ssize(small)) return make({.dtype = type, .integer = value});
  Expr& known = small[value];
  if (!known.defined()) known = make({.integer = value});
  return known;
}

Expr real(double value, DType type) {
  if (is_half(type)) value = type == f16 ? float{Float16(value)} : float{BFloat16(value)};
  return make({.dtype = type, .real = type == f32 ? static_cast<float>(value) : value});
}

Expr load(const Tensor& tensor, std::vector<Expr> indices, SourceLocation where) {
  return make({.op = Op::load,
               .dtype = tensor.dtype(),
               .args = std::move(indices),
               .tensor = tensor,
               .where = where});
}

Expr variable(std::string name, DType type) {
  return make({.op = Op::variable, .dtype = type, .name = std::move(name)});
}

Expr index_variable(std::string name) {
  return make({.op = Op::variable, .name = std::move(name), .is_index = true});
}

Expr with_args(const Expr& expr, std::vector<Expr> args) {
  if (std::ranges::equal(args, expr->args, {}, &Expr::node, &Expr::node)) return expr;
  ExprNode node = *expr.node();
  node.args = std::move(args);
  return make(std::move(node));
}

bool same(const Expr& a, const Expr& b) { return compare(a, b) == 0; }

std::strong_ordering compare(const Expr& a, const Expr& b) {
  if (a.node() == b.node()) return std::strong_ordering::equal;
  if (!a.defined() || !b.defined()) return a.defined() <=> b.defined();
  if (a->hash != b->hash) return a->hash <=> b->hash;
  const auto head = [](const Expr& expr) {
    return std::make_tuple(expr->op, expr->dtype, expr->integer, std::bit_cast<uint64_t>(expr->real),
                           expr->serial, std::string_view(expr->name), expr->args.size());
  };
  if (const auto order = head(a) <=> head(b); order != 0) return order;
  for (size_t i = 0; i < a->args.size(); ++i) {
    if (const auto order = compare(a->args[i], b->args[i]); order != 0) return order;
  }
  return a->tensor <=> b->tensor;
}

void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor) {
  if (expr->args.empty()) return visitor(expr);
  ShortLivedMemory memory;
  NodeSet seen(&memory);
  const auto never_found = [&](const Expr& node) {
    visitor(node);
    return false;
  };
  search(expr, never_found, seen);
}

bool contains(const Expr& expr, const std::function<bool(const Expr&)>& test) { return has_node(expr, test); }

bool uses(const Expr& expr, const Expr& variable) {
  return has_node(expr,
                  [&](const Expr& node) { return node->hash == variable->hash && same(node, variable); });
}

Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule) {
  if (expr->args.empty()) return rule(expr);
  ShortLivedMemory memory;
  NodeMap done(&memory);
  return rewrite_once(expr, rule, done);
}

Expr substitute(const Expr& expr, const Substitution& values) {
  return rewrite(expr, [&](const Expr& node) {
    if (node->op != Op::variable && node->op != Op::size) return node;
    const auto found = values.find(node);
    return found == values.end() ? node : found->second;
  });
}

Expr guard_of(const Expr& expr, size_t position) {
  if (position == 0) return {};
  const Expr& first = expr->args[0];
  const auto negation = [](const Expr& condition) { return make(Op::logical_not, boolean, {condition}); };
  const auto choice = [&](size_t count) { return integer(static_cast<int64_t>(count), first.dtype()); };
  switch (expr->op) {
    case Op::select:
      return position == 1 ? first : negation(first);
    case Op::logical_and:
      return first;
    case Op::logical_or:
      return negation(first);
    case Op::pick:
      if (position + 1 < expr->args.size()) return make(Op::equal, boolean, {first, choice(position - 1)});
      return make(Op::logical_or, boolean,
                  {make(Op::less, boolean, {first, choice(0)}),
                   make(Op::less_equal, boolean, {choice(position - 1), first})});
    default:
      return {};
  }
}

}  // namespace weft::ir
