// Winograd's minimal filtering, built by Cook and Toom's method: evaluate the filter and the image as
// polynomials at a few points, multiply there, and interpolate.

#include <cmath>

#include "weft/dsl/facts.h"
#include "weft/operators/authoring/conv_image.h"
#include "weft/recipes/variants.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

using Values = std::vector<Expr>;

// The sum of `weights[i] * values[i]` over every `step`th i from `first`; undefined if it has no terms.
Expr weighted_sum(const std::vector<double>& weights, const Values& values, size_t first = 0,
                  size_t step = 1) {
  Expr total;
  // Terms that need no multiplication go first, so that each other one is a single multiply-add.
  for (const bool plain : {true, false}) {
    for (size_t i = first; i < weights.size(); i += step) {
      if (weights[i] == 0 || (weights[i] == 1) != plain) continue;
      const Expr term = plain ? values[i] : values[i] * weights[i];
      total = total.defined() ? total + term : term;
    }
  }
  return total;
}

/// The three transforms along one axis. The points are 0, then pairs of opposite sign, and last infinity.
class Transforms {
 public:
  explicit Transforms(int tile) : tile_(tile), points_({0, 1, -1, 2, -2, 0.5, -0.5}) {
    points_.resize(tile + 1);
  }

  [[nodiscard]] Values of_image(const Values& image) const {
    Values result;
    for (size_t i = 0; i <= points_.size(); ++i) {
      const std::vector<double> weights = vanishing_except_at(i);
      if (!opens_pair(i)) {
        result.push_back(weighted_sum(weights, image));
        continue;
      }
      // The two points of a pair share the even and the odd terms.
      const Expr leading = weighted_sum(weights, image, tile_ % 2, 2);
      const Expr other = weighted_sum(weights, image, 1 - tile_ % 2, 2);
      result.push_back(leading + other);
      result.push_back(leading - other);
      ++i;
    }
    return result;
  }

  /// Picking the factors, and not the results, keeps LLVM from copying the loops around it for each point.
  [[nodiscard]] Expr of_filter(const Expr& point, const Values& filter) const {
    Expr total;
    for (int power = 0; power < 3; ++power) {
      Values factors;
      for (const double each : points_)
        factors.push_back(constant(filter[0].dtype(), filter_scale(each) * std::pow(each, power)));
      factors.push_back(constant(filter[0].dtype(), power == 2 ? 1 : 0));
      const Expr term = filter[power] * pick(point, factors);
      total = total.defined() ? total + term : term;
    }
    return total;
  }

  /// The three taps again, up to rounding, from what `of_filter` made of them.
  [[nodiscard]] Values taps_of(const Values& transformed) const {
    const auto value_at = [&](size_t i, double times) {
      return transformed[i] * (times / filter_scale(points_[i]));
    };
    return {value_at(0, 1), value_at(1, 0.5) - value_at(2, 0.5), transformed.back()};
  }

  /// The most by which `of_image` can enlarge its input.
  [[nodiscard]] double image_gain() const {
    double most = 0;
    for (size_t i = 0; i <= points_.size(); ++i) {
      double total = 0;
      for (const double weight : vanishing_except_at(i)) total += std::abs(weight);
      most = std::max(most, total);
    }
    return most;
  }

  [[nodiscard]] Values of_product(const Values& product) const {
    Values result;
    for (int power = 0; power < tile_; ++power) {
      std::vector<double> weights = {power == tile_ - 1 ? 1.0 : 0.0};
      Values terms = {product.back()};
      for (size_t i = 0; i < points_.size(); i += opens_pair(i) ? 2 : 1) {
        weights.push_back(std::pow(points_[i], power));
        if (opens_pair(i)) {
          terms.push_back(power % 2 == 0 ? product[i] + product[i + 1] : product[i] - product[i + 1]);
        } else {
          terms.push_back(product[i]);
        }
      }
      result.push_back(weighted_sum(weights, terms));
    }
    return result;
  }

 private:
  [[nodiscard]] double filter_scale(double point) const {
    double scale = 1;
    for (const double other : points_) scale /= other == point ? 1 : point - other;
    return scale;
  }

  // The sharing holds only when every point has its opposite.
  [[nodiscard]] bool opens_pair(size_t i) const { return tile_ % 2 == 0 && i % 2 == 1 && i < points_.size(); }

