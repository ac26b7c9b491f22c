// Converts DFT, STFT and MelWeightMatrix.

#include "converters/signal/transforms.h"
#include "reader/element_types.h"
#include "weft/dsl/ir.h"
#include "weft/graph/sizes.h"
#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

void require_signal(const Value& x) {
  const int64_t parts = x.rank() < 2 ? 0 : x.extents().back().as_integer().value_or(0);
  if (!is_float(x.dtype()) || (parts != 1 && parts != 2))
    fail("a signal is floats with a last axis of 1, or of 2 if it is complex, unlike {}", type_text(x));
}

// Each row cut or filled up to `length`. If `mirrors`, it is half a spectrum, whose other half is conjugate.
Value at_length(Call c, const Value& rows, const Dim& length, bool mirrors) {
  if (!mirrors && ir::same(rows.extents()[1], length)) return rows;
  const Tensor x = ops::declare("x", rows.type());
  const Axis row("row", x.dim(0)), i("i", as_extent(length)), part("part", x.dim(2));
  const Expr source = mirrors ? min(i, i.extent() - i) : Expr(i);
  const Expr value = select(source < x.dim(1), x(row, source, part), 0);
  const Tensor y =
      compute("y", {row, i, part}, mirrors ? select(source != i && part == 1, -value, value) : value);
  return c.apply(ops::define_with_sizes("signal", x, y, {i.extent()}), {rows});
}

Dim bins_of(const Dim& length, bool is_onesided) {
  return is_onesided ? Dim(spelled_out(length / 2 + 1)) : length;
}

Values dft(Call c) {
  require_signal(c.input(0));
  const size_t rank = c.input(0).rank();
  const int64_t given = c.opset() < 20   ? c.attributes().integer("axis", 1)
                        : c.has_input(2) ? one_integer(c, 2)
                                         : -2;
  const size_t axis = resolve_axis(given, rank);
  if (axis + 1 == rank) fail("the last axis holds the parts of a number, and cannot be transformed");
  const bool is_inverse = flag(c, "inverse"), is_onesided = flag(c, "onesided"),
             to_real = is_inverse && is_onesided;
  const Value x = moved_axis(c, c.input(0), axis, rank - 2);
  std::vector<Dim> shape = x.extents();
  const Dim own = shape[rank - 2];
  const Dim length = c.has_input(1) ? one_extent(c, 1) : to_real ? Dim(spelled_out(2 * own - 2)) : own;
  if (length.as_integer() == 0) fail("a transform needs at least one element");
  c.require(length > 0, "a transform needs at least one element");

  const Value rows = reshape(c, x, {volume({shape.begin(), shape.end() - 2}), own, shape.back()});
  Value y = transformed(c, at_length(c, rows, length, to_real), bins_of(length, is_onesided && !is_inverse),
                        is_inverse ? Turning::backward : Turning::forward);
  if (to_real) y = slice_axis(c, y, 2, 0, 1);
  if (is_inverse) y = map(c, "divide", {y, filled_with(c, length, 1, y.dtype())});
  std::copy(y.extents().begin() + 1, y.extents().end(), shape.end() - 2);
  return moved_axis(c, reshape(c, y, shape), rank - 2, axis);
}

Values stft(Call c) {
  // ONNX Runtime also takes a real signal without its last axis.
  const Value signal = c.input(0).rank() == 2 ? unsqueeze(c, c.input(0), {2}) : c.input(0);
  require_signal(signal);
  if (signal.rank() != 3) fail("it takes a batch of signals, not {}", type_text(signal));
  const Dim &whole = signal.extents()[1], step = one_extent(c, 1);
  const Dim length = c.has_input(3)   ? one_extent(c, 3)
                     : c.has_input(2) ? volume(c.input(2).extents())
                                      : whole;
  const std::string misfit =
      "its frames must have at least one element, fit its signal, and be at least one apart";
  const Expr fits = spelled_out(step > 0 && length > 0 && length <= whole);
  if (fits.as_integer() == 0) fail("{}", misfit);
  c.require(fits, misfit);

  const Tensor x = ops::declare("x", signal.type());
  const Dim hop = as_extent(step);
  const Axis b("b", x.dim(0)), frame("frame", as_extent((whole - length) / max(step, 1) + 1)),
      i("i", as_extent(length)), part("part", x.dim(2));
  Value frames = c.apply(
      ops::define_with_sizes("frames", x, compute("y", {b, frame, i, part}, x(b, frame * hop + i, part)),
                             {frame.extent(), i.extent(), hop}),
      {signal});
  if (c.has_input(2)) frames = map(c, "multiply", {frames, reshape(c, c.input(2), {length, 1})});
  const std::vector<Dim> shape = frames.extents();
  const Dim bins = bins_of(length, flag(c, "onesided", true));
  return reshape(
      c, transformed(c, reshape(c, frames, {shape[0] * shape[1], length, shape[3]}), bins, Turning::forward),
      {shape[0], shape[1], bins, 2});
}

Values mel_weight_matrix(Call c) {
  const Dim bands = as_extent(one_extent(c, 0)), length = as_extent(one_extent(c, 1));
  const Tensor rate = input("rate", f64, {}), low = input("low", f64, {}), high = input("high", f64, {});
  // The scale is linear in this.
  constexpr int knee = 700;
  const Expr first = log1p(low() / knee), step = (log1p(high() / knee) - first) / cast(f64, bands + 2);
  const Axis k("k", bands + 2), bin("bin", length / 2 + 1), band("band", bands);
  const Tensor corner =
      compute("corner", k, floor(cast(f64, length + 1) * (knee * expm1(first + step * k)) / rate()));
  const Expr left = corner(band), top = corner(band + 1), right = corner(band + 2), at = cast(f64, bin);
  const Expr slope = select(at < top, (at - left) / (top - left), (right - at) / (right - top));
  const Tensor y = compute("y", {bin, band}, select(at == top, 1, select(at > left && at < right, slope, 0)));
  Values inputs;
  for (const size_t input : {2, 3, 4}) inputs.push_back(convert(c, scalar(c, c.input(input)), f64));
  return c.cast(c.apply(ops::define_with_sizes("mel_weights", {rate, low, high}, y, {bands, length}), inputs),
                c.attributes().integer("output_datatype", onnx_element_type(f32)));
}

}  // namespace

Family fourier_family() { return {{"DFT", dft}, {"STFT", stft}, {"MelWeightMatrix", mel_weight_matrix}}; }

}  // namespace weft::onnx_import
