// Loop distribution and fusion. Each is tested as the exchange of the loop with one that counts its parts.

#include "scripts/distribution.h"

#include <ranges>
#include <utility>

#include "dependences/dependences.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/fail.h"

namespace weft::scripts {
namespace {

/// Statements in order. A `Let` or an `Allocate` with no body lasts to the end of the list.
using Steps = std::vector<Stmt>;

Stmt scope_of(const Stmt& statement) {
  if (const auto* let = statement.as<stmt::Let>()) return let->body;
  const auto* allocation = statement.as<stmt::Allocate>();
  return allocation == nullptr ? Stmt() : allocation->body;
}

Stmt with_scope(const Stmt& statement, const Stmt& body) {
  if (const auto* let = statement.as<stmt::Let>())
    return {stmt::Let{let->variable, let->value, body}, statement->where};
  const stmt::Allocate& allocation = *statement.as<stmt::Allocate>();
  return {stmt::Allocate{allocation.tensor, allocation.memory, body}, statement->where};
}

bool is_declaration(const Stmt& step) {
  return (step.as<stmt::Let>() != nullptr || step.as<stmt::Allocate>() != nullptr) &&
         !scope_of(step).defined();
}

// Brings out the loops that only declarations and blocks surround.
void add_steps(const Stmt& statement, Steps& steps) {
  if (const auto* block = statement.as<stmt::Block>()) {
    for (const Stmt& each : block->statements) add_steps(each, steps);
  } else if (has_loop(scope_of(statement))) {
    steps.push_back(with_scope(statement, {}));
    add_steps(scope_of(statement), steps);
  } else if (statement.defined()) {
    steps.push_back(statement);
  }
}

Stmt nested(const Steps& steps) {
  Stmt rest;
  for (const Stmt& step : steps | std::views::reverse)
    rest = is_declaration(step) ? with_scope(step, rest) : ir::sequence({step, rest});
  return rest;
}

void require_no_jump(const stmt::For& loop) {
  if (find_jump(loop.body, true).defined())
    throw IllegalEdit{fmt::format("loop '{}' has a break or a continue", loop.counter->name)};
}

// Refuses unless it makes no difference whether `loop` runs each of `parts` in turn, or all in each
// iteration.
void require_exchange(const Path& path, stmt::For loop, const std::vector<Stmt>& parts) {
  const Expr part = ir::index_variable("part");
  std::vector<Stmt> choices;
  for (const Stmt& each : parts)
    choices.emplace_back(stmt::If{part == ir::integer(std::ssize(choices)), each});
  loop.body = stmt::For{part, ir::integer(0), ir::integer(std::ssize(parts)), LoopKind::serial,
                        ir::sequence(choices)};
  if (const auto conflict = conflict_on_reordering(path, loop, {loop.counter, part}, {part, loop.counter}))
    throw IllegalEdit{to_string(*conflict) + ", and their order would change"};
}

std::vector<Steps> parts_of(const Stmt& body) {
  Steps steps;
  add_steps(body, steps);
  std::vector<Steps> parts(1);
  bool has_ended = false;
  for (const Stmt& step : steps) {
    const bool is_loop = has_loop(step) && !is_fill(step);
    if (has_ended || (is_loop && !parts.back().empty())) parts.emplace_back();
    parts.back().push_back(step);
    has_ended = is_loop;
  }
  return parts;
}

/// Gives what one part declares, and a later one may use, an element for each iteration.
class Expansion {
 public:
  explicit Expansion(const stmt::For& loop)
      : position_(loop.counter - loop.begin), count_(max(loop.extent, 0)) {}

  Stmt of(const Steps& part, bool is_last) {
    Steps steps;
    for (const Stmt& step : part) {
      const auto* let = step.as<stmt::Let>();
      if (is_last || !is_declaration(step)) {
        steps.push_back(step);
      } else if (let == nullptr) {
        const Tensor& old = step.as<stmt::Allocate>()->tensor;
        arrays_.emplace(old, wider(old.name(), old.dtype(), {old.shape().begin(), old.shape().end()}));
      } else if (const Expr value = applied(let->value); is_invariant(value, {})) {
        values_[let->variable] = let->variable->is_index ? value : cast(value.dtype(), value);
      } else {
        const Tensor kept = wider(let->variable->name, value.dtype(), {});
        steps.emplace_back(stmt::Store{kept, {position_}, value}, step->where);
        values_[let->variable] = ir::load(kept, {position_});
      }
    }
    return map_roots(nested(steps));
  }

