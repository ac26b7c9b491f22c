// Chooses between the depthwise, direct and Winograd forms of a convolution.

#include "recipes.h"

namespace weft::recipes {

std::optional<Plan> conv2d(const Operator& op, const Target& target, Knobs& knobs) {
  if (is_empty(op)) return std::nullopt;
  const ops::Conv2d conv = ops::Conv2d::of(op);
  if (conv.is_depthwise()) return depthwise_conv2d(conv, target, knobs);

  int best_tile = 0;
  std::vector<int> tiles = {0};
  if (ops::suits_winograd(conv)) {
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
  return tile == 0 ? direct_conv2d(conv, target, knobs) : winograd_conv2d(conv, tile, target, knobs);
}

}  // namespace weft::recipes
