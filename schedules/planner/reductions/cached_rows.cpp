// Blocks a reduction whose panels are packed ahead, with its prefetching and threads.

#include <algorithm>

#include "planner/reductions/tile_nest.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/blocking.h"

namespace weft::planner {

void TileNest::share_copy(const std::string& copy) {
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

// Whether each block is a plane that reads some of the same planes of a stage as the one before.
bool TileNest::has_overlapping_blocks(const Loops& blocks) {
  if (blocks.empty() || !scope_.site.is_root()) return false;
  const auto plane = std::ranges::find(view_.results, blocks.back().name, &NamedLoop::name);
  if (plane == view_.results.end()) return false;
  const auto is_window = [&](const Expr& index) {
    const LoopSet loops = view_.space.loops_used(index);
    return loops[plane->position] && (loops & view_.steps.loops()).any();
  };
  return std::ranges::any_of(view_.loads, [&](const Expr& load) {
    return load->tensor.stage()->kind == StageKind::compute && std::ranges::any_of(load->args, is_window);
  });
}

std::optional<BlockSite> TileNest::keep_rows_in_cache() {
  const Run& rows = tiling_.rows;
  const RegisterTile& tile = tiling_.tile;
  // Rows that are not evenly spaced are blocked by whole lines of the image.
  const bool by_lines = rows.size() == 2 && !view_.runs_on(rows[0], rows[1], view_.loads);
  const int64_t row_count = by_lines ? rows[0].extent : rows.extent();
  const int64_t row_bytes = rows.empty() ? 1 : bytes_for_one(rows, by_lines ? rows[0] : rows.back());
  const Loops step_blocks =
      by_lines
          ? Loops()
          : block_steps(parts(std::min(row_count, least_resident) * row_bytes, draft_.target.caches.l2 / 2));
  const int64_t panels = count_of(inner_batches_) * parts(columns_.extent, tile.columns());
  const Blocking blocking =
      choose_blocking({.images = count_of(batches_),
                       .rows = row_count,
                       .row_multiple = by_lines ? 1 : tile.rows,
                       .row_bytes = parts(row_bytes, count_of(step_blocks)),
                       .panels = panels,
                       .weight_bytes = count_of(inner_batches_) * columns_.extent *
                                       bytes_for_one(tiling_.columns, tiling_.columns.back()),
                       .multiply_adds = is_parallel_ ? least_parallel_work : 0,
                       .is_open = rows.is_open(),
                       .least_streaming_rows = by_lines ? 1 : 3 * tile.rows},
                      draft_.target, draft_.knobs, draft_.knob_prefix(name_));

  Loops blocks = batches_;
  // The planes stay innermost if each reads some of what the one before has read.
  const auto add_blocks = [&](const NamedLoop& loop) {
    blocks.insert(blocks.end() - (has_overlapping_blocks(blocks) ? 1 : 0), loop);
  };
  const bool is_blocked = blocking.rows < row_count || (!rows.is_constant() && scope_.site.is_root());
  // A short last block then needs no tiles of its own.
  const bool blocks_tiles = is_blocked && !by_lines && rows.is_constant() && row_count % blocking.rows != 0;
  if (!rows.empty()) {
    rows_ = {by_lines ? rows[0].name : draft_.fuse(name_, rows.names(), "rows"), row_count};
    if (is_blocked && !blocks_tiles) {
      draft_.add(Schedule().split(name_, rows_.name, blocking.rows));
      add_blocks({rows_.name + ".outer", parts(row_count, blocking.rows)});
      rows_ = {rows_.name + ".inner", blocking.rows};
    }
    if (by_lines)
      rows_ = {draft_.fuse(name_, {rows_.name, rows[1].name}, "pixels"), rows_.extent * rows[1].extent};
  }
  make_tile();
  if (blocks_tiles) std::ranges::for_each(block_tiles(rows_, blocking.rows / tile.rows, true), add_blocks);
  if (step_blocks.empty()) gather_phases();
  const Loops tiles = if_there(rows_) + phases_;
  order_all(blocks + step_blocks + inner_batches_ + Loops{columns_} + tiles);
  const Names copies = pack_operands();
  for (size_t i = hoisted_.size(); i < copies.size(); ++i) share_copy(copies[i]);

  BlockSite site = {blocks.empty() ? "" : blocks.back().name, {}, blocking.parallel_panels};
  std::string panel = columns_.name;
  if (has_overlapping_blocks(blocks) && draft_.choose(name_, "slide", true)) {
    const NamedLoop planes = blocks.back();
    const int64_t strips =
        blocking.parallel_blocks && count_of(blocks) < 2 * planes.extent * draft_.target.threads
            ? 2 * draft_.target.threads
            : 1;
    const int64_t size = even_block(planes.extent, parts(planes.extent, strips));
    if (std::ranges::find(view_.results, planes.name, &NamedLoop::name)->is_constant) {
      draft_.add(Schedule().split(name_, planes.name, static_cast<int>(size)));
      if (planes.extent % size != 0) draft_.add(Schedule().guard_tail(name_, planes.name));
    } else {
      draft_.add(Schedule().split_into(name_, planes.name, static_cast<int>(parts(planes.extent, size))));
    }
    blocks.back() = {planes.name + ".outer", parts(planes.extent, size)};
    // The layers around give each thread a range of planes, so this one should too.
    if (blocking.parallel_blocks && blocks.size() > batches_.size()) {
      std::rotate(blocks.begin() + std::ssize(batches_) - 1, blocks.end() - 1, blocks.end());
      order_all(blocks);
    }
    site.loop = planes.name + ".inner";
    site.strip = blocking.parallel_blocks ? draft_.share(name_, blocks) : blocks.back().name;
  } else if (blocking.parallel_blocks && !blocks.empty()) {
    site.loop = draft_.share(name_, blocks);
  }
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
      return each->tensor.name() != load->tensor.name() || (view_.space.loops_used(each) & wanted) == wanted;
    };
    if (std::ranges::all_of(loads_in(view_.stage.stage.values), moves_it))
      site.operands.push_back(load->tensor.stage()->name);
  }
  return site.loop.empty() || !scope_.site.is_root() ? std::nullopt : std::optional(site);
}

}  // namespace weft::planner
