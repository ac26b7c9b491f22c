// Estimates each loop from the inside out, as it is and in vectors, and asks isl about those that could gain.

#include "planner/scripts/script_survey.h"

#include <algorithm>
#include <cmath>

#include "analysis/trip_counts.h"
#include "dependences/accumulations.h"
#include "scripts/loop_names.h"
#include "scripts/private_totals.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"

namespace weft::planner {
namespace {

using scripts::Path;

// In cycles.
constexpr double lane_reduction = 8;
constexpr double loop_exit = 6;
// Vectors must promise this much more speed, since the estimates are rough.
constexpr double least_gain = 1.2;

class Surveyor {
 public:
  Surveyor(const Stmt& body, const Target& target)
      : body_(body), target_(target), names_(scripts::distinct_names(body)) {}

  ScriptLoop survey(const Stmt& statement, const Path& path) {
    ScriptLoop loop{statement, path, names_.at(statement.as<stmt::For>()->counter),
                    likely_trips(statement, path)};
    const double step = scalar_cycles(statement, path, [&](const Stmt& inner, const Path& at) {
      return loop.inner.emplace_back(survey(inner, at)).cycles;
    });
    loop.cycles = loop.serial_cycles = loop.trips * step + (loop.has_set_extent() ? 1 : loop_exit);
    const bool is_given = loop.loop().kind == LoopKind::vectorized;
    if (!is_given &&
        (holds(statement, LoopKind::vectorized) || holds(statement, LoopKind::parallel) || loop.trips < 2))
      return loop;

    const VectorEstimate estimate = estimate_vectorized(statement, path, body_, target_);
    const double lanes = estimate.lanes;
    // The tail is a narrower vector, a masked one or a serial loop.
    double cycles = std::ceil(loop.trips / lanes) * estimate.cycles;
    if (!loop.extent())
      cycles += 2 * loop_exit + (estimate.has_inner_loops
                                     ? estimate.cycles / 2
                                     : std::min(loop.trips, lanes / 2) * step - estimate.cycles / 2);
    if (is_given) loop.cycles = cycles;
    // The tuner gets those that come close.
    constexpr double widest_gap = 2;
    if (is_given || cycles > widest_gap * loop.cycles || sharing_of(loop) == nullptr) return loop;
    const double totals = copied_elements(loop);
    // A copy of a whole array for each lane pays only beside other work.
    const double bytes = totals * sizeof(float);
    if (totals > static_cast<double>(loop.sharing->totals.size()) &&
        (!estimate.has_inner_loops || bytes * lanes > static_cast<double>(target_.caches.l1)))
      return loop;
    cycles += totals * lane_reduction;
    loop.vector = estimate;
    loop.vector->scratch_bytes += bytes;
    // Against vectors further in, which start and end all the time, a tie is enough.
    const bool has_rival =
        std::ranges::any_of(loop.inner, &ScriptLoop::gains_from_vectors) && !estimate.has_gathers;
    loop.gains_from_vectors = cycles * (has_rival ? 1 : least_gain) <= loop.cycles;
    if (loop.gains_from_vectors) loop.cycles = cycles;
    return loop;
  }

 private:
  const Stmt& body_;
  const Target& target_;
  std::map<Expr, std::string, ir::Before> names_;
};

// A size that has no likely value may be huge.
bool is_foreseen(const Expr& extent) {
  return is_made_of_sizes(extent) &&
         std::ranges::all_of(sizes_in({extent}), [](const Dim& size) { return size->traits.likely != 0; });
}

}  // namespace

std::vector<ScriptLoop> survey_loops(const Stmt& body, const Target& target) {
  Surveyor surveyor(body, target);
  std::vector<ScriptLoop> loops;
  Path path;
  const std::function<Stmt(const Stmt&)> search = [&](const Stmt& statement) {
    if (statement.as<stmt::For>() == nullptr) return scripts::map_inside(statement, path, search);
    if (!is_fill(statement)) loops.push_back(surveyor.survey(statement, path));
    return statement;
  };
  search(body);
  return loops;
}

const scripts::Sharing* sharing_of(ScriptLoop& loop) {
  if (loop.loop().kind != LoopKind::serial || scripts::find_jump(loop.loop().body).defined()) return nullptr;
  if (!loop.sharing) loop.sharing = scripts::sharing_between_iterations(loop.path, loop.statement, false);
  return loop.sharing->conflict ? nullptr : &*loop.sharing;
}

double copied_elements(const ScriptLoop& loop) {
  double elements = 0;
  for (const auto& [total, op] : scripts::accumulators_in(loop.statement)) {
    double size = contains(loop.sharing->totals, total.name()) ? 1 : 0;
    for (const Expr& extent : scripts::copied_extents(loop.statement, total))
      size *= static_cast<double>(is_foreseen(extent) ? likely_extent(extent) : max_elements);
    elements += size;
  }
  return elements;
}

bool holds(const Stmt& statement, LoopKind kind) {
  bool found = false;
  ir::visit(statement, [&](const Stmt& each) {
    found |= each.as<stmt::For>() != nullptr && each.as<stmt::For>()->kind == kind;
  });
  return found;
}

}  // namespace weft::planner
