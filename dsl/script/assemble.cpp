// Turns the flat steps of a recorded block into nested statements.

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>
#include <span>
#include <unordered_map>

#include "script/recorder.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using Conditions = std::vector<Expr>;

// A read is recorded before the expression around it exists. In `j >= 0 && keys(j) > key`, C++ would not
// make it unless the left side held, so this finds the conditions that all uses of a read are under.
class ReadGuards {
 public:
  void add_uses(const Expr& root, const Conditions& around = {}) {
    std::vector<Expr> nodes;
    ir::visit(root, [&](const Expr& node) { nodes.push_back(node); });
    Table local = {{root.node(), around}};
    for (const Expr& node : nodes | std::views::reverse) {
      const Conditions here = local[node.node()];
      if (node->op == Op::variable) keep_common(variables_, node, here);
      for (size_t position = 0; position < node->args.size(); ++position) {
        Conditions inside = here;
        add_parts(ir::guard_of(node, position), inside);
        keep_common(local, node->args[position], inside);
      }
    }
  }

  void add_uses(const Stmt& statement) {
    ir::map_parts(
        statement,
        [&](const Expr& expr) {
          add_uses(expr);
          return expr;
        },
        [&](const Stmt& inner) {
          add_uses(inner);
          return inner;
        });
  }

  /// Null for a variable that is never used.
  [[nodiscard]] const Conditions* of(const Expr& variable) const {
    const auto found = variables_.find(variable.node());
    return found == variables_.end() ? nullptr : &found->second;
  }

 private:
  using Table = std::unordered_map<const ExprNode*, Conditions>;

  static void add_parts(const Expr& condition, Conditions& parts) {
    if (!condition.defined()) return;
    if (condition->op != Op::logical_and) return parts.push_back(condition);
    for (const Expr& part : condition->args) add_parts(part, parts);
  }

  static void keep_common(Table& table, const Expr& node, const Conditions& conditions) {
    const auto [entry, is_new] = table.try_emplace(node.node(), conditions);
    if (is_new) return;
    std::erase_if(entry->second, [&](const Expr& known) {
      return std::ranges::none_of(conditions, [&](const Expr& each) { return ir::same(each, known); });
    });
  }

  Table variables_;
};

Expr only_if(const Conditions& conditions, const Expr& value) {
  if (conditions.empty()) return value;
  Expr all = conditions[0];
  for (size_t i = 1; i < conditions.size(); ++i)
    all = ir::make(Op::logical_and, boolean, {all, conditions[i]});
  return ir::make(Op::select, value.dtype(), {all, value, constant(value.dtype(), 0)});
}

// A guard is evaluated at the read, which may come before the branch that keeps the guard's own indices
// in range. So its loads give 0 when they are out of range.
Expr unable_to_fail(const Expr& condition) {
  return ir::rewrite(condition, [](const Expr& node) {
    if (node->op != Op::load) return node;
    Conditions in_range;
    for (size_t axis = 0; axis < node->args.size(); ++axis) {
      const Expr& index = node->args[axis];
      const Expr raw = index->op == Op::checked_index ? cast(i64, index->args[0]) : index;
      const Expr fits = raw >= 0 && raw < node->tensor.dim(axis);
      if (fits.as_integer() != 1) in_range.push_back(fits);
    }
    return only_if(in_range, node);
  });
}

// The end of a block, growing toward its start.
class Tail {
 public:
  void prepend(const Stmt& statement) {
    if (!statement.defined()) return;
    parts_.push_front({statement});
    ir::visit_exprs(statement, [&](const Expr& node) { note(node, parts_.front()); });
  }

  void prepend_let(const Expr& variable, const Expr& value, SourceLocation where) {
    // C++ gives no line for the read of a `Var`, so it takes that of the statement which needs it.
    for (auto user = parts_.begin(); user != parts_.end() && where.line() == 0; ++user) {
      if (user->names.contains(variable.node())) where = user->statement->where;
    }
    Part part = take_through_last_use(variable.node(), where);
    ir::visit(value, [&](const Expr& node) { note(node, part); });
    part.statement = Stmt(stmt::Let{variable, value, part.statement}, where);
    parts_.push_front(std::move(part));
  }

  void prepend_allocation(const Tensor& storage, const SourceLocation& where) {
    Part part = take_through_last_use(storage.stage().get(), where);
    part.statement = Stmt(stmt::Allocate{storage, Memory::automatic, part.statement}, where);
    parts_.push_front(std::move(part));
  }