  [[nodiscard]] Stmt allocated(Stmt body) const {
    for (const Tensor& tensor : made_) body = stmt::Allocate{tensor, Memory::automatic, body};
    return body;
  }

 private:
  Tensor wider(const std::string& name, DType type, std::vector<Expr> shape) {
    shape.push_back(Facts().simplify(count_));
    return made_.emplace_back(ir::storage(name, type, shape));
  }

  [[nodiscard]] Expr applied(const Expr& expr) const {
    return ir::rewrite(ir::substitute(expr, values_), [&](const Expr& node) {
      if (node->op != Op::load || !arrays_.contains(node->tensor)) return node;
      std::vector<Expr> indices = node->args;
      indices.push_back(position_);
      return ir::load(arrays_.at(node->tensor), indices, node->where);
    });
  }

  [[nodiscard]] Stmt map_roots(const Stmt& statement) const {
    return ir::map_parts(
        statement, [&](const Expr& expr) { return applied(expr); },
        [&](const Stmt& inner) { return map_roots(inner); });
  }

  Expr position_, count_;
  ir::Substitution values_;
  std::map<Tensor, Tensor> arrays_;
  std::vector<Tensor> made_;
};

Stmt joined(const Path& path, const Stmt& first, const Stmt& second) {
  stmt::For loop = *first.as<stmt::For>();
  const stmt::For& next = *second.as<stmt::For>();
  const auto are_same = [](const Expr& a, const Expr& b) {
    return is_invariant(a, {}) && (ir::same(a, b) || Facts().proves(a == b));
  };
  if (!are_same(loop.begin, next.begin) || !are_same(loop.extent, next.extent))
    throw IllegalEdit{"the bounds of the loops differ"};
  require_no_jump(loop);
  require_no_jump(next);
  const Stmt moved = ir::substitute(
      next.body, {{next.counter, next.counter->is_index ? loop.counter : cast(i32, loop.counter)}});
  require_exchange(path, loop, {loop.body, moved});
  loop.body = ir::sequence({loop.body, moved});
  return {loop, first->where};
}

}  // namespace

Stmt distributed(const Path& path, const Stmt& loop, LoopRecords& records) {
  stmt::For shell = *loop.as<stmt::For>();
  require_no_jump(shell);
  const std::vector<Steps> parts = parts_of(shell.body);
  if (parts.size() < 2)
    throw IllegalEdit{fmt::format("loop '{}' holds nothing to take apart", shell.counter->name)};
  // The bounds are read once.
  Steps steps;
  for (Expr* bound : {&shell.begin, &shell.extent}) {
    if ((*bound)->is_index) continue;
    const Expr variable = ir::index_variable(shell.counter->name + ".bound");
    steps.emplace_back(stmt::Let{variable, std::exchange(*bound, variable), {}}, loop->where);
  }
  Expansion expansion(shell);
  std::vector<Stmt> bodies;
  bodies.reserve(parts.size());
  for (const Steps& part : parts) bodies.push_back(expansion.of(part, &part == &parts.back()));
  require_exchange(path, shell, bodies);

  std::vector<Stmt> loops;
  for (const Stmt& body : bodies) {
    if (!body.defined()) continue;
    stmt::For copy = shell;
    copy.counter = ir::make(*shell.counter.node());
    copy.body = ir::substitute(body, {{shell.counter, copy.counter}});
    records[copy.counter] = records.at(shell.counter);
    loops.emplace_back(copy, loop->where);
  }
  steps.push_back(expansion.allocated(ir::sequence(loops)));
  return nested(steps);
}

std::optional<Stmt> with_loops_joined(const Stmt& body, const LoopTest& is_first, const LoopTest& is_second) {
  bool has_joined = false;
  Path path;
  const std::function<Stmt(const Stmt&)> search = [&](const Stmt& statement) {
    Steps steps;
    add_steps(statement, steps);
    for (auto second = steps.begin(); second != steps.end(); ++second) {
      if (second == steps.begin() || !is_second(*second)) continue;
      // An array may as well be allocated earlier.
      auto first = second - 1;
      while (first != steps.begin() && is_declaration(*first) && first->as<stmt::Allocate>() != nullptr)
        --first;
      if (!is_first(*first)) continue;
      *second = joined(path, *first, *second);
      steps.erase(first);
      has_joined = true;
      return search(nested(steps));
    }
    return map_inside(statement, path, search);
  };
  const Stmt result = body.defined() ? search(body) : body;
  return has_joined ? std::optional(result) : std::nullopt;
}

}  // namespace weft::scripts
