#pragma once
// The built-in recipes, and the pieces of schedules that they share.

#include "weft/recipes/variants.h"
#include "weft/schedules/blocking.h"

namespace weft::recipes {

std::optional<Plan> conv2d(const Operator& op, const Target& target, Knobs& knobs);
std::optional<Plan> expanded_depthwise(const Operator& op, const Target& target, Knobs& knobs);

std::optional<Plan> attention(const Operator& op, const Target& target, Knobs& knobs);
std::optional<Plan> block_dense(const Operator& op, const Target& target, Knobs& knobs);

Plan depthwise_conv2d(const ops::Conv2d& conv, const Target& target, Knobs& knobs);
/// Whether several groups fit in one vector, each with as many filters as channels.
bool has_narrow_groups(const ops::Conv2d& conv, const Target& target);
Plan grouped_conv2d(const ops::Conv2d& conv, const Target& target, Knobs& knobs);
Plan winograd_conv2d(const ops::Conv2d& conv, int tile, const Target& target, Knobs& knobs);

/// Where padding makes an image of open size grow, lowering cannot tell that each iteration reads one tile.
bool has_known_tiles(const ops::Conv2d& conv);

/// Estimated cycles on one core, for choosing between variants.
double winograd_cycles(const ops::Conv2d& conv, int tile, const Target& target);

/// The cycles for arithmetic whose weights come from memory. In a network they are never in the core's own
/// caches.
double with_streaming(double cycles, int64_t weight_bytes);

// The loops that the float and integer forms of Winograd's method share. They place "sum" and leave its
// own loops to the caller.
Schedule winograd_loops(int size, const RegisterTile& tile, int block, int input_lanes);
/// Its rows count the tiles of a block, each of which takes `tile_bytes` once transformed.
Blocking winograd_blocking(const ops::Conv2d& conv, int size, const RegisterTile& tile, int64_t tile_bytes,
                           const Target& target, Knobs& knobs);

// The parts of a depthwise schedule: the loop "row" of "y", the loops inside it, and the stage "padded".
RegisterTile depthwise_tile(const ops::Conv2d& conv, const Target& target, Knobs& knobs,
                            const std::string& knob);
Schedule depthwise_rows(const ops::Conv2d& conv, const Target& target);
Schedule depthwise_row(const ops::Conv2d& conv, const RegisterTile& tile, const std::string& channels = "c");
Schedule depthwise_padding(const ops::Conv2d& conv, const RegisterTile& tile, const Operator& variant);

/// (batch, height, width, channels)
Shape likely_result(const ops::Conv2d& conv);
/// At most `most` pixels, which cut a row evenly.
int even_pixels(const Dim& width, int most);
/// The `tiled_extent` of all these together.
int64_t tiled_count(const std::vector<Dim>& extents);

bool has_vnni(const Target& target);
/// The target's dot product of bytes, if it has one.
std::string byte_intrinsic(const Target& target);

bool is_empty(const Operator& op);
bool has_stage(const Operator& op, const std::string& name);

/// The plan for a variant whose second input is packed.
Plan packed_plan(const ops::PackedVariant& variant, Schedule schedule);

}  // namespace weft::recipes
