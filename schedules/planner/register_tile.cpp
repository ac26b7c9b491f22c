// Estimates the cycles of register tiles, and picks the fastest that fits the target.

#include "weft/schedules/register_tile.h"

#include <algorithm>
#include <numeric>

namespace weft {
namespace {

// The core that the estimates assume.
constexpr double operations_a_cycle = 2;
constexpr double loads_a_cycle = 2;
// Loads that fit beside the arithmetic still cost a little, in cache traffic and decoding.
constexpr double broadcast_cycles = 0.04;

double step_cycles(int64_t rows, int64_t vectors, const StepCost& cost) {
  if (rows == 0 || vectors == 0) return 0;
  const double loads = cost.loads.of(rows, vectors);
  const double broadcasts = cost.loads.of(rows, 0);
  return std::max(
             {cost.arithmetic.of(rows, vectors) / operations_a_cycle, loads / loads_a_cycle, cost.latency}) +
         broadcast_cycles * broadcasts + cost.vector_load_cycles * (loads - broadcasts);
}

// One more holds a broadcast element.
int usable_registers(const Target& target, const TileLimits& limits) {
  // With 32 registers, LLVM loads ahead, and spills unless a few are left over.
  constexpr int most_usable = 29;
  return std::min(target.vector_registers(), most_usable) - limits.spare_registers - 1;
}

int vectors_that_fit(const Target& target, const TileLimits& limits) {
  return std::clamp(usable_registers(target, limits) / limits.cost.totals, 1, limits.vectors);
}

int rows_that_fit(const Target& target, const TileLimits& limits, int vectors) {
  return std::max(
      (usable_registers(target, limits) / vectors - limits.cost.kept_vectors) / limits.cost.totals, 1);
}

// A short last tile doubles the code, and so the time to compile, which a small gain in cycles does not
// repay.
bool is_better(const RegisterTile& tile, const RegisterTile& other, int64_t rows, int64_t columns,
               const StepCost& cost) {
  const auto weighed = [&](const RegisterTile& each) {
    constexpr double tail_penalty = 1.015;
    const bool has_tail = rows != any_extent && rows > each.rows && rows % each.rows != 0;
    return each.cycles(rows, columns, cost) * (has_tail ? tail_penalty : 1);
  };
  return weighed(tile) < weighed(other);
}

RegisterTile best_with(const Target& target, DType type, int64_t rows, int64_t columns, TileLimits limits,
                       int vectors) {
  RegisterTile best{1, vectors, limits.lanes == 0 ? target.lanes(type) : limits.lanes};
  for (RegisterTile tile = best; tile.rows <= std::min(limits.rows, rows_that_fit(target, limits, vectors));
       ++tile.rows) {
    if (is_better(tile, best, rows, columns, limits.cost)) best = tile;
  }
  return best;
}

std::vector<int> one_to(int last) {
  std::vector<int> numbers(last);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

}  // namespace

double StepCost::Counts::of(int64_t rows, int64_t vectors) const {
  return (per_result * static_cast<double>(vectors) + per_row) * static_cast<double>(rows) +
         per_vector * static_cast<double>(vectors);
}

double RegisterTile::cycles(int64_t all_rows, int64_t all_columns, const StepCost& cost) const {
  if (all_rows == any_extent) {
    // Every tail is as likely, and short calls show theirs most.
    constexpr int64_t short_call = 24;
    double per_row = 0;
    for (int64_t count = short_call; count < short_call + rows; ++count)
      per_row += cycles(count, all_columns, cost) / static_cast<double>(count * rows);
    return per_row * any_extent;
  }
  const int64_t all_vectors = parts(all_columns, lanes);
  const int64_t full_rows = all_rows / rows;
  const int64_t full_panels = all_vectors / vectors;
  const auto panel = [&](int64_t width) {
    return static_cast<double>(full_rows) * step_cycles(rows, width, cost) +
           step_cycles(all_rows % rows, width, cost);
  };
  return static_cast<double>(full_panels) * panel(vectors) + panel(all_vectors % vectors);
}

Schedule RegisterTile::spread(const std::string& stage, const std::string& row_loop,
                              const std::string& column_loop) const {
  return Schedule()
      .unroll(stage, row_loop)
      .vectorize(stage, column_loop, lanes)
      .unroll(stage, column_loop + ".outer");
}

RegisterTile best_tile(const Target& target, DType type, int64_t rows, int64_t columns, TileLimits limits) {
  RegisterTile best = best_with(target, type, rows, columns, limits, 1);
  for (int vectors = 2; vectors <= vectors_that_fit(target, limits); ++vectors) {
    const RegisterTile tile = best_with(target, type, rows, columns, limits, vectors);
    if (is_better(tile, best, rows, columns, limits.cost)) best = tile;
  }
  return best;
}

RegisterTile choose_tile(const Target& target, DType type, int64_t rows, int64_t columns, TileLimits limits,
                         Knobs& knobs, const std::string& prefix) {
  const int vectors = knobs.choose(prefix + "tile_vectors", one_to(vectors_that_fit(target, limits)),
                                   best_tile(target, type, rows, columns, limits).vectors);
  RegisterTile tile = best_with(target, type, rows, columns, limits, vectors);
  tile.rows = knobs.choose(prefix + "tile_rows", one_to(rows_that_fit(target, limits, vectors)), tile.rows);
  return tile;
}

}  // namespace weft
