// Winograd's minimal filtering, built by Cook and Toom's method: evaluate the filter and the image as
// polynomials at a few points, multiply there, and interpolate.

#include <cmath>

#include "conv_image.h"
#include "weft/operators/packed.h"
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

  [[nodiscard]] Values of_filter(const Values& filter) const {
    Values result;
    for (const double point : points_) {
      double scale = 1;
      for (const double other : points_) scale /= other == point ? 1 : point - other;
      result.push_back(weighted_sum({scale, scale * point, scale * point * point}, filter));
    }
    result.push_back(filter.back());
    return result;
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
  const Tensor half = compute("half", {block, a, kw, k, c}, pick(a, transforms.of_filter(column)));
  const Values row = gather(3, [&](int j) { return half(block, a, j, k, c); });
  return {"pack_winograd", w, compute("packed", {block, a, b, k, c}, pick(b, transforms.of_filter(row)))};
}

}  // namespace

bool suits_winograd(const Conv2d& conv) {
  const auto is_plain = [&](size_t axis) {
    return conv.window.strides[axis] == 1 && conv.window.dilations[axis] == 1;
  };
  return is_float(conv.image.dtype) && conv.weights.size() == 4 && conv.weights[2] == 3 &&
         conv.weights[3] == 3 && conv.groups == 1 && is_plain(0) && is_plain(1);
}

PackedVariant conv2d_winograd(const Conv2d& conv, int tile, int panel) {
  const Shape result = conv.result_nhwc();
  if (!suits_winograd(conv) || tile < 2 || tile > 6) {
    fail(
        "conv2d_winograd needs a tile of 2 to 6, floats, 3x3 weights, one group, and unit strides and "
        "dilations");
  }
  const int points = tile + 2;
  const Transforms transforms(tile);
  const Operator pack = transform_weights(conv, transforms, points, panel);
  const Tensor w = input("w", pack.outputs()[0].type());

  const int64_t down = (result[1] + tile - 1) / tile;
  const int64_t across = (result[2] + tile - 1) / tile;
  const PaddedImage x(conv, down * tile + 2, across * tile + 2);
  const Axis t("t", result[0] * down * across);
  const Axis a("a", points);
  const Axis b("b", points);
  const Axis in_channel("c", conv.weights[1]);
  const Values image_column = gather(points, [&](int i) {
    return x(t / across / down, t / across % down * tile + i, t % across * tile + b, in_channel);
  });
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
  const Expr own_tile = (at.n * down + at.h / tile) * across + at.w / tile;
  const Values product_row = gather(points, [&](int j) { return half_out(own_tile, at.h % tile, j, c); });
  const Tensor y =
      compute("y", at.in(conv.output_layout), pick(at.w % tile, transforms.of_product(product_row)));
  return {Operator("conv2d_winograd", {x.input(), w}, y), pack};
}

}  // namespace weft::ops
