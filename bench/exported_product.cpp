// Times a tiled product as Weft's kernel, and exported to Halide with the same schedule. One thread.

#include <fmt/core.h>

#include <array>
#include <cstdio>

#include "race.h"
#include "weft/dsl/compute.h"
#include "weft/generators/halide.h"
#include "weft/generators/jit.h"

namespace weft::bench {
namespace {

using Extents = std::array<int, 3>;

Operator product(const Dim& m, const Dim& n, const Dim& k) {
  const Tensor a = input("a", f32, {m, k}), b = input("b", f32, {k, n});
  const Axis i("i", m), j("j", n), r("r", k);
  return {"product", {a, b}, compute("c", {i, j}, sum(a(i, r) * b(r, j), r))};
}

std::vector<std::pair<const char*, Schedule>> schedules() {
  const int lanes = Target::host().lanes(f32);
  const std::vector tile = {6, lanes * Target::host().vector_registers() / 8};
  const Schedule tiled = Schedule()
                             .register_tile("c", {"i", "j"}, tile, lanes)
                             .reorder("c", {"j.outer", "i.outer"})
                             .unroll("c", "r", 4);
  // As in docs/tutorials/02_matmul.cpp.
  const Schedule by_hand = Schedule()
                               .cache_write("c", "sum")
                               .tile("c", {"i", "j"}, tile)
                               .reorder("c", {"j.outer", "i.outer"})
                               .compute_at("sum", "c", "i.outer")
                               .reorder("sum", {"r", "i", "j"})
                               .vectorize("sum", "j", lanes)
                               .vectorize("c", "j.inner", lanes)
                               .unroll("sum", "i")
                               .unroll("sum", "j.outer")
                               .unroll("c", "i.inner")
                               .unroll("c", "j.inner.outer")
                               .store_in_registers("sum")
                               .cache_read("sum", "b", "panel")
                               .compute_at("panel", "c", "j.outer")
                               .vectorize("panel", "i1", lanes)
                               .unroll("sum", "r", 4);
  return {{"register_tile", tiled},
          {"and pack", tiled.pack("c", "b", "panel").compute_at("panel", "c", "j.outer")},
          {"by hand", by_hand}};
}

Halide::Buffer<float> view_of(const Buffer& matrix) {
  return Halide::Buffer<float>(matrix.values<float>().data(), static_cast<int>(matrix.shape()[1]),
                               static_cast<int>(matrix.shape()[0]));
}

// The median of Halide's time over Weft's.
double ratio_of(const Operator& op, const Schedule& schedule, const Extents& extents) {
  const auto [m, n, k] = extents;
  const std::vector inputs = {Buffer(f32, {m, k}), Buffer(f32, {k, n})};
  // Small whole numbers, whose sums are exact in any order.
  for (const Buffer& buffer : inputs) {
    for (size_t i = 0; i < buffer.size(); ++i) buffer.values<float>()[i] = static_cast<float>(i * i % 7);
  }
  const Buffer ours(f32, {m, n}), theirs(f32, {m, n});
  const Kernel kernel = jit(op, schedule);
  Context context(1);
  HalidePipeline exported = to_halide(op, schedule);
  const Halide::Callable callable =
      exported.pipeline.compile_to_callable({exported.inputs[0], exported.inputs[1]});
  const std::array views = {view_of(inputs[0]), view_of(inputs[1]), view_of(theirs)};
  const Burst weft([&] { kernel.run(context, inputs, {ours}); }, 1);
  const Burst halide([&] { callable(views[0], views[1], views[2]); }, 1);
  if (ours.to_vector<float>() != theirs.to_vector<float>()) throw Error("the results differ");
  constexpr int rounds = 15;
  std::vector<double> ratios(rounds);
  for (double& ratio : ratios) ratio = halide.time() / weft.time();
  return quantile(ratios, 0.5);
}

void run() {
  fmt::print("The exported pipeline's time over Weft's, on {}\n{:<16}{:<16}{:>10}{:>10}\n",
             Target::host().name(), "schedule", "m, n, k", "constant", "named");
  for (const auto& [name, schedule] : schedules()) {
    for (const Extents& extents : {Extents{384, 512, 256}, {250, 260, 310}, {509, 1021, 767}}) {
      const auto [m, n, k] = extents;
      const double constant = ratio_of(product(m, n, k), schedule, extents);
      fmt::print("{:<16}{:<16}{:>10.2f}{:>10.2f}\n", name, fmt::format("{}, {}, {}", m, n, k), constant,
                 ratio_of(product("m", "n", "k"), schedule, extents));
      std::fflush(stdout);
    }
  }
}

}  // namespace
}  // namespace weft::bench

int main() {
  try {
    weft::bench::run();
    return 0;
  } catch (const weft::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
  } catch (const Halide::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return 1;
}
