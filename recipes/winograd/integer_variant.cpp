// A 3x3 integer convolution by Winograd's F(2, 3), whose only fractions are halves. With the weights'
// transform doubled along each axis, all of it is exact in integers, and gives four times the result.

#include "weft/dsl/facts.h"
#include "weft/operators/authoring/conv_image.h"
#include "weft/operators/authoring/quantized_parts.h"
#include "weft/recipes/integer_variants.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

constexpr int tile = 2;
constexpr int points = 4;

template <class Element>
Expr of_filter(const Expr& point, const Element& g) {
  return pick(point, {g(0) * 2, g(0) + g(1) + g(2), g(0) - g(1) + g(2), g(2) * 2});
}

template <class Element>
Expr of_image(const Expr& point, const Element& d) {
  return pick(point, {d(0) - d(2), d(1) + d(2), d(2) - d(1), d(1) - d(3)});
}

template <class Element>
Expr of_product(const Expr& place, const Element& m) {
  return pick(place, {m(0) + m(1) + m(2), m(1) - m(2) - m(3)});
}

Operator transform_weights(const Operator& conv, int steps, int panel) {
  const Tensor& w = conv.inputs()[1];
  const Axis block("panel", ceil_div(w.dim(0), panel));
  const Axis a("a", points);
  const Axis b("b", points);
  const Axis kh("a", 3);
  const Axis kw("b", 3);
  const Axis k("k", ceil_div(w.dim(1), steps));
  const Axis c("c", panel);
  const Axis j("j", steps);
  const Expr filter = block * panel + c;
  const Expr channel = k * steps + j;
  const Tensor taps =
      compute("taps", {block, kh, kw, k, c, j},
              select(filter < w.dim(0) && channel < w.dim(1),
                     cast(i16, weight_value(w(filter, channel, kh, kw), integer_weights(conv))), 0));
  const Expr value = of_filter(a, [&](int row) {
    return of_filter(b, [&](int column) { return taps(block, row, column, k, c, j); });
  });
  return {"pack_integer_winograd", w, compute("packed", {block, a, b, k, c, j}, value)};
}

}  // namespace

bool suits_integer_winograd(const Operator& conv) {
  Conv2d shape = integer_conv2d_of(conv);
  shape.image.dtype = f32;
  const int64_t largest_product =
      int64_t{255} * (integer_weights(conv) == IntegerWeights::nine_bits ? 255 : 128);
  constexpr int taps = 3 * 3;
  constexpr int gain = 4;  // From doubling the transform along both axes.
  return suits_winograd(shape) && shape.weights[1] * taps * largest_product * gain <= INT32_MAX;
}

PackedVariant integer_conv2d_winograd(const Operator& conv, int steps, int panel) {
  if (!suits_integer_winograd(conv) || steps < 1 || panel < 1) {
    fail(
        "integer_conv2d_winograd needs 3x3 weights, one group, unit strides and dilations, and few enough "
        "channels that four times a sum fits in i32");
  }
  const Conv2d shape = integer_conv2d_of(conv);
  const std::vector<Dim> result = shape.result_nhwc();
  const Operator pack = transform_weights(conv, steps, panel);
  const Tensor w = input("w", pack.outputs()[0].type());
  const Axis k("k", w.dim(3));
  const Axis j("j", steps);

  const Dim down = Facts().simplify((result[1] - 1) / tile + 1);
  const Dim across = Facts().simplify((result[2] - 1) / tile + 1);
  const ImageAxes from({result[0], down * tile + 2, across * tile + 2, w.type().shape[3] * steps});
  const Expr exists = from.h < result[1] + 2 && from.w < result[2] + 2 && from.c < shape.weights[1];
  const Tensor staged = compute("staged", from.in(Layout::nhwc),
                                staged_pixel(conv, i16, {from.n, from.h, from.w, from.c}, exists));

  const Axis t("t", volume({result[0], down, across}));
  const Axis a("a", points);
  const Axis b("b", points);
  const Tensor half_in =
      compute("half_in", {t, a, b, from.c}, of_image(a, [&](int i) {
                return staged(t / across / down, t / across % down * tile + i, t % across * tile + b, from.c);
              }));
  const Tensor in =
      compute("in", {t, a, b, from.c}, of_image(b, [&](int i) { return half_in(t, a, i, from.c); }));

  const ImageAxes at(result);
  const Axis& c = at.c;
  const Expr term = cast(i32, in(t, a, b, k * steps + j)) * cast(i32, w(c / panel, a, b, k, c % panel, j));
  const Tensor total = compute("sum", {t, a, b, c}, sum(term, {k, j}));
  const Tensor product = compute("product", {t, a, b, c}, total(t, a, b, c));

  const Axis row("a", tile);
  const Tensor half_out =
      compute("half_out", {t, row, b, c}, of_product(row, [&](int i) { return product(t, i, b, c); }));
  const Expr own_tile = (at.n * down + at.h / tile) * across + at.w / tile;
  const Expr fourfold = of_product(at.w % tile, [&](int i) { return half_out(own_tile, at.h % tile, i, c); });
  const Tensor y = compute("y", at.in(shape.output_layout), fourfold >> 2);
  return {Operator("integer_conv2d_winograd", {conv.inputs()[0], w, conv.inputs()[2]}, y), pack};
}

}  // namespace weft::ops
