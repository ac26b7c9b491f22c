// Operators as a newcomer would write them: no library operator, no kind and no schedule.

#include "../named_sizes.h"
#include "weft/dsl/compute.h"

namespace weft::bench {
namespace {

Tensor floats(const std::string& name, const Axes& axes) {
  std::vector<Dim> shape;
  for (const Axis& axis : axes) shape.push_back(axis.extent());
  return input(name, f32, shape);
}

// Two weights in each byte, and a scale for each 32.
Operator q4_matvec(const Sizes& size) {
  const Dim rows = size("rows", 4096), groups = size("groups", 128);
  const Axis n("n", rows), k("k", Dim(groups * 32));
  const Tensor x = floats("x", k);
  const Tensor codes = input("codes", u8, {rows, groups * 16});
  const Tensor scales = input("scales", f32, {rows, groups});
  const Expr code = select(k % 2 == 0, codes(n, k / 2) & 15, codes(n, k / 2) >> 4);
  const Expr weight = (cast(f32, code) - 8) * scales(n, k / 32);
  return {"q4_matvec", {x, codes, scales}, compute("y", n, sum(weight * x(k), k))};
}

Operator batched_abt(const Sizes& size) {
  const Axis n("n", size("batch", 16)), i("i", size("rows", 256)), j("j", size("columns", 256)),
      k("k", size("depth", 128));
  const Tensor a = floats("a", {n, i, k});
  const Tensor b = floats("b", {n, j, k});
  return {"batched_abt", {a, b}, compute("c", {n, i, j}, sum(a(n, i, k) * b(n, j, k), k))};
}

Operator causal_attention(const Sizes& size) {
  const Dim length = size("length", 512);
  const Axis h("h", size("heads", 8)), i("i", length), j("j", length), d("d", size("width", 64));
  const Tensor q = floats("q", {h, i, d});
  const Tensor k = floats("k", {h, j, d});
  const Tensor v = floats("v", {h, j, d});
  const Tensor dots = compute("dots", {h, i, j}, sum(q(h, i, d) * k(h, j, d), d));
  const Tensor scores = compute("scores", {h, i, j}, select(j <= i, dots(h, i, j) * 0.125F, lowest(f32)));
  const Tensor peak = compute("peak", {h, i}, max_over(scores(h, i, j), j));
  const Tensor weights = compute("weights", {h, i, j}, exp(scores(h, i, j) - peak(h, i)));
  const Tensor total = compute("total", {h, i}, sum(weights(h, i, j), j));
  const Tensor mixed = compute("mixed", {h, i, d}, sum(weights(h, i, j) * v(h, j, d), j));
  return {"causal_attention", {q, k, v}, compute("y", {h, i, d}, mixed(h, i, d) / total(h, i))};
}

// A Gaussian of 5 by 5, in two passes.
Operator clamped_blur(const Sizes& size) {
  const Dim height = size("height", 1080), width = size("width", 1920);
  const Axis i("i", height), j("j", width);
  const Tensor x = floats("x", {i, j});
  const auto blur = [](const auto& at) {
    return (at(-2) + at(2) + (at(-1) + at(1)) * 4 + at(0) * 6) * 0.0625F;
  };
  const Tensor across =
      compute("across", {i, j}, blur([&](int by) { return x(i, clamp(j + by, 0, width - 1)); }));
  return {"clamped_blur", x,
          compute("y", {i, j}, blur([&](int by) { return across(clamp(i + by, 0, height - 1), j); }))};
}

// Each pixel comes from where the flow points.
Operator bilinear_warp(const Sizes& size) {
  const Dim height = size("height", 256), width = size("width", 448);
  const Axis c("c", size("channels", 8)), i("i", height), j("j", width);
  const Tensor x = floats("x", {c, i, j});
  const Tensor flow = input("flow", f32, {2, height, width});
  const Expr across = clamp(j + flow(0, i, j), 0, cast(f32, width - 1)),
             down = clamp(i + flow(1, i, j), 0, cast(f32, height - 1));
  const Expr left = clamp(cast(i32, across), 0, width - 2), top = clamp(cast(i32, down), 0, height - 2);
  const auto mix = [](const Expr& a, const Expr& b, const Expr& share) { return a + (b - a) * share; };
  const auto row = [&](const Expr& at) {
    return mix(x(c, at, left), x(c, at, left + 1), across - cast(f32, left));
  };
  return {"bilinear_warp",
          {x, flow},
          compute("y", {c, i, j}, mix(row(top), row(top + 1), down - cast(f32, top)))};
}

// The first upsampling of a vocoder: 16 taps, a stride of 8 and a padding of 4.
Operator conv_transpose_1d(const Sizes& size) {
  const Dim length = size("length", 400);
  const Axis o("o", size("outputs", 128)), t("t", Dim(length * 8)), c("c", size("inputs", 256)), k("k", 16);
  const Tensor x = input("x", f32, {c.extent(), length});
  const Tensor filters = floats("filters", {c, o, k});
  const Expr place = t + 4 - k;
  const Expr term =
      select(place % 8 == 0 && place >= 0 && place < t.extent(), x(c, place / 8) * filters(c, o, k), 0);
  return {"conv_transpose_1d", {x, filters}, compute("y", {o, t}, sum(term, {c, k}))};
}

Operator conv_3d(const Sizes& size) {
  const Axis o("o", size("outputs", 32)), z("z", size("depth", 16)), i("i", size("height", 28)),
      j("j", size("width", 28)), c("c", size("inputs", 32)), r("r", 3), s("s", 3), t("t", 3);
  const Tensor x = floats("x", {c, z, i, j});
  const Tensor filters = floats("filters", {o, c, r, s, t});
  const Expr depth = z + r - 1, down = i + s - 1, across = j + t - 1;
  const Expr is_inside = depth >= 0 && depth < z.extent() && down >= 0 && down < i.extent() && across >= 0 &&
                         across < j.extent();
  const Expr term = select(is_inside, x(c, depth, down, across), 0) * filters(o, c, r, s, t);
  return {"conv_3d", {x, filters}, compute("y", {o, z, i, j}, sum(term, {c, r, s, t}))};
}

Operator fir_filter(const Sizes& size) {
  const Axis t("t", size("length", 480000)), k("k", size("taps", 63));
  const Tensor x = input("x", f32, {t.extent() + k.extent() - 1});
  const Tensor taps = floats("taps", k);
  return {"fir_filter", {x, taps}, compute("y", t, sum(x(t + k) * taps(k), k))};
}

Operator distances(const Sizes& size) {
  const Axis i("i", size("rows", 1000)), j("j", size("columns", 1200)), k("k", size("depth", 96));
  const Tensor a = floats("a", {i, k});
  const Tensor b = floats("b", {j, k});
  const Expr gap = a(i, k) - b(j, k);
  const Tensor squares = compute("squares", {i, j}, sum(gap * gap, k));
  return {"distances", {a, b}, compute("y", {i, j}, sqrt(squares(i, j)))};
}

Operator covariance(const Sizes& size) {
  const Dim samples = size("samples", 8000), features = size("features", 120);
  const Axis n("n", samples), i("i", features), j("j", features);
  const Tensor x = floats("x", {n, i});
  const Tensor total = compute("total", i, sum(x(n, i), n));
  const Tensor centred = compute("centred", {n, i}, x(n, i) - total(i) / cast(f32, samples));
  const Tensor products = compute("products", {i, j}, sum(centred(n, i) * centred(n, j), n));
  return {"covariance", x, compute("y", {i, j}, products(i, j) / cast(f32, samples - 1))};
}

// A residual sum, and its root-mean-square norm.
Operator add_norm(const Sizes& size) {
  const Axis i("i", size("rows", 512)), j("j", size("width", 2048));
  const Tensor x = floats("x", {i, j});
  const Tensor residual = floats("residual", {i, j});
  const Tensor gain = floats("gain", j);
  const Tensor added = compute("added", {i, j}, x(i, j) + residual(i, j));
  const Tensor squares = compute("squares", i, sum(added(i, j) * added(i, j), j));
  const Tensor y =
      compute("y", {i, j}, added(i, j) * rsqrt(squares(i) / cast(f32, j.extent()) + 1e-5F) * gain(j));
  return {"add_norm", {x, residual, gain}, {added, y}};
}

// The pull of all bodies on each.
Operator n_body(const Sizes& size) {
  const Dim bodies = size("bodies", 2000);
  const Axis i("i", bodies), j("j", bodies), d("d", 3);
  const Tensor places = floats("places", {i, d});
  const Tensor masses = floats("masses", j);
  const auto gap = [&](const Expr& axis) { return places(j, axis) - places(i, axis); };
  const Expr nearness = rsqrt(gap(0) * gap(0) + gap(1) * gap(1) + gap(2) * gap(2) + 0.01F);
  return {"n_body",
          {places, masses},
          compute("y", {i, d}, sum(gap(d) * (masses(j) * nearness * nearness * nearness), j))};
}

// Harris's corner response, where its windows fit.
Operator corners(const Sizes& size) {
  const Dim height = size("height", 720), width = size("width", 1280);
  const Tensor x = input("x", f32, {height + 4, width + 4});
  const Axis p("p", height + 2), q("q", width + 2), i("i", height), j("j", width), r("r", 3), s("s", 3);
  const Tensor across = compute("across", {p, q}, x(p + 1, q + 2) - x(p + 1, q));
  const Tensor down = compute("down", {p, q}, x(p + 2, q + 1) - x(p, q + 1));
  const auto window = [&](const std::string& name, const Tensor& a, const Tensor& b) {
    return compute(name, {i, j}, sum(a(i + r, j + s) * b(i + r, j + s), {r, s}))(i, j);
  };
  const Expr xx = window("xx", across, across), yy = window("yy", down, down),
             xy = window("xy", across, down);
  return {"corners", x, compute("y", {i, j}, xx * yy - xy * xy - 0.04F * (xx + yy) * (xx + yy))};
}

// The squared distance from each point of one cloud to the nearest of another.
Operator nearest_point(const Sizes& size) {
  const Axis i("i", size("points", 3000)), j("j", size("others", 2500)), d("d", 3);
  const Tensor a = floats("a", {i, d});
  const Tensor b = floats("b", {j, d});
  const Expr gap = a(i, d) - b(j, d);
  const Tensor squares = compute("squares", {i, j}, sum(gap * gap, d));
  return {"nearest_point", {a, b}, compute("y", i, min_over(squares(i, j), j))};
}

// Of each frame of a recording, as a pitch tracker takes it.
Operator autocorrelation(const Sizes& size) {
  const Axis f("f", size("frames", 200)), lag("lag", 300), t("t", size("length", 724));
  const Tensor x = input("x", f32, {f.extent(), t.extent() + 299});
  return {"autocorrelation", x, compute("y", {f, lag}, sum(x(f, t) * x(f, t + lag), t))};
}

// The log likelihood of each sample under a mixture of Gaussians with diagonal covariance.
Operator mixture_likelihood(const Sizes& size) {
  const Axis n("n", size("samples", 10000)), m("m", size("components", 48)), d("d", size("features", 39));
  const Tensor x = floats("x", {n, d});
  const Tensor means = floats("means", {m, d});
  const Tensor precisions = floats("precisions", {m, d});
  const Tensor priors = floats("priors", m);
  const Expr gap = x(n, d) - means(m, d);
  const Tensor spread = compute("spread", {n, m}, sum(gap * gap * precisions(m, d), d));
  const Tensor scores = compute("scores", {n, m}, priors(m) - 0.5F * spread(n, m));
  const Tensor peak = compute("peak", n, max_over(scores(n, m), m));
  const Tensor total = compute("total", n, sum(exp(scores(n, m) - peak(n)), m));
  return {"mixture_likelihood", {x, means, precisions, priors}, compute("y", n, peak(n) + log(total(n)))};
}

[[maybe_unused]] const bool is_registered = register_with_sizes({
    {"q4_matvec", q4_matvec},
    {"batched_abt", batched_abt},
    {"causal_attention", causal_attention},
    {"clamped_blur", clamped_blur},
    {"bilinear_warp", bilinear_warp},
    {"conv_transpose_1d", conv_transpose_1d},
    {"conv_3d", conv_3d},
    {"fir_filter", fir_filter},
    {"distances", distances},
    {"covariance", covariance},
    {"add_norm", add_norm},
    {"n_body", n_body},
    {"corners", corners},
    {"nearest_point", nearest_point},
    {"autocorrelation", autocorrelation},
    {"mixture_likelihood", mixture_likelihood},
});

}  // namespace
}  // namespace weft::bench
