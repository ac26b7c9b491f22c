#pragma once
// Images that are read between their pixels, or put together from patches. Channels come first.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"
#include "weft/operators/window.h"

namespace weft::ops {

struct Sampling {
  enum class Filter : uint8_t { linear, nearest, cubic };
  enum class Border : uint8_t { zeros, edge, reflect };

  Filter filter = Filter::linear;
  Border border = Border::zeros;
  bool align_corners = false;  ///< Whether -1 and 1 are the centers of the outer pixels, and not their rims.
};

/// Reads the image "x" at the points of "grid", (batch, places, axes), into "y", (batch, channels, places). A
/// point has a coordinate from -1 to 1 for each spatial axis, the last first.
Operator grid_sample(const SymbolicType& x, const SymbolicType& grid, const Sampling& sampling = {});

/// What a deformable convolution multiplies with its weights: "y", (batch, channels, taps, places...). It
/// reads "x" where "offsets", (batch, groups, taps, axes, places...), move each tap. With `has_mask`, each is
/// multiplied by "mask", (batch, groups, taps, places...).
Operator deformed_patches(const SymbolicType& x, const Shape& kernel, const Window& window, int64_t groups,
                          bool has_mask);

/// Adds up the patches in "x", (batch, channels * taps, places), into an image with those spatial extents.
Operator add_patches(const SymbolicType& x, const Extents& image, const Shape& kernel, const Window& window);

}  // namespace weft::ops
