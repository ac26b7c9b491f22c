// Outputs that update inputs: in kernels, in the interpreter and in graphs.

#include "schedules/script/scheduling.h"
#include "support/networks.h"

namespace weft::test {
namespace {

// Writes one row of a cache.
Operator append() {
  const Tensor cache = input("cache", i32, {3, 2}), row = input("row", i32, {2}), at = input("at", i32, {});
  const Tensor longer = script("s", [&](Script& s) {
    const Array y = s.output("longer", cache);
    for (const Expr& j : s.range("j", 2)) y(at(), j) = row(j);
    return y;
  });
  return Operator("append", {cache, row, at}, longer).with_updates({{"longer", "cache"}});
}

Operator updating(const Tensor& x, const Tensor& y) {
  return Operator("op", x, y).with_updates({{"y", "x"}});
}

TEST(InPlace, TouchesOnlyWhatChanges) {
  const Operator op = append();
  EXPECT_THAT(loops(op), testing::AllOf(says("longer updates cache"), Not(says(".fill"))));
  const std::vector<Buffer> inputs = {Buffer::of<int32_t>({3, 2}, {1, 2, 3, 4, 5, 6}),
                                      list_of<int32_t>({8, 9}), scalar(1)};
  const Ints expected = {1, 2, 8, 9, 5, 6};
  EXPECT_EQ(run_both_ways(op, inputs)[0].to_vector<int32_t>(), expected);
  EXPECT_EQ(interpret(lower(op, {}), inputs)[0].to_vector<int32_t>(), expected);
  EXPECT_THAT(inputs[0].to_vector<int32_t>(), ElementsAre(1, 2, 3, 4, 5, 6));
  Context context(1);
  jit(op).run(context, inputs, {inputs[0]});
  EXPECT_EQ(inputs[0].to_vector<int32_t>(), expected);
  EXPECT_THAT(refusal([&] { jit(op.with_updates({})).run(context, inputs, {inputs[0]}); }),
              says("'longer' overlaps the one for 'cache'"));
}

TEST(InPlace, HoldsUnderThePlannersSchedule) {
  const Tensor x = input("x", f32, {300, 300});
  const Axis i("i", 300), j("j", 300), k("k", 300);
  const Tensor squares = compute("squares", i, sum(x(i, k) * x(i, k), k));
  const Tensor products = compute("products", {i, j}, sum(x(i, k) * x(k, j), k));
  const Tensor flipped = compute("flipped", {i, j}, x(j, i));
  Context context(2);
  for (const Expr& value : {x(i, j) * rsqrt(squares(i)), x(i, j) + products(i, j), x(i, j) + flipped(i, j)}) {
    const Operator op = updating(x, compute("y", {i, j}, value));
    const Buffer data = random_buffer(x.type());
    const Buffer expected = jit(op.with_updates({}), Schedule())({data})[0];
    jit(op, Target::host().with_threads(2)).run(context, {data}, {data});
    EXPECT_TRUE(agrees(data, expected));
  }
}

TEST(InPlace, IsRefusedWhereAnElementMayBeReadAfterItIsWritten) {
  const Tensor x = input("x", f32, {16});
  const Axis i("i", 16);
  const Operator backward = updating(x, compute("y", i, x(max(i - 1, 0))));
  const std::string line = line_at(-1);
  EXPECT_THAT(refusal([&] { return jit(backward); }),
              says("'y' cannot update 'x' in place", "a write of y[i]", line));
  const Operator forward = updating(x, compute("y", i, x(min(i + 1, 15))));
  EXPECT_THAT(why_refused(forward, Schedule().parallel("y", "i")), says("cannot update 'x' in place"));
  run_both_ways(forward, {random_buffer(x.type())});

  EXPECT_THAT(refusal([&] { return forward.with_updates({{"z", "x"}}); }), says("has no output 'z'"));
  EXPECT_THAT(refusal([&] { return updating(x, compute("y", i, cast(i32, x(i)))); }),
              says("types or shapes differ"));
}

TEST(InPlace, AGraphUsesItOnlyWhereNothingElseReadsTheInput) {
  const Value x = Value::input("x", {i32, {3, 2}}), row = Value::input("row", {i32, {2}});
  const auto appended = [&](const Value& cache, int at) {
    return Value(call(append(), {cache, row, Value::constant(scalar(at))}));
  };
  const Value first = appended(x, 0), second = appended(first, 1), third = appended(second, 2);
  const CompiledModel model = compile(Graph({x, row}, {{"second", second}, {"third", third}}));
  std::vector<bool> in_place;
  for (const Step& each : model.program().steps) {
    const std::vector<Place>& places = std::get<step::Call>(each).buffers;
    in_place.push_back(places[0].space == places[3].space && places[0].position == places[3].position);
  }
  EXPECT_THAT(in_place, ElementsAre(false, true, false));
  const std::vector<Buffer> outputs =
      model({Buffer::of<int32_t>({3, 2}, {1, 2, 3, 4, 5, 6}), list_of<int32_t>({8, 9})});
  EXPECT_THAT(outputs[0].to_vector<int32_t>(), ElementsAre(8, 9, 8, 9, 5, 6));
  EXPECT_THAT(outputs[1].to_vector<int32_t>(), ElementsAre(8, 9, 8, 9, 8, 9));
}

}  // namespace
}  // namespace weft::test
