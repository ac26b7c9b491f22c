// Multibox, non-maximum suppression and RoiAlign against known values and plain loops.

#include "support/both_ways.h"
#include "support/plain_detection.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using Floats = std::vector<float>;

float* floats(const Buffer& buffer) { return buffer.values<float>().data(); }

Floats joined(const std::vector<Floats>& rows) {
  Floats all;
  for (const Floats& row : rows) all.insert(all.end(), row.begin(), row.end());
  return all;
}

Buffer rows_of(const std::vector<Floats>& rows) {
  return Buffer::of<float>({1, static_cast<int64_t>(rows.size()), static_cast<int64_t>(rows[0].size())},
                           joined(rows));
}

// TVM's test values.
std::vector<Buffer> three_anchors() {
  return {rows_of({{0.2, 0.5, 0.3}, {0.25, 0.3, 0.45}, {0.7, 0.1, 0.2}}),
          Buffer::of<float>({1, 12}, {0.1, -0.2, 0.3, 0.2, 0.2, 0.4, 0.5, -0.3, 0.7, -0.2, -0.4, -0.8}),
          rows_of({{-0.1, -0.1, 0.1, 0.1}, {-0.2, -0.2, 0.2, 0.2}, {1.2, 1.2, 1.5, 1.5}})};
}
Floats box_p(float id, float score) { return {id, score, 0, 0, 0.10818365, 0.10008108}; }
Floats box_q(float id, float score) { return {id, score, 0, 0, 0.22903419, 0.20435292}; }
Floats box_r(float id, float score) { return {id, score, 1, 1, 1, 1}; }

TEST(Multibox, TransformLocGivesRowsAndACount) {
  const auto results = run_both_ways(ops::multibox_transform_loc({f32, {1, 3, 3}}), three_anchors());
  EXPECT_TRUE(agrees(results[0], rows_of({box_p(1, 0.7), box_q(0, 0.3), box_r(0, 0.45)})));
  EXPECT_TRUE(agrees(results[1], list_of<int32_t>({3})));
}

TEST(Multibox, DetectionSortsByScore) {
  EXPECT_TRUE(agrees(run_both_ways(ops::multibox_detection({f32, {1, 3, 3}}), three_anchors())[0],
                     rows_of({box_p(1, 0.7), box_r(0, 0.45), box_q(0, 0.3)})));
  const Operator with_background =
      ops::multibox_detection({f32, {1, 3, 3}}, {.decoding = {.keep_background = true}});
  EXPECT_TRUE(agrees(interpret(with_background, three_anchors())[0],
                     rows_of({box_p(2, 0.7), box_q(0, 0.5), box_r(1, 0.45)})));
}

TEST(Multibox, TransformLocMatchesPlainLoopsAtAnySize) {
  for (const bool keep_background : {false, true}) {
    const ops::Decoding options{
        .clip = keep_background, .threshold = 0.6F, .keep_background = keep_background};
    const int n = 1100;
    const std::vector<Buffer> inputs = {random_buffer({f32, {2, 4, n}}, 1),
                                        random_buffer({f32, {2, 4 * n}}, 2),
                                        random_buffer({f32, {1, n, 4}}, 3)};
    const auto results =
        run_both_ways(ops::multibox_transform_loc({f32, {"batch", "classes", "n"}}, options), inputs);
    const Buffer expected(f32, {2, n, 6});
    for (int b = 0; b < 2; ++b) {
      const int count =
          plain::multibox_transform_loc(floats(inputs[0]) + b * 4 * n, floats(inputs[1]) + b * 4 * n,
                                        floats(inputs[2]), 4, n, options, floats(expected) + b * 6 * n);
      EXPECT_EQ(results[1].values<int32_t>()[b], count);
      EXPECT_EQ(count < n, !keep_background);
    }
    EXPECT_TRUE(agrees(results[0], expected));
  }
}

