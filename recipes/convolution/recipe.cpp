// Chooses between the depthwise, grouped, direct and Winograd forms of a convolution.

#include "recipes.h"

namespace weft::recipes {
namespace {

// Estimated on one core.
double direct_cycles(const ops::Conv2d& conv, const Target& target) {
  const Shape result = likely_result(conv);
  const int64_t pixels = result[1] * result[2];
  const int64_t depth = conv.weights[1] * conv.weights[2] * conv.weights[3];
  constexpr TileLimits most_pixels = {7};
  const double step =
      best_tile(target, conv.image.dtype, pixels, result[3], most_pixels).cycles(pixels, result[3]);
  return with_streaming(step * static_cast<double>(result[0] * depth),
                        depth * result[3] * size_in_bytes(conv.image.dtype));
}

}  // namespace

std::optional<Plan> conv2d(const Operator& op, const Target& target, Knobs& knobs) {
  if (is_empty(op)) return std::nullopt;
  const ops::Conv2d conv = ops::Conv2d::of(op);
  if (conv.is_depthwise()) return depthwise_conv2d(conv, target, knobs);
  if (has_narrow_groups(conv, target)) return grouped_conv2d(conv, target, knobs);

  int best_tile = 0;
  std::vector<int> tiles = {0};
  if (ops::suits_winograd(conv) && has_known_tiles(conv)) {
    tiles = {0, 2, 3, 4, 5, 6};
    double least = direct_cycles(conv, target);
    // Larger tiles lose accuracy, so only a user or the tuner, which checks results, picks one.
    for (const int tile : {2, 3, 4}) {
      if (const double cycles = winograd_cycles(conv, tile, target); cycles < least) {
        least = cycles;
        best_tile = tile;
      }
    }
  }
  const int tile = knobs.choose("winograd", tiles, best_tile);
  // The planner takes the direct form, as it does any contraction.
  return tile == 0 ? std::nullopt : std::optional(winograd_conv2d(conv, tile, target, knobs));
}

}  // namespace weft::recipes
