#include "script_schedule.h"

#include <algorithm>
#include <map>
#include <set>

#include "directives.h"
#include "script_dependences.h"
#include "script_loops.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using namespace scripts;
using Names = std::vector<std::string>;

Stmt without_dead_fills(const Stage& stage) {
  const std::vector<Access> accesses = accesses_in(stage.body);
  const std::function<Stmt(const Stmt&)> drop = [&](const Stmt& statement) {
    if (!is_fill(statement)) return ir::map_parts(statement, std::identity(), drop);
    const Tensor tensor = accesses_in(statement).back().element->tensor;
    const Access& fill =
        *std::ranges::find(accesses, tensor, [](const Access& each) { return each.element->tensor; });
    return is_overwritten(fill, accesses, std::ranges::count(stage.buffers, tensor) > 0) ? Stmt() : statement;
  };
  return drop(stage.body);
}

// One flat loop where the shape is constant, since a short last axis would waste most of each vector.
Stmt vectorized_fill(const Stmt& fill) {
  const Tensor tensor = accesses_in(fill).back().element->tensor;
  const auto& outer = *fill.as<stmt::For>();
  if (outer.body.as<stmt::Store>() != nullptr) return with_full_rounds(with_kind(fill, LoopKind::vectorized));
  const auto is_constant = [](const Dim& extent) { return extent.as_integer().has_value(); };
  if (!std::ranges::all_of(tensor.shape(), is_constant))
    return ir::map_parts(fill, std::identity(), vectorized_fill);
  const Expr flat = ir::index_variable(outer.counter->name);
  stmt::Store store{tensor, std::vector<Expr>(tensor.rank())};
  ir::visit(fill, [&](const Stmt& each) {
    if (const auto* old = each.as<stmt::Store>()) store.value = old->value;
  });
  Expr rest = flat;
  for (size_t axis = tensor.rank(); axis-- > 0;) {
    store.indices[axis] = axis == 0 ? rest : rest % tensor.dim(axis);
    rest = rest / tensor.dim(axis);
  }
  const Expr count = ir::integer(element_count(tensor.type().shape));
  return with_full_rounds(
      {stmt::For{flat, ir::integer(0), count, LoopKind::vectorized, {store, fill->where}}, fill->where});
}

Names loop_names(const Stmt& body) {
  Names names;
  ir::visit(body, [&](const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    if (loop != nullptr && !is_fill(statement) && std::ranges::count(names, loop->counter->name) == 0) {
      names.push_back(loop->counter->name);
    }
  });
  return names;
}

const char* wish_for(LoopKind kind) {
  return kind == LoopKind::parallel     ? "be parallel"
         : kind == LoopKind::vectorized ? "be vectorized"
                                        : "be unrolled";
}

// Splitting, fusing and reordering are checked as they are made. Loop kinds are checked at the end, since
// whether rounds are independent depends on which loops have come to stand around them.
class ScriptScheduler {
 public:
  explicit ScriptScheduler(const Stage& stage) : stage_(stage), body_(without_dead_fills(stage)) {}

  void apply(const Directive& directive) {
    try {
      dispatch(directive);
    } catch (const Refusal& refusal) {
      refuse(directive, "{}", refusal.reason);
    }
  }

  Stmt finish() {
    Path path;
    return finish(body_, path);
  }

 private:
  void dispatch(const Directive& directive) {
    static const std::map<std::string, LoopKind> kinds = {{"parallel", LoopKind::parallel},
                                                          {"vectorize", LoopKind::vectorized},
                                                          {"unroll", LoopKind::unrolled}};
    const std::string& what = directive.name;
    const Names& names = directive.names;
    if (what == "split") {
      split_loop(names[0], directive.numbers[0]);
    } else if (what == "tile") {
      tile(names, directive.numbers);
    } else if (what == "fuse") {
      fuse_loops({names.begin(), names.end() - 1}, names.back());
    } else if (what == "reorder") {
      reorder_loops(names);
    } else if (kinds.contains(what)) {
      rewrite(names, [&](const Path&, const Stmt& loop) { return with_kind(loop, kinds.at(what)); });
      asked_at_[names[0]] = directive.where;
    } else if (what == "assume_independent") {
      require_loops(names);
      trusted_.insert(names[0]);
    } else if (what != "compute_root") {
      refuse(directive,
             "'{}' is a script, which reads and writes whole buffers. A script takes split, tile, fuse, "
             "reorder, vectorize, unroll, parallel and assume_independent",
             stage_.name);
    }
  }

  void require_loops(const Names& names) const {
    const Names known = loop_names(body_);
    for (const std::string& name : names) {
      if (std::ranges::count(known, name) == 0) {
        throw Refusal{fmt::format("there is no loop '{}'.{} The loops are {}", name, suggestion(name, known),
                                  quoted_list(known))};
      }
      if (std::ranges::count(names, name) > 1) throw Refusal{fmt::format("loop '{}' is given twice", name)};
    }
  }

  void require_free(const std::string& name) const {
    if (std::ranges::count(loop_names(body_), name) > 0)
      throw Refusal{fmt::format("there is a loop '{}' already", name)};
  }

