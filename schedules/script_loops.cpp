#include "script_loops.h"

#include <algorithm>
#include <ranges>

#include "script_dependences.h"
#include "weft/dsl/facts.h"
#include "weft/runtime/fail.h"

namespace weft::scripts {
namespace {

constexpr int default_lanes = 16;
constexpr int default_unrolled = 8;
constexpr int largest_group = 64;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Refusal{fmt::format(format, std::forward<Args>(args)...)};
}

const stmt::For& loop_of(const Stmt& loop) { return *loop.as<stmt::For>(); }
const std::string& name_of(const Stmt& loop) { return loop_of(loop).counter->name; }

std::string at(const Stmt& statement) {
  return statement->where.line() == 0 ? "" : " at " + weft::to_string(statement->where);
}

Stmt counted(const Expr& counter, const Expr& extent, LoopKind kind, const Stmt& body, const Stmt& origin) {
  return {stmt::For{counter, ir::integer(0), Facts().simplify(extent), kind, body}, origin->where};
}

// A counter that was data stays data, so that the script's arithmetic on it still wraps.
Stmt body_at(const stmt::For& loop, const Expr& position) {
  return ir::substitute(loop.body, {{loop.counter, loop.counter->is_index ? position : cast(i32, position)}});
}

// Gives `rewrite` the bounds of `loop` as index expressions, the extent not negative.
Stmt with_index_bounds(const Stmt& loop, const std::function<Stmt(const Expr&, const Expr&)>& rewrite) {
  const stmt::For& old = loop_of(loop);
  const Expr length = Facts().simplify(max(old.extent, 0));
  const Expr begin = old.begin->is_index ? old.begin : ir::index_variable(name_of(loop) + ".first");
  const Expr extent = length->is_index ? length : ir::index_variable(name_of(loop) + ".count");
  Stmt result = rewrite(begin, extent);
  if (!length->is_index) result = Stmt(stmt::Let{extent, length, result}, loop->where);
  if (!old.begin->is_index) result = Stmt(stmt::Let{begin, old.begin, result}, loop->where);
  return result;
}

// The body of a `Let`, or of an `If` with no other arm. Such a statement can move inside a loop.
Stmt guarded_body(const Stmt& statement) {
  if (const auto* let = statement.as<stmt::Let>()) return let->body;
  const auto* branch = statement.as<stmt::If>();
  return branch != nullptr && !branch->otherwise.defined() ? branch->then : Stmt();
}

Stmt with_body(const Stmt& statement, const Stmt& body) {
  return ir::map_parts(statement, [](const Expr& expr) { return expr; }, [&](const Stmt&) { return body; });
}

Stmt wrapped_in(const std::vector<Stmt>& wrappers, Stmt body) {
  for (const Stmt& wrapper : wrappers | std::views::reverse) body = with_body(wrapper, body);
  return body;
}

bool mentions(const Stmt& statement, const Expr& variable) {
  bool found = false;
  const auto search = [&](const Expr& expr) {
    found = found || ir::uses(expr, variable);
    return expr;
  };
  ir::map_parts(statement, search, [](const Stmt& inner) { return inner; });
  return found;
}

// Loops directly inside each other, with what stood between them moved out of the way.
struct Band {
  std::vector<Stmt> hoisted, loops, sunk;

  // From `outermost` to the last of `names`.
  Band(const Stmt& outermost, const std::vector<std::string>& names) {
    std::vector<Expr> varying;
    size_t found = 0;
    for (Stmt next = outermost; found < names.size();) {
      if (const auto* loop = next.as<stmt::For>()) {
        add_loop(next);
        varying.push_back(loop->counter);
        found += std::ranges::count(names, name_of(next));
        next = loop->body;
        continue;
      }
      if (!guarded_body(next).defined()) {
        refuse(
            "loop '{}' holds more than the next loop. Loops can trade places or merge only if nothing else "
            "stands between them",
            name_of(loops.back()));
      }
      const auto* let = next.as<stmt::Let>();
      const auto varies = [&](const Expr& node) {
        return node->op == Op::load ||
               std::ranges::any_of(varying, [&](const Expr& each) { return ir::same(each, node); });
      };
      const bool stays = let == nullptr || ir::contains(let->value, varies);
      (stays ? sunk : hoisted).push_back(next);
      if (let != nullptr && stays) varying.push_back(let->variable);
      next = guarded_body(next);
    }
    require_unchanged_reads(outermost);
  }

