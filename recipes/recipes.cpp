// Lists the built-in recipes, and cuts a product into blocks for the cache and the threads.

#include "recipes.h"

#include <algorithm>
#include <cmath>

#include "integer/recipe.h"
#include "weft/dsl/stage.h"
#include "weft/operators/registry.h"

namespace weft {

const RecipeBook& RecipeBook::builtin() {
  static const RecipeBook book = [] {
    const std::vector<std::pair<std::string, Recipe>> all = {
        {"dense", recipes::dense},
        {"matmul", recipes::matmul},
        {"conv2d", recipes::conv2d},
        {"expanded_depthwise", recipes::expanded_depthwise},
        {"integer_dense", recipes::integer_dense},
        {"integer_conv2d", recipes::integer_conv2d}};
    RecipeBook checked;
    for (const auto& [kind, recipe] : all) {
      // A recipe reads only the attributes, so it must not get an operator with another definition.
      const auto if_true_to_kind = [recipe = recipe](const Operator& op, const Target& target, Knobs& knobs) {
        return is_true_to_its_kind(op) ? recipe(op, target, knobs) : std::nullopt;
      };
      checked = kind == "expanded_depthwise" ? checked.with(kind, if_true_to_kind, {"conv2d"})
                                             : checked.with(kind, if_true_to_kind);
    }
    return checked;
  }();
  return book;
}

namespace recipes {

double with_streaming(double cycles, int64_t weight_bytes) {
  constexpr double bytes_a_cycle = 5;
  // Prefetching hides most of whichever is shorter.
  return std::hypot(cycles, static_cast<double>(weight_bytes) / bytes_a_cycle);
}

Blocking choose_blocking(const Product& product, const Target& target, Knobs& knobs) {
  const int64_t units = parts(product.rows, product.row_multiple);
  const bool parallel = target.threads > 1 && product.multiply_adds >= least_parallel_work;
  // Each thread reads all of whichever side is not divided.
  const bool weights_are_larger = product.weight_bytes > product.images * product.rows * product.row_bytes;
  const auto waste = [&](int64_t tasks) {
    return static_cast<double>(parts(tasks, target.threads) * target.threads) / static_cast<double>(tasks);
  };
  constexpr double favoring_panels = 1.1;
  constexpr double favoring_blocks = 0.9;
  const double margin = weights_are_larger ? favoring_panels : favoring_blocks;
  const bool by_panels = waste(product.panels) < waste(product.images * units) * margin;
  Blocking blocking;
  blocking.parallel_panels = parallel && knobs.choose("parallel_panels", {0, 1}, by_panels ? 1 : 0) == 1;
  blocking.parallel_blocks = parallel && !blocking.parallel_panels;

  const int64_t most_block_bytes = target.caches.l2 / 2;
  const int64_t units_that_fit =
      std::max<int64_t>(most_block_bytes / (product.row_bytes * product.row_multiple), 1);
  int64_t blocks = parts(units, units_that_fit);
  const auto rows_for = [&](int64_t count) {
    return static_cast<int>(parts(units, count) * product.row_multiple);
  };
  // Whether the busiest thread would get over a tenth more than an even share of the rows.
  const auto is_uneven = [&](int64_t count) {
    const int64_t blocks_per_thread =
        parts(product.images * parts(product.rows, rows_for(count)), target.threads);
    return blocks_per_thread * rows_for(count) * target.threads * 10 > product.images * product.rows * 11;
  };
  while (blocking.parallel_blocks && blocks < units && is_uneven(blocks)) ++blocks;
  blocking.rows = knobs.choose("block_rows",
                               {rows_for(1), rows_for(parts(blocks, 4)), rows_for(parts(blocks, 2)),
                                rows_for(blocks * 2), rows_for(blocks * 4)},
                               rows_for(blocks));
  const int64_t most_cached_weights = target.caches.l2 / 4;
  const bool streams = product.weight_bytes > most_cached_weights && product.images * units > 1;
  blocking.prefetches = knobs.choose("prefetch", {0, 1}, streams ? 1 : 0) == 1;
  return blocking;
}

bool is_empty(const Operator& op) {
  return std::ranges::any_of(op.inputs(),
                             [](const Tensor& tensor) { return element_count(tensor.type().shape) == 0; });
}

bool has_stage(const Operator& op, const std::string& name) {
  return std::ranges::any_of(op.stages(), [&](const StagePtr& stage) { return stage->name == name; });
}

Plan packed_plan(const ops::PackedVariant& variant, Schedule schedule) {
  return {variant.op, std::move(schedule), {{1, variant.pack_weights}}};
}

}  // namespace recipes
}  // namespace weft
