// Pools regions of an image from bilinear samples, for `roi_align` and for ONNX's RoiAlign.

#include "weft/operators/roi_align.h"

#include "weft/operators/authoring/scripting.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

// The ways in which the two operators differ.
struct Convention {
  const char* kind;
  Layout layout = Layout::nchw;
  bool half_pixel = false;
  // Whether max pooling takes the greatest of a sample's four weighted pixels, in place of their sum.
  bool maximum_of_corners = false;
  std::function<Expr(const Expr& region)> image;
  std::function<Expr(const Expr& region, int k)> corner;
};

// The two pixels along one axis that a sample lies between.
struct Taps {
  Expr inside;
  std::array<Expr, 2> pixel, weight;
};

// One axis of a region, divided into bins.
class Span {
 public:
  Span(Script& s, const Expr& from, const Expr& to, const Dim& pixels, int64_t bins,
       const RoiPooling& pooling, bool half_pixel)
      : s_(s), pixels_(pixels) {
    const float shift = half_pixel ? 0.5F : 0;
    start_ = s.let("start", from * pooling.spatial_scale - shift);
    const Expr size = to * pooling.spatial_scale - shift - start_;
    bin_ = s.let("bin", (half_pixel ? size : max(size, 1)) / bins);
    if (pooling.sample_ratio > 0) {
      samples = constant(i32, pooling.sample_ratio);
      return;
    }
    // A wild coordinate would otherwise ask for billions of samples.
    constexpr int most_images_per_bin = 16;
    constexpr int spare_pixels = 1024;
    s.require(!(bin_ > cast(bin_.dtype(), pixels) * most_images_per_bin + spare_pixels),
              "a region is many times the size of the image");
    samples = s.let("samples", max(cast(i32, ceil(bin_)), 0));
  }

  [[nodiscard]] Taps taps(const Expr& bin, const Expr& sample) const {
    const DType type = bin_.dtype();
    const Expr place =
        s_.let("place", start_ + bin * bin_ + (cast(type, sample) + 0.5F) * bin_ / cast(type, samples));
    const Expr last = pixels_ - 1;
    const Expr clamped = s_.let("clamped", clamp(place, 0, last));
    const Expr low = s_.let("low", clamp(cast(i32, clamped), 0, last));
    const Expr fraction = s_.let("fraction", clamped - cast(type, low));
    return {place >= -1 && place <= pixels_ && pixels_ > 0,
            {low, s_.let("high", min(low + 1, last))},
            {1 - fraction, fraction}};
  }

  Expr samples;

 private:
  Script& s_;
  Dim pixels_;
  Expr start_, bin_;
};

using Pixels = std::function<Expr(const Expr& image, const Expr& y, const Expr& x, const Expr& channel)>;

// Vectors run over channels, so a channels-first image is copied to channels last. The copy is skipped if the
// regions read only a small part of the image.
Pixels pixels_of(const Tensor& x, Layout layout, const Dim& regions, const RoiPooling& pooling) {
  if (layout == Layout::nhwc) return [x](auto... at) { return x(at...); };
  constexpr int64_t likely_named_size = 64;
  constexpr int likely_reads_per_bin = 16;
  const auto count = [&](const Dim& extent) {
    return static_cast<double>(extent.as_integer().value_or(likely_named_size));
  };
  const double reads =
      likely_reads_per_bin * count(regions) * count(pooling.pooled_size[0]) * count(pooling.pooled_size[1]);
  const Pixels in_place = [x](const Expr& n, const Expr& row, const Expr& column, const Expr& c) {
    return x(n, c, row, column);
  };
  if (reads < count(x.dim(0)) * count(x.dim(2)) * count(x.dim(3))) return in_place;
  const std::vector<Axis> at = axes_for({x.dim(0), x.dim(2), x.dim(3), x.dim(1)});
  const Tensor copy = compute("channels_last", at, in_place(at[0], at[1], at[2], at[3]));
  return pixels_of(copy, Layout::nhwc, regions, pooling);
}

void add_sample(Script& s, const Array& pooled, const Pixels& pixels, const Expr& image, const Taps& y,
                const Taps& x, bool maximum, bool of_corners) {
  std::array<Expr, 4> weights;
  for (size_t k = 0; k < 4; ++k) weights[k] = s.let("weight", y.weight[k / 2] * x.weight[k % 2]);
  for (const Expr& c : s.range("c", pooled.dim(0))) {
    Expr sample;
    for (size_t k = 0; k < 4; ++k) {
      const Expr part = weights[k] * pixels(image, y.pixel[k / 2], x.pixel[k % 2], c);
      if (k == 0) {
        sample = part;
      } else {
        sample = maximum && of_corners ? max(sample, part) : sample + part;
      }
    }
    pooled(c) = maximum ? max(pooled(c), sample) : pooled(c) + sample;
  }
}

