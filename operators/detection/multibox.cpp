// Generates an SSD detector's anchors, and decodes its predictions into scored boxes.

#include "weft/operators/multibox.h"

#include <algorithm>
#include <cmath>

#include "detection/suppression.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// An id, a score and the four coordinates of a box.
constexpr int row_width = 6;

Expr clipped(const Expr& corner, bool clip) { return clip ? clamp(corner, 0, 1) : corner; }

struct Predictions {
  Predictions(const char* kind, const SymbolicType& probabilities) {
    require_float(kind, probabilities);
    if (probabilities.rank() != 3) {
      fail("{} takes cls_prob of shape [batch, classes, anchors], not {}", kind, to_string(probabilities));
    }
    cls_prob = declare("cls_prob", probabilities);
    loc_pred = input("loc_pred", cls_prob.dtype(), {cls_prob.dim(0), cls_prob.dim(2) * 4});
    anchor = input("anchor", cls_prob.dtype(), {1, cls_prob.dim(2), 4});
  }

  [[nodiscard]] TensorList all() const { return {cls_prob, loc_pred, anchor}; }

  Tensor cls_prob, loc_pred, anchor;
};

std::pair<Tensor, Tensor> transform_loc(const Predictions& given, const Decoding& options) {
  const auto& [cls_prob, loc_pred, anchor] = given;
  const DType type = cls_prob.dtype();
  const Dim& batch = cls_prob.dim(0);
  const Dim& n = cls_prob.dim(2);
  const int first_class = options.keep_background ? 0 : 1;

  return script("transform_loc", [&](Script& s) {
    const Array rows = s.output("rows", type, {batch, n, row_width}, -1);
    const Array valid_count = s.output("valid_count", i32, {batch});
    for (const Expr& b : s.range("b", batch)) {
      const Array decoded = s.scratch("decoded", type, {row_width, n});
      for (const Expr& i : s.range("anchor", n)) {
        Var score = s.var("score", type, -1);
        Var best = s.var("best", 0);
        for (const Expr& c : s.range("class", first_class, cls_prob.dim(1))) {
          best = select(cls_prob(b, c, i) > score, c, best);
          score = select(cls_prob(b, c, i) > score, cls_prob(b, c, i), score);
        }
        decoded(0, i) = cast(type, select(score < options.threshold, 0, best) - first_class);
        decoded(1, i) = score;
        for (int axis = 0; axis < 2; ++axis) {
          const Expr low = anchor(0, i, axis);
          const Expr high = anchor(0, i, axis + 2);
          const Expr centre =
              (low + high) / 2 + loc_pred(b, i * 4 + axis) * options.variances[axis] * (high - low);
          const Expr half = s.let(
              "half", exp(loc_pred(b, i * 4 + axis + 2) * options.variances[axis + 2]) * (high - low) / 2);
          decoded(axis + 2, i) = clipped(centre - half, options.clip);
          decoded(axis + 4, i) = clipped(centre + half, options.clip);
        }
      }

      Var kept = s.var("kept", 0);
      for (const Expr& i : s.range("row", n)) {
        s.when(decoded(0, i) >= 0, [&] {
          for (int column = 0; column < row_width; ++column) rows(b, kept, column) = decoded(column, i);
          kept += 1;
        });
      }
      valid_count(b) = kept;
    }
    return std::pair{rows, valid_count};
  });
}

}  // namespace

Operator multibox_prior(const SymbolicType& x, const Priors& priors) {
  if (x.rank() != 4) fail("multibox_prior takes [batch, channels, height, width], not {}", to_string(x));
  if (priors.sizes.empty() || priors.ratios.empty())
    fail("multibox_prior needs at least one size and one ratio");
  if (!std::ranges::all_of(priors.ratios, [](float ratio) { return ratio > 0; })) {
    fail("the ratios of multibox_prior must be positive");
  }
  const Dim& height = x.shape[2];
  const Dim& width = x.shape[3];

  // From the centre to (xmin, ymin, xmax, ymax), for each anchor of a cell.
  std::vector<Expr> offsets;
  const auto add_anchor = [&](float size, float stretch) {
    const Expr half_width = size * cast(f32, height) / cast(f32, width) * stretch / 2;
    const float half_height = size / stretch / 2;
    offsets.insert(offsets.end(), {-half_width, -half_height, half_width, half_height});
  };
  for (const float size : priors.sizes) add_anchor(size, 1);
  for (size_t i = 1; i < priors.ratios.size(); ++i) add_anchor(priors.sizes[0], std::sqrt(priors.ratios[i]));
  const int per_cell = static_cast<int>(offsets.size() / 4);
  const auto centre = [&](size_t axis, const Expr& cell, const Dim& cells) {
    const Expr step = priors.steps[axis] > 0 ? Expr(priors.steps[axis]) : 1 / cast(f32, cells);
    return (cell + priors.offsets[axis]) * step;
  };

  const Tensor result = script("priors", [&](Script& s) {
    const Array anchors = s.output("anchors", f32, {1, height * width * per_cell, 4});
    const Array offset = s.scratch("offset", f32, {offsets.size()});
    for (size_t k = 0; k < offsets.size(); ++k) offset(k) = offsets[k];
    for (const Expr& i : s.range("i", height)) {
      for (const Expr& j : s.range("j", width)) {
        for (const Expr& k : s.range("k", offsets.size())) {
          const Expr middle = select(k % 2 == 0, centre(1, j, width), centre(0, i, height));
          anchors(0, (i * width + j) * per_cell + k / 4, k % 4) = clipped(middle + offset(k), priors.clip);
        }
      }
    }
    return anchors;
  });
  return define("multibox_prior", declare("x", x), result);
}

Operator multibox_transform_loc(const SymbolicType& cls_prob, const Decoding& decoding) {
  const Predictions given("multibox_transform_loc", cls_prob);
  return define("multibox_transform_loc", given.all(), transform_loc(given, decoding));
}

Operator multibox_detection(const SymbolicType& cls_prob, const Detection& detection) {
  const Predictions given("multibox_detection", cls_prob);
  const auto [rows, valid_count] = transform_loc(given, detection.decoding);
  const Suppression suppression{.iou_threshold = detection.nms_threshold,
                                .force_suppress = detection.force_suppress,
                                .top_k = detection.nms_topk,
                                .return_indices = false};
  return define("multibox_detection", given.all(), suppress_rows(rows, valid_count, {}, suppression));
}

}  // namespace weft::ops