  // Nothing is stored between these reads, so they may be put in the order that their guards need.
  void prepend_reads(std::span<const Recorded> reads) {
    ReadGuards guards;
    for (const Part& part : parts_) {
      const auto is_used = [&](const Recorded& read) { return part.names.contains(read.variable.node()); };
      if (std::ranges::any_of(reads, is_used)) guards.add_uses(part.statement);
    }
    const auto not_yet_known = [last = reads.back().variable->serial](const Expr& condition) {
      return ir::contains(condition, [&](const Expr& node) { return node->serial > last; });
    };
    std::unordered_map<const ExprNode*, Recorded> waiting;
    for (Recorded read : reads | std::views::reverse) {
      if (guards.of(read.variable) == nullptr) continue;
      Conditions conditions = read.value->args.empty() ? Conditions() : *guards.of(read.variable);
      std::erase_if(conditions, not_yet_known);
      guards.add_uses(read.value, conditions);
      std::ranges::transform(conditions, conditions.begin(), unable_to_fail);
      read.value = only_if(conditions, read.value);
      waiting[read.variable.node()] = read;
    }

    std::vector<Recorded> ordered;
    const std::function<void(const Expr&)> place = [&](const Expr& node) {
      const auto entry = waiting.extract(node.node());
      if (entry.empty()) return;
      ir::visit(entry.mapped().value, place);
      ordered.push_back(entry.mapped());
    };
    for (const Recorded& read : reads) place(read.variable);
    for (const Recorded& read : ordered | std::views::reverse)
      prepend_let(read.variable, read.value, read.where);
  }

  [[nodiscard]] Stmt whole() const { return joined(parts_.size()); }

 private:
  struct Part {
    Stmt statement;
    std::set<const void*> names;  // The variables and buffers that it uses.
    size_t depth = 0;             // How many of them it binds, one inside the other.
  };

  static void note(const Expr& node, Part& part) {
    if (node->op == Op::variable) part.names.insert(node.node());
    if (node->op == Op::load) part.names.insert(node->tensor.stage().get());
  }

  [[nodiscard]] Stmt joined(size_t count) const {
    std::vector<Stmt> statements;
    for (size_t i = 0; i < count; ++i) statements.push_back(parts_[i].statement);
    return ir::sequence(statements);
  }

  Part take_through_last_use(const void* name, const SourceLocation& where) {
    size_t count = parts_.size();
    while (count > 0 && !parts_[count - 1].names.contains(name)) --count;
    Part merged{joined(count)};
    for (; count > 0; --count) {
      merged.names.merge(parts_.front().names);
      merged.depth = std::max(merged.depth, parts_.front().depth);
      parts_.pop_front();
    }
    if (++merged.depth > max_expression_depth) {
      fail_at(
          where,
          "a block of a script has more than {} values that overlap; keep them in an array, and use a loop",
          max_expression_depth);
    }
    return merged;
  }

  std::deque<Part> parts_;
};

Stmt chain(const std::vector<Arm>& arms) {
  Stmt rest;
  for (const Arm& arm : arms | std::views::reverse) {
    std::vector<Recorded> steps = arm.reads;
    const bool always = arm.condition.as_integer() == 1;
    steps.push_back(
        {.statement = always ? arm.body : Stmt(stmt::If{arm.condition, arm.body, rest}, arm.where)});
    rest = assemble(steps);
  }
  return rest;
}

}  // namespace

Stmt assemble(const std::vector<Recorded>& steps) {
  Tail tail;
  for (size_t end = steps.size(); end > 0;) {
    size_t begin = end - 1;
    const Recorded& step = steps[begin];
    switch (step.kind) {
      case Recorded::Kind::statement:
        tail.prepend(step.statement);
        break;
      case Recorded::Kind::branch:
        tail.prepend(chain(step.arms));
        break;
      case Recorded::Kind::let:
        tail.prepend_let(step.variable, step.value, step.where);
        break;
      case Recorded::Kind::allocation:
        tail.prepend_allocation(step.storage, step.where);
        break;
      case Recorded::Kind::read:
        while (begin > 0 && steps[begin - 1].kind == Recorded::Kind::read) --begin;
        tail.prepend_reads(std::span(steps).subspan(begin, end - begin));
        break;
    }
    end = begin;
  }
  return tail.whole();
}

}  // namespace weft