  [[nodiscard]] Stmt body() const { return wrapped_in(sunk, loop_of(loops.back()).body); }

 private:
  void add_loop(const Stmt& loop) {
    require_no_break(loop);
    for (const Stmt& between : sunk) {
      const auto* let = between.as<stmt::Let>();
      if (let != nullptr && mentions(loop, let->variable)) {
        refuse("the bounds of loop '{}' are read inside loop '{}'", name_of(loop), name_of(loops.front()));
      }
    }
    loops.push_back(loop);
  }

  // A read that moves into the inner loop is made again in each of its rounds.
  void require_unchanged_reads(const Stmt& nest) const {
    const std::vector<Access> accesses = accesses_in(nest);
    for (const Access& read : accesses_in(wrapped_in(sunk, stmt::Block{}))) {
      for (const Access& write : accesses) {
        if (!write.writes || write.element->tensor != read.element->tensor) continue;
        refuse("'{}' is read between the loops (at {}) and written inside them (at {})",
               read.element->tensor.name(), weft::to_string(read.where), weft::to_string(write.where));
      }
    }
  }
};

// The condition under which `guard` holds in every round of `loop`. Undefined if there is no simple one.
Expr holds_throughout(const Expr& guard, const stmt::For& loop) {
  if (!guard->is_index || guard->op != Op::less) return {};
  const Facts outside;
  const Facts inside = outside.with_loop(loop.counter, loop.begin, loop.extent);
  const Expr left = inside.bounds(guard->args[0], outside).high;
  const Expr right = inside.bounds(guard->args[1], outside).low;
  return left.defined() && right.defined() ? left < right : Expr();
}

Stmt in_groups(const Stmt& loop) {
  require_no_break(loop);
  const stmt::For& old = loop_of(loop);
  const int size = old.kind == LoopKind::vectorized ? default_lanes : default_unrolled;
  return with_index_bounds(loop, [&](const Expr& begin, const Expr& extent) {
    const Expr group = ir::index_variable(name_of(loop) + ".outer");
    const Expr lane = ir::index_variable(name_of(loop) + ".inner");
    const Expr rest = ir::index_variable(name_of(loop) + ".rest");
    const Expr groups = extent / size;
    const Expr left_over = extent % size;
    const Stmt full = counted(lane, size, old.kind, body_at(old, begin + group * size + lane), loop);
    const LoopKind last_kind = left_over.as_integer() > 1 ? old.kind : LoopKind::serial;
    const Stmt last = counted(rest, left_over, last_kind, body_at(old, begin + groups * size + rest), loop);
    return ir::sequence(
        {counted(group, groups, LoopKind::serial, full, loop), left_over.as_integer() == 0 ? Stmt() : last});
  });
}

}  // namespace

Stmt with_kind(const Stmt& loop, LoopKind kind) {
  stmt::For changed = loop_of(loop);
  changed.kind = kind;
  return {changed, loop->where};
}

void require_no_break(const Stmt& loop) {
  const Stmt jump = find_jump(loop_of(loop).body);
  if (jump.defined()) refuse("the break{} leaves loop '{}' early", at(jump), name_of(loop));
}

Stmt split(const Stmt& loop, int factor) {
  require_no_break(loop);
  const stmt::For& old = loop_of(loop);
  return with_index_bounds(loop, [&](const Expr& begin, const Expr& extent) {
    const Expr outer = ir::index_variable(name_of(loop) + ".outer");
    const Expr inner = ir::index_variable(name_of(loop) + ".inner");
    Stmt body = body_at(old, begin + outer * factor + inner);
    if (!Facts().proves(extent % factor == 0))
      body = Stmt(stmt::If{inner < extent - outer * factor, body}, loop->where);
    const bool is_parallel = old.kind == LoopKind::parallel;
    body = counted(inner, factor, is_parallel ? LoopKind::serial : old.kind, body, loop);
    return counted(outer, (extent - 1) / factor + 1, is_parallel ? old.kind : LoopKind::serial, body, loop);
  });
}