TEST(Multibox, PriorsMatchPlainLoops) {
  EXPECT_TRUE(agrees(interpret(ops::multibox_prior({f32, {1, 1, 1, 2}}), {Buffer(f32, {1, 1, 1, 2})})[0],
                     rows_of({{0, 0, 0.5, 1}, {0.5, 0, 1, 1}})));
  const ops::Priors priors{.sizes = {0.5, 0.25, 0.1},
                           .ratios = {7, 2, 0.5},
                           .steps = {0.3, -1},
                           .offsets = {0.2, 0.7},
                           .clip = true};
  const Buffer expected(f32, {1, 3 * 5 * 5, 4});
  plain::multibox_prior(3, 5, priors, floats(expected));
  EXPECT_TRUE(
      agrees(run_both_ways(ops::multibox_prior({f32, {1, 2, 3, 5}}, priors), {Buffer(f32, {1, 2, 3, 5})})[0],
             expected));
}

const std::vector<Floats> five_boxes = {{0, 0.8, 1, 20, 25, 45},
                                        {1, 0.7, 30, 60, 50, 80},
                                        {0, 0.4, 4, 21, 19, 40},
                                        {2, 0.9, 35, 61, 52, 79},
                                        {1, 0.5, 100, 60, 70, 110}};
const Floats no_box(6, -1);

std::vector<Buffer> suppress_five(const ops::Suppression& options,
                                  const std::vector<int32_t>& indices = {0, 1, 2, 3, 4}) {
  return interpret(ops::non_max_suppression({f32, {1, 5, 6}}, options),
                   {rows_of(five_boxes), list_of<int32_t>({4}), Buffer::of<int32_t>({1, 5}, indices)});
}

TEST(Nms, GivesTheKnownResults) {
  const auto& d = five_boxes;
  EXPECT_THAT(
      suppress_five({.iou_threshold = 0.7, .force_suppress = true, .top_k = 2})[0].to_vector<int32_t>(),
      ElementsAre(3, 0, -1, -1, -1));
  EXPECT_THAT(suppress_five({.max_output_size = 2, .top_k = 2}, {0, 1, 3, 4, -1})[0].to_vector<int32_t>(),
              ElementsAre(4, 0, -1, -1, -1));
  const auto overlapping = suppress_five({.force_suppress = true});
  EXPECT_THAT(overlapping[0].to_vector<int32_t>(), ElementsAre(3, 0, 2, -1, -1));
  EXPECT_TRUE(agrees(overlapping[1], Buffer::of<int32_t>({1, 1}, {3})));
  EXPECT_TRUE(agrees(suppress_five({.force_suppress = true, .return_indices = false})[0],
                     rows_of({d[3], d[0], no_box, d[2], no_box})));
  EXPECT_TRUE(
      agrees(suppress_five({.force_suppress = true, .return_indices = false, .invalid_to_bottom = true})[0],
             rows_of({d[3], d[0], d[2], no_box, no_box})));
  EXPECT_THAT(suppress_five({.max_output_size = 0})[0].to_vector<int32_t>(), ElementsAre(-1, -1, -1, -1, -1));
  EXPECT_THAT(suppress_five({.max_output_size = 1, .iou_threshold = 0})[0].to_vector<int32_t>(),
              ElementsAre(0, 1, 2, 3, -1));
}

// Whole coordinates keep each overlap exact, and few distinct scores make ties.
Buffer crowded_rows(int n, unsigned seed) {
  std::mt19937 random(seed);
  const auto number = [&](int low, int high) {
    return static_cast<float>(std::uniform_int_distribution(low, high)(random));
  };
  std::vector<Floats> rows;
  for (int i = 0; i < n; ++i) {
    const float x = number(0, 20);
    const float y = number(0, 20);
    rows.push_back({number(-1, 2), number(-3, 40) / 40, x, y, x + number(-8, 8), y + number(-8, 8),
                    static_cast<float>(i)});
  }
  return rows_of(rows);
}

TEST(Nms, SuppressesAsPlainLoopsDo) {
  const std::vector<ops::Suppression> cases = {
      {.iou_threshold = 0.25},
      {.iou_threshold = 0.25, .force_suppress = true, .invalid_to_bottom = true},
      {.max_output_size = 70, .iou_threshold = 0.125, .top_k = 200},
      {.max_output_size = 37, .iou_threshold = 0.125, .columns = {.id_index = -1}}};
  const int n = 400;
  for (ops::Suppression options : cases) {
    options.return_indices = false;
    const Buffer data = crowded_rows(n, 5);
    const Buffer expected(data.type());
    plain::non_max_suppression(floats(data), n, n - 9, 7, options, floats(expected));
    const Operator op = ops::non_max_suppression({f32, {1, "n", 7}}, options);
    EXPECT_TRUE(
        agrees(run_both_ways(op, {data, list_of<int32_t>({n - 9}), Buffer(i32, {1, n})})[0], expected, 0));
    const std::vector<int> ranks = plain::surviving_rows(floats(data), n - 9, 7, options);
    EXPECT_GT(std::ranges::count(ranks, -1), 20) << "the case must really suppress";
  }
}

