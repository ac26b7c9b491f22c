// An operator from its definition to machine code: softmax with a second output, the most likely class.

#include <cmath>
#include <iostream>
#include <stdexcept>

#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/generators/jit.h"

using namespace weft;

namespace {

// Each `compute` is a stage: a tensor, defined by a formula for one element. "rows" is bound when the kernel
// is called.
Operator classify(int classes) {
  const Tensor x = input("x", f32, {"rows", classes});
  const Axis i("i", "rows"), j("j", classes), r("r", classes);
  const auto [top, label] = compute({"top", "label"}, i, argmax(x(i, r), r));
  const Tensor weight = compute("weight", {i, j}, exp(x(i, j) - top(i)));
  const Tensor total = compute("total", i, sum(weight(i, r), r));
  const Tensor chance = compute("chance", {i, j}, weight(i, j) / total(i));
  return Operator("classify", {x}, {chance, label});
}

void check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

}  // namespace

int main() {
  const Operator op = classify(2);
  std::cout << to_string(op) << "\n";
  const Buffer scores = Buffer::of<float>({2, 2}, {0, std::log(3.F), 5, 5});

  // The interpreter runs the definition as written. `jit` compiles it, here with the planner's schedule.
  const Kernel kernel = jit(op);
  for (const std::vector<Buffer>& results : {interpret(op, {scores}), kernel({scores})}) {
    check(std::abs(results[0].values<float>()[1] - 0.75F) < 1e-6F, "the chance is 3 in 4");
    check(results[1].to_vector<int32_t>() == std::vector{1, 0}, "the first of equal scores wins");
  }

  // A mistake is refused in the operator's own terms.
  try {
    kernel({Buffer(f32, {2, 3})});
  } catch (const Error& error) {
    std::cout << error.what() << "\n";
    return 0;
  }
  return 1;
}
