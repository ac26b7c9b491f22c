#pragma once
// Choosing among boxes that overlap. docs/library/detection.md has the exact rules.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// Where the parts of a detection stand in its row.
struct Columns {
  int64_t id_index = 0;  ///< Negative if rows have no id.
  int64_t score_index = 1;
  int64_t coord_start = 2;  ///< The first of four.
};

/// Kind "get_valid_counts": packs the rows of "data" (batch, n, width) whose score is above the threshold and
/// whose id is not negative. Outputs "count", i32[batch], then "rows" and their i32 "indices", padded with
/// -1.
Operator get_valid_counts(const SymbolicType& data, float score_threshold = 0, const Columns& columns = {});

struct Suppression {
  int64_t max_output_size = -1;  ///< Negative for no limit.
  float iou_threshold = 0.5F;
  bool force_suppress = false;  ///< Boxes suppress those of other ids too.
  int64_t top_k = -1;           ///< If positive, only so many of the best rows are considered.
  Columns columns = {};
  bool return_indices = true;
  bool invalid_to_bottom = false;
};

/// Kind "non_max_suppression". Inputs "data" (batch, n, width), "valid_count", i32[batch], and "indices",
/// i32[batch, n]. Outputs "kept", i32[batch, n], and "kept_count", i32[batch, 1]; or, without
/// `return_indices`, "detections" in the shape of "data".
Operator non_max_suppression(const SymbolicType& data, const Suppression& suppression = {});

struct OnnxNms {
  bool center_point_box = false;
  bool has_score_threshold = false;
  /// The most that "max_per_class" will be, if that is known. It only makes "selected" smaller.
  int64_t most_per_class = max_elements;
};

/// Kind "onnx_nms": ONNX's NonMaxSuppression. Inputs "boxes" (batch, n, 4), "scores" (batch, classes, n), and
/// the scalars "max_per_class" (i64), "iou_threshold" and, if there is one, "score_threshold". Outputs
/// "selected", i64[bound, 3], whose first "count" (i32[]) rows are (batch, class, box). The others are -1.
Operator onnx_nms(const SymbolicType& scores, const OnnxNms& options = {});

}  // namespace weft::ops
