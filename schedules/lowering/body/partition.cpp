// Gives a loop's body extra forms for the iterations in which its choices by index are known.

#include <algorithm>

#include "analysis/loop_space.h"
#include "lowering/body/loop_body.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

bool has_load(const Expr& expr) {
  return ir::contains(expr, [](const Expr& node) { return node->op == Op::load; });
}

bool is_index_bound(const Expr& test) {
  return test->is_index && (test->op == Op::less || test->op == Op::less_equal);
}

// A condition on the `outer` loops under which `test` is `wanted` in every iteration of the loops inside
// them. Undefined if there is none.
Expr throughout(const Expr& test, bool wanted, const Facts& facts, const Facts& outer) {
  const Expr gap = test->args[1] - test->args[0] - (test->op == Op::less ? 1 : 0);
  const Expr least = facts.bounds(wanted ? gap : -gap - 1, outer).low;
  return least.defined() ? least >= 0 : Expr();
}

class Interior {
 public:
  explicit Interior(const Facts& outer) : outer_(outer) {}

  Expr settle_selects(const Expr& expr, const Facts& facts) {
    return ir::rewrite(expr, [&](const Expr& node) {
      if (node.dtype() == i32 && is_pure_index(node)) return settle_edge(node, facts);
      if (node->op != Op::select) return node;
      // The interior is where the arm that reads memory is chosen.
      const bool wanted = has_load(node->args[1]) || !has_load(node->args[2]);
      return ir::with_args(node, {settle(node->args[0], wanted, facts), node->args[1], node->args[2]});
    });
  }

  // The interior is where all of a conjunction holds, and nothing of a disjunction.
  Expr settle_branch(const Expr& test, const Facts& facts) {
    return settle(test, test->op != Op::logical_or, facts);
  }

  [[nodiscard]] bool settled_any() const { return settled_any_; }
  [[nodiscard]] const Expr& condition() const { return condition_; }

 private:
  [[nodiscard]] bool moves_inside(const Expr& index, const Facts& facts) const {
    const Interval range = facts.bounds(index, outer_);
    return !ir::same(range.low, range.high);
  }

  // `if_true` or `if_false`, whichever `test` gives in most iterations, or else `index`.
  Expr settle_choice(const Expr& index, const Expr& test, const Expr& if_true, const Expr& if_false,
                     const Facts& facts) {
    if (!is_index_bound(test) || !moves_inside(test->args[1] - test->args[0], facts)) return index;
    const Interval gap = facts.bounds(test->args[1] - test->args[0], Facts());
    if (!gap.low.defined() || !gap.high.defined()) return index;
    const auto middle = Facts().simplify(with_likely_sizes(gap.low / 2 + gap.high / 2)).as_integer();
    if (!middle || !settle(test, *middle >= 0, facts).as_integer()) return index;
    return *middle >= 0 ? if_true : if_false;
  }

  // An index that wraps around once, near one end of its range.
  Expr settle_wrap(const Expr& index, const Facts& facts) {
    constexpr int widest_edge = 64;
    const Expr& length = index->args[1];
    for (const Expr& inside : {index->args[0], index->args[0] - length}) {
      const Expr edge = min(length / 4, widest_edge);
      const bool mostly_inside = length.as_integer()
                                     ? facts.proves(inside >= -edge && inside < length + edge)
                                     : facts.proves(inside >= -widest_edge && inside - widest_edge < length);
      if (mostly_inside && moves_inside(inside, facts) &&
          facts.proves(settle(inside >= 0 && inside < length, true, facts))) {
        return inside;
      }
    }
    return index;
  }

  // Takes away what clamps, mirrors or wraps an index.
  Expr settle_edge(const Expr& index, const Facts& facts) {
    const std::vector<Expr>& args = index->args;
    switch (index->op) {
      case Op::min:
        return settle_choice(index, args[0] <= args[1], args[0], args[1], facts);
      case Op::max:
        return settle_choice(index, args[1] <= args[0], args[0], args[1], facts);
      case Op::abs:
        return settle_choice(index, args[0] >= 0, args[0], -args[0], facts);
      case Op::select:
        return settle_choice(index, args[0], args[1], args[2], facts);
      case Op::modulo:
        return settle_wrap(index, facts);
      default:
        return index;
    }
  }

