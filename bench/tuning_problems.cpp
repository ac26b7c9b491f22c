// Five operators with no recipe, as a plugin for `weft tune`.

#include "weft/dsl/compute.h"
#include "weft/dsl/script.h"
#include "weft/schedules/registration.h"

namespace weft::bench {
namespace {

Operator awkward_matmul() {
  const Axis i("i", 509), j("j", 1021), k("k", 767);
  const Tensor a = input("a", f32, {i.extent(), k.extent()});
  const Tensor b = input("b", f32, {k.extent(), j.extent()});
  return {"awkward_matmul", {a, b}, compute("c", {i, j}, sum(a(i, k) * b(k, j), k))};
}

// Three blurs of 3 by 3, each in two passes.
Operator stencil_chain() {
  const Tensor x = input("x", f32, {1542, 2054});
  Tensor image = x;
  for (const std::string iteration : {"1", "2", "3"}) {
    const Axis all("i", image.dim(0)), i("i", image.dim(0) - 2), j("j", image.dim(1) - 2);
    const Tensor across =
        compute("across" + iteration, {all, j}, image(all, j) + image(all, j + 1) * 2 + image(all, j + 2));
    image = compute("down" + iteration, {i, j},
                    (across(i, j) + across(i + 1, j) * 2 + across(i + 2, j)) * 0.0625F);
  }
  return {"stencil_chain", x, image};
}

Operator pairwise_distances() {
  const Axis i("i", 1000), j("j", 1200), k("k", 96);
  const Tensor a = input("a", f32, {i.extent(), k.extent()});
  const Tensor b = input("b", f32, {j.extent(), k.extent()});
  const Expr gap = a(i, k) - b(j, k);
  const Tensor squares = compute("squares", {i, j}, sum(gap * gap, k));
  return {"pairwise_distances", {a, b}, compute("distances", {i, j}, sqrt(squares(i, j)))};
}

Operator normalize_rows() {
  const Axis i("i", 512), j("j", 1000), k("k", 1000);
  const Tensor x = input("x", f32, {i.extent(), j.extent()});
  const Tensor total = compute("total", i, sum(x(i, k), k));
  const Expr gap = x(i, k) - total(i) * 0.001F;
  const Tensor squares = compute("squares", i, sum(gap * gap, k));
  const Tensor scale = compute("scale", i, 1 / sqrt(squares(i) * 0.001F + 1e-5F));
  return {"normalize_rows", x, compute("y", {i, j}, (x(i, j) - total(i) * 0.001F) * scale(i))};
}

// For each point, the nearest of some centres and how far it is.
Operator nearest_centre() {
  const Tensor points = input("points", f32, {3, 20000});
  const Tensor centres = input("centres", f32, {50, 3});
  return {"nearest_centre", {points, centres}, script("search", [&](Script& s) {
            const Array distance = s.output("distance", f32, {points.dim(1)});
            const Array nearest = s.output("nearest", i32, {points.dim(1)});
            for (const Expr& i : s.range("point", points.dim(1))) {
              Var least = s.var("least", highest(f32));
              Var best = s.var("best", 0);
              for (const Expr& c : s.range("centre", centres.dim(0))) {
                const auto gap = [&](int axis) { return abs(points(axis, i) - centres(c, axis)); };
                const Expr length = s.let("length", gap(0) + gap(1) + gap(2));
                s.when(length < least, [&] {
                  least = length;
                  best = c;
                });
              }
              distance(i) = least;
              nearest(i) = best;
            }
            return std::pair{distance, nearest};
          })};
}

WEFT_OPERATOR(awkward_matmul);
WEFT_OPERATOR(stencil_chain);
WEFT_OPERATOR(pairwise_distances);
WEFT_OPERATOR(normalize_rows);
WEFT_OPERATOR(nearest_centre);

}  // namespace
}  // namespace weft::bench
