#pragma once
// Chooses the block of a product that stays in a target's vector registers.

#include "weft/schedules/recipe.h"

namespace weft {

/// The instructions of one step of a reduction. By default it is a multiply-add.
struct StepCost {
  struct Counts {
    double per_result = 0, per_row = 0, per_vector = 0;

    [[nodiscard]] double of(int64_t rows, int64_t vectors) const;
  };

  Counts arithmetic = {.per_result = 1};
  Counts loads = {.per_row = 1, .per_vector = 1};
  int totals = 1;        ///< The registers that each result takes.
  int kept_vectors = 1;  ///< Those that each vector of columns takes, for all rows to share.
  double latency = 4;
  double vector_load_cycles = 0.12;  ///< What a load costs even where it fits beside the arithmetic.
};

/// The block of a product that stays in registers while its reduction runs.
struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  int lanes = 1;

  [[nodiscard]] int columns() const { return vectors * lanes; }
  /// The steps of its reduction to unroll. A large tile hides the loop's overhead, and unrolled it spills.
  [[nodiscard]] int usual_unroll() const { return rows * vectors < 20 ? 4 : 1; }

  /// Cycles for one step of the reduction over a whole result of this size, short last tiles included.
  [[nodiscard]] double cycles(int64_t all_rows, int64_t all_columns, const StepCost& cost = {}) const;

  /// Unrolls and vectorizes the loops of `stage` that span one tile.
  [[nodiscard]] Schedule spread(const std::string& stage, const std::string& row_loop,
                                const std::string& column_loop) const;
};

/// What bounds a tile, beside the target's vector registers.
struct TileLimits {
  int rows = 1;
  int spare_registers = 0;  ///< Those that one step needs for itself.
  int vectors = 8;
  int lanes = 0;  ///< If not 0, in place of those of the type.
  StepCost cost = {};
};

/// The tile that fits the target's registers and takes the fewest cycles.
RegisterTile best_tile(const Target& target, DType type, int64_t rows, int64_t columns, TileLimits limits);

/// `best_tile`, under the knobs "tile_vectors" and "tile_rows", each after `prefix`.
RegisterTile choose_tile(const Target& target, DType type, int64_t rows, int64_t columns, TileLimits limits,
                         Knobs& knobs, const std::string& prefix = "");

/// Stands for an extent that is not constant, when a tile is chosen. Nearly every tile divides it, so that
/// the choice does not rest on the tail of one likely value.
inline constexpr int64_t any_extent = 13440;
inline int64_t tiled_extent(const Dim& extent) { return extent.as_integer().value_or(any_extent); }

/// How many parts of size `b` cover `a`.
constexpr int64_t parts(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Below this many simple operations, waking other threads costs more than it saves.
inline constexpr int64_t least_parallel_work = 200000;

}  // namespace weft
