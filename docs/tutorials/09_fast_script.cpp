// A script from plain loops to full speed. The definition never changes.
//
// It is causal attention with an online softmax: each query takes the keys up to its own, one at a time, and
// rescales what it has mixed so far whenever the highest score rises.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>
#include <stdexcept>

#include "weft/dsl/script.h"
#include "weft/generators/jit.h"
#include "weft/generators/show.h"
#include "weft/schedules/recipe.h"

using namespace weft;

namespace {

Operator attention(int heads, int tokens, int width) {
  const Tensor q = input("q", f32, {heads, tokens, width});
  const Tensor k = input("k", f32, q.shape());
  const Tensor v = input("v", f32, q.shape());
  const float scale = 1 / std::sqrt(static_cast<float>(width));

  const Tensor result = script("s", [&](Script& s) {
    const Array y = s.output("y", f32, q.shape());
    for (const Expr& h : s.range("h", heads)) {
      for (const Expr& i : s.range("i", tokens)) {
        Var top = s.var("top", -1e30F);
        Var total = s.var("total", 0.0F);
        const Array mixed = s.scratch("mixed", f32, {width});
        for (const Expr& j : s.range("j", i + 1)) {
          const Axis d("d", width);
          const Expr score = s.let("score", sum(q(h, i, d) * k(h, j, d), d) * scale);
          const Expr new_top = s.let("new_top", max(top, score));
          const Expr fade = s.let("fade", exp(top - new_top));
          const Expr weight = s.let("weight", exp(score - new_top));
          total = total * fade + weight;
          for (const Expr& e : s.range("e", width)) mixed(e) = mixed(e) * fade + weight * v(h, j, e);
          top = new_top;
        }
        for (const Expr& e : s.range("out", width)) y(h, i, e) = mixed(e) / total;
      }
    }
    return y;
  });
  return Operator("attention", {q, k, v}, result);
}

/// Runs the operator under each schedule, and compares the result with the first one's.
class Trials {
 public:
  explicit Trials(Operator op) : op_(std::move(op)) {
    std::mt19937 random(1);
    for (const Tensor& each : op_.inputs()) {
      for (float& value : inputs_.emplace_back(each.type()).values<float>())
        value = std::uniform_real_distribution<float>(-1, 1)(random);
    }
  }

  void run(const char* title, const Schedule& schedule) {
    const Kernel kernel = jit(op_, schedule);
    const std::vector<float> result = kernel(inputs_)[0].to_vector<float>();
    if (expected_.empty()) expected_ = result;
    if (!std::ranges::equal(result, expected_, [](float a, float b) { return std::abs(a - b) < 1e-4F; }))
      throw std::runtime_error(std::string("wrong result: ") + title);

    const auto start = std::chrono::steady_clock::now();
    static_cast<void>(kernel(inputs_));
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    std::cout << time.count() << " ms\t" << title << "\n";
  }

 private:
  Operator op_;
  std::vector<Buffer> inputs_;
  std::vector<float> expected_;
};

}  // namespace

int main() {
  const Operator op = attention(8, 512, 64);
  const Target target = Target::host();
  const int lanes = target.lanes(f32);
  Trials trials(op);

  // 1. As written. The notes say that "j" must stay a plain loop, since each key needs `top` from the one
  // before. Nothing holds back "h", "i", "d" or "e".
  trials.run("plain loops", Schedule());
  std::cout << show(op, Schedule(), KernelView::schedule, target) << "\n";

  // 2. The inner loops in vectors. The sum over "d" is an accumulation, so each lane gets a total of its own.
  // But those must be added up for each key, and each `exp` still works on one number.
  trials.run("inner loops in vectors", Schedule().vectorize("s", "d", lanes).vectorize("s", "e", lanes));

  // 3. Instead, a query in each lane, and 32 at once. Then all the work is in vectors. The lanes stop at
  // different keys, so the last ones run under a mask. Each has its own `mixed`, and those lie side by side.
  Schedule schedule = Schedule().vectorize("s", "i", 32);
  trials.run("queries in lanes", schedule);

  // 4. The lanes' rows of `q` are far apart, and are gathered again for each key. A copy inside the vector
  // loop is laid out as scratch is. With its loop unrolled, it is transposed in registers.
  schedule =
      schedule.cache_read("s", "q", "query").compute_at("query", "s", "i.inner").unroll("query", "i2", 4);
  trials.run("a copy of each query", schedule);

  // 5. Each multiply-add of the sum waits for the one before. Two totals halve that wait.
  schedule = schedule.unroll("s", "d", 2).rfactor("s", "d.inner", "halves").unroll("s", "e", 4);
  trials.run("two totals", schedule);

  // 6. The heads are independent.
  trials.run("threads", schedule.parallel("s", "h"));

  // 7. `jit(op)` asks the planner, which finds much the same.
  const Schedule planned = generic_schedule(op, target);
  trials.run("the planner", planned);
  std::cout << to_string(planned) << "\n";
}
