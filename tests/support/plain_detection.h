#pragma once
// The detection operators as a C++ programmer would write them, for one image. Tests take them for the truth,
// and benchmarks for the speed to match.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "weft/operators/multibox.h"
#include "weft/operators/nms.h"
#include "weft/operators/roi_align.h"

namespace weft::plain {

inline float clipped(float corner, bool clip) { return clip ? std::min(std::max(corner, 0.F), 1.F) : corner; }

inline void multibox_prior(int height, int width, const ops::Priors& priors, float* anchors) {
  const auto h = static_cast<float>(height);
  const auto w = static_cast<float>(width);
  const float step_y = priors.steps[0] > 0 ? priors.steps[0] : 1 / h;
  const float step_x = priors.steps[1] > 0 ? priors.steps[1] : 1 / w;
  std::vector<std::array<float, 2>> halves;
  for (const float size : priors.sizes) halves.push_back({size * h / w / 2, size / 2});
  for (size_t k = 1; k < priors.ratios.size(); ++k) {
    const float root = std::sqrt(priors.ratios[k]);
    halves.push_back({priors.sizes[0] * h / w * root / 2, priors.sizes[0] / root / 2});
  }
  for (int i = 0; i < height; ++i) {
    for (int j = 0; j < width; ++j) {
      const float y = (static_cast<float>(i) + priors.offsets[0]) * step_y;
      const float x = (static_cast<float>(j) + priors.offsets[1]) * step_x;
      for (const auto& [dx, dy] : halves) {
        for (const float corner : {x - dx, y - dy, x + dx, y + dy}) *anchors++ = clipped(corner, priors.clip);
      }
    }
  }
}

inline int multibox_transform_loc(const float* cls_prob, const float* loc_pred, const float* anchor,
                                  int classes, int n, const ops::Decoding& options, float* rows) {
  constexpr int row_width = 6;  // Class, score and four coordinates.
  const int first_class = options.keep_background ? 0 : 1;
  int kept = 0;
  for (int i = 0; i < n; ++i) {
    float score = -1;
    int best = 0;
    for (int c = first_class; c < classes; ++c) {
      if (cls_prob[c * n + i] > score) {
        score = cls_prob[c * n + i];
        best = c;
      }
    }
    if (score < options.threshold) best = 0;
    if (best < first_class) continue;
    float* row = rows + row_width * kept++;
    row[0] = static_cast<float>(best - first_class);
    row[1] = score;
    for (int axis = 0; axis < 2; ++axis) {
      const float low = anchor[4 * i + axis];
      const float high = anchor[4 * i + axis + 2];
      const float centre = (low + high) / 2 + loc_pred[4 * i + axis] * options.variances[axis] * (high - low);
      const float half =
          std::exp(loc_pred[4 * i + axis + 2] * options.variances[axis + 2]) * (high - low) / 2;
      row[axis + 2] = clipped(centre - half, options.clip);
      row[axis + 4] = clipped(centre + half, options.clip);
    }
  }
  std::fill(rows + row_width * kept, rows + row_width * n, -1.F);
  return kept;
}

inline int get_valid_counts(const float* data, int n, int width, float threshold, const ops::Columns& columns,
                            float* rows, int32_t* indices) {
  int kept = 0;
  for (int i = 0; i < n; ++i) {
    const float* row = data + i * width;
    if (row[columns.score_index] > threshold && (columns.id_index < 0 || row[columns.id_index] >= 0)) {
      std::copy_n(row, width, rows + kept * width);
      indices[kept++] = i;
    }
  }
  std::fill(rows + kept * width, rows + n * width, -1.F);
  std::fill(indices + kept, indices + n, -1);
  return kept;
}

inline float iou(const float* a, const float* b) {
  float shared = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const float low = std::max(std::min(a[axis], a[axis + 2]), std::min(b[axis], b[axis + 2]));
    const float high = std::min(std::max(a[axis], a[axis + 2]), std::max(b[axis], b[axis + 2]));
    shared *= std::max(high - low, 0.F);
  }
  const auto area = [](const float* box) { return std::abs((box[2] - box[0]) * (box[3] - box[1])); };
  const float either = area(a) + area(b) - shared;
  return either > 0 ? shared / either : 0;
}

