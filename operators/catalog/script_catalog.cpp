// The registry's entries for the operators that are scripts.

#include <algorithm>

#include "catalog/catalog.h"
#include "weft/operators/authoring/scripting.h"
#include "weft/operators/multibox.h"
#include "weft/operators/nms.h"
#include "weft/operators/roi_align.h"
#include "weft/operators/scan.h"
#include "weft/operators/scatter.h"
#include "weft/operators/sorting.h"
#include "weft/runtime/fail.h"

namespace weft::catalog {
namespace {

// Each leaves `field` at its default if the attribute is absent.
void read(At at, const char* name, bool& field) { field = at.integer(name, field ? 1 : 0) != 0; }
void read(At at, const char* name, int64_t& field) { field = at.integer(name, field); }
void read(At at, const char* name, float& field) { field = static_cast<float>(at.real(name, field)); }

void read(At at, const char* name, std::vector<float>& field) {
  const std::vector<double> values = at.reals(name, {field.begin(), field.end()});
  field.assign(values.begin(), values.end());
}

template <size_t N>
void read(At at, const char* name, std::array<float, N>& field) {
  std::vector<float> values(field.begin(), field.end());
  read(at, name, values);
  if (values.size() != N) fail("'{}' needs {} numbers, but has {}", name, N, values.size());
  std::ranges::copy(values, field.begin());
}

ops::Direction direction(At at, bool descending) {
  read(at, "descending", descending);
  return descending ? ops::Direction::descending : ops::Direction::ascending;
}

ops::ScatterReduction reduction(At at) {
  return static_cast<ops::ScatterReduction>(
      at.choice("reduction", {ops::scatter_reductions.begin(), ops::scatter_reductions.end()}));
}

Operator prior(In in, At at) {
  ops::Priors priors;
  read(at, "sizes", priors.sizes);
  read(at, "ratios", priors.ratios);
  read(at, "steps", priors.steps);
  read(at, "offsets", priors.offsets);
  read(at, "clip", priors.clip);
  return ops::multibox_prior(in[0], priors);
}

ops::Decoding decoding(At at) {
  ops::Decoding options;
  read(at, "clip", options.clip);
  read(at, "threshold", options.threshold);
  read(at, "variances", options.variances);
  read(at, "keep_background", options.keep_background);
  return options;
}

Operator detection(In in, At at) {
  ops::Detection options{decoding(at)};
  read(at, "nms_threshold", options.nms_threshold);
  read(at, "force_suppress", options.force_suppress);
  read(at, "nms_topk", options.nms_topk);
  return ops::multibox_detection(in[0], options);
}

ops::Columns columns(At at) {
  ops::Columns places;
  read(at, "id_index", places.id_index);
  read(at, "score_index", places.score_index);
  read(at, "coord_start", places.coord_start);
  return places;
}

Operator suppression(In in, At at) {
  ops::Suppression options{.columns = columns(at)};
  read(at, "max_output_size", options.max_output_size);
  read(at, "iou_threshold", options.iou_threshold);
  read(at, "force_suppress", options.force_suppress);
  read(at, "top_k", options.top_k);
  read(at, "return_indices", options.return_indices);
  read(at, "invalid_to_bottom", options.invalid_to_bottom);
  return ops::non_max_suppression(in[0], options);
}

Operator onnx_suppression(In in, At at) {
  ops::OnnxNms options;
  read(at, "center_point_box", options.center_point_box);
  read(at, "has_score_threshold", options.has_score_threshold);
  read(at, "most_per_class", options.most_per_class);
  return ops::onnx_nms(in[0], options);
}

ops::RoiPooling pooling(At at) {
  const std::vector<int64_t> size = per_axis(at, "pooled_size", 2, 1);
  ops::RoiPooling options{.pooled_size = {size[0], size[1]}, .maximum = at.integer("maximum", 0) != 0};
  read(at, "spatial_scale", options.spatial_scale);
  read(at, "sample_ratio", options.sample_ratio);
  return options;
}

const Dim& regions(const SymbolicType& rois, int64_t columns) {
  if (rois.rank() != 2 || rois.shape[1].as_integer() != columns) {
    fail("'rois' must have the shape [regions, {}], not {}", columns, to_string(rois.shape));
  }
  return rois.shape[0];
}

}  // namespace

Entries orderings() {
  return {
      {"sort",
       "Elements in order along an axis",
       {"x"},
       {"axis", "descending"},
       [](In in, At at) { return ops::sort(in[0], at.integer("axis", -1), direction(at, false)); }},
      {"argsort",
       "Positions that put an axis in order",
       {"x"},
       {"axis", "descending"},
       [](In in, At at) { return ops::argsort(in[0], at.integer("axis", -1), direction(at, false)); }},
      {"top_k",
       "The greatest elements along an axis, and their positions",
       {"x"},
       {"k", "axis", "descending"},
       [](In in, At at) {
         return ops::top_k(in[0], Dim(at.integer("k", 1), {}), at.integer("axis", -1), direction(at, true));
       }},
      {"cumsum",
       "Running sum along an axis",
       {"x"},
       {"axis", "exclusive", "reverse"},
       [](In in, At at) {
         return ops::cumsum(in[0], at.integer("axis", -1), at.integer("exclusive", 0) != 0,
                            at.integer("reverse", 0) != 0);
       }},
      {"nonzero",
       "Positions of the elements that are not zero",
       {"x"},
       {},
       [](In in, At) { return ops::nonzero(in[0]); }},
      {"scatter_elements",
       "Elements written along an axis",
       {"x", "indices"},
       {"axis", "reduction"},
       [](In in, At at) {
         return ops::scatter_elements(in[0], in[1], at.integer("axis", 0), reduction(at));
       }},
      {"scatter_nd",
       "Slices written at tuples of indices",
       {"x", "indices"},
       {"reduction"},
       [](In in, At at) { return ops::scatter_nd(in[0], in[1], reduction(at)); }},
  };
}

Entries detections() {
  return {
      {"multibox_prior",
       "The anchors of an SSD feature map",
       {"x"},
       {"sizes", "ratios", "steps", "offsets", "clip"},
       prior},
      {"multibox_transform_loc",
       "SSD predictions as scored boxes",
       {"cls_prob"},
       {"clip", "threshold", "variances", "keep_background"},
       [](In in, At at) { return ops::multibox_transform_loc(in[0], decoding(at)); }},
      {"multibox_detection",
       "SSD predictions as boxes, after suppression",
       {"cls_prob"},
       {"clip", "threshold", "variances", "keep_background", "nms_threshold", "force_suppress", "nms_topk"},
       detection},
      {"get_valid_counts",
       "The rows whose score passes a threshold",
       {"data"},
       {"score_threshold", "id_index", "score_index"},
       [](In in, At at) {
         return ops::get_valid_counts(in[0], static_cast<float>(at.real("score_threshold", 0)), columns(at));
       }},
      {"non_max_suppression",
       "The best of boxes that overlap",
       {"data"},
       {"max_output_size", "iou_threshold", "force_suppress", "top_k", "coord_start", "score_index",
        "id_index", "return_indices", "invalid_to_bottom"},
       suppression},
      {"onnx_nms",
       "ONNX's NonMaxSuppression",
       {"scores"},
       {"center_point_box", "has_score_threshold", "most_per_class"},
       onnx_suppression},
      {"roi_align",
       "Regions of an image pooled to one size",
       {"x", "rois"},
       {"pooled_size", "spatial_scale", "sample_ratio", "maximum", "layout"},
       [](In in, At at) {
         return ops::roi_align(in[0], regions(in[1], 5), pooling(at), ops::layout_from(at, "layout"));
       }},
      {"onnx_roi_align",
       "ONNX's RoiAlign",
       {"x", "rois"},
       {"pooled_size", "spatial_scale", "sample_ratio", "maximum", "half_pixel"},
       [](In in, At at) {
         return ops::onnx_roi_align(in[0], regions(in[1], 4), pooling(at), at.integer("half_pixel", 1) != 0);
       }},
  };
}

}  // namespace weft::catalog
