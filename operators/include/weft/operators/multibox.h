#pragma once
// The anchors of an SSD detector, and the decoding of its predictions. docs/library/detection.md has the
// formulas.

#include <array>

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Pairs are (y, x).
struct Priors {
  std::vector<float> sizes = {1};
  std::vector<float> ratios = {1};
  std::array<float, 2> steps = {-1, -1};  ///< One that is not positive is the size of a cell.
  std::array<float, 2> offsets = {0.5F, 0.5F};
  bool clip = false;
};

/// Kind "multibox_prior". Of the input "x", (batch, channels, height, width), only the shape matters. Output
/// "anchors", f32[1, height * width * (sizes + ratios - 1), 4].
Operator multibox_prior(const SymbolicType& x, const Priors& priors = {});

struct Decoding {
  bool clip = true;
  float threshold = 0.01F;
  std::array<float, 4> variances = {0.1F, 0.1F, 0.2F, 0.2F};
  bool keep_background = false;
};

/// Kind "multibox_transform_loc". Inputs "cls_prob" (batch, classes, n), "loc_pred" (batch, 4 n) and "anchor"
/// (1, n, 4). Outputs "rows" (batch, n, 6) of (id, score, box), padded with -1, and "valid_count",
/// i32[batch].
Operator multibox_transform_loc(const SymbolicType& cls_prob, const Decoding& decoding = {});

struct Detection {
  Decoding decoding = {};
  float nms_threshold = 0.5F;
  bool force_suppress = false;
  int64_t nms_topk = -1;
};

/// Kind "multibox_detection": the same, and then `non_max_suppression`. Output "detections" (batch, n, 6).
Operator multibox_detection(const SymbolicType& cls_prob, const Detection& detection = {});

}  // namespace weft::ops