  // The coefficients of the product of (x - point) over all points but one.
  [[nodiscard]] std::vector<double> vanishing_except_at(size_t skipped) const {
    std::vector<double> coefficients = {1};
    for (size_t i = 0; i < points_.size(); ++i) {
      if (i == skipped) continue;
      coefficients.insert(coefficients.begin(), 0);
      for (size_t j = 0; j + 1 < coefficients.size(); ++j)
        coefficients[j] -= points_[i] * coefficients[j + 1];
    }
    return coefficients;
  }

  int tile_;
  std::vector<double> points_;
};

Values gather(int count, const std::function<Expr(int)>& element) {
  Values values;
  values.reserve(count);
  for (int i = 0; i < count; ++i) values.push_back(element(i));
  return values;
}

Operator transform_weights(const Conv2d& conv, const Transforms& transforms, int points, int panel) {
  const Tensor w = input("w", {conv.image.dtype, conv.weights});
  const Axis block("panel", ceil_div(conv.weights[0], panel));
  const Axis a("a", points);
  const Axis b("b", points);
  const Axis kw("b", 3);
  const Axis k("k", conv.weights[1]);
  const Axis c("c", panel);
  const Expr filter = block * panel + c;
  const Values column =
      gather(3, [&](int kh) { return select(filter < conv.weights[0], w(filter, k, kh, kw), 0); });
  const Tensor half = compute("half", {block, a, kw, k, c}, transforms.of_filter(a, column));
  const Values row = gather(3, [&](int j) { return half(block, a, j, k, c); });
  return {"pack_winograd", w, compute("packed", {block, a, b, k, c}, transforms.of_filter(b, row))};
}

/// The tiles of a convolution's result, numbered along rows.
struct Tiles {
  Tiles(const std::vector<Dim>& result, int side)
      : size(side),
        down(Facts().simplify((result[1] - 1) / side + 1)),
        across(Facts().simplify((result[2] - 1) / side + 1)),
        t("t", volume({result[0], down, across})) {}

  // Where tile `t` starts, in the result and in the padded image.
  [[nodiscard]] Expr image() const { return t / across / down; }
  [[nodiscard]] Expr row() const { return t / across % down * size; }
  [[nodiscard]] Expr column() const { return t % across * size; }

  int size;
  Dim down, across;
  Axis t;
};

// As integers, magnitudes keep their order and NaN is the greatest, so each step is one quick instruction.
Reduction greatest_magnitude(const Expr& value, const Axes& axes) {
  const DType bits = value.dtype() == f32 ? i32 : i64;
  return max_over(reinterpret(bits, value) & highest(bits), axes);
}

// Each result of a tile gets an error in proportion to the tile's largest input, even one outside its window.
// This marks the tiles where that would show: the inputs of some window are far smaller or all zeros, or an
// input is not finite.
Tensor uneven_tiles(const Conv2d& conv, const PaddedImage& x, const Tiles& tiles, const Tensor& in,
                    double gain) {
  // Up to this ratio a result keeps about four digits, measured against its own window.
  constexpr double widest_ratio = 64;
  // Leaves room for the products and the output's transform to stay finite.
  constexpr double largest_safe = 0x1p100;
  const Axis& t = tiles.t;
  const Axis k("k", conv.weights[1]);
  const Axis a("a", in.dim(1));
  const Axis b("b", in.dim(2));
  const Tensor largest = compute("largest", t, greatest_magnitude(in(t, a, b, k), {a, b, k}));

  // Every window holds a pixel from row 2 or row `size - 1` of its tile, and likewise for columns.
  const int probes = tiles.size > 3 ? 2 : 1;
  const Axis i("a", probes);
  const Axis j("b", probes);
  const auto probed = [&](const Expr& start, const Axis& probe, size_t axis) {
    const Expr last = conv.image_nhwc()[1 + axis] + conv.window.pads_before[axis] - 1;
    return min(start + 2 + probe * (tiles.size - 3), last);
  };
  const Expr pixel = x(tiles.image(), probed(tiles.row(), i, 0), probed(tiles.column(), j, 1), k);
  const Tensor probe = compute("probe", {t, i, j}, greatest_magnitude(pixel, k));
  Expr least = probe(t, 0, 0);
  for (int each = 1; each < probes * probes; ++each) least = min(least, probe(t, each / 2, each % 2));

  const Expr most = reinterpret(in.dtype(), largest(t));
  const Expr allowed = reinterpret(in.dtype(), least) * (widest_ratio * gain * gain);
  return compute("uneven", t, !(most <= allowed && most < largest_safe));
}

