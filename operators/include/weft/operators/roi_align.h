#pragma once
// Pooling regions of an image to one size, from bilinear samples. docs/library/detection.md has the exact
// rules.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"
#include "weft/operators/window.h"

namespace weft::ops {

struct RoiPooling {
  std::array<int64_t, 2> pooled_size = {1, 1};  ///< (height, width) of each result.
  float spatial_scale = 1;
  /// The samples along each axis of a bin. If not positive, one for each pixel that the bin spans.
  int64_t sample_ratio = 0;
  bool maximum = false;  ///< In place of the mean.
};

/// Kind "roi_align". Inputs "x" and "rois" (regions, 5) of (batch, x1, y1, x2, y2). Output "y", in the layout
/// of "x", with the regions for a batch.
Operator roi_align(const SymbolicType& x, const Dim& regions, const RoiPooling& pooling,
                   Layout layout = Layout::nchw);

/// Kind "onnx_roi_align": ONNX's RoiAlign. Inputs "x", "rois" (regions, 4) and "batch_indices", i64[regions].
/// Without `half_pixel` it follows "output_half_pixel", as every opset before 16 does.
Operator onnx_roi_align(const SymbolicType& x, const Dim& regions, const RoiPooling& pooling,
                        bool half_pixel = true);

}  // namespace weft::ops
