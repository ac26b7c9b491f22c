// Makes, visits and rewrites statement trees.

#include "weft/dsl/stmt.h"

#include <algorithm>

#include "weft/dsl/external.h"
#include "weft/dsl/stage.h"

namespace weft::ir {
namespace {

using OnExpr = std::function<Expr(const Expr&)>;
using OnStmt = std::function<Stmt(const Stmt&)>;

// Replaces the parts of one statement in place.
struct PartMapper {
  const OnExpr& on_expr;
  const OnStmt& on_stmt;
  SourceLocation where;

  void map(Expr& expr) const { expr = on_expr(expr); }
  void map(Stmt& statement) const { statement = statement.defined() ? on_stmt(statement) : statement; }
  void map(Tensor& tensor, std::vector<Expr>& indices) const {
    const Expr address = on_expr(load(tensor, indices, where));
    tensor = address->tensor;
    indices = address->args;
  }

  void operator()(stmt::For& loop) const {
    map(loop.begin);
    map(loop.extent);
    map(loop.body);
  }
  void operator()(stmt::Repeat& loop) const { map(loop.body); }
  void operator()(stmt::Break& /*unused*/) const {}
  void operator()(stmt::Continue& /*unused*/) const {}
  void operator()(stmt::If& branch) const {
    map(branch.condition);
    map(branch.then);
    map(branch.otherwise);
  }
  void operator()(stmt::Let& let) const {
    map(let.value);
    map(let.body);
  }
  void operator()(stmt::Store& store) const {
    map(store.value);
    map(store.tensor, store.indices);
  }
  void operator()(stmt::Allocate& allocation) const { map(allocation.body); }
  void operator()(stmt::Assert& check) const {
    map(check.condition);
    for (Expr& value : check.values) map(value);
  }
  void operator()(stmt::Prefetch& prefetch) const { map(prefetch.tensor, prefetch.indices); }
  void operator()(stmt::Call& /*unused*/) const {}
  void operator()(stmt::Block& block) const {
    for (Stmt& statement : block.statements) map(statement);
    std::erase_if(block.statements, [](const Stmt& statement) { return !statement.defined(); });
  }
};

}  // namespace

Tensor storage(std::string name, DType dtype, const std::vector<Expr>& shape, SourceLocation where) {
  TensorSpec spec{.name = name, .dtype = dtype};
  for (const Expr& extent : shape) {
    // Unlike the extent of a stage, this one may depend on the loops around it.
    static_cast<Expr&>(spec.shape.emplace_back(0)) = extent.as_integer() ? Dim(extent, where) : extent;
  }
  return Tensor(std::make_shared<const Stage>(
      Stage{.kind = StageKind::storage, .name = std::move(name), .results = {spec}, .where = where}));
}

Stmt sequence(const std::vector<Stmt>& statements) {
  stmt::Block block;
  for (const Stmt& statement : statements) {
    if (const auto* inner = statement.as<stmt::Block>()) {
      block.statements.insert(block.statements.end(), inner->statements.begin(), inner->statements.end());
    } else if (statement.defined()) {
      block.statements.push_back(statement);
    }
  }
  if (block.statements.empty()) return {};
  return block.statements.size() == 1 ? block.statements[0] : Stmt(std::move(block));
}

std::string escape_message(const std::string& text) {
  std::string escaped;
  for (const char letter : text) escaped.append(letter == '{' ? 2 : 1, letter);
  return escaped;
}

Stmt map_parts(const Stmt& statement, const OnExpr& on_expr, const OnStmt& on_stmt) {
  if (!statement.defined()) return {};
  return std::visit(
      [&](auto copy) {
        PartMapper{on_expr, on_stmt, statement->where}(copy);
        return Stmt(std::move(copy), statement->where);
      },
      statement->kind);
}

void visit(const Stmt& statement, const std::function<void(const Stmt&)>& visitor) {
  if (!statement.defined()) return;
  visitor(statement);
  map_parts(statement, std::identity(), [&](const Stmt& inner) {
    visit(inner, visitor);
    return inner;
  });
}

void visit_exprs(const Stmt& statement, const std::function<void(const Expr&)>& visitor) {
  map_parts(
      statement,
      [&](const Expr& expr) {
        visit(expr, visitor);
        return expr;
      },
      [&](const Stmt& inner) {
        visit_exprs(inner, visitor);
        return inner;
      });
}

Stmt rewrite(const Stmt& statement, const OnStmt& rule) {
  if (!statement.defined()) return {};
  return rule(map_parts(statement, std::identity(), [&](const Stmt& inner) { return rewrite(inner, rule); }));
}

Stmt rewrite_exprs(const Stmt& statement, const OnExpr& rule) {
  return map_parts(
      statement, [&](const Expr& expr) { return rewrite(expr, rule); },
      [&](const Stmt& inner) { return rewrite_exprs(inner, rule); });
}

Stmt substitute(const Stmt& statement, const Substitution& values) {
  const Stmt result = map_parts(
      statement, [&](const Expr& expr) { return substitute(expr, values); },
      [&](const Stmt& inner) { return substitute(inner, values); });
  const auto* allocation = result.as<stmt::Allocate>();
  if (allocation == nullptr) return result;
  const Tensor& old = allocation->tensor;
  std::vector<Expr> shape;
  for (const Dim& extent : old.shape()) shape.push_back(substitute(extent, values));
  if (std::ranges::equal(shape, old.shape(), same)) return result;
  return replace_tensors(result, {{old, storage(old.name(), old.dtype(), shape, old.stage()->where)}});
}

Stmt replace_tensors(const Stmt& statement, const std::map<Tensor, Tensor>& replacements) {
  const Stmt accesses_replaced = rewrite_exprs(statement, [&](const Expr& node) {
    const auto found = node->op == Op::load ? replacements.find(node->tensor) : replacements.end();
    return found == replacements.end() ? node : load(found->second, node->args, node->where);
  });
  return rewrite(accesses_replaced, [&](const Stmt& each) {
    if (each.as<stmt::Call>() != nullptr) {
      return rewrite_operands(
          each, [&](const Tensor& old) { return replacements.contains(old) ? replacements.at(old) : old; });
    }
    const auto* allocation = each.as<stmt::Allocate>();
    if (allocation == nullptr || !replacements.contains(allocation->tensor)) return each;
    return Stmt(stmt::Allocate{replacements.at(allocation->tensor), allocation->memory, allocation->body},
                each->where);
  });
}

}  // namespace weft::ir
