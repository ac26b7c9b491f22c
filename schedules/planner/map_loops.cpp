// Plans a stage with no reduction: its vector loop, what is unrolled inside that, its edges and its threads.

#include <algorithm>
#include <cmath>

#include "lowering/body/loop_body.h"
#include "planner/stage_view.h"
#include "planner/steps.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/register_tile.h"
#include "weft/schedules/vector_access.h"

namespace weft::planner {
namespace {

// So many planes can be read and written side by side before the prefetcher loses track.
constexpr int most_planes = 8;

/// The loops that run in vector lanes, and the short ones after them, which are unrolled.
struct Vectors {
  Run along;
  Run unrolled;
};

class MapPlanner {
 public:
  MapPlanner(Draft& draft, const std::string& name, const Scope& scope)
      : draft_(draft), scope_(scope), view_(draft, name, scope), operations_(view_.operations(view_.terms)) {}

  void plan() {
    if (view_.results.empty()) return;
    const std::string& name = view_.name;
    const Vectors vectors = choose_vectors();
    const ViewLoop& lane_loop = vectors.along.back();
    Run outer = view_.results;
    outer.resize(outer.size() - vectors.along.size() - vectors.unrolled.size());
    Names order = view_.single_results;
    std::ranges::copy(view_.results.names(), std::back_inserter(order));
    draft_.order(name, order);

    const std::optional<ViewLoop> stored_last = loop_stored_last(outer);
    const std::optional<ViewLoop> transposed = stored_last ? stored_last : transposed_loop(outer, lane_loop);
    const std::optional<ViewLoop> planes =
        transposed || source_choices() > 0 ? std::nullopt : plane_loop(outer, vectors.along);
    const LoopSet edges = view_.edge_loops(view_.terms);
    const bool has_edges_along = (edges & vectors.along.loops()).any();
    const int count = draft_.choose(
        name, "vectors", {1, 2, 4, 8},
        stored_last ? 1 : usual_vectors(transposed.has_value(), has_edges_along, vectors.along.extent()));
    const int width = count * view_.lanes;
    const std::string along = draft_.fuse(name, vectors.along.names(), "run");
    draft_.add(count == 1 ? Schedule().vectorize(name, along, width)
                          : Schedule().register_tile(name, {along}, {width}, view_.lanes));

    std::vector<NamedLoop> loops(outer.begin(), outer.end());
    loops.push_back({along + ".outer", parts(vectors.along.extent(), width)});
    Names tile = count > 1 ? Names{along + ".inner.outer", along + ".inner.inner"} : Names{along + ".inner"};
    for (const ViewLoop& loop : vectors.unrolled) {
      draft_.add(Schedule().unroll(name, loop.name));
      tile.push_back(loop.name);
    }
    if (transposed) {
      // A copy writes whole cache lines. Costly work is not worth that much code.
      const bool fills_lines = stored_last && total_cost(view_.terms) < costly;
      move_inside_for_transposing(
          *transposed, fills_lines ? cache_line / size_in_bytes(f32) : transposed_together, loops, tile);
    }
    const size_t outer_count = loops.size();
    if (planes) move_planes_inside(*planes, loops);
    order.clear();
    for (const NamedLoop& loop : loops) order.push_back(loop.name);
    order.insert(order.end(), tile.begin(), tile.end());
    draft_.order(name, order);

    // An edge is tested once for the innermost loop on which it depends.
    size_t edge = has_edges_along || transposed ? outer_count - 1 : 0;
    for (size_t i = 0; i < outer.size() && !has_edges_along && !transposed; ++i)
      edge = edges[outer[i].position] ? i : edge;
    if (edges.any() && planes) edge = loops.size() - 1;
    if (scope_.may_use_threads && draft_.pays_for_threads(view_.work())) {
      const std::vector<NamedLoop> shared(
          loops.begin(),
          edges.any() && edge > 0 ? loops.begin() + static_cast<std::ptrdiff_t>(edge) + 1 : loops.end());
      const std::string innermost = draft_.share(name, shared);
      if (!draft_.stage(name).has_loop(loops[edge].name)) loops[edge].name = innermost;
    }
    // Where most vectors span several sources, a branch for each source would seldom be taken.
    const bool has_narrow_sources = has_edges_along && source_choices() * width > 2 * vectors.along.extent();
    if (edges.any() && !has_narrow_sources && draft_.choose(name, "partition", true))
      draft_.add(Schedule().partition(name, loops[edge].name));
  }

 private:
  [[nodiscard]] int64_t source_choices() const {
    return std::ranges::count_if(operations_, chooses_source, &Operation::expr);
  }

  // For the whole stage.
  double cycles(const Vectors& vectors) {
    const ViewLoop& lane_loop = vectors.along.back();
    const auto copies = static_cast<double>(vectors.unrolled.extent());
    Work work;
    for (const Operation& operation : operations_) {
      const Work one = view_.work_of(operation, lane_loop);
      const double times = (operation.loops & vectors.unrolled.loops()).any() ? copies : 1;
      work += {one.arithmetic * times, one.loads * times};
    }
    const Work store =
        vectors.unrolled.size() > 1 ? view_.access_work(INFINITY) : Work{copies > 1 ? 3.0 : 0.0, 2};
    work += {store.arithmetic * copies, store.loads * copies};
    const auto iterations =
        static_cast<double>(view_.results.extent()) / copies / static_cast<double>(vectors.along.extent());
    return (work.cycles() + 1) * iterations * static_cast<double>(parts(vectors.along.extent(), view_.lanes));
  }

