// Makes realistic inputs for each script operator, and pairs it with plain C++.

#include "script_cases.h"

#include <fmt/core.h>

#include <random>

#include "support/plain_detection.h"
#include "weft/operators/scan.h"
#include "weft/operators/scatter.h"
#include "weft/operators/sorting.h"

namespace weft::bench {
namespace {

using Cases = std::vector<ScriptCase>;
using In = const Buffers&;

template <class T = float>
T* at(const Buffer& buffer) {
  return static_cast<T*>(buffer.data());
}

int extent(const Buffer& buffer, size_t axis) { return static_cast<int>(buffer.shape()[axis]); }

class Data {
 public:
  float uniform(float low = 0, float high = 1) { return std::uniform_real_distribution(low, high)(random_); }

  template <class T = float>
  Buffer filled(const Shape& shape, float low = 0, float high = 1) {
    const Buffer buffer(dtype_of<T>(), shape);
    for (T& value : buffer.values<T>()) value = static_cast<T>(uniform(low, high));
    return buffer;
  }

  // Corners on a grid of 1/256, so that rounding cannot decide an overlap differently on the two sides.
  void box(float* corners, float scale = 1) {
    for (int axis = 0; axis < 2; ++axis) {
      corners[axis] = std::round(uniform(0, 180)) / 256 * scale;
      corners[axis + 2] = corners[axis] + std::round(uniform(16, 76)) / 256 * scale;
    }
  }

  // As a detector's softmax gives them: the background has most of the weight, except at `share` of the
  // anchors.
  Buffers predictions(int classes, int n, float share) {
    const Buffer cls_prob = filled({1, classes, n}, 0, 0.005F);
    const Buffer anchor(f32, {1, n, 4});
    for (int i = 0; i < n; ++i) {
      const float object = uniform() < share ? uniform(0.02F, 0.7F) : 0.001F;
      at(cls_prob)[(1 + static_cast<int>(random_() % (classes - 1))) * n + i] = object;
      at(cls_prob)[i] = 0.75F - object;
      box(at(anchor) + 4 * i);
    }
    return {cls_prob, filled({1, 4 * n}, -1, 1), anchor};
  }

  Buffer detections(int classes, int n) {
    const Buffer rows = filled({1, n, 6});
    for (float* row = at(rows); row < at(rows) + 6 * n; row += 6) {
      row[0] = static_cast<float>(random_() % (classes - 1));
      box(row + 2);
    }
    return rows;
  }

 private:
  std::mt19937 random_{1};
};

int plain_transform_loc(In in, float* rows) {
  return plain::multibox_transform_loc(at(in[0]), at(in[1]), at(in[2]), extent(in[0], 1), extent(in[0], 2),
                                       {}, rows);
}

void add_multibox(Cases& cases, Data& data, int n) {
  for (const int classes : {21, 91}) {
    for (const int percent : {5, 100}) {
      const Buffers inputs = data.predictions(classes, n, static_cast<float>(percent) / 100);
      cases.push_back({fmt::format("transform_loc/{}_classes/{}%_kept", classes, percent),
                       ops::multibox_transform_loc(inputs[0].type()), inputs,
                       [](In in, In out) { *at<int32_t>(out[1]) = plain_transform_loc(in, at(out[0])); }});
    }
    const Buffers inputs = data.predictions(classes, n, 0.3F);
    cases.push_back({fmt::format("detection/{}_classes", classes),
                     ops::multibox_detection(inputs[0].type(), {.nms_topk = 400}), inputs,
                     [n, rows = Buffer(f32, {n, 6})](In in, In out) {
                       plain::non_max_suppression(at(rows), n, plain_transform_loc(in, at(rows)), 6,
                                                  {.top_k = 400}, at(out[0]));
                     }});
  }
  const ops::Priors priors{.sizes = {0.1F, 0.14F}, .ratios = {1, 2, 0.5F, 3, 0.33F}, .clip = true};
  const int side = static_cast<int>(std::sqrt(n / 6));
  const Buffer image(f32, {1, 1, side, side});
  cases.push_back({"prior", ops::multibox_prior(image.type(), priors), {image}, [=](In, In out) {
                     plain::multibox_prior(side, side, priors, at(out[0]));
                   }});
}

void add_suppression(Cases& cases, Data& data, int n) {
  const auto add = [&](const std::string& name, int classes, ops::Suppression options) {
    options.return_indices = false;
    const Buffer rows = data.detections(classes, n);
    cases.push_back(
        {"nms/" + name,
         ops::non_max_suppression(rows.type(), options),
         {rows, Buffer::of<int32_t>({1}, {n}), Buffer(i32, {1, n})},
         [=](In in, In out) { plain::non_max_suppression(at(in[0]), n, n, 6, options, at(out[0])); }});
  };
  add("21_classes", 21, {});
  add("91_classes", 91, {});
  add("any_class", 21, {.force_suppress = true});
  add("best_100", 21, {.max_output_size = 100});
  const Buffer rows = data.detections(21, n);
  cases.push_back({"get_valid_counts", ops::get_valid_counts(rows.type(), 0.7F), {rows}, [=](In in, In out) {
                     *at<int32_t>(out[0]) =
                         plain::get_valid_counts(at(in[0]), n, 6, 0.7F, {}, at(out[1]), at<int32_t>(out[2]));
                   }});
}

void add_roi_align(Cases& cases, Data& data, int regions) {
  const Buffer image = data.filled({1, 256, 38, 38});
  const Buffer rois(f32, {regions, 5});
  for (int r = 0; r < regions; ++r) data.box(at(rois) + 5 * r + 1, 300);
  const ops::RoiPooling pooling{.pooled_size = {7, 7}, .spatial_scale = 0.125F, .sample_ratio = 2};
  cases.push_back(
      {"roi_align", ops::roi_align(image.type(), regions, pooling), {image, rois}, [=](In in, In out) {
         for (int r = 0; r < regions; ++r) {
           plain::roi_align(at(in[0]), 256, 38, 38, at(in[1]) + 5 * r + 1, pooling, false, false,
                            at(out[0]) + r * 256 * 49);
         }
       }});
}

// Several rows, since a branch predictor learns one short row by heart.
void add_sorting(Cases& cases, Data& data, int n) {
  const Buffer x = data.filled({21, n});
  const auto by_rows = [n](auto row) {
    return [=](In in, In out) {
      for (int r = 0; r < 21; ++r) row(at(in[0]) + r * n, r * extent(out[0], 1), out);
    };
  };
  cases.push_back({"sort", ops::sort(x.type()), {x}, by_rows([n](const float* row, int first, In out) {
                     std::copy_n(row, n, at(out[0]) + first);
                     std::sort(at(out[0]) + first, at(out[0]) + first + n);
                   })});
  cases.push_back({"argsort", ops::argsort(x.type()), {x}, by_rows([n](const float* row, int first, In out) {
                     const std::span order(at<int64_t>(out[0]) + first, n);
                     std::iota(order.begin(), order.end(), 0);
                     std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return row[a] < row[b]; });
                   })});
  for (const int k : {5, 400}) {
    cases.push_back({fmt::format("top_k/{}", k),
                     ops::top_k(x.type(), k),
                     {x},
                     by_rows([=](const float* row, int first, In out) {
                       std::vector<int> order(n);
                       std::iota(order.begin(), order.end(), 0);
                       std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](int a, int b) {
                         return row[a] > row[b] || (row[a] == row[b] && a < b);
                       });
                       for (int i = 0; i < k; ++i) {
                         at(out[0])[first + i] = row[order[i]];
                         at<int64_t>(out[1])[first + i] = order[i];
                       }
                     })});
  }
  cases.push_back(
      {"cumsum/along_rows", ops::cumsum(x.type(), 1), {x}, by_rows([n](const float* row, int first, In out) {
         std::partial_sum(row, row + n, at(out[0]) + first);
       })});
  cases.push_back({"cumsum/down_columns",
                   ops::cumsum(x.type(), 0),
                   {x},
                   by_rows([n](const float* row, int first, In out) {
                     float* sums = at(out[0]) + first;
                     if (first == 0) return static_cast<void>(std::copy_n(row, n, sums));
                     for (int i = 0; i < n; ++i) sums[i] = sums[i - n] + row[i];
                   })});
}

