// Finds which directives a script's loops accept, and offers those as knobs.

#include "script_space.h"

#include <algorithm>
#include <set>
#include "weft/dsl/stage_parts.h"
#include "weft/schedules/lower.h"

namespace weft::tuner {
namespace {

enum Nesting : uint8_t { as_written, swapped, tiled };

}  // namespace

ScriptSpace::ScriptSpace(const Operator& op, const Stage& stage, const Target& target)
    : stage_(stage.name), lanes_(target.lanes(f32)) {
  const auto is_accepted = [&](const Schedule& schedule) {
    try {
      static_cast<void>(lower(op, schedule));
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  std::vector<std::string> around;
  const std::function<Stmt(const Stmt&)> visit = [&](const Stmt& statement) {
    if (is_fill(statement)) return statement;
    const auto* loop = statement.as<stmt::For>();
    if (loop != nullptr) {
      const std::string& name = loop->counter->name;
      if (std::ranges::count(loops_, name, &ScriptLoop::name) == 0) {
        loops_.push_back(
            {.name = name,
             .around = around,
             .can_swap = !around.empty() && is_accepted(Schedule().reorder(stage_, {name, around.back()})),
             .can_split = is_accepted(Schedule().split(stage_, name, 2)),
             .can_vectorize = is_accepted(Schedule().vectorize(stage_, name)),
             .can_be_parallel =
                 target.threads > 1 && around.size() < 2 && is_accepted(Schedule().parallel(stage_, name))});
      }
      around.push_back(name);
    }
    ir::map_parts(statement, std::identity(), visit);
    if (loop != nullptr) around.pop_back();
    return statement;
  };
  visit(stage.body);
}

Schedule ScriptSpace::choose(Knobs& knobs) const {
  Schedule schedule;
  // Once a loop is split, its outer part takes the threads, and its inner part the vectors.
  std::set<std::string> moved, split;
  for (const ScriptLoop& loop : loops_) {
    if (!loop.can_swap || moved.contains(loop.around.back())) continue;
    const std::string& outer = loop.around.back();
    const int nesting =
        knobs.choose(stage_ + "." + loop.name + ".nesting", {as_written, swapped, tiled}, as_written);
    if (nesting != as_written) moved.insert({outer, loop.name});
    if (nesting == swapped) schedule = schedule.reorder(stage_, {loop.name, outer});
    if (nesting != tiled) continue;
    const int size = knobs.choose(stage_ + "." + loop.name + ".tile", {16, 64, 256}, 64);
    schedule = schedule.tile(stage_, {outer, loop.name}, {size, size});
    split.insert({outer, loop.name});
  }

  std::set<std::string> vectorized, parallel;
  for (const ScriptLoop& loop : loops_) {
    const std::string prefix = stage_ + "." + loop.name;
    const auto is_inside = [&](const std::set<std::string>& names) {
      return std::ranges::any_of(loop.around, [&](const std::string& name) { return names.contains(name); });
    };
    const bool holds_vectors = std::ranges::any_of(loops_, [&](const ScriptLoop& inner) {
      return inner.can_vectorize && std::ranges::count(inner.around, loop.name) > 0;
    });
    const bool may_vectorize = loop.can_vectorize && !is_inside(vectorized);
    if (loop.can_be_parallel && !is_inside(parallel) && !is_inside(vectorized) &&
        knobs.choose(prefix + ".parallel", {0, 1}, loop.around.empty() ? 1 : 0) == 1) {
      schedule = schedule.parallel(stage_, split.contains(loop.name) ? loop.name + ".outer" : loop.name);
      parallel.insert(loop.name);
    }
    const std::string inner = split.contains(loop.name) ? loop.name + ".inner" : loop.name;
    if (const int vectors =
            may_vectorize ? knobs.choose(prefix + ".vectors", {0, 1, 2, 4}, holds_vectors ? 0 : 1) : 0;
        vectors > 0) {
      schedule = schedule.vectorize(stage_, inner, vectors * lanes_);
      vectorized.insert(loop.name);
    } else if (const int factor = loop.can_split ? knobs.choose(prefix + ".unroll", {1, 2, 4}, 1) : 1;
               factor > 1) {
      schedule = schedule.unroll(stage_, inner, factor);
    }
  }
  return schedule;
}

}  // namespace weft::tuner
