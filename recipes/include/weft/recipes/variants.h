#pragma once
// Variants of conv2d that take their weights in the order in which a kernel reads them. Recipes
// choose among these.

#include "weft/operators/conv.h"
#include "weft/schedules/target.h"

namespace weft::ops {

/// The output stage of `op` is "y". Its axes are "n", "h", "w" and "c" for a convolution, and "i0", "i1", ...
/// for dense.
struct PackedVariant {
  Operator op;
  Operator pack_weights;  ///< Input "w", output "packed".
};

/// Packs the weights of a 1x1 convolution in panels of `panel` filters: "packed" (panel, k, c).
Operator pack_pointwise(const Conv2d& conv, int panel);

/// For one filter a channel. Stages: "padded", if there is padding, and "sum" (n, h, w, c; kh, kw).
PackedVariant conv2d_depthwise(const Conv2d& conv);

/// For groups with as many filters as channels. In step k, each filter takes the channel k places further
/// round its group, so a vector of filters reads one vector of the image, shuffled. Stages: "padded", if
/// there is padding, and "sum" (n, h, w, c; kh, k, kw).
PackedVariant conv2d_grouped(const Conv2d& conv);

/// An `expanded_depthwise` for weights that are packed as `pack_pointwise` and `conv2d_depthwise` pack them.
/// Its stages are "product" (n, h, w, c; k), "expanded" (n, h, w, c), and then those of `conv2d_depthwise`.
Operator expanded_depthwise_packed(const Operator& op, int panel);

/// Whether the L2 cache holds the input of such an operator, and one of several panels of the expanded
/// channels.
bool expands_by_panels(const Conv2d& expand, const Target& target);

/// Whether the convolution is 3x3 on floats, with unit strides and dilations, pads below 3 and one group, and
/// need not be direct.
bool suits_winograd(const Conv2d& conv);

/// Winograd's F(tile, 3), for a tile of 2 to 6. With t running over tiles, and a and b over tile + 2 points,
/// the stages are "padded"; "half_in" and "in" (t, a, b, c), the input's transform; "sum" (t, a, b, c; k) and
/// its copy "product"; and "half_out" (t, a, b, c), where a runs over the tile's rows. The weights' transform
/// has the stages "half" and "packed", both (panel, a, b, k, c).
///
/// A tile whose inputs differ widely in size, or are not finite, is computed directly. "uneven" (t) tells
/// those from "largest" (t; a, b, k) and "probe" (t, a, b; k), and "direct" (t, a, b, c; kh, kw, k) reads
/// "taps" (kh, kw, k, c).
PackedVariant conv2d_winograd(const Conv2d& conv, int tile, int panel);

}  // namespace weft::ops