void add_moving(Cases& cases, Data& data, int n) {
  const Buffer mask = data.filled<uint8_t>({21, n}, 0, 1.05F);
  cases.push_back({"nonzero", ops::nonzero(mask.type()), {mask}, [n](In in, In out) {
                     const uint8_t* flags = at<uint8_t>(in[0]);
                     int64_t* rows = at<int64_t>(out[0]);
                     int64_t* columns = rows + 21 * n;
                     int found = 0;
                     for (int r = 0; r < 21; ++r) {
                       for (int i = 0; i < n; ++i) {
                         if (flags[r * n + i] == 0) continue;
                         rows[found] = r;
                         columns[found++] = i;
                       }
                     }
                     std::fill(rows + found, columns, -1);
                     std::fill(columns + found, columns + 21 * n, -1);
                     *at<int32_t>(out[1]) = found;
                   }});

  const auto checked = [n](int64_t index) {
    if (index < -n || index >= n) throw Error("an index is out of range");
    return index < 0 ? index + n : index;
  };
  const auto last = static_cast<float>(n - 1);
  const Buffers elements = {data.filled({21, n}), data.filled<int64_t>({21, n}, 0, last),
                            data.filled({21, n})};
  cases.push_back(
      {"scatter_elements",
       ops::scatter_elements(elements[0].type(), elements[1].type(), 1, ops::ScatterReduction::add), elements,
       [=](In in, In out) {
         float* y = std::copy_n(at(in[0]), 21 * n, at(out[0])) - 21 * n;
         const int64_t* indices = at<int64_t>(in[1]);
         const float* updates = at(in[2]);
         for (int r = 0; r < 21; ++r) {
           for (int i = 0; i < n; ++i) y[r * n + checked(indices[r * n + i])] += updates[r * n + i];
         }
       }});
  const Buffers slices = {data.filled({n, 21}), data.filled<int64_t>({n, 1}, 0, last), data.filled({n, 21})};
  cases.push_back(
      {"scatter_nd", ops::scatter_nd(slices[0].type(), slices[1].type()), slices, [=](In in, In out) {
         float* y = std::copy_n(at(in[0]), 21 * n, at(out[0])) - 21 * n;
         const int64_t* indices = at<int64_t>(in[1]);
         const float* updates = at(in[2]);
         for (int i = 0; i < n; ++i) std::copy_n(updates + 21 * i, 21, y + 21 * checked(indices[i]));
       }});
}

}  // namespace

std::vector<ScriptCase> script_cases(int anchors) {
  Cases cases;
  Data data;
  add_multibox(cases, data, anchors);
  add_suppression(cases, data, anchors);
  add_roi_align(cases, data, std::max(anchors / 87, 1));
  add_sorting(cases, data, anchors);
  add_moving(cases, data, anchors);
  return cases;
}

}  // namespace weft::bench
