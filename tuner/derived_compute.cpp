// A compute stage runs over blocks that suit the caches, and each block over tiles that suit the registers.

#include <algorithm>

#include "derived.h"

namespace weft::tuner {
namespace {

using Names = std::vector<std::string>;

int extent_of(const Axis& axis) { return static_cast<int>(axis.extent().as_integer().value_or(256)); }

int parts(int extent, int size) { return (extent - 1) / size + 1; }

class LoopChooser {
 public:
  LoopChooser(const Stage& stage, const std::optional<BlockLoops>& host, Guests guests, const Target& target,
              Knobs& knobs)
      : stage_(stage), name_(stage.name), host_(host), guests_(guests), target_(target), knobs_(knobs) {
    DType widest = u8;
    const auto note = [&](const Expr& node) {
      if (node->op == Op::load) loads_.push_back(node);
      if (!node->is_index && size_in_bytes(node.dtype()) > size_in_bytes(widest)) widest = node.dtype();
    };
    for (const Expr& value : stage.values) ir::visit(value, note);
    element_bytes_ = size_in_bytes(widest);
    lanes_ = target.lanes(widest);
    std::ranges::copy_if(stage.axes, std::back_inserter(long_axes_),
                         [](const Axis& axis) { return extent_of(axis) > 1; });
  }

  StageChoice choose(const std::set<std::string>& packable) {
    if (vectorizes_reduction()) {
      along_reduction();
    } else if (!long_axes_.empty()) {
      across_results(packable);
    }
    return {schedule_, blocks_};
  }

 private:
  // The loops of one axis, outermost first.
  struct Levels {
    std::string block, tile, inside;
  };

  int knob(const char* what, std::vector<int> candidates, int usual) {
    return knobs_.choose(name_ + "." + what, std::move(candidates), usual);
  }

  // Those of `candidates` that are not past `most`, and the nearest to `usual` by default.
  int knob_up_to(const char* what, std::vector<int> candidates, int usual, int most) {
    std::erase_if(candidates, [&](int value) { return value > std::max(most, 1); });
    return knob(what, candidates, std::min(usual, candidates.back()));
  }

  [[nodiscard]] bool is_contiguous_in(const Axis& axis) const {
    return std::ranges::any_of(loads_, [&](const Expr& load) {
      return ir::uses(load, stage_.reduction_axes.back()) && ir::uses(load->args.back(), axis);
    });
  }

  // Whether a tile of results along `axis` reads some operand only once.
  [[nodiscard]] bool has_reuse_along(const Axis& axis) const {
    return std::ranges::any_of(loads_, [&](const Expr& load) {
      return ir::uses(load, stage_.reduction_axes.back()) && !ir::uses(load, axis);
    });
  }

  bool vectorizes_reduction() {
    if (!stage_.reducer || stage_.reducer->order() == Order::fixed || stage_.reduction_axes.empty())
      return false;
    if (extent_of(stage_.reduction_axes.back()) < 2 * lanes_) return false;
    if (long_axes_.empty()) return true;
    const bool suits_tiles =
        is_contiguous_in(long_axes_.back()) || (long_axes_.size() > 1 && has_reuse_along(long_axes_.back()));
    return knob("along_reduction", {0, 1}, suits_tiles ? 0 : 1) == 1;
  }

  void along_reduction() {
    const Axis& steps = stage_.reduction_axes.back();
    const int vectors = knob_up_to("partial_sums", {1, 2, 4, 8}, 4, extent_of(steps) / lanes_ / 2);
    const std::string lane = steps.name() + ".inner";
    const std::string partial = name_ + ".partial";
    const std::string folded = name_ + ".folded";
    schedule_ = schedule_.split(name_, steps.name(), vectors * lanes_)
                    .rfactor(name_, lane, partial)
                    .vectorize(partial, lane)
                    .split(name_, lane, lanes_)
                    .rfactor(name_, lane + ".inner", folded)
                    .vectorize(folded, lane + ".inner")
                    .unroll(folded, lane + ".outer")
                    .unroll(name_, lane + ".inner")
                    .store_in_registers(partial)
                    .store_in_registers(folded);
    if (stage_.axes.empty()) return;
    const std::string& innermost = stage_.axes.back().name();
    schedule_ = schedule_.compute_at(partial, name_, innermost).compute_at(folded, name_, innermost);
    blocks_ = {name_, innermost, innermost};
    if (!long_axes_.empty() && wants_threads()) schedule_ = schedule_.parallel(name_, long_axes_[0].name());
  }