TEST(Nms, ChecksItsCountAndColumns) {
  EXPECT_THAT(fails_both_ways(ops::non_max_suppression({f32, {1, 5, 6}}),
                              {rows_of(five_boxes), list_of<int32_t>({6}), Buffer(i32, {1, 5})}),
              says("valid_count is 6, but there are 5 rows"));
  EXPECT_THAT(refusal([] { return ops::non_max_suppression({f32, {1, 5, 5}}); }),
              says("f32[1, 5, 5] have no box at column 2"));
  EXPECT_TRUE(agrees(interpret(ops::multibox_detection({f32, {1, 3, 0}}),
                               {Buffer(f32, {1, 3, 0}), Buffer(f32, {1, 0}), Buffer(f32, {1, 0, 4})})[0],
                     Buffer(f32, {1, 0, 6})));
}

TEST(GetValidCounts, PacksTheRowsThatPass) {
  const Buffer data = crowded_rows(50, 2);
  const Buffer rows(data.type());
  const Buffer indices(i32, {1, 50});
  const int count =
      plain::get_valid_counts(floats(data), 50, 7, 0.5, {}, floats(rows), indices.values<int32_t>().data());
  const auto results = run_both_ways(ops::get_valid_counts(data.type(), 0.5), {data});
  EXPECT_TRUE(agrees(results[0], list_of<int32_t>({count})));
  EXPECT_TRUE(agrees(results[1], rows, 0));
  EXPECT_TRUE(agrees(results[2], indices));
}

TEST(OnnxNms, KeepsTheBestOfEachClass) {
  const Buffer boxes = rows_of({{0, 0, 1, 1}, {0, 0.1, 1, 1.1}, {1, 11, 0, 10}, {0, 0, 1, 2}});
  const Buffer scores = rows_of({{0.9, 0.8, 0.3, 0.5}, {0.1, 0.8, 0.7, 0.2}});
  const Operator op = ops::onnx_nms(scores.type(), {.has_score_threshold = true, .most_per_class = 3});
  const auto chosen = [&](int64_t limit) {
    return run_both_ways(op, {boxes, scores, scalar(limit), scalar(0.5F), scalar(0.2F)});
  };
  // Box 3 overlaps box 0 by exactly the threshold, which is not too much.
  const auto results = chosen(3);
  EXPECT_TRUE(agrees(results[0],
                     Buffer::of<int64_t>({6, 3}, {0, 0, 0, 0, 0, 3, 0, 0, 2, 0, 1, 1, 0, 1, 2, -1, -1, -1})));
  EXPECT_TRUE(agrees(results[1], scalar(5)));
  EXPECT_TRUE(agrees(chosen(0)[1], scalar(0)));
  EXPECT_THAT(refusal([&] { return chosen(4); }), says("max_per_class is 4", "at most 3"));
}

TEST(OnnxNms, FindsEachOfTheFewBoxesThatPass) {
  const Buffer scores(f32, {1, 1, 700});
  for (const int box : {127, 384, 699}) floats(scores)[box] = 1;
  const Operator op = ops::onnx_nms({f32, {1, 1, "n"}}, {.has_score_threshold = true, .most_per_class = 3});
  const auto results =
      run_both_ways(op, {Buffer(f32, {1, 700, 4}), scores, scalar<int64_t>(3), scalar(0.5F), scalar(0.F)});
  EXPECT_THAT(results[0].to_vector<int64_t>(), ElementsAre(0, 0, 127, 0, 0, 384, 0, 0, 699));
}

TEST(OnnxNms, TakesCentresAndSizes) {
  const Buffer boxes = rows_of({{5, 5, 2, 2}, {5.2, 5, 2, 2}, {5, 5, 8, 8}});
  const Operator op = ops::onnx_nms({f32, {1, 1, 3}}, {.center_point_box = true});
  const auto results =
      interpret(op, {boxes, rows_of({{-2, -1, -INFINITY}}), scalar(INT64_MAX), scalar(0.5F)});
  EXPECT_THAT(results[0].to_vector<int64_t>(), ElementsAre(0, 0, 1, 0, 0, 2, -1, -1, -1));
}

