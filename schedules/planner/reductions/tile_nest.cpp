// Sorts a reduction's loops around its register tile, packs its operands, and chooses how to block it.

#include "planner/reductions/tile_nest.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/structure.h"
#include "weft/schedules/vector_access.h"

namespace weft::planner {
namespace {

// A product with fewer rows counts as this many when its work is weighed for threads.
constexpr int64_t least_counted_rows = 8;
// A transposed copy pays once the steps read each of its elements this often.
constexpr double least_transposed_reads = 256;

}  // namespace

Loops operator+(Loops a, const Loops& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

int64_t count_of(const Loops& loops) {
  int64_t count = 1;
  for (const NamedLoop& loop : loops) count = std::min(count * loop.extent, max_elements);
  return count;
}

TileNest::TileNest(Draft& draft, const std::string& name, const Scope& scope)
    : draft_(draft), scope_(scope), name_(name), view_(draft, name, scope) {
  const Structure structure = structure_of(view_.stage.stage);
  for (const Expr& load : view_.loads) {
    if (structure != Structure::reduction && draft.may_hoist(load) && is_whole(load))
      hoisted_.push_back(load);
  }
  tiling_ = choose_tiling(draft, view_, scope, hoisted_);
  is_parallel_ =
      scope.may_use_threads &&
      draft.pays_for_threads(structure == Structure::contraction
                                 ? view_.work() / 6 *
                                       static_cast<double>(parts(least_counted_rows, tiling_.rows.extent()))
                                 : view_.work());
}

std::optional<BlockSite> TileNest::plan() {
  sort_results();
  std::vector<Expr> packed_loads = hoisted_;
  for (const PackedOperand& each : tiling_.packed)
    std::ranges::copy(loads_in({each.operand}), std::back_inserter(packed_loads));
  steps_ = arrange_steps(draft_, view_, tiling_, packed_loads);
  transpose_row_operands();

  const auto is_by_column = [&](const Expr& load) {
    return (view_.space.loops_used(load) & tiling_.rows.loops()).none();
  };
  const bool is_packed_ahead =
      tiling_.packed.empty()
          ? std::ranges::any_of(hoisted_, is_by_column)
          : std::ranges::all_of(tiling_.packed, [&](const auto& each) { return is_packed_whole(each); });
  std::optional<BlockSite> site;
  if (is_packed_ahead && tiling_.lanes.empty() && !tiling_.columns.empty()) {
    site = keep_rows_in_cache();
  } else {
    keep_columns_in_cache();
  }
  unroll_steps(draft_, view_, tiling_, steps_);
  return site;
}

// Whether the loops that move `load` are all planned here, and so can give a copy its layout.
bool TileNest::is_whole(const Expr& load) {
  const LoopSet loops = view_.space.loops_used(load);
  for (size_t i = 0; i < view_.stage.loops.size(); ++i) {
    if (loops[i] && (i < scope_.outer_loops || scope_.parts.contains(view_.stage.loops[i].name)))
      return false;
  }
  return loops.any();
}

// A copy is made once for the whole stage if outer loops would otherwise make it again.
bool TileNest::is_packed_whole(const PackedOperand& packed) {
  const LoopSet loops = view_.space.loops_used(packed.operand);
  bool is_repeated = false;
  for (size_t i = 0; i < view_.stage.loops.size(); ++i) {
    const bool is_tiled = (tiling_.rows.loops() | tiling_.columns.loops())[i] &&
                          !scope_.parts.contains(view_.stage.loops[i].name);
    const bool is_phase = std::ranges::any_of(
        phases_, [&](const NamedLoop& loop) { return loop.name == view_.stage.loops[i].name; });
    is_repeated |=
        view_.space.all()[i] && !loops[i] && !view_.stage.loops[i].is_reduction && !is_tiled && !is_phase;
  }
  // A copy of overlapping windows would be several times as large as its source.
  const auto is_plain = [&](const Expr& load) {
    const auto has_one_axis = [](const Expr& index) {
      int axes = 0;
      ir::visit(index, [&](const Expr& node) {
        axes += node->op == Op::variable && node->extent.as_integer() != 1 ? 1 : 0;
      });
      return axes <= 1;
    };
    return std::ranges::all_of(load->args, has_one_axis) &&
           !contains(scope_.neighbours, load->tensor.stage()->name);
  };
  const auto spans_copy = [&](const Expr& load) { return view_.space.loops_used(load) == loops; };
  const std::vector<Expr> sources = loads_in({packed.operand});
  return is_repeated && std::ranges::all_of(sources, is_plain) && std::ranges::any_of(sources, spans_copy);
}

// Sorts the loops over results into those outside the blocks, those inside, and the tile's own.
void TileNest::sort_results() {
  const LoopSet tiled = tiling_.rows.loops() | tiling_.columns.loops();
  const size_t first_row = tiling_.rows.empty() ? SIZE_MAX : tiling_.rows[0].position;
  for (const ViewLoop& loop : view_.results) {
    if (tiled[loop.position]) continue;
    const bool interleaves = loop.is_phase && loop.extent <= 16 && tiled[loop.position - 1];
    (interleaves ? phases_ : loop.position > first_row ? inner_batches_ : batches_).push_back(loop);
  }
  Names order = view_.single_results;
  for (const NamedLoop& loop : batches_ + inner_batches_) order.push_back(loop.name);
  const bool columns_first = !tiling_.rows.empty() && tiling_.columns[0].position < first_row;
  for (const Run* run :
       {columns_first ? &tiling_.columns : &tiling_.rows, columns_first ? &tiling_.rows : &tiling_.columns})
    std::ranges::copy(run->names(), std::back_inserter(order));
  for (const NamedLoop& loop : phases_) order.push_back(loop.name);
  draft_.order(name_, order);
  if (!tiling_.columns.empty())
    columns_ = {draft_.fuse(name_, tiling_.columns.names(), "columns"), tiling_.columns.extent()};
}

// As an image does whose channels come first: it is contiguous along the rows, and the steps are channels.
bool TileNest::takes_a_line_each_step(const Expr& load, const ViewLoop& step) {
  const double row_step = view_.space.step(load, tiling_.rows.back().position);
  return row_step > 0 && row_step <= widest_shuffled_step &&
         (view_.space.loops_used(load) & tiling_.columns.loops()).none() &&
         view_.space.step(load, step.position) * size_in_bytes(load.dtype()) > cache_line;
}

// An input can be copied, and a map that only this load reads can be stored in any order.
bool TileNest::may_transpose(const Expr& load) {
  const Stage& source = *load->tensor.stage();
  if (size_in_bytes(load.dtype()) != sizeof(int32_t) || contains(hoisted_, load.node(), &Expr::node) ||
      loads_from(view_.stage.stage, source.name).size() != 1) {
    return false;
  }
  if (source.kind != StageKind::compute) return source.kind == StageKind::input;
  const ScheduledStage& stage = draft_.stage(source.name);
  return !stage.stage.reducer && !stage.is_output && draft_.readers(source.name) == Names{name_};
}

// Stores such operands with the innermost steps last.
void TileNest::transpose_row_operands() {
  if (tiling_.rows.empty() || !tiling_.lanes.empty() || tiling_.intrinsic != nullptr ||
      steps_.loops.empty() || steps_.unrolled > 0) {
    return;
  }
  const auto step = std::ranges::find(view_.steps, steps_.loops.back().name, &NamedLoop::name);
  if (step == view_.steps.end() || step->extent < view_.lanes) return;
  const auto moves = [&](const Expr& index) { return view_.space.loops_used(index).test(step->position); };
  for (const Expr& load : view_.loads) {
    if (std::ranges::count_if(load->args, moves) != 1 || !takes_a_line_each_step(load, *step) ||
        !may_transpose(load))
      continue;
    const Tensor& tensor = load->tensor;
    double reads = static_cast<double>(view_.results.extent()) * static_cast<double>(view_.steps.extent());
    for (const Dim& extent : tensor.shape())
      reads /= static_cast<double>(std::max<int64_t>(likely_extent(extent), 1));
    if (!draft_.choose(name_, "transpose_" + tensor.name(), reads >= least_transposed_reads)) continue;
    const std::string copy =
        tensor.stage()->kind == StageKind::input ? draft_.copy_input(name_, tensor) : tensor.stage()->name;
    Names order;
    for (const Axis& axis : draft_.stage(copy).stage.axes) order.push_back(axis.name());
    const auto moved = order.begin() + (std::ranges::find_if(load->args, moves) - load->args.begin());
    std::rotate(moved, moved + 1, order.end());
    draft_.add(Schedule().storage_order(copy, order));
    has_transposed_rows_ = true;
  }
}

// The bytes that the operands which `along` moves have for one of its iterations.
int64_t TileNest::bytes_for_one(const Run& along, const ViewLoop& loop) {
  double bytes = 1;
  for (const Expr& load : view_.loads) {
    const LoopSet loops = view_.space.loops_used(load);
    if ((loops & along.loops()).none()) continue;
    double elements = 1;
    for (const ViewLoop& step : view_.steps)
      elements *= loops[step.position] ? static_cast<double>(step.extent) : 1;
    // Windows overlap, and a row of an image has all its pixels.
    if (&along == &tiling_.rows) {
      if (loop.position != along.back().position) elements *= static_cast<double>(along.back().extent);
      const double step = std::abs(view_.space.step(load, loop.position));
      const auto is_closer = [&](const ViewLoop& each) {
        return loops[each.position] && std::abs(view_.space.step(load, each.position)) < step;
      };
      // Planes that lie further apart than the rows do not overlap.
      double planes = 1;
      for (const ViewLoop& each : view_.steps) {
        if (loops[each.position] &&
            std::abs(view_.space.step(load, each.position)) >= step * static_cast<double>(loop.extent))
          planes *= static_cast<double>(each.extent);
      }
      if (std::ranges::any_of(view_.steps, is_closer)) elements = std::min(elements, step * planes);
    }
    bytes += elements * size_in_bytes(load.dtype());
  }
  return static_cast<int64_t>(std::min<double>(bytes - 1, max_elements)) + 1;
}

// Cuts the first loop of the steps into about `count` blocks. Gives the loop over those, if there are
// several.
Loops TileNest::block_steps(int64_t count) {
  if (!steps_.may_be_blocked || steps_.loops[0].extent < 2 * least_block_steps) return {};
  NamedLoop& first = steps_.loops[0];
  const auto size_for = [&](int64_t blocks) {
    return static_cast<int>(
        blocks <= 1 ? 0
                    : even_block(first.extent, std::max(parts(first.extent, blocks), least_block_steps), 4));
  };
  const int size =
      draft_.choose(name_, "block_steps", {0, size_for(count / 2), size_for(count * 2), size_for(count * 4)},
                    size_for(count));
  if (size == 0) return {};
  draft_.add(Schedule().split(name_, first.name, size));
  const NamedLoop blocks = {first.name + ".outer", parts(first.extent, size)};
  first = {first.name + ".inner", size};
  return {blocks};
}

// Leaves in `rows_` and `columns_` the loops over tiles.
void TileNest::make_tile() {
  const RegisterTile& tile = tiling_.tile;
  if (tiling_.columns.empty()) return;
  Names loops = {columns_.name};
  std::vector<int> factors = {tile.columns()};
  if (!rows_.name.empty() && tile.rows > 1) {
    loops.insert(loops.begin(), rows_.name);
    factors.insert(factors.begin(), tile.rows);
    tile_.push_back(rows_.name + ".inner");
    rows_ = {rows_.name + ".outer", parts(rows_.extent, tile.rows)};
  }
  draft_.add(Schedule().register_tile(name_, loops, factors, tile.lanes));
  if (tile.vectors > 1 && tile.lanes > 1) {
    tile_.insert(tile_.end(), {columns_.name + ".inner.outer", columns_.name + ".inner.inner"});
  } else {
    tile_.push_back(columns_.name + ".inner");
  }
  columns_ = {columns_.name + ".outer", parts(columns_.extent, tile.columns())};
}

// The phases of a transposed convolution lie side by side in its result. Under a reduction loop of one
// iteration their totals wait in one buffer, from which they can be stored in runs.
void TileNest::gather_phases() {
  const auto is_contiguous = [&](const ViewLoop& loop) {
    return view_.space.step(view_.result, loop.position) == 1;
  };
  const auto is_first_constant = [&] {
    const auto first = std::ranges::find(view_.steps, steps_.loops[0].name, &NamedLoop::name);
    return first == view_.steps.end() ? view_.steps.is_constant() : first->is_constant;
  };
  if (phases_.size() != 1 || phases_[0].extent < transposed_together ||
      phases_[0].extent > most_interleaved || !tiling_.lanes.empty() ||
      steps_.loops.size() == steps_.unrolled || !is_first_constant() ||
      view_.stage.stage.reducer->order() != Order::any ||
      !is_contiguous(*std::ranges::find(view_.results, phases_[0].name, &NamedLoop::name)) ||
      !draft_.choose(name_, "gather_phases", true)) {
    return;
  }
  NamedLoop& first = steps_.loops[0];
  const NamedLoop once = {first.name + ".outer"};
  draft_.add(
      Schedule().split(name_, first.name, static_cast<int>(first.extent)).accumulate(name_, once.name));
  first.name += ".inner";
  gathered_ = Loops{once} + std::exchange(phases_, {});
}

void TileNest::order_all(const Loops& outer) {
  Names order;
  for (const NamedLoop& loop : outer + gathered_) order.push_back(loop.name);
  // Where no steps are blocked, they are in order already.
  for (const Loop& loop : draft_.stage(name_).loops) {
    if (loop.is_reduction && !contains(order, loop.name) && !contains(steps_.inside, loop.name))
      order.push_back(loop.name);
  }
  order.insert(order.end(), tile_.begin(), tile_.end());
  order.insert(order.end(), steps_.inside.begin(), steps_.inside.end());
  draft_.order(name_, order);
}

// Gives the names under which the copies are read: first of the hoisted ones.
Names TileNest::pack_operands() {
  Names copies;
  for (const Expr& load : hoisted_) {
    draft_.hoist(name_, load);
    copies.push_back(load->tensor.name());
  }
  for (const PackedOperand& each : tiling_.packed) {
    if (contains(loads_in(terms_of(draft_.stage(name_))), each.load->tensor.name(),
                 [](const Expr& load) { return load->tensor.name(); }))
      copies.push_back(draft_.pack(name_, each.load));
  }
  return copies;
}

void TileNest::partition_edges(const std::string& innermost) {
  std::vector<Expr> choices = terms_of(view_.stage);
  for (const PackedOperand& each : tiling_.packed) {
    for (Expr& choice : choices)
      choice = ir::rewrite(choice, [&](const Expr& node) {
        return ir::same(node, each.operand) ? constant(node.dtype(), 0) : node;
      });
  }
  // A serial loop of steps separates its own tests.
  if (steps_.unrolled == steps_.loops.size())
    choices.insert(choices.end(), view_.stage.stage.values.begin(), view_.stage.stage.values.end());
  if ((view_.edge_loops(choices) & view_.results.loops()).any() && draft_.choose(name_, "partition", true))
    draft_.add(Schedule().partition(name_, innermost));
}

std::optional<BlockSite> plan_reduction(Draft& draft, const std::string& stage, const Scope& scope) {
  return TileNest(draft, stage, scope).plan();
}

}  // namespace weft::planner