  bool wants_threads() { return !host_ && target_.threads > 1 && knob("parallel", {0, 1}, 1) == 1; }

  // Returns the size of a block too.
  std::pair<Levels, int> cut(const Axis& axis, const char* what, int tile, int usual_block) {
    std::string loop = axis.name();
    Levels levels;
    int block = extent_of(axis);
    if (!host_) {
      const int tiles = parts(extent_of(axis), tile);
      std::vector<int> counts = {1, 2, 4, 8, 16, 32, 64, 128};
      std::erase_if(counts, [&](int count) { return count >= tiles; });
      const int usual = std::ranges::lower_bound(counts, usual_block / tile) == counts.end()
                            ? 0
                            : *std::ranges::lower_bound(counts, usual_block / tile);
      // 0 stands for the whole axis, so that it means the same for every tile and every shape.
      counts.push_back(0);
      const int count = knob(what, counts, usual);
      block = count == 0 ? extent_of(axis) : count * tile;
      schedule_ = schedule_.split(name_, loop, block);
      levels.block = loop + ".outer";
      loop += ".inner";
    }
    schedule_ = schedule_.split(name_, loop, tile);
    levels.tile = loop + ".outer";
    levels.inside = loop + ".inner";
    return {levels, block};
  }

  void across_results(const std::set<std::string>& packable) {
    const bool reduces = stage_.reducer.has_value();
    const Axis& column_axis = long_axes_.back();
    const std::optional<Axis> row_axis =
        long_axes_.size() > 1 ? std::optional(long_axes_[long_axes_.size() - 2]) : std::nullopt;
    const int registers = target_.vector_registers();
    const int width = static_cast<int>(stage_.values.size());
    const int most_vectors = parts(extent_of(column_axis), lanes_);
    const int vectors =
        reduces ? knob_up_to("vectors", {1, 2, 3, 4, 6, 8}, width > 1 ? 1 : registers / 8, most_vectors)
                : knob_up_to("vectors", {1, 2, 4}, 2, most_vectors);
    const int rows =
        !row_axis ? 1
        : reduces ? knob_up_to("rows", {1, 2, 3, 4, 5, 6, 8, 12}, width > 1 ? 2 : 6, extent_of(*row_axis))
                  : knob_up_to("rows", {1, 2, 4}, 1, extent_of(*row_axis));
    Knobs::require(!reduces || rows * vectors * width + std::min(rows, vectors) < registers,
                   "the tile needs too many registers");

    // A product goes down one narrow panel at a time, so that its packed operand stays in the cache.
    const bool by_panels = reduces || guests_ == Guests::products;
    const bool by_rows = !by_panels && guests_ == Guests::row_totals;
    const int usual_columns = by_panels ? (reduces ? 1 : registers / 8 * lanes_) : by_rows ? INT32_MAX : 512;
    const int usual_rows = by_panels ? (reduces ? INT32_MAX : 128) : by_rows ? 2 : 32;
    const auto [columns, block_columns] = cut(column_axis, "block_columns", vectors * lanes_, usual_columns);
    Names order;
    for (const Axis& axis : stage_.axes) {
      if (!ir::same(axis, column_axis) && !(row_axis && ir::same(axis, *row_axis)))
        order.push_back(axis.name());
    }
    Names block_loops = {columns.block};
    Names tile_loops = {columns.tile};
    Names inside = {columns.inside};
    if (row_axis) {
      const auto [levels, block_rows] = cut(*row_axis, "block_rows", rows, usual_rows);
      const bool columns_first = !host_ && knob("columns_first", {0, 1}, by_panels ? 1 : 0) == 1;
      block_loops.insert(columns_first ? block_loops.end() : block_loops.begin(), levels.block);
      const bool tiles_down = reduces && knob("tiles_down", {0, 1}, 0) == 1;
      tile_loops.insert(tiles_down ? tile_loops.end() : tile_loops.begin(), levels.tile);
      inside.insert(inside.begin(), levels.inside);
    }
    const Names outermost = order;
    for (const Names& level : {host_ ? Names() : block_loops, tile_loops, inside})
      order.insert(order.end(), level.begin(), level.end());
    schedule_ = schedule_.reorder(name_, order).then(spread(name_, inside));
    if (!host_) share_blocks(outermost, block_loops);
    if (!reduces) return;

    const std::string sums = name_ + ".tile";
    Names tile = {column_axis.name()};
    if (row_axis) tile.insert(tile.begin(), row_axis->name());
    Names steps;
    for (const Axis& axis : stage_.reduction_axes) steps.push_back(axis.name());
    steps.insert(steps.end(), tile.begin(), tile.end());
    schedule_ = schedule_.cache_write(name_, sums)
                    .store_in_registers(sums)
                    .compute_at(sums, name_, tile_loops.back())
                    .reorder(sums, steps)
                    .then(spread(sums, tile));
    if (stage_.reduction_axes.empty()) return;
    const Axis& last_step = stage_.reduction_axes.back();
    schedule_ =
        schedule_.unroll(sums, last_step.name(), knob_up_to("unroll", {1, 2, 4, 8}, 2, extent_of(last_step)));
    if (row_axis) pack_operands(sums, column_axis, *row_axis, block_columns, packable);
  }