  Expr settle(const Expr& test, bool wanted, const Facts& facts) {
    const std::vector<Expr>& args = test->args;
    if (test->op == Op::logical_not) return ir::with_args(test, {settle(args[0], !wanted, facts)});
    if (test->op == (wanted ? Op::logical_and : Op::logical_or)) {
      return ir::with_args(test, {settle(args[0], wanted, facts), settle(args[1], wanted, facts)});
    }
    if (!is_index_bound(test)) return test;
    const Expr holds = throughout(test, wanted, facts, outer_);
    if (!holds.defined()) return test;
    const Expr needed = outer_.assuming(condition_).simplify(holds);
    if (needed.as_integer() == 0) return test;
    condition_ = outer_.simplify(condition_ && needed);
    settled_any_ = true;
    return ir::integer(wanted ? 1 : 0, boolean);
  }

  const Facts& outer_;
  Expr condition_ = true;
  bool settled_any_ = false;
};

Stmt with_interior(const Stmt& body, const Facts& facts, bool has_branches) {
  Interior interior(facts);
  const Stmt fast = ir::rewrite_with_facts(body, facts, [&](const Expr& expr, const Facts& known) {
    const Expr settled = interior.settle_selects(expr, known);
    return has_branches && expr.dtype() == boolean ? interior.settle_branch(settled, known) : settled;
  });
  return interior.settled_any() ? Stmt(stmt::If{interior.condition(), fast, body}) : body;
}

// A test that chooses between two tensors, with when it holds throughout a body and when it never does.
struct Fork {
  Expr test, always, never;
};

std::optional<Fork> outermost_fork(const Stmt& body, const Facts& facts, const std::vector<Expr>& passed) {
  std::optional<Fork> fork;
  ir::rewrite_with_facts(body, facts, [&](const Expr& expr, const Facts& known) {
    ir::visit(expr, [&](const Expr& node) {
      if (!chooses_source(node)) return;
      const Expr& test = node->args[0];
      if (std::ranges::any_of(passed, [&](const Expr& each) { return ir::same(each, test); })) return;
      const Expr always = throughout(test, true, known, facts);
      const Expr never = throughout(test, false, known, facts);
      if (always.defined() && never.defined()) fork = {test, facts.simplify(always), facts.simplify(never)};
    });
    return expr;
  });
  return fork;
}

// The same test may stand under other loops too, where the fork's conditions say nothing about it.
Stmt with_test_settled(const Stmt& body, const Facts& facts, const Fork& fork, bool holds) {
  return ir::rewrite_with_facts(body, facts, [&](const Expr& expr, const Facts& known) {
    return ir::rewrite(expr, [&](const Expr& node) {
      if (node->op != Op::select || !ir::same(node->args[0], fork.test)) return node;
      const Expr needed = throughout(fork.test, holds, known, facts);
      const bool settled =
          needed.defined() && ir::same(facts.simplify(needed), holds ? fork.always : fork.never);
      return settled ? node->args[holds ? 1 : 2] : node;
    });
  });
}

// A branch for each source, so that an iteration reads only its own. An iteration that spans two sources
// keeps its select.
Stmt by_source(const Stmt& body, const Facts& facts, std::vector<Expr> passed, int& branches_left) {
  const std::optional<Fork> fork = branches_left > 0 ? outermost_fork(body, facts, passed) : std::nullopt;
  if (!fork) return with_interior(body, facts, false);
  passed.push_back(fork->test);
  const auto side = [&](bool holds, const Facts& known) {
    return by_source(with_test_settled(body, facts, *fork, holds), known, passed, branches_left);
  };
  if (fork->always.as_integer() == 1) return side(true, facts);
  if (fork->never.as_integer() == 1) return side(false, facts);
  --branches_left;
  const Facts rest = facts.assuming(!fork->always);
  const Stmt first = side(true, facts.assuming(fork->always));
  if (rest.proves(fork->never)) return stmt::If{fork->always, first, side(false, rest)};
  const Stmt second = side(false, facts.assuming(fork->never));
  return stmt::If{fork->always, first, stmt::If{fork->never, second, body}};
}

}  // namespace

bool chooses_source(const Expr& node) {
  return node->op == Op::select && is_index_bound(node->args[0]) && has_load(node->args[1]) &&
         has_load(node->args[2]);
}

Stmt partition_body(const Stmt& body, const Facts& facts, bool has_branches) {
  if (has_branches) return with_interior(body, facts, true);
  constexpr int most_branches = 64;  // Each is a copy of the body.
  int branches_left = most_branches;
  return by_source(body, facts, {}, branches_left);
}

}  // namespace weft