  // Applies `rule` to each loop that is one of `names` and has all the others inside it.
  void rewrite(const Names& names, const std::function<Stmt(const Path&, const Stmt&)>& rule) {
    require_loops(names);
    bool applied = false;
    Path path;
    const std::function<Stmt(const Stmt&)> visit = [&](const Stmt& statement) {
      const Stmt rebuilt = map_inside(statement, path, visit);
      const auto* loop = rebuilt.as<stmt::For>();
      if (loop == nullptr || std::ranges::count(names, loop->counter->name) == 0) return rebuilt;
      const Names inside = loop_names(rebuilt);
      if (!std::ranges::all_of(names, [&](const auto& name) { return std::ranges::count(inside, name) > 0; }))
        return rebuilt;
      applied = true;
      return rule(path, rebuilt);
    };
    body_ = visit(body_);
    if (!applied) throw Refusal{"the loops are not inside each other"};
  }

  void split_loop(const std::string& name, int factor) {
    require_loops({name});
    if (factor < 1) throw Refusal{fmt::format("a factor must be at least 1, not {}", factor)};
    for (const std::string& part : {name + ".outer", name + ".inner"}) {
      require_free(part);
      if (trusted_.contains(name)) trusted_.insert(part);
      if (asked_at_.contains(name)) asked_at_[part] = asked_at_[name];
    }
    rewrite({name}, [&](const Path&, const Stmt& loop) { return split(loop, factor); });
  }

  void tile(const Names& names, const std::vector<int>& factors) {
    require_loops(names);
    for (size_t i = 0; i < names.size(); ++i) split_loop(names[i], factors[i]);
    Names order;
    for (const char* part : {".outer", ".inner"}) {
      for (const std::string& name : names) order.push_back(name + part);
    }
    reorder_loops(order);
  }

  void fuse_loops(const Names& names, const std::string& fused) {
    if (std::ranges::count(names, fused) == 0) require_free(fused);
    rewrite(names, [&](const Path&, const Stmt& loop) { return fuse(loop, names, fused); });
    const bool all_trusted =
        std::ranges::all_of(names, [&](const auto& name) { return trusted_.contains(name); });
    trusted_.erase(fused);
    if (all_trusted) trusted_.insert(fused);
    if (asked_at_.contains(names[0])) asked_at_[fused] = asked_at_[names[0]];
  }

  void reorder_loops(const Names& names) {
    if (names.size() < 2) return require_loops(names);
    rewrite(names, [&](const Path& path, const Stmt& loop) { return reorder(path, loop, names); });
  }

  static const stmt::For* vector_loop_around(const Path& path) {
    for (const Enclosure& around : path) {
      const auto* loop = around.statement.as<stmt::For>();
      if (loop != nullptr && loop->kind == LoopKind::vectorized) return loop;
    }
    return nullptr;
  }

  void require_independent_rounds(const Path& path, const Stmt& loop) const {
    const std::string& name = loop.as<stmt::For>()->counter->name;
    if (const stmt::For* outer = vector_loop_around(path)) {
      throw Refusal{fmt::format("it is inside the vectorized loop '{}'", outer->counter->name)};
    }
    require_no_break(loop);
    const std::optional<Conflict> conflict = conflict_between_rounds(path, loop, trusted_.contains(name));
    if (!conflict) return;
    const std::string advice = fmt::format(
        ". Weft cannot tell which elements those are. If no two rounds ever meet, say so with "
        "assume_independent(\"{}\", \"{}\")",
        stage_.name, name);
    throw Refusal{to_string(*conflict) + (conflict->depends_on_data ? advice : "")};
  }

  Stmt finish(const Stmt& statement, Path& path) const {
    if (is_fill(statement))
      return vector_loop_around(path) == nullptr ? vectorized_fill(statement) : statement;
    const auto inside = [&] {
      return map_inside(statement, path, [&](const Stmt& inner) { return finish(inner, path); });
    };
    const auto* loop = statement.as<stmt::For>();
    if (loop == nullptr || loop->kind == LoopKind::serial) return inside();
    try {
      if (loop->kind != LoopKind::unrolled) require_independent_rounds(path, statement);
      return loop->kind == LoopKind::parallel ? inside() : with_full_rounds(inside());
    } catch (const Refusal& refusal) {
      const auto asked = asked_at_.find(loop->counter->name);
      fail_at(asked == asked_at_.end() ? statement->where : asked->second,
              "loop '{}' of script '{}' cannot {}: {}", loop->counter->name, stage_.name,
              wish_for(loop->kind), refusal.reason);
    }
  }

  const Stage& stage_;
  Stmt body_;
  std::map<std::string, SourceLocation> asked_at_;
  std::set<std::string> trusted_;
};

}  // namespace

Stmt schedule_script(const Stage& stage, const std::vector<Directive>& directives) {
  ScriptScheduler scheduler(stage);
  for (const Directive& directive : directives) scheduler.apply(directive);
  // Ahead of simplification, which would drop the check of a read whose value turns out not to matter.
  return ir::hoist_index_checks(scheduler.finish());
}

}  // namespace weft