/// For each rank, the row that stands there after suppression, or -1.
inline std::vector<int> surviving_rows(const float* data, int valid, int width,
                                       const ops::Suppression& options) {
  std::vector<int> order(valid);
  std::iota(order.begin(), order.end(), 0);
  if (options.iou_threshold <= 0) return order;
  const auto [id, score, box] = options.columns;
  std::ranges::stable_sort(
      order, [&, at = score](int a, int b) { return data[a * width + at] > data[b * width + at]; });
  if (options.top_k > 0 && options.top_k < valid) order.resize(options.top_k);

  std::vector<const float*> survivors;
  for (int& position : order) {
    const float* row = data + position * width;
    if (static_cast<int64_t>(survivors.size()) == options.max_output_size) position = -1;
    if (position < 0 || !(row[score] > 0)) continue;
    for (const float* earlier : survivors) {
      const bool rivals = id < 0 || (earlier[id] >= 0 && (options.force_suppress || earlier[id] == row[id]));
      if (rivals && iou(earlier + box, row + box) >= options.iou_threshold) {
        position = -1;
        break;
      }
    }
    if (position >= 0) survivors.push_back(row);
  }
  return order;
}

inline void non_max_suppression(const float* data, int n, int valid, int width,
                                const ops::Suppression& options, float* rows) {
  std::fill_n(rows, n * width, -1.F);
  for (const int position : surviving_rows(data, valid, width, options)) {
    const bool shown = position >= 0 && (!options.invalid_to_bottom || data[position * width] >= 0);
    if (shown) std::copy_n(data + position * width, width, rows);
    if (shown || !options.invalid_to_bottom) rows += width;
  }
}

/// One region of one image, channels first. With `onnx`, the maximum is that of the weighted pixels.
inline void roi_align(const float* image, int channels, int height, int width, const float* corners,
                      const ops::RoiPooling& pooling, bool half_pixel, bool onnx, float* pooled) {
  struct Tap {
    int low = 0, high = 0;
    float low_weight = 0, high_weight = 0;
  };
  std::array<std::vector<Tap>, 2> taps;
  std::array<int, 2> grid{};
  for (int axis = 0; axis < 2; ++axis) {
    const int pixels = axis == 0 ? height : width;
    const float shift = half_pixel ? 0.5F : 0;
    const float start = corners[1 - axis] * pooling.spatial_scale - shift;
    const float size = corners[3 - axis] * pooling.spatial_scale - shift - start;
    const float bin =
        (half_pixel ? size : std::max(size, 1.F)) / static_cast<float>(pooling.pooled_size[axis]);
    grid[axis] = pooling.sample_ratio > 0 ? static_cast<int>(pooling.sample_ratio)
                                          : std::max(static_cast<int>(std::ceil(bin)), 0);
    for (int p = 0; p < pooling.pooled_size[axis]; ++p) {
      for (int t = 0; t < grid[axis]; ++t) {
        const float place = start + static_cast<float>(p) * bin +
                            (static_cast<float>(t) + 0.5F) * bin / static_cast<float>(grid[axis]);
        const float inside = std::clamp(place, 0.F, static_cast<float>(pixels - 1));
        const int low = static_cast<int>(inside);
        const float fraction = inside - static_cast<float>(low);
        const bool outside = place < -1 || place > static_cast<float>(pixels);
        taps[axis].push_back(outside ? Tap{}
                                     : Tap{low, std::min(low + 1, pixels - 1), 1 - fraction, fraction});
      }
    }
  }
  const int samples = grid[0] * grid[1];
  for (const float* plane = image; plane < image + channels * height * width; plane += height * width) {
    for (int i = 0; i < pooling.pooled_size[0]; ++i) {
      for (int j = 0; j < pooling.pooled_size[1]; ++j) {
        float result = pooling.maximum && samples > 0 ? -INFINITY : 0;
        for (int u = 0; u < grid[0]; ++u) {
          for (int v = 0; v < grid[1]; ++v) {
            const Tap& y = taps[0][i * grid[0] + u];
            const Tap& x = taps[1][j * grid[1] + v];
            const float a = y.low_weight * x.low_weight * plane[y.low * width + x.low];
            const float b = y.low_weight * x.high_weight * plane[y.low * width + x.high];
            const float c = y.high_weight * x.low_weight * plane[y.high * width + x.low];
            const float d = y.high_weight * x.high_weight * plane[y.high * width + x.high];
            if (pooling.maximum) {
              result = onnx ? std::max({result, a, b, c, d}) : std::max(result, a + b + c + d);
            } else {
              result += a + b + c + d;
            }
          }
        }
        *pooled++ = pooling.maximum ? result : result / static_cast<float>(std::max(samples, 1));
      }
    }
  }
}

}  // namespace weft::plain