TEST(RoiAlign, HalfPixelCropsExactly) {
  Floats ramp(16);
  std::iota(ramp.begin(), ramp.end(), 0.F);
  const std::vector<Buffer> inputs = {Buffer::of<float>({1, 1, 4, 4}, ramp),
                                      Buffer::of<float>({1, 4}, {1, 1, 3, 3}), list_of<int64_t>({0})};
  const auto pooled = [&](bool half_pixel) {
    const Operator op =
        ops::onnx_roi_align(inputs[0].type(), 1, {.pooled_size = {2, 2}, .sample_ratio = 1}, half_pixel);
    return interpret(op, inputs)[0].to_vector<float>();
  };
  EXPECT_THAT(pooled(true), ElementsAre(5, 6, 9, 10));
  EXPECT_THAT(pooled(false), ElementsAre(7.5, 8.5, 11.5, 12.5));
}

Buffer channels_last(const Buffer& x) {
  const Shape& s = x.shape();
  const Buffer y(f32, {s[0], s[2], s[3], s[1]});
  const int64_t plane = s[2] * s[3];
  for (int64_t i = 0; i < static_cast<int64_t>(x.size()); ++i) {
    floats(y)[(i / (s[1] * plane) * plane + i % plane) * s[1] + i / plane % s[1]] = floats(x)[i];
  }
  return y;
}

TEST(RoiAlign, MatchesPlainLoops) {
  // Inside, partly outside, smaller than a pixel, and turned inside out.
  const std::vector<Floats> regions = {{1, 2.3, 1.1, 15.2, 12.9},
                                       {0, -7.3, 5.1, 30.2, 25.7},
                                       {1, 4.1, 4.2, 4.4, 4.6},
                                       {0, 9.3, 9.1, 2.2, 3.4}};
  const Buffer x = random_buffer({f32, {2, 19, 9, 11}});
  const Buffer rois = rows_of(regions).reshaped({4, 5});
  Floats corners;
  for (const Floats& region : regions) corners.insert(corners.end(), region.begin() + 1, region.end());

  for (const ops::RoiPooling& pooling :
       {ops::RoiPooling{{3, 2}, 0.5, 0, false}, ops::RoiPooling{{1, 2}, 0.5, 2, true}}) {
    const auto expected = [&](bool onnx) {
      const Buffer y(f32, {4, 19, pooling.pooled_size[0], pooling.pooled_size[1]});
      for (size_t r = 0; r < 4; ++r) {
        plain::roi_align(floats(x) + static_cast<int>(regions[r][0]) * 19 * 9 * 11, 19, 9, 11, &regions[r][1],
                         pooling, onnx, onnx, floats(y) + r * y.size() / 4);
      }
      return y;
    };
    EXPECT_TRUE(agrees(run_both_ways(ops::roi_align(x.type(), 4, pooling), {x, rois})[0], expected(false)));
    const Buffer last = channels_last(x);
    EXPECT_TRUE(agrees(interpret(ops::roi_align(last.type(), 4, pooling, ops::Layout::nhwc), {last, rois})[0],
                       channels_last(expected(false))));
    EXPECT_TRUE(
        agrees(run_both_ways(ops::onnx_roi_align(x.type(), "regions", pooling),
                             {x, Buffer::of<float>({4, 4}, corners), list_of<int64_t>({1, 0, 1, 0})})[0],
               expected(true)));
  }
}

TEST(RoiAlign, ChecksTheImageAndTheSizeOfARegion) {
  const Operator op = ops::roi_align({f32, {2, 1, 4, 4}}, 1, {});
  const auto message = [&](const Floats& region) {
    return fails_both_ways(op, {Buffer(f32, {2, 1, 4, 4}), Buffer::of<float>({1, 5}, region)});
  };
  EXPECT_THAT(message({2, 0, 0, 1, 1}), says("region 0 is in image 2"));
  EXPECT_THAT(message({0, 0, 0, 1e9, 1e9}), says("many times the size of the image"));
}

}  // namespace
}  // namespace weft::test
