#pragma once
// Shorthands for testing scripts under schedules.

#include "support/scripting.h"
#include "weft/dsl/printer.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft::test {

using testing::Not;
using E = const Expr&;
using T = const Tensor&;
using A = const Array&;

inline std::string loops(const Operator& op, const Schedule& schedule = {}) {
  return to_string(lower(op, schedule));
}

inline std::string why_refused(const Operator& op, const Schedule& schedule = {}) {
  return refusal([&] { return lower(op, schedule); });
}

inline void expect_same_result(const Operator& op, const Schedule& schedule,
                               const std::vector<Buffer>& inputs) {
  SCOPED_TRACE(to_string(schedule));
  const std::vector<Buffer> expected = interpret(op, inputs);
  const LoopProgram program = lower(op, schedule);
  check_independence(program, inputs);
  const std::vector<Buffer> compiled = jit(program)(inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(agrees(compiled[i], expected[i], 0));
}

// The script "s", with loops "i" and "j" over the shape of x and y.
inline Operator on_grid(const std::vector<Dim>& shape,
                        const std::function<void(Script&, T, A, const Expr&, const Expr&)>& body) {
  const Tensor x = input("x", i32, shape);
  return {"op", x, script("s", [&](Script& s) {
            const Array y = s.output("y", i32, shape);
            for (const Expr& i : s.range("i", shape[0])) {
              for (const Expr& j : s.range("j", shape[1])) body(s, x, y, i, j);
            }
            return y;
          })};
}

inline std::string planned(const Operator& op, int threads = 1) {
  return to_string(generic_schedule(op, Target::parse("avx2").with_threads(threads)));
}

inline std::vector<Buffer> random_inputs(const Operator& op) {
  std::vector<Buffer> inputs;
  for (const Tensor& each : op.inputs()) inputs.push_back(random_buffer(each.type(), inputs.size() + 1));
  return inputs;
}

/// The script "s", with the output "y".
inline Operator with_output(const TensorList& inputs, DType type, const std::vector<Dim>& shape,
                            const std::function<void(Script&, A)>& body) {
  return {"op", inputs, script("s", [&](Script& s) {
            const Array y = s.output("y", type, shape);
            body(s, y);
            return y;
          })};
}

}  // namespace weft::test
