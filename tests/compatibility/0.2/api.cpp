// The directives, types and functions that 0.2 added.

#include <weft/weft.h>

#include <fstream>
#include <iostream>
#include <sstream>

using namespace weft;

namespace {

#define CHECK(holds) check(holds, #holds)

void check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("failed: ") + what);
}

// Small whole numbers, whose sums are exact in any order.
template <class T>
Buffer numbers(const Shape& shape) {
  std::vector<T> values;
  for (int64_t i = 0; i < element_count(shape); ++i) values.push_back(static_cast<T>(i * i % 7 - 2));
  return Buffer::of<T>(shape, values);
}

// The stored schedule is the one given, and it leaves the results as the interpreter has them.
void check_schedule(const Operator& op, const Schedule& schedule, const char* path,
                    const std::vector<Buffer>& inputs) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  const Schedule stored = Schedule::from_json(text.str());
  CHECK(stored.to_json() == schedule.to_json());
  const std::vector<Buffer> expected = interpret(op, inputs), results = jit(op, stored)(inputs);
  for (size_t i = 0; i < results.size(); ++i)
    CHECK(results[i].to_vector<int32_t>() == expected[i].to_vector<int32_t>());
}

void computes() {
  const Dim rows("rows", {.likely = 6});
  const Tensor a = input("a", i16, {rows, 8}), b = input("b", i16, {8, 16});
  const Axis i("i", rows), j("j", 16), k("k", 8);
  const Tensor c = compute("c", {i, j}, sum(cast(i32, a(i, k)) * cast(i32, b(k, j)), k));
  const Tensor d = compute("d", {i, j}, sum(cast(i32, a(i, k)) + cast(i32, b(k, j)), k));
  const Tensor y = compute("y", {i, j}, select(a(i, 0) > 0, c(i, j) + cast(i32, b(0, j)) * 3, 0));
  const Schedule schedule = Schedule()
                                .split("c", "k", 2)
                                .register_tile("c", {"j"}, {8}, 8)
                                .reorder("c", {"j.inner", "k.inner"})
                                .tensorize("c", "k.inner", "pmaddwd")
                                .accumulate("d", "k")
                                .pack("d", "b", "panels")
                                .unswitch("y", "i")
                                .variant("y", {"i"}, 1, 4)
                                .precompute("y", "i", "part")
                                .otherwise()
                                .split_into("y", "j", 3);
  const Operator op("layer", {a, b}, {y, d});
  for (const int64_t count : {3, 9})
    check_schedule(op, schedule, "schedule.json", {numbers<int16_t>({count, 8}), numbers<int16_t>({8, 16})});
}

void scripts() {
  const Tensor x = input("x", i32, {8, 4});
  const Tensor sums = script("s", [&](Script& s) {
    const Array y = s.output("sums", i32, {8, 4});
    const Array doubled = s.scratch("doubled", i32, {4});
    for (const Expr& i : s.range("i", 4)) doubled(i) = x(0, i) * 2;
    for (const Expr& j : s.range("j", 4)) doubled(j) += 1;
    for (const Expr& c : s.range("c", 4)) {
      Var state = s.var("state", doubled(c));
      for (const Expr& t : s.range("t", 8)) {
        state += x(t, c);
        y(t, c) = state;
      }
    }
    return y;
  });
  const Tensor totals = script("r", [&](Script& s) {
    const Array y = s.output("totals", i32, {8});
    for (const Expr& i : s.range("i", 8)) {
      for (const Expr& k : s.range("k", 4)) y(i) += x(i, k);
    }
    return y;
  });
  check_schedule(Operator("running", {x}, {sums, totals}),
                 Schedule().join("s", "i", "j").distribute("s", "c").as_compute("r"), "script_schedule.json",
                 {numbers<int32_t>({8, 4})});
}

void gradients_and_halves() {
  const Tensor x = input("x", f32, {3});
  const Axis i("i", 3);
  const Operator square("square", {x}, {compute("y", i, x(i) * x(i))});
  const Buffer values = Buffer::of<float>({3}, {1, 2, 257});
  CHECK(jit(gradient(square, {"x"}))({values, values})[0].to_vector<float>()[1] == 8);
  check_gradient(square, {values});
  const Operator rounded("rounded", {x}, {compute("y", i, cast(f32, cast(bf16, x(i))))});
  CHECK(jit(rounded)({values})[0].to_vector<float>()[2] == 256);
}

}  // namespace

int main() try {
  computes();
  scripts();
  gradients_and_halves();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
