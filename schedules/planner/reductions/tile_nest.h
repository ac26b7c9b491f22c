#pragma once
// A reduction's nest around its register tile: what both ways of blocking it for the caches share.

#include "planner/reductions/step_loops.h"
#include "planner/steps.h"

namespace weft::planner {

using Loops = std::vector<NamedLoop>;

Loops operator+(Loops a, const Loops& b);
int64_t count_of(const Loops& loops);

class TileNest {
 public:
  TileNest(Draft& draft, const std::string& name, const Scope& scope);

  std::optional<BlockSite> plan();

 private:
  /// The steps are cut into blocks where the cache would otherwise hold fewer rows or columns than this.
  static constexpr int64_t least_resident = 48;
  static constexpr int64_t least_block_steps = 16;

  // tile_nest.cpp

  bool is_whole(const Expr& load);
  bool is_packed_whole(const PackedOperand& packed);
  void sort_results();
  bool takes_a_line_each_step(const Expr& load, const ViewLoop& step);
  bool may_transpose(const Expr& load);
  void transpose_row_operands();
  int64_t bytes_for_one(const Run& along, const ViewLoop& loop);
  Loops block_steps(int64_t count);
  void make_tile();
  void gather_phases();
  void order_all(const Loops& outer);
  static Loops if_there(const NamedLoop& loop) { return loop.name.empty() ? Loops() : Loops{loop}; }
  Names pack_operands();
  void partition_edges(const std::string& innermost);

  // cached_rows.cpp

  /// The panels are packed ahead and pass over a block of rows, which stays in the L2 cache.
  std::optional<BlockSite> keep_rows_in_cache();
  bool has_overlapping_blocks(const Loops& blocks);
  void share_copy(const std::string& copy);

  // cached_columns.cpp

  /// A block of columns, packed as it is reached, stays in the L2 cache while the rows pass over it.
  void keep_columns_in_cache();
  Loops cut_into_blocks(int64_t most_panels, bool keeps_totals);
  Loops block_tiles(NamedLoop& tiles, int64_t size, bool is_constant);
  int64_t bytes_between_steps();
  int64_t lines_of_row_operand();

  Draft& draft_;
  const Scope& scope_;
  std::string name_;
  StageView view_;
  std::vector<Expr> hoisted_;
  Tiling tiling_;
  bool is_parallel_ = false;
  bool has_transposed_rows_ = false;
  StepLoops steps_;
  Loops batches_, inner_batches_;
  Loops phases_;              ///< Interleaved with a loop of the tile, and so best kept next to it.
  NamedLoop rows_, columns_;  ///< With no name if there are none.
  Names tile_;
  Loops gathered_;  ///< The loops just around the tile, whose results are stored together.
};

}  // namespace weft::planner