// The filters as (kh, kw, k, c), worked out from their transforms, so that they need not be kept too.
Tensor filter_taps(const Tensor& w, const Transforms& transforms, const Axis& k, const Axis& c, int points,
                   int panel) {
  std::vector<Values> rows;
  for (int a = 0; a < points; ++a)
    rows.push_back(
        transforms.taps_of(gather(points, [&](int b) { return w(c / panel, a, b, k, c % panel); })));
  Values taps(9);
  Expr total = constant(w.dtype(), 0);
  for (int kw = 0; kw < 3; ++kw) {
    const Values column = transforms.taps_of(gather(points, [&](int a) { return rows[a][kw]; }));
    for (int kh = 0; kh < 3; ++kh) total = total + abs(taps[3 * kh + kw] = column[kh]);
  }
  const Axis kh("kh", 3);
  const Axis kw("kw", 3);
  const Expr tap = pick(3 * kh + kw, taps);
  // A tap of 0 must come back as 0, or it would let a huge input through.
  const double noise = w.dtype() == f32 ? 0x1p-22 : 0x1p-51;
  return compute("taps", {kh, kw, k, c}, select(abs(tap) < total * noise, 0, tap));
}

}  // namespace

bool suits_winograd(const Conv2d& conv) {
  const auto is_plain = [&](size_t axis) {
    const Window& window = conv.window;
    return window.strides[axis] == 1 && window.dilations[axis] == 1 && window.pads_before[axis] < 3 &&
           window.pads_after[axis] < 3;
  };
  return !conv.direct && is_float(conv.image.dtype) && conv.weights.size() == 4 && conv.weights[2] == 3 &&
         conv.weights[3] == 3 && conv.groups == 1 && is_plain(0) && is_plain(1);
}

PackedVariant conv2d_winograd(const Conv2d& conv, int tile, int panel) {
  const std::vector<Dim> result = conv.result_nhwc();
  if (!suits_winograd(conv) || tile < 2 || tile > 6) {
    fail(
        "conv2d_winograd needs a tile of 2 to 6, floats, 3x3 weights, one group, unit strides and dilations, "
        "and pads below 3");
  }
  const int points = tile + 2;
  const Transforms transforms(tile);
  const Operator pack = transform_weights(conv, transforms, points, panel);
  const Tensor w = input("w", pack.outputs()[0].type());

  const Tiles tiles(result, tile);
  const PaddedImage x(conv, tiles.down * tile + 2, tiles.across * tile + 2, Layout::nhwc);

  const Axis& t = tiles.t;
  const Axis a("a", points);
  const Axis b("b", points);
  const Axis in_channel("c", conv.weights[1]);
  const Values image_column = gather(
      points, [&](int i) { return x(tiles.image(), tiles.row() + i, tiles.column() + b, in_channel); });
  const Tensor half_in =
      compute("half_in", {t, a, b, in_channel}, pick(a, transforms.of_image(image_column)));
  const Values image_row = gather(points, [&](int j) { return half_in(t, a, j, in_channel); });
  const Tensor in = compute("in", {t, a, b, in_channel}, pick(b, transforms.of_image(image_row)));

  const ImageAxes at(result);
  const Axis& c = at.c;
  const Axis k("k", conv.weights[1]);
  const Tensor total =
      compute("sum", {t, a, b, c}, sum(in(t, a, b, k) * w(c / panel, a, b, k, c % panel), k));
  const Tensor product = compute("product", {t, a, b, c}, total(t, a, b, c));

  const Axis row("a", tile);
  const Values product_column = gather(points, [&](int i) { return product(t, i, b, c); });
  const Tensor half_out =
      compute("half_out", {t, row, b, c}, pick(row, transforms.of_product(product_column)));
  const Tensor taps = filter_taps(w, transforms, k, c, points, panel);
  const Axis column("b", tile);
  const Axis kh("kh", 3);
  const Axis kw("kw", 3);
  const Expr term =
      x(tiles.image(), tiles.row() + row + kh, tiles.column() + column + kw, k) * taps(kh, kw, k, c);
  const Tensor direct = compute("direct", {t, row, column, c}, sum(term, {kh, kw, k}));
  const Tensor uneven = uneven_tiles(conv, x, tiles, in, transforms.image_gain());

  const Expr own_tile = (at.n * tiles.down + at.h / tile) * tiles.across + at.w / tile;
  const Values product_row = gather(points, [&](int j) { return half_out(own_tile, at.h % tile, j, c); });
  const Tensor y = compute("y", at.in(conv.output_layout),
                           select(uneven(own_tile), direct(own_tile, at.h % tile, at.w % tile, c),
                                  pick(at.w % tile, transforms.of_product(product_row))));
  return {Operator("conv2d_winograd", {x.input(), w}, y), pack};
}

}  // namespace weft::ops