  // The last loop runs over vectors, and the one before it over rows.
  [[nodiscard]] Schedule spread(const std::string& stage, const Names& loops) const {
    const Schedule vectors =
        Schedule().vectorize(stage, loops.back(), lanes_).unroll(stage, loops.back() + ".outer");
    return loops.size() > 1 ? vectors.unroll(stage, loops[0]) : vectors;
  }

  void share_blocks(Names outermost, const Names& block_loops) {
    blocks_ = {name_, block_loops.front(), block_loops.back()};
    if (!wants_threads()) return;
    const std::string tasks = block_loops.front() + ".tasks";
    outermost.push_back(block_loops.front());
    schedule_ = schedule_.fuse(name_, outermost, tasks).parallel(name_, tasks);
    blocks_ = {name_, tasks, block_loops.size() > 1 ? block_loops.back() : tasks};
  }

  // An operand that all rows share is copied, block by block, with its columns side by side.
  void pack_operands(const std::string& sums, const Axis& column_axis, const Axis& row_axis,
                     int block_columns, std::set<std::string> packable) {
    const BlockLoops& site = host_ ? *host_ : *blocks_;
    int64_t block_bytes = int64_t{block_columns} * element_bytes_;
    for (const Axis& axis : stage_.reduction_axes) block_bytes *= extent_of(axis);
    for (const Expr& load : loads_) {
      const auto along =
          std::ranges::find_if(load->args, [&](const Expr& index) { return ir::uses(index, column_axis); });
      const std::string& operand = load->tensor.name();
      if (along == load->args.end() || ir::uses(load, row_axis) || packable.erase(operand) == 0) continue;
      const int where =
          knobs_.choose(name_ + ".pack." + operand, {0, 1, 2}, block_bytes <= target_.caches.l2 ? 2 : 0);
      if (where == 0) continue;
      Knobs::require(where == 1 || block_bytes <= 2 * target_.caches.l2, "a packed block outgrows the cache");

      const std::string copy = name_ + "." + operand + ".packed";
      const std::string columns = "i" + std::to_string(along - load->args.begin());
      Names axes;
      for (size_t i = 0; i < load->args.size(); ++i) axes.push_back("i" + std::to_string(i));
      std::erase(axes, columns);
      axes.push_back(columns);
      schedule_ = schedule_.cache_read(sums, operand, copy)
                      .storage_order(copy, axes)
                      .align_storage(copy, columns, lanes_)
                      .reorder(copy, axes)
                      .vectorize(copy, columns, lanes_);
      if (where == 2) schedule_ = schedule_.compute_at(copy, site.stage, site.outer);
    }
  }

  const Stage& stage_;
  const std::string& name_;
  const std::optional<BlockLoops>& host_;
  Guests guests_;
  const Target& target_;
  Knobs& knobs_;
  std::vector<Expr> loads_;
  std::vector<Axis> long_axes_;
  int lanes_ = 1;
  int element_bytes_ = 1;
  Schedule schedule_;
  std::optional<BlockLoops> blocks_;
};

}  // namespace

StageChoice choose_compute_loops(const Stage& stage, const std::optional<BlockLoops>& host, Guests guests,
                                 const std::set<std::string>& packable, const Target& target, Knobs& knobs) {
  return LoopChooser(stage, host, guests, target, knobs).choose(packable);
}

}  // namespace weft::tuner
