// A residual sum and its root-mean-square norm: one operator with two outputs.

#include <weft/dsl/compute.h>
#include <weft/schedules/registration.h>

using namespace weft;

namespace {

Operator add_norm(const Dim& rows, const Dim& width) {
  const Tensor x = input("x", f32, {rows, width}), residual = input("residual", f32, {rows, width});
  const Tensor gain = input("gain", f32, {width});
  const Axis i("i", rows), j("j", width);
  const Tensor added = compute("added", {i, j}, x(i, j) + residual(i, j));
  const Tensor squares = compute("squares", i, sum(added(i, j) * added(i, j), j));
  const Tensor normed =
      compute("normed", {i, j}, added(i, j) * rsqrt(squares(i) / cast(f32, width) + 1e-5F) * gain(j));
  return {"add_norm", {x, residual, gain}, {added, normed}};
}

WEFT_OPERATOR(add_norm, "rows", "width");

}  // namespace