Tensor pool_regions(const Tensor& x, const Dim& regions, const RoiPooling& pooling, const Convention& rules) {
  if (pooling.pooled_size[0] < 1 || pooling.pooled_size[1] < 1) {
    fail("{} cannot pool to {} by {}", rules.kind, pooling.pooled_size[0], pooling.pooled_size[1]);
  }
  const bool channels_first = rules.layout == Layout::nchw;
  const Dim& channels = x.dim(channels_first ? 1 : 3);
  const Dim& height = x.dim(channels_first ? 2 : 1);
  const Dim& width = x.dim(channels_first ? 3 : 2);
  const auto in_layout = [&]<class T>(const T& region, const T& row, const T& column, const T& channel) {
    return channels_first ? std::vector{region, channel, row, column}
                          : std::vector{region, row, column, channel};
  };
  const Pixels pixels = pixels_of(x, rules.layout, regions, pooling);

  return script("pool", [&](Script& s) {
    const Array y =
        s.output("y", x.dtype(),
                 in_layout(regions, Dim(pooling.pooled_size[0]), Dim(pooling.pooled_size[1]), channels));
    for (const Expr& r : s.range("region", regions)) {
      const Expr wanted = rules.image(r);
      s.require(wanted >= 0 && wanted < x.dim(0), "region {0} is in image {1}, which the batch does not have",
                {r, wanted});
      const Expr image = s.let("image", cast(i32, wanted));
      const Span across(s, rules.corner(r, 0), rules.corner(r, 2), width, pooling.pooled_size[1], pooling,
                        rules.half_pixel);
      const Span down(s, rules.corner(r, 1), rules.corner(r, 3), height, pooling.pooled_size[0], pooling,
                      rules.half_pixel);
      const Expr samples = s.let("count", cast(x.dtype(), down.samples) * cast(x.dtype(), across.samples));

      Nest{{pooling.pooled_size[0], pooling.pooled_size[1]}, "bin"}.run(s, [&](const Indices& bin) {
        const Array pooled =
            s.scratch("pooled", x.dtype(), {channels}, pooling.maximum ? lowest(x.dtype()) : Expr(0));
        // Samples outside the image are zeros, and so is a bin with no samples.
        Var has_zero = s.var("has_zero", samples == 0);
        for (const Expr& i : s.range("sample_y", down.samples)) {
          const Taps row = down.taps(bin[0], i);
          for (const Expr& j : s.range("sample_x", across.samples)) {
            const Taps column = across.taps(bin[1], j);
            s.when(row.inside && column.inside, [&] {
               add_sample(s, pooled, pixels, image, row, column, pooling.maximum, rules.maximum_of_corners);
             }).otherwise([&] { has_zero = true; });
          }
        }
        const Expr least = s.let("least", select(has_zero, 0, lowest(x.dtype())));
        for (const Expr& c : s.range("out", channels)) {
          y(in_layout(r, bin[0], bin[1], c)) =
              pooling.maximum ? max(pooled(c), least) : pooled(c) / max(samples, 1);
        }
      });
    }
    return y;
  });
}

Tensor declare_image(const char* kind, const SymbolicType& x) {
  require_float(kind, x);
  if (x.rank() != 4) fail("{} takes an image of rank 4, not {}", kind, to_string(x));
  return declare("x", x);
}

}  // namespace

Operator roi_align(const SymbolicType& x, const Dim& regions, const RoiPooling& pooling, Layout layout) {
  const Tensor image = declare_image("roi_align", x);
  const Tensor rois = input("rois", x.dtype, {regions, 5});
  const Convention rules{.kind = "roi_align",
                         .layout = layout,
                         .image = [&](const Expr& r) { return cast(i32, rois(r, 0)); },
                         .corner = [&](const Expr& r, int k) { return rois(r, k + 1); }};
  return define(rules.kind, {image, rois}, pool_regions(image, regions, pooling, rules));
}

Operator onnx_roi_align(const SymbolicType& x, const Dim& regions, const RoiPooling& pooling,
                        bool half_pixel) {
  const Tensor image = declare_image("onnx_roi_align", x);
  const Tensor rois = input("rois", x.dtype, {regions, 4});
  const Tensor batch_indices = input("batch_indices", i64, {regions});
  const Convention rules{.kind = "onnx_roi_align",
                         .half_pixel = half_pixel,
                         .maximum_of_corners = true,
                         .image = [&](const Expr& r) { return batch_indices(r); },
                         .corner = [&](const Expr& r, int k) { return rois(r, k); }};
  return define(rules.kind, {image, rois, batch_indices}, pool_regions(image, regions, pooling, rules));
}

}  // namespace weft::ops
