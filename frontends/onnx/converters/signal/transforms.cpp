// A short transform is a product with a matrix. A longer one splits into short ones by its factors, and one
// whose length has a large or unknown factor is a convolution, as Bluestein showed.

#include "converters/signal/transforms.h"

#include <bit>

#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
#include "weft/operators/signal/fourier.h"

namespace weft::onnx_import {
namespace {

constexpr int64_t longest_product = 64;

Value table(Call c, DType type, const Axes& axes, const Expr& value, const std::vector<Expr>& sizes = {}) {
  return c.apply(ops::define_with_sizes("roots", {}, compute("y", axes, cast(type, value)), sizes), {});
}

Expr root(const Expr& steps, const Expr& whole, const Expr& part, Turning turning) {
  return ops::root_of_unity(cast(i64, steps) * static_cast<int>(turning), cast(i64, whole), part);
}

Value times(Call c, const Value& x, const Value& factors, const Dim& length) {
  return c.apply(ops::complex_product(x.type(), factors.type().shape[0], as_extent(length)), {x, factors});
}

// The factor to split off `n`, so that the passes are few and of even length. It is 0 if a prime is too
// large.
int64_t radix_of(int64_t n) {
  int64_t rest = n, best = 0;
  for (int64_t factor = 2; factor <= longest_product; ++factor) {
    if (n % factor == 0 && (best == 0 || factor * factor <= n)) best = factor;
    while (rest % factor == 0) rest /= factor;
  }
  return rest == 1 ? best : 0;
}

Value by_product(Call c, const Value& x, int64_t n, const Dim& bins, Turning turning) {
  const Dim &rows = x.extents()[0], &parts = x.extents()[2];
  const Axis from("from", n * parts), to("to", 2 * bins);
  // An imaginary part turns the result by a quarter.
  const Value matrix =
      table(c, x.dtype(), {from, to}, root(from / parts * (to / 2), Dim(n), to % 2 - from % parts, turning));
  return reshape(c, matrix_product(c, reshape(c, x, {rows, from.extent()}), matrix), {rows, bins, 2});
}

Value by_factors(Call c, const Value& x, int64_t radix, int64_t rest, Turning turning) {
  const Dim &rows = x.extents()[0], &parts = x.extents()[2];
  const int64_t n = radix * rest;
  const auto swapped = [&](const Value& y, int64_t first, int64_t second, const std::vector<Dim>& shape) {
    return reshape(c, transpose(c, reshape(c, y, {rows, first, second, shape[2]}), {0, 2, 1, 3}), shape);
  };
  const Value short_ones =
      transformed(c, swapped(x, radix, rest, {rows * rest, radix, parts}), radix, turning);
  const Axis i("i", n), part("part", 2);
  const Value twiddles = table(c, x.dtype(), {i, part}, root(i / radix * (i % radix), Dim(n), part, turning));
  const Value turned = times(c, reshape(c, short_ones, {rows, n, 2}), twiddles, n);
  return swapped(transformed(c, swapped(turned, rest, radix, {rows * radix, rest, 2}), rest, turning), radix,
                 rest, {rows, n, 2});
}

Value of_power_of_two(Call c, const Value& x, Turning turning) {
  const Dim n = x.type().shape[1];
  if (n.as_integer()) return transformed(c, x, n, turning);
  const Axis i("i", n), part("part", 2);
  return c.apply(ops::power_of_two_transform(x.type()),
                 {x, table(c, x.dtype(), {i, part}, root(i, n, part, turning), {n})});
}

// The least power of two that holds a convolution of `n` with `n`.
Dim room_for(Call c, const Dim& n) {
  if (const std::optional<int64_t> known = n.as_integer())
    return {std::bit_ceil(static_cast<uint64_t>(2 * *known))};
  const Axis bit("bit", 33);
  const Expr power = constant(i64, 1) << cast(i64, bit);
  const Tensor least =
      compute("y", {}, min_over(select(power >= cast(i64, n) * 2, power, highest(i64)), bit));
  return c.read_size(c.apply(ops::define_with_sizes("room", {}, least, {n}), {}));
}

Value by_convolution(Call c, const Value& x, const Dim& bins, Turning turning) {
  const Dim n = x.type().shape[1], room = room_for(c, n);
  const Axis i("i", n), j("j", room), part("part", 2);
  const auto chirp = [&](const Expr& place, int sign) {
    return root(cast(i64, place) * cast(i64, place) * sign, cast(i64, n) * 2, part, turning);
  };
  const Value there = table(c, x.dtype(), {i, part}, chirp(i, 1), {n});
  const Expr distance = min(j, room - j);
  const Value back = table(c, x.dtype(), {j, part},
                           select(distance < n, chirp(distance, -1) / cast(f64, room), 0), {n, room});
  const Value filter = squeeze(c, of_power_of_two(c, unsqueeze(c, back, {0}), Turning::forward), {0});
  const Value spectrum = of_power_of_two(c, times(c, x, there, room), Turning::forward);
  return times(c, of_power_of_two(c, times(c, spectrum, filter, room), Turning::backward), there, bins);
}

}  // namespace

Value transformed(Call c, const Value& x, const Dim& bins, Turning turning) {
  const int64_t n = x.extents()[1].as_integer().value_or(0);
  if (n > 0 && n <= longest_product) return by_product(c, x, n, bins, turning);
  const int64_t radix = n > 0 ? radix_of(n) : 0;
  if (radix == 0) return by_convolution(c, x, bins, turning);
  const Value all = by_factors(c, x, radix, n / radix, turning);
  return bins.as_integer() == n ? all : slice_axis(c, all, 1, 0, bins);
}

}  // namespace weft::onnx_import
