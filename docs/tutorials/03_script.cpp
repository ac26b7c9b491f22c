// An operator written as plain loops, with two outputs: from its first bug to a place in a graph.
//
// `peaks` lists where each row of a signal is higher than both its neighbours, and counts those places.

#include <iostream>
#include <stdexcept>

#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/script.h"
#include "weft/generators/jit.h"
#include "weft/graph/compile.h"
#include "weft/operators/elementwise.h"
#include "weft/schedules/lower.h"

using namespace weft;

namespace {

// The lambda runs once and records statements. `s.range` and `s.when` stand for `for` and `if`, and `s.var`
// for a variable. How many peaks there are depends on the data, so they go into a buffer that is large
// enough, beside a count. `margin` is how many elements to leave out at each end of a row.
Operator peaks(int margin) {
  const Dim rows("rows");
  const Dim n("n");
  const Tensor x = input("x", f32, {rows, n});

  const auto [positions, count] = script("find", [&](Script& s) {
    const Array places = s.output("positions", i64, {rows, n / 2}, /*fill=*/-1);
    const Array total = s.output("count", i32, {rows});
    for (const Expr& row : s.range("row", rows)) {
      const Array is_peak = s.scratch("is_peak", boolean, {n});
      for (const Expr& i : s.range("test", margin, n - margin)) {
        is_peak(i) = x(row, i) > x(row, i - 1) && x(row, i) > x(row, i + 1);
      }
      Var found = s.var("found", 0);
      for (const Expr& i : s.range("pack", n)) {
        s.when(is_peak(i), [&] { places(row, found++) = i; });
      }
      total(row) = found;
    }
    return std::tuple{places, total};
  });
  return Operator("peaks", {x}, {positions, count});
}

void check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

template <class Action>
void show_refusal(const Action& action, const std::string& expected) {
  try {
    action();
  } catch (const Error& error) {
    std::cout << "refused: " << error.what() << "\n\n";
    return check(std::string(error.what()).find(expected) != std::string::npos, "unexpected message");
  }
  check(false, "nothing was refused");
}

}  // namespace

int main() {
  const Buffer signal = Buffer::of<float>({2, 7}, {0, 3, 1, 1, 5, 2, 4,  //
                                                   0, -9, 2, 4, 3, 3, 0});
  const std::vector<int64_t> expected = {1, 4, -1, 3, -1, -1};

  // 1. Debug in the interpreter, which needs no compiling. The first attempt forgets that the ends of a row
  // have only one neighbour, and the message names the tensor, the index and the line.
  show_refusal([&] { interpret(peaks(0), {signal}); }, "index -1 is out of range for axis 1 of 'x'");

  const Operator op = peaks(1);
  std::cout << to_string(op) << "\n";
  const std::vector<Buffer> results = interpret(op, {signal});
  check(results[0].to_vector<int64_t>() == expected, "wrong positions");
  check(results[1].to_vector<int32_t>() == std::vector{2, 1}, "wrong counts");

  // 2. A schedule that would change the result is refused. Each iteration of "pack" needs `found` from the
  // one before, and the message shows the two accesses.
  show_refusal([&] { jit(op, Schedule().parallel("find", "pack")); }, "writes 'found'");

  // 3. Rows are independent, since `is_peak` and `found` are declared inside their loop. So are the tests.
  const Schedule schedule = Schedule().parallel("find", "row").vectorize("find", "test", 4);
  std::cout << to_string(lower(op, schedule)) << "\n";
  check(jit(op, schedule)({signal})[0].to_vector<int64_t>() == expected, "the kernel differs");

  // 4. In a graph it is called like any built-in operator. `trim` makes the count a dynamic dimension.
  const Value x = Value::input("x", {f32, {1, 7}});
  const Value magnitude = call(ops::elementwise("abs", {x.type()}), {x});
  const Values found = call(op, {magnitude});
  const Graph graph({x}, {{"positions", trim(found[0], found[1], "peaks", /*axis=*/1)}});
  std::cout << to_string(graph);

  const Buffer positions = compile(graph)({Buffer::of<float>({1, 7}, {0, -9, 2, 4, 3, 3, 0})})[0];
  check(positions.to_vector<int64_t>() == std::vector<int64_t>{1, 3}, "the graph differs");
}
