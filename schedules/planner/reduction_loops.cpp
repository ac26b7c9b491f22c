// Builds a reduction's nest around its register tile: blocks for the caches, packing, prefetching and
// threads.

#include <algorithm>
#include <cmath>

#include "planner/step_loops.h"
#include "planner/steps.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/blocking.h"
#include "weft/schedules/structure.h"

namespace weft::planner {
namespace {

// A product with fewer rows counts as this many when its work is weighed for threads.
constexpr int64_t least_counted_rows = 8;
// The steps are cut into blocks where the cache would otherwise hold fewer rows or columns than this.
constexpr int64_t least_resident = 48;
constexpr int64_t least_block_steps = 16;
// Cache lines that lie far apart fall into few sets, so only this many last from one tile to the next.
constexpr int64_t most_scattered_lines = 256;

using Loops = std::vector<NamedLoop>;

Loops operator+(Loops a, const Loops& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

int64_t count_of(const Loops& loops) {
  int64_t count = 1;
  for (const NamedLoop& loop : loops) count = std::min(count * loop.extent, max_elements);
  return count;
}

class ReductionPlanner {
 public:
  ReductionPlanner(Draft& draft, const std::string& name, const Scope& scope)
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

  std::optional<BlockSite> plan() {
    sort_results();
    std::vector<Expr> packed_loads = hoisted_;
    for (const PackedOperand& each : tiling_.packed)
      std::ranges::copy(loads_in({each.operand}), std::back_inserter(packed_loads));
    steps_ = arrange_steps(draft_, view_, tiling_, packed_loads);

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

 private:
  // Whether the loops that move `load` are all planned here, and so can give a copy its layout.
  bool is_whole(const Expr& load) {
    const LoopSet loops = view_.space.loops_used(load);
    for (size_t i = 0; i < view_.stage.loops.size(); ++i) {
      if (loops[i] && (i < scope_.outer_loops || scope_.parts.contains(view_.stage.loops[i].name)))
        return false;
    }
    return loops.any();
  }

  // A copy is made once for the whole stage if outer loops would otherwise make it again.
  bool is_packed_whole(const PackedOperand& packed) {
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
  void sort_results() {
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

  // The bytes that the operands which `along` moves have for one of its iterations.
  int64_t bytes_for_one(const Run& along, const ViewLoop& loop) {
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
        if (std::ranges::any_of(view_.steps, is_closer)) elements = std::min(elements, step);
      }
      bytes += elements * size_in_bytes(load.dtype());
    }
    return static_cast<int64_t>(std::min<double>(bytes - 1, max_elements)) + 1;
  }

  // Cuts the first loop of the steps into about `count` blocks. Gives the loop over those, if there are
  // several.
  Loops block_steps(int64_t count) {
    if (!steps_.may_be_blocked || steps_.loops[0].extent < 2 * least_block_steps) return {};
    NamedLoop& first = steps_.loops[0];
    const auto size_for = [&](int64_t blocks) {
      return static_cast<int>(
          blocks <= 1
              ? 0
              : even_block(first.extent, std::max(parts(first.extent, blocks), least_block_steps), 4));
    };
    const int size =
        draft_.choose(name_, "block_steps",
                      {0, size_for(count / 2), size_for(count * 2), size_for(count * 4)}, size_for(count));
    if (size == 0) return {};
    draft_.add(Schedule().split(name_, first.name, size));
    const NamedLoop blocks = {first.name + ".outer", parts(first.extent, size)};
    first = {first.name + ".inner", size};
    return {blocks};
  }

  // Leaves in `rows_` and `columns_` the loops over tiles.
  void make_tile() {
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

  void order_all(const Loops& outer) {
    Names order;
    for (const NamedLoop& loop : outer) order.push_back(loop.name);
    // Where no steps are blocked, they are in order already.
    for (const Loop& loop : draft_.stage(name_).loops) {
      if (loop.is_reduction && !contains(order, loop.name) && !contains(steps_.inside, loop.name))
        order.push_back(loop.name);
    }
    order.insert(order.end(), tile_.begin(), tile_.end());
    order.insert(order.end(), steps_.inside.begin(), steps_.inside.end());
    draft_.order(name_, order);
  }

  static Loops if_there(const NamedLoop& loop) { return loop.name.empty() ? Loops() : Loops{loop}; }

  // Gives the names under which the copies are read: first of the hoisted ones.
  Names pack_operands() {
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

  void share_copy(const std::string& copy) {
    const ScheduledStage& stage = draft_.stage(copy);
    const LoopSpace space(stage);
    Loops outer;
    for (size_t i = 0;
         i < stage.loops.size() && stage.loops[i].kind == LoopKind::serial && !stage.loops[i].is_partitioned;
         ++i)
      outer.push_back({stage.loops[i].name, likely_extent(space.loops()[i].extent())});
    if (!outer.empty() && draft_.pays_for_threads(4.0 * static_cast<double>(likely_count(stage.stage.axes))))
      draft_.share(copy, outer);
  }

  void partition_edges(const std::string& innermost) {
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

  // The panels are packed ahead and pass over a block of rows, which stays in the L2 cache.
  std::optional<BlockSite> keep_rows_in_cache() {
    const Run& rows = tiling_.rows;
    const RegisterTile& tile = tiling_.tile;
    // Rows that are not evenly spaced are blocked by whole lines of the image.
    const bool by_lines = rows.size() == 2 && !view_.runs_on(rows[0], rows[1], view_.loads);
    const int64_t row_count = by_lines ? rows[0].extent : rows.extent();
    const int64_t row_bytes = rows.empty() ? 1 : bytes_for_one(rows, by_lines ? rows[0] : rows.back());
    const Loops step_blocks = by_lines ? Loops()
                                       : block_steps(parts(std::min(row_count, least_resident) * row_bytes,
                                                           draft_.target.caches.l2 / 2));
    const int64_t panels = count_of(inner_batches_) * parts(columns_.extent, tile.columns());
    const Blocking blocking =
        choose_blocking({.images = count_of(batches_),
                         .rows = row_count,
                         .row_multiple = by_lines ? 1 : tile.rows,
                         .row_bytes = parts(row_bytes, count_of(step_blocks)),
                         .panels = panels,
                         .weight_bytes = count_of(inner_batches_) * columns_.extent *
                                         bytes_for_one(tiling_.columns, tiling_.columns.back()),
                         .multiply_adds = is_parallel_ ? least_parallel_work : 0},
                        draft_.target, draft_.knobs, draft_.knob_prefix(name_));

    Loops blocks = batches_;
    if (!rows.empty()) {
      rows_ = {by_lines ? rows[0].name : draft_.fuse(name_, rows.names(), "rows"), row_count};
      if (blocking.rows < row_count || (!rows.is_constant() && scope_.site.is_root())) {
        draft_.add(Schedule().split(name_, rows_.name, blocking.rows));
        blocks.push_back({rows_.name + ".outer", parts(row_count, blocking.rows)});
        rows_ = {rows_.name + ".inner", blocking.rows};
      }
      if (by_lines)
        rows_ = {draft_.fuse(name_, {rows_.name, rows[1].name}, "pixels"), rows_.extent * rows[1].extent};
    }
    make_tile();
    const Loops tiles = if_there(rows_) + phases_;
    order_all(blocks + step_blocks + inner_batches_ + Loops{columns_} + tiles);
    const Names copies = pack_operands();
    for (size_t i = hoisted_.size(); i < copies.size(); ++i) share_copy(copies[i]);

    BlockSite site = {blocks.empty() ? "" : blocks.back().name, {}, blocking.parallel_panels};
    std::string panel = columns_.name;
    if (blocking.parallel_blocks && !blocks.empty()) site.loop = draft_.share(name_, blocks);
    if (blocking.parallel_panels) {
      Names joined;
      for (const NamedLoop& loop : inner_batches_ + Loops{columns_}) joined.push_back(loop.name);
      panel = draft_.fuse(name_, joined, "panels");
      draft_.add(Schedule().parallel(name_, panel));
    }
    if (blocking.prefetches && !copies.empty() && panel == columns_.name)
      draft_.add(Schedule().prefetch(name_, panel, copies.back(), 1));
    partition_edges(tiles.empty() ? panel : tiles.back().name);

    for (const Expr& load : loads_in(terms_of(draft_.stage(name_)))) {
      const auto moves_it = [&](const Expr& each) {
        LoopSet wanted = rows.empty() ? LoopSet() : LoopSet().set(rows[0].position);
        for (const ViewLoop& loop : view_.results)
          wanted[loop.position] = wanted[loop.position] || contains(batches_, loop.name, &NamedLoop::name);
        return each->tensor.name() != load->tensor.name() ||
               (view_.space.loops_used(each) & wanted) == wanted;
      };
      if (std::ranges::all_of(loads_in(view_.stage.stage.values), moves_it))
        site.operands.push_back(load->tensor.stage()->name);
    }
    return site.loop.empty() || !scope_.site.is_root() ? std::nullopt : std::optional(site);
  }

  // Makes blocks of `size` of a loop over tiles, with a test for the last in place of a second copy of the
  // tile.
  Loops block_tiles(NamedLoop& tiles, int64_t size, bool is_constant) {
    if (tiles.name.empty() || (size >= tiles.extent && is_constant)) return {};
    draft_.add(Schedule().split(name_, tiles.name, static_cast<int>(size)));
    if (!is_constant || tiles.extent % size != 0) draft_.add(Schedule().guard_tail(name_, tiles.name));
    const NamedLoop blocks = {tiles.name + ".outer", parts(tiles.extent, size)};
    tiles = {tiles.name + ".inner", size};
    return {blocks};
  }

  // The distance in bytes between the steps of an operand that is read in place, a few columns at a time.
  int64_t bytes_between_steps() {
    double widest = 0;
    for (const Expr& load : view_.loads) {
      if (view_.steps.empty() || view_.space.step(load, tiling_.columns.back().position) != 1 ||
          contains(hoisted_, load.node(), &Expr::node))
        continue;
      double closest = INFINITY;
      for (const ViewLoop& step : view_.steps) {
        if (const double distance = std::abs(view_.space.step(load, step.position)); distance > 0)
          closest = std::min(closest, distance);
      }
      if (std::isfinite(closest)) widest = std::max(widest, closest * size_in_bytes(load.dtype()));
    }
    return static_cast<int64_t>(widest);
  }

  // The cache lines that a tile reads a part of, where the rows are contiguous and each step is a line of its
  // own.
  int64_t lines_of_row_operand() {
    if (tiling_.rows.empty() || steps_.loops.size() != 1) return 1;
    const auto is_scattered = [&](const Expr& load) {
      return view_.space.step(load, tiling_.rows.back().position) == 1 &&
             std::ranges::all_of(view_.steps, [&](const ViewLoop& step) {
               return std::abs(view_.space.step(load, step.position)) >= view_.lanes;
             });
    };
    return std::ranges::any_of(view_.loads, is_scattered) ? view_.steps.extent() : 1;
  }

  // A block of columns, packed as it is reached, stays in the L2 cache while the rows pass over it.
  void keep_columns_in_cache() {
    const RegisterTile& tile = tiling_.tile;
    const CacheSizes& caches = draft_.target.caches;
    if (!tiling_.rows.empty())
      rows_ = {draft_.fuse(name_, tiling_.rows.names(), "rows"), tiling_.rows.extent()};
    const int64_t column_bytes =
        tiling_.columns.empty() ? 1 : bytes_for_one(tiling_.columns, tiling_.columns.back());
    const bool is_reused =
        !tiling_.rows.empty() && tiling_.rows.extent() > tile.rows && tiling_.limits.cost.kept_vectors > 0;
    const bool outgrows_cache = columns_.extent * column_bytes > caches.l2 / 2;
    // Read once, it is better read a few whole rows at a time, as the hardware prefetches.
    const bool streams = tiling_.lanes.empty() && tiling_.packed.empty() && !is_reused && outgrows_cache &&
                         columns_.extent > tile.columns() &&
                         bytes_between_steps() > int64_t{4} * tile.columns();
    Loops step_blocks;
    int64_t block_columns = columns_.extent;
    if (streams) {
      step_blocks = block_steps(view_.steps.extent() /
                                std::max(caches.l1 / 2 / bytes_between_steps(), least_block_steps));
      block_columns = caches.l1 / 2 / size_in_bytes(f32) / tile.rows;
    } else if (is_reused || !tiling_.packed.empty()) {
      if (tiling_.lanes.empty()) {
        step_blocks = block_steps(
            std::max(parts(std::min(columns_.extent, 2 * least_resident) * column_bytes, caches.l2 / 2),
                     parts(lines_of_row_operand(), most_scattered_lines)));
      }
      block_columns = caches.l2 / 2 / parts(column_bytes, count_of(step_blocks));
    }
    make_tile();

    const bool is_blocked = !step_blocks.empty() || !tiling_.packed.empty() || (is_reused && outgrows_cache);
    const Loops blocks =
        is_blocked ? cut_into_blocks(block_columns / tile.columns(), !step_blocks.empty()) : batches_;
    const Loops tiles = if_there(rows_) + if_there(columns_) + phases_;
    order_all(blocks + step_blocks + inner_batches_ + tiles);
    const Names copies = pack_operands();

    Loops outside = blocks + step_blocks + inner_batches_;
    Loops tasks = is_blocked ? blocks + (step_blocks.empty() ? inner_batches_ : Loops()) : outside + tiles;
    std::string innermost = tiles.empty() ? "" : tiles.back().name;
    if (is_parallel_ && !tasks.empty()) {
      const std::string last = draft_.share(name_, tasks);
      if (!is_blocked) innermost = last;
      if (is_blocked && tasks.size() == outside.size()) outside.back().name = last;
    }
    const Site site = outside.empty() ? scope_.site : Site{name_, outside.back().name};
    for (size_t i = hoisted_.size(); i < copies.size() && !site.is_root(); ++i)
      draft_.add(Schedule().compute_at(copies[i], site.consumer, site.loop));
    if (!innermost.empty()) partition_edges(innermost);
  }

  // Into blocks of at most `most_panels`, and into enough of them for the threads.
  Loops cut_into_blocks(int64_t most_panels, bool keeps_totals) {
    const int64_t threads = is_parallel_ ? draft_.target.threads : 1;
    const int64_t outer = count_of(batches_);
    const auto is_even = [&](int64_t tasks) { return tasks % threads == 0 || tasks >= 8 * threads; };
    int64_t column_blocks = parts(columns_.extent, std::max<int64_t>(most_panels, 1));
    // Each block of rows packs the columns again, and each block of columns reads the rows again.
    const bool shares_columns =
        columns_.extent * tiling_.tile.columns() * 4 >= rows_.extent * tiling_.tile.rows;
    while (shares_columns && !is_even(outer * column_blocks) && column_blocks < columns_.extent)
      ++column_blocks;
    const auto usual = static_cast<int>(parts(columns_.extent, column_blocks));
    const int panels = draft_.choose(name_, "block_panels",
                                     {std::max(usual / 4, 1), std::max(usual / 2, 1), usual * 2}, usual);
    column_blocks = parts(columns_.extent, panels);

    constexpr int64_t most_kept_tiles = 256;
    int64_t row_blocks = keeps_totals ? parts(rows_.extent, most_kept_tiles) : 1;
    while (!is_even(outer * column_blocks * row_blocks) && row_blocks < rows_.extent) ++row_blocks;
    const Loops columns = block_tiles(columns_, panels, tiling_.columns.is_constant());
    const bool keeps_rows_whole = tiling_.rows.is_constant() || (row_blocks == 1 && !keeps_totals);
    return batches_ + columns + block_tiles(rows_, parts(rows_.extent, row_blocks), keeps_rows_whole);
  }

  Draft& draft_;
  const Scope& scope_;
  std::string name_;
  StageView view_;
  std::vector<Expr> hoisted_;
  Tiling tiling_;
  bool is_parallel_ = false;
  StepLoops steps_;
  Loops batches_, inner_batches_;
  Loops phases_;              ///< Interleaved with a loop of the tile, and so best kept next to it.
  NamedLoop rows_, columns_;  ///< With no name if there are none.
  Names tile_;
};

}  // namespace

std::optional<BlockSite> plan_reduction(Draft& draft, const std::string& stage, const Scope& scope) {
  return ReductionPlanner(draft, stage, scope).plan();
}

}  // namespace weft::planner
