// Compares two recordings of one loop body.

#include <algorithm>
#include <map>
#include <set>

#include "script/recorder.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

/// A statement taken apart, outer parts first.
struct Outline {
  explicit Outline(const Stmt& statement) {
    if (statement.defined()) add(statement);
  }

  void add(const Stmt& statement) {
    form += std::to_string(statement->kind.index()) + '(';
    if (const auto* loop = statement.as<stmt::For>()) variables.push_back(loop->counter);
    if (const auto* let = statement.as<stmt::Let>()) variables.push_back(let->variable);
    if (const auto* allocation = statement.as<stmt::Allocate>()) buffers.push_back(allocation->tensor);
    if (const auto* check = statement.as<stmt::Assert>()) form += check->message;
    if (const auto* branch = statement.as<stmt::If>()) form += branch->then.defined() ? "then" : "else";
    ir::map_parts(
        statement, [&](const Expr& expr) { return exprs.emplace_back(expr); },
        [&](const Stmt& inner) {
          add(inner);
          return inner;
        });
    form += ')';
  }

  std::string form;  ///< The kinds of the statements, and how they nest.
  std::vector<Expr> exprs;
  // What it declares.
  std::vector<Expr> variables;
  std::vector<Tensor> buffers;
};

// A stage or an input that the body defines is a new one in each recording.
bool is_made_again(const Tensor& first, const Tensor& second) {
  const Stage& a = *first.stage();
  const Stage& b = *second.stage();
  const auto text = [](const Expr& value) { return to_string(value); };
  return a.kind != StageKind::storage && a.kind == b.kind && first.name() == second.name() &&
         to_string(a.where) == to_string(b.where) && to_string(a.body) == to_string(b.body) &&
         std::ranges::equal(a.values, b.values, {}, text, text);
}

class Correspondence {
 public:
  Correspondence(const Outline& first, const Outline& second) {
    for (size_t i = 0; i < first.variables.size(); ++i)
      same_.emplace(first.variables[i].node(), second.variables[i].node());
    for (size_t i = 0; i < first.buffers.size(); ++i) buffers_.emplace(first.buffers[i], second.buffers[i]);
  }

  bool operator()(const Expr& a, const Expr& b) {
    if (a.node() == b.node() || same_.contains({a.node(), b.node()})) return true;
    if (a->op != b->op || a->dtype != b->dtype) return false;
    if (a->op == Op::load && !matches(a->tensor, b->tensor)) return false;
    const bool is_leaf = a->args.empty() && a->op != Op::load;
    if (is_leaf ? !ir::same(a, b) : !std::ranges::equal(a->args, b->args, std::ref(*this))) return false;
    same_.emplace(a.node(), b.node());
    return true;
  }

 private:
  [[nodiscard]] bool matches(const Tensor& a, const Tensor& b) const {
    const auto declared = buffers_.find(a);
    if (declared != buffers_.end()) return declared->second == b;
    return a == b || is_made_again(a, b);
  }

  std::set<std::pair<const ExprNode*, const ExprNode*>> same_;
  std::map<Tensor, Tensor> buffers_;
};

}  // namespace

bool same_but_for_names(const Stmt& first, const Stmt& second) {
  const Outline a(first);
  const Outline b(second);
  if (a.form != b.form) return false;
  Correspondence corresponds(a, b);
  return std::ranges::equal(a.exprs, b.exprs, std::ref(corresponds));
}

}  // namespace weft