Stmt fuse(const Stmt& loop, const std::vector<std::string>& names, const std::string& fused) {
  const Band band(loop, names);
  if (!std::ranges::equal(band.loops, names, {}, name_of)) {
    refuse("the loops must be directly inside each other, and be given outermost first");
  }
  const Expr counter = ir::make({.op = Op::variable, .name = fused, .where = loop->where, .is_index = true});
  ir::Substitution positions;
  Expr rest = counter;
  Expr total = 1;
  double most_rounds = 1;
  for (size_t depth = band.loops.size(); depth-- > 0;) {
    const stmt::For& part = loop_of(band.loops[depth]);
    const auto is_variable = [](const Expr& node) { return node->op == Op::variable; };
    const Expr extent = Facts().simplify(max(part.extent, 0));
    if (!part.counter->is_index || ir::contains(extent, is_variable) ||
        ir::contains(part.begin, is_variable)) {
      refuse("the bounds of loop '{}' depend on data or on another loop", names[depth]);
    }
    most_rounds *= static_cast<double>(extent.as_integer().value_or(1));
    if (most_rounds > max_elements) refuse("the loop would have more than {} rounds", max_elements);
    positions[part.counter] = part.begin + (depth == 0 ? rest : rest % max(extent, 1));
    rest = rest / max(extent, 1);
    total = total * extent;
  }
  const bool is_parallel = loop_of(loop).kind == LoopKind::parallel;
  Stmt result = counted(counter, total, is_parallel ? LoopKind::parallel : LoopKind::serial,
                        ir::substitute(band.body(), positions), loop);
  if (!total.as_integer()) {
    Expr rounds = 1.0;
    for (const Stmt& part : band.loops) rounds = rounds * cast(f64, max(loop_of(part).extent, 0));
    const std::string message = located(loop->where, fmt::format("loop '{}' has too many rounds", fused));
    result = ir::sequence(
        {{stmt::Assert{rounds <= max_elements, ir::escape_message(message)}, loop->where}, result});
  }
  return wrapped_in(band.hoisted, result);
}

Stmt reorder(const Path& path, const Stmt& loop, const std::vector<std::string>& names) {
  const Band band(loop, names);
  std::vector<Stmt> loops = band.loops;
  auto wanted = names.begin();
  for (Stmt& place : loops) {
    if (std::ranges::count(names, name_of(place)) == 0) continue;
    const auto found = std::ranges::find(band.loops, *wanted++, name_of);
    if (found == band.loops.end()) refuse("two of the loops are named '{}'", name_of(place));
    place = *found;
  }

  std::vector<Expr> before;
  std::vector<Expr> after;
  for (size_t depth = 0; depth < loops.size(); ++depth) {
    before.push_back(loop_of(band.loops[depth]).counter);
    after.push_back(loop_of(loops[depth]).counter);
    for (size_t outer = 0; outer < depth; ++outer) {
      if (!mentions(loops[outer], after.back())) continue;
      refuse("the bounds of loop '{}' depend on '{}', so it must stay inside that loop",
             name_of(loops[outer]), name_of(loops[depth]));
    }
  }
  if (const auto conflict = conflict_on_reordering(path, loop, before, after)) {
    refuse("{}, and their order would change", to_string(*conflict));
  }
  return wrapped_in(band.hoisted, wrapped_in(loops, band.body()));
}

Stmt with_full_rounds(const Stmt& loop) {
  stmt::For full = loop_of(loop);
  full.extent = Facts().simplify(full.extent);
  const std::optional<int64_t> rounds = full.extent.as_integer();
  if (!full.body.defined() || (rounds && *rounds < 1)) return {};
  if (!rounds || *rounds > largest_group) return in_groups(loop);

  Expr all_rounds_run;
  while (full.body.as<stmt::If>() != nullptr && guarded_body(full.body).defined()) {
    const Expr holds = holds_throughout(full.body.as<stmt::If>()->condition, full);
    if (!holds.defined()) break;
    all_rounds_run = all_rounds_run.defined() ? all_rounds_run && holds : holds;
    full.body = guarded_body(full.body);
  }
  const Stmt fast(full, loop->where);
  if (!all_rounds_run.defined()) return fast;
  return {stmt::If{all_rounds_run, fast, with_kind(loop, LoopKind::serial)}, loop->where};
}

}  // namespace weft::scripts
