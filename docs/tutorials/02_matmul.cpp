// A matrix product from naive to fast, one directive at a time. Each step prints its speed on this machine
// and is checked against plain loops. Run with --loops to see what each schedule makes.

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <stdexcept>

#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"
#include "weft/generators/jit.h"
#include "weft/schedules/lower.h"

using namespace weft;

namespace {

// No extent is a multiple of any tile. A short last tile gets code of its own, so any factor works.
constexpr int m = 250, n = 260, k = 310;

// What is computed. This never changes.
Operator matmul() {
  const Tensor a = input("a", f32, {m, k}), b = input("b", f32, {k, n});
  const Axis i("i", m), j("j", n), r("r", k);
  return Operator("matmul", {a, b}, {compute("c", {i, j}, sum(a(i, r) * b(r, j), r))});
}

class Bench {
 public:
  explicit Bench(bool shows_loops) : shows_loops_(shows_loops) {
    // Small whole numbers, whose sums are exact in any order.
    for (const Buffer& buffer : inputs_) {
      for (size_t i = 0; i < buffer.size(); ++i) buffer.values<float>()[i] = static_cast<float>(i * i % 7);
    }
    const float* a = inputs_[0].values<float>().data();
    const float* b = inputs_[1].values<float>().data();
    for (int i = 0; i < m * n; ++i) {
      for (int r = 0; r < k; ++r) expected_[i] += a[i / n * k + r] * b[r * n + i % n];
    }
  }

  void step(const char* title, const Schedule& schedule) {
    if (shows_loops_) std::cout << "\n" << to_string(lower(matmul(), schedule)) << "\n";
    const Kernel kernel = jit(matmul(), schedule);
    const Buffer c(f32, {m, n});
    std::chrono::duration<double> best = std::chrono::hours(1);
    for (int run = 0; run < 10; ++run) {
      const auto start = std::chrono::steady_clock::now();
      kernel.run(context_, inputs_, {c});
      best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
    }
    if (c.to_vector<float>() != expected_) throw std::runtime_error(std::string("wrong result: ") + title);
    std::cout << std::setw(6) << std::lround(2e-9 * m * n * k / best.count()) << " GFLOP/s  " << title
              << "\n";
  }

 private:
  bool shows_loops_;
  Context context_;
  std::vector<Buffer> inputs_ = {Buffer(f32, {m, k}), Buffer(f32, {k, n})};
  std::vector<float> expected_ = std::vector<float>(size_t{m} * n);
};

}  // namespace

int main(int argc, char** argv) {
  Bench bench(argc > 1 && std::string(argv[1]) == "--loops");
  const Target target = Target::host();
  const int lanes = target.lanes(f32);

  // for i: for j: for r. Each addition waits for the one before, and b is read down its columns.
  bench.step("naive", Schedule());

  // for i: for r: for j. Now b and c are read along their rows.
  const Schedule reordered = Schedule().reorder("c", {"r", "j"});
  bench.step("reorder", reordered);

  // A schedule is a value: each directive returns a new one. This splits j and runs j.inner in vector lanes.
  bench.step("vectorize", reordered.vectorize("c", "j", lanes));

  // That still loads and stores c for every product. So start again, and let a stage of its own do the
  // summing. On its own, this only adds a copy.
  Schedule s = Schedule().cache_write("c", "sum");
  bench.step("cache_write", s);

  // Cut c into tiles that the vector registers can hold: 6 rows of 2 vectors if there are 16, or of 4 if 32.
  // The rest of the registers hold one row of b and one element of a.
  s = s.tile("c", {"i", "j"}, {6, lanes * target.vector_registers() / 8});
  bench.step("tile", s);

  // Sum one tile at a time, just before it is copied out. The loops of "sum" now span only that tile.
  s = s.compute_at("sum", "c", "j.outer");
  bench.step("compute_at", s);

  // Move the reduction outside the tile, so that each step of r updates many independent sums.
  s = s.reorder("sum", {"r", "i", "j"});
  bench.step("reorder the tile", s);

  s = s.vectorize("sum", "j", lanes).vectorize("c", "j.inner", lanes);
  bench.step("vectorize the tile", s);

  // With these loops unrolled, every index into "sum" is a constant ...
  s = s.unroll("sum", "i").unroll("sum", "j.outer").unroll("c", "i.inner").unroll("c", "j.inner.outer");
  bench.step("unroll the tile", s);

  // ... so it needs no memory. This asks for that, and is refused if the tile has no small constant size.
  s = s.store_in_registers("sum");
  bench.step("store_in_registers", s);

  // Go down a column of tiles, so that one panel of b serves them all while it is in the cache.
  s = s.reorder("c", {"j.outer", "i.outer"}).compute_at("sum", "c", "i.outer");
  bench.step("reuse a panel", s);

  // Copy that panel into one run of memory first. Weft's `dense` does this once, when a model is loaded.
  s = s.cache_read("sum", "b", "panel").compute_at("panel", "c", "j.outer").vectorize("panel", "i1", lanes);
  bench.step("cache_read", s);

  s = s.unroll("sum", "r", 4);
  bench.step("unroll the reduction", s);

  s = s.parallel("c", "j.outer");
  bench.step("parallel", s);

  // No schedule can change the result. One that would is refused, with the reason and this line.
  try {
    jit(matmul(), Schedule().parallel("c", "r"));
  } catch (const Error& error) {
    std::cout << "\n" << error.what() << "\n\n" << to_string(s) << "\n";
    return 0;
  }
  return 1;
}
