// Operators that are registered in one line, as a user's are.

#include "weft/dsl/compute.h"
#include "weft/graph/plugin.h"
#include "weft/schedules/registration.h"

using namespace weft;

namespace {

Operator scale_rows(const Dim& rows, const Dim& columns, float bias) {
  if (bias < 0) throw std::invalid_argument("a negative bias");
  const Tensor x = input("x", f32, {rows, columns}), factors = input("factors", i32, {rows});
  const Axis i("i", rows), j("j", columns);
  const Tensor real = compute("real", i, cast(f32, factors(i)));
  return Operator("scale_rows", {x, factors}, {compute("y", {i, j}, x(i, j) * real(i) + bias)});
}

// It has the name of one of Weft's.
Operator add(const Dim& n) {
  const Tensor x = input("x", f32, {n});
  const Axis i("i", n);
  return Operator("add", {x}, {compute("twice", i, x(i) + x(i))});
}

Operator total(const Dim& n) {
  const Tensor x = input("x", f32, {n});
  const Axis r("r", n);
  return Operator("total", x, compute("y", {}, sum(x(r), r))).with_kind("my_total");
}

}  // namespace

WEFT_OPERATOR(scale_rows, "rows", "columns", "bias")
    .schedule("default", Schedule().unroll("y", "j", 7))
    .schedule("other", Schedule().compute_at("real", "y", "i").unroll("y", "j", 5));

WEFT_OPERATOR(add, "n").schedule("default", Schedule().unroll("twice", "i", 3));

WEFT_OPERATOR(total, "n").schedule("default", Schedule().unroll("y", "r", 3));

WEFT_PLUGIN(extensions) {
  extensions.recipes = extensions.recipes.with("my_total", [](const Operator& op, const Target&, Knobs&) {
    return Plan{op, Schedule().unroll("y", "r", 5)};
  });
}
