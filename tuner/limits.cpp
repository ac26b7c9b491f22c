// Times multiply-adds and plain reads, as the limits that kernels are compared with.

#include "weft/tuner/limits.h"

#include <algorithm>
#include <cmath>

#include "weft/dsl/compute.h"
#include "weft/runtime/timing.h"

namespace weft::tuner {
namespace {

constexpr int64_t row_floats = 4096;
constexpr double row_bytes = row_floats * sizeof(float);
// Past every cache, the time is in proportion.
constexpr int64_t most_rows = 16384;

double least_seconds(int runs, const std::function<void()>& work) {
  double least = INFINITY;
  for (int run = 0; run < runs; ++run) {
    const Stopwatch watch;
    work();
    least = std::min(least, watch.seconds());
  }
  return least;
}

Operator row_sums() {
  const Axis row("row", Dim("rows")), column("column", row_floats);
  const Tensor x = input("x", f32, {row.extent(), column.extent()});
  return {"read", x, compute("y", row, sum(x(row, column), column))};
}

}  // namespace

double measure_peak(const Target& target) {
  // Enough chains to fill the pipelines of two units, and few enough for sixteen registers.
  constexpr int vector_chains = 12;
  constexpr int steps = 50'000;
  constexpr int timed_runs = 300;
  const int lanes = target.lanes(f32);
  const Axis chain("chain", vector_chains * lanes);
  const Axis step("step", steps);
  const Tensor x = input("x", f32, {chain.extent()});
  using Tuple = Reducer::Tuple;
  const Reducer decay("decay", {1.F},
                      [](const Tuple& a, const Tuple& b) { return Tuple{a[0] * 0.5F + b[0]}; });
  const Operator op("peak", x, compute("y", chain, decay({x(chain)}, step)));
  const Schedule schedule = Schedule()
                                .cache_write("y", "sums")
                                .store_in_registers("sums")
                                .reorder("sums", {"step", "chain"})
                                .vectorize("sums", "chain", lanes)
                                .unroll("sums", "chain.outer")
                                .vectorize("y", "chain", lanes);
  const Kernel kernel = jit(op, schedule, target);
  Context context(1);
  const Buffer in(x.type());
  const Buffer out(x.type());
  const double best = least_seconds(timed_runs, [&] { kernel.run(context, {in}, {out}); });
  const double multiply_adds = static_cast<double>(in.size()) * steps;
  return 2 * multiply_adds / best * target.threads;
}

ReadTimer::ReadTimer(const Target& target) : kernel_(jit(row_sums(), target)), context_(target.threads) {}

double ReadTimer::seconds_for(size_t bytes) {
  constexpr int timed_runs = 8;
  const double wanted = static_cast<double>(bytes) / row_bytes;
  const auto rows = static_cast<int64_t>(std::clamp<double>(wanted, 1, most_rows));
  if (!seconds_by_rows_.contains(rows)) {
    const Buffer in(TensorType{f32, {rows, row_floats}}), out(TensorType{f32, {rows}});
    // Pages that were never written all share one page of zeros.
    std::ranges::fill(in.values<float>(), 1);
    seconds_by_rows_[rows] = least_seconds(timed_runs, [&] { kernel_.run(context_, {in}, {out}); });
  }
  return seconds_by_rows_[rows] * wanted / static_cast<double>(rows);
}

}  // namespace weft::tuner
