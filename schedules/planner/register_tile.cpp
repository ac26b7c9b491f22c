// Estimates the cycles of register tiles, and picks the fastest that fits the target.

#include "weft/schedules/register_tile.h"

#include <algorithm>
#include <numeric>

namespace weft {
namespace {

constexpr int most_vectors = 8;

// The core that the estimates assume.
constexpr double multiply_adds_a_cycle = 2;
constexpr double loads_a_cycle = 2;
constexpr double multiply_add_latency = 4;
// Loads that fit beside the arithmetic still cost a little, in cache traffic and decoding.
constexpr double broadcast_cycles = 0.04;
constexpr double vector_load_cycles = 0.12;

double step_cycles(int64_t rows, int64_t vectors) {
  if (rows == 0 || vectors == 0) return 0;
  const auto products = static_cast<double>(rows * vectors);
  const auto loads = static_cast<double>(rows + vectors);
  return std::max({products / multiply_adds_a_cycle, loads / loads_a_cycle, multiply_add_latency}) +
         broadcast_cycles * static_cast<double>(rows) + vector_load_cycles * static_cast<double>(vectors);
}

// Beside the sums, the registers hold one vector for each column of the tile and one broadcast element.
int rows_that_fit(const Target& target, TileLimits limits, int vectors) {
  // With 32 registers, LLVM loads ahead, and spills unless a few are left over.
  constexpr int most_usable = 29;
  const int usable = std::min(target.vector_registers(), most_usable) - limits.spare_registers;
  return std::max((usable - 1) / vectors - 1, 1);
}

RegisterTile best_with(const Target& target, DType type, int64_t rows, int64_t columns, TileLimits limits,
                       int vectors) {
  RegisterTile best{1, vectors, target.lanes(type)};
  for (RegisterTile tile = best; tile.rows <= std::min(limits.rows, rows_that_fit(target, limits, vectors));
       ++tile.rows) {
    if (tile.cycles(rows, columns) < best.cycles(rows, columns)) best = tile;
  }
  return best;
}

std::vector<int> one_to(int last) {
  std::vector<int> numbers(last);
  std::iota(numbers.begin(), numbers.end(), 1);
  return numbers;
}

}  // namespace

double RegisterTile::cycles(int64_t all_rows, int64_t all_columns) const {
  const int64_t all_vectors = parts(all_columns, lanes);
  const int64_t full_rows = all_rows / rows;
  const int64_t full_panels = all_vectors / vectors;
  const auto panel = [&](int64_t width) {
    return static_cast<double>(full_rows) * step_cycles(rows, width) + step_cycles(all_rows % rows, width);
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
  for (int vectors = 2; vectors <= most_vectors; ++vectors) {
    const RegisterTile tile = best_with(target, type, rows, columns, limits, vectors);
    if (tile.cycles(rows, columns) < best.cycles(rows, columns)) best = tile;
  }
  return best;
}

RegisterTile choose_tile(const Target& target, DType type, int64_t rows, int64_t columns, TileLimits limits,
                         Knobs& knobs) {
  const int vectors = knobs.choose("tile_vectors", one_to(most_vectors),
                                   best_tile(target, type, rows, columns, limits).vectors);
  RegisterTile tile = best_with(target, type, rows, columns, limits, vectors);
  tile.rows = knobs.choose("tile_rows", one_to(rows_that_fit(target, limits, vectors)), tile.rows);
  return tile;
}

}  // namespace weft
