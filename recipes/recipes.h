#pragma once
// The built-in recipes, and the blocking and the pieces of schedules that they share.

#include "weft/recipes/variants.h"
#include "weft/schedules/register_tile.h"

namespace weft::recipes {

std::optional<Plan> dense(const Operator& op, const Target& target, Knobs& knobs);
std::optional<Plan> matmul(const Operator& op, const Target& target, Knobs& knobs);
std::optional<Plan> conv2d(const Operator& op, const Target& target, Knobs& knobs);
std::optional<Plan> expanded_depthwise(const Operator& op, const Target& target, Knobs& knobs);

Plan direct_conv2d(const ops::Conv2d& conv, const Target& target, Knobs& knobs);
Plan depthwise_conv2d(const ops::Conv2d& conv, const Target& target, Knobs& knobs);
Plan winograd_conv2d(const ops::Conv2d& conv, int tile, const Target& target, Knobs& knobs);

/// Estimated cycles on one core, for choosing between variants.
double direct_cycles(const ops::Conv2d& conv, const Target& target);
double winograd_cycles(const ops::Conv2d& conv, int tile, const Target& target);

/// The cycles for arithmetic whose weights come from memory. In a network they are never in the core's own
/// caches.
double with_streaming(double cycles, int64_t weight_bytes);

/// How a product of rows of activations with panels of weights is cut up. A block of rows stays in the L2
/// cache while all panels pass over it.
struct Blocking {
  int rows = 1;
  bool parallel_blocks = false;
  bool parallel_panels = false;
  bool prefetches = false;  ///< Whether each panel is fetched while the one before is in use.
};

struct Product {
  int64_t images = 1;  ///< A block does not span two.
  int64_t rows = 1;
  int64_t row_multiple = 1;
  int64_t row_bytes = 1;  ///< What one row keeps in the cache.
  int64_t panels = 1;
  int64_t weight_bytes = 1;
  int64_t multiply_adds = 1;
};

/// Under the knobs "block_rows", "parallel_panels" and "prefetch".
Blocking choose_blocking(const Product& product, const Target& target, Knobs& knobs);

// The loops that the float and integer forms of a convolution share. They place "sum" and leave its
// own loops to the caller.
Schedule direct_loops(const RegisterTile& tile, const Blocking& blocking, int64_t filters, bool pointwise);
Schedule winograd_loops(int size, const RegisterTile& tile, const Blocking& blocking, int input_lanes);

// The parts of a depthwise schedule: the loop "row" of "y", the loops inside it, and the stage "padded".
RegisterTile depthwise_tile(const ops::Conv2d& conv, const Target& target, Knobs& knobs,
                            const std::string& knob);
Schedule depthwise_rows(const ops::Conv2d& conv, const Target& target);
Schedule depthwise_row(const ops::Conv2d& conv, const RegisterTile& tile);
Schedule depthwise_padding(const ops::Conv2d& conv, const RegisterTile& tile, const Operator& variant);

bool is_empty(const Operator& op);
bool has_stage(const Operator& op, const std::string& name);

/// The plan for a variant whose second input is packed.
Plan packed_plan(const ops::PackedVariant& variant, Schedule schedule);

}  // namespace weft::recipes