  // The last loop, or one before a few short ones, as for the colours of a pixel.
  Vectors choose_vectors() {
    const Run& loops = view_.results;
    std::vector<Vectors> choices;
    for (size_t last = loops.size(); last-- > 0;) {
      const Run after(loops.begin() + static_cast<std::ptrdiff_t>(last) + 1, loops.end());
      if (after.extent() > most_interleaved || !after.is_constant()) break;
      constexpr int64_t enough_vectors = 16;
      Run along = view_.run_ending_at(loops, last, view_.loads, enough_vectors * view_.lanes);
      // Lanes that work out an index from a fused counter have to divide it.
      const auto counts_by_lane = [&](const Operation& each) {
        return each.expr->is_index && (each.loops & along.loops()).any();
      };
      const bool has_edges = view_.edge_loops(view_.terms)[along.back().position];
      if (along.back().extent >= view_.lanes &&
          (has_edges || std::ranges::any_of(operations_, counts_by_lane)))
        along = {along.back()};
      choices.push_back({along, after});
    }
    std::ranges::stable_sort(choices, {}, [&](const Vectors& each) { return cycles(each); });
    return choices[choices.size() > 1 && draft_.choose(view_.name, "vector_loop", false) ? 1 : 0];
  }

  int usual_vectors(bool transposes, bool has_edges, int64_t extent) {
    const auto gathers = [&](const Expr& load) {
      return std::isinf(view_.space.step(load, view_.results.back().position));
    };
    if (std::ranges::any_of(view_.loads, gathers) || source_choices() > 0) return 1;
    // A whole cache line is written at a time.
    if (transposes) return std::max(cache_line / draft_.target.lanes(u8), 1);
    // Long arithmetic on one vector would leave the core waiting on each step.
    const auto is_long = [](const Operation& each) { return cost_of(each.expr) >= costly; };
    if (total_cost(view_.terms) >= costly && (!has_edges || std::ranges::any_of(operations_, is_long)))
      return draft_.target.vector_registers() / 4;
    // Two vectors share a test for the edges, but make those twice as wide.
    return has_edges && extent >= int64_t{32} * view_.lanes ? 2 : 1;
  }

  // The loop that runs along the buffer, if `storage_order` has made that an outer one.
  [[nodiscard]] std::optional<ViewLoop> loop_stored_last(const Run& outer) const {
    const ScheduledStage& stage = view_.stage;
    if (std::ranges::is_sorted(stage.storage_order)) return std::nullopt;
    const auto loop =
        std::ranges::find(outer, stage.stage.axes[stage.storage_order.back()].name(), &NamedLoop::name);
    return loop == outer.end() ? std::nullopt : std::optional(*loop);
  }

  // Where lanes come from different cache lines, the loop along those lines.
  std::optional<ViewLoop> transposed_loop(const Run& outer, const ViewLoop& lane_loop) {
    for (const Expr& load : view_.loads) {
      const double step = std::abs(view_.space.step(load, lane_loop.position));
      if (step <= widest_shuffled_step || std::isinf(step)) continue;
      const auto along = std::ranges::find(
          outer, 1.0, [&](const ViewLoop& loop) { return view_.space.step(load, loop.position); });
      if (along != outer.end()) return *along;
    }
    return std::nullopt;
  }

  void move_inside_for_transposing(const ViewLoop& loop, int count, std::vector<NamedLoop>& loops,
                                   Names& tile) {
    std::erase_if(loops, [&](const NamedLoop& each) { return each.name == loop.name; });
    draft_.add(Schedule().unroll(view_.name, loop.name, count));
    loops.push_back({loop.name + ".outer", parts(loop.extent, count)});
    tile.push_back(loop.name + ".inner");
  }

  // An outer loop that repeats much of the work, as the channels repeat the coordinates of a warp.
  std::optional<ViewLoop> plane_loop(const Run& outer, const Run& along) {
    for (const ViewLoop& loop : outer) {
      double repeated = 0;
      for (const Operation& each : operations_) {
        if ((each.loops & along.loops()).any() && !each.loops[loop.position])
          repeated += view_.work_of(each, along.back()).arithmetic;
      }
      if (repeated >= costly / 2 && draft_.choose(view_.name, "hoist_" + loop.name, true)) return loop;
    }
    return std::nullopt;
  }

  // As the innermost loop, it leaves that work to be done once before it.
  void move_planes_inside(const ViewLoop& loop, std::vector<NamedLoop>& loops) {
    const auto place = std::ranges::find(loops, loop.name, &NamedLoop::name);
    if (loop.is_constant && loop.extent <= most_planes) {
      loops.erase(place);
      loops.push_back(loop);
      return;
    }
    const int64_t planes = even_block(loop.extent, most_planes);
    draft_.add(Schedule().split(view_.name, loop.name, static_cast<int>(planes)));
    // Unrolled, planes of a named size share the registers that hold each lane's offset.
    if (!loop.is_constant) draft_.add(Schedule().unroll(view_.name, loop.name + ".inner"));
    *place = {loop.name + ".outer", parts(loop.extent, planes)};
    loops.push_back({loop.name + ".inner", planes});
  }

  Draft& draft_;
  const Scope& scope_;
  StageView view_;
  std::vector<Operation> operations_;
};

}  // namespace

void plan_map(Draft& draft, const std::string& stage, const Scope& scope) {
  MapPlanner(draft, stage, scope).plan();
}

}  // namespace weft::planner
