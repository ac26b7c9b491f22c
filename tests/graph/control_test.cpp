// Branches and loops that are written in C++.

#include "weft/graph/control.h"

#include "graph/allocations.h"
#include "support/networks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/graph/show.h"
#include "weft/operators/gather.h"
#include "weft/operators/signal/random.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Value whole(int64_t value) { return Value::constant(Buffer::of<int64_t>({}, {value})); }

Value joined(const Value& a, const Value& b) { return call(ops::concat({a.type(), b.type()}, 0), {a, b}); }

// From `start`, up to 1.
Graph collatz() {
  const Value start = Value::input("start", {i64, {}});
  const auto step = [](const Value&, const Values& carried) {
    const Value& n = carried[0];
    const Value next = branch(
        map("equal", {map("modulo", {n, whole(2)}), whole(0)}), [&] { return map("divide", {n, whole(2)}); },
        [&] { return map("add", {map("multiply", {n, whole(3)}), whole(1)}); });
    return Iteration{.carried = next, .scanned = next, .goes_on = map("greater", {next, whole(1)})};
  };
  return graph_of({start}, {loop({.condition = map("greater", {start, whole(1)})}, start, step)[1]});
}

TEST(Control, DataDecidesTheBranchesAndTheTrips) {
  const Graph graph = collatz();
  const CompiledModel model = compile(graph);
  const Buffer six = Buffer::of<int64_t>({}, {6});
  EXPECT_THAT(model({six})[0].to_vector<int64_t>(), ElementsAre(3, 10, 5, 16, 8, 4, 2, 1));
  EXPECT_THAT(interpret(graph, {six})[0].to_vector<int64_t>(), ElementsAre(3, 10, 5, 16, 8, 4, 2, 1));
  EXPECT_THAT(model({Buffer::of<int64_t>({}, {27})})[0].shape(), ElementsAre(111));
  EXPECT_THAT(model({Buffer::of<int64_t>({}, {1})})[0].shape(), ElementsAre(0));
}

TEST(Control, AWorkspaceAllocatesNothingForShorterLoops) {
  Workspace workspace(compile(collatz()));
  const std::vector<Buffer> longer = {Buffer::of<int64_t>({}, {27})},
                            shorter = {Buffer::of<int64_t>({}, {7})};
  workspace.run(longer);
  const size_t before = allocations();
  workspace.run(shorter);
  workspace.run(longer);
  EXPECT_EQ(allocations(), before);
}

TEST(Control, TakenOutputsStayWhileTheyAreHeld) {
  Workspace workspace(compile(collatz()));
  const auto taken = [&](int64_t start) {
    workspace.run({Buffer::of<int64_t>({}, {start})});
    return workspace.take_outputs()[0];
  };
  const Buffer held = taken(27);
  const void* const released = taken(54).data();
  EXPECT_EQ(taken(55).data(), released);
  EXPECT_EQ(held.to_vector<int64_t>().front(), 82);
}

TEST(Control, TheBranchNotTakenCannotFail) {
  const Value x = Value::input("x", {f32, {Dim("n")}}), use = Value::input("use", {boolean, {}});
  const Value places = Value::constant(Buffer::of<int64_t>({1}, {5}));
  const Value y = branch(
      use, [&] { return call(ops::gather(x.type(), places.type(), 0), {x, places}); },
      [&] { return joined(x, x); });
  const CompiledModel model = compile(graph_of({x, use}, {y}));
  const Buffer two = Buffer::of<float>({2}, {1, 2});
  EXPECT_THAT(model({two, Buffer::of<bool>({}, {false})})[0].to_vector<float>(), ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(refusal([&] { return model({two, Buffer::of<bool>({}, {true})}); }), says("index"));
}

TEST(Control, BodiesAreShown) {
  EXPECT_THAT(to_string(collatz()), HasSubstr("modulo"));
  EXPECT_THAT(to_dot(collatz()), HasSubstr("divide"));
}

TEST(Control, RefusesBodiesThatDisagree) {
  const Value x = Value::input("x", {f32, {2}}), use = Value::input("use", {boolean, {}});
  EXPECT_THAT(refusal([&] { return branch(use, [&] { return x; }, [&] { return use; }); }),
              says("is f32[2] in one branch, but bool[] in the other"));
  EXPECT_THAT(refusal([&] { return branch(x, [&] { return x; }, [&] { return x; }); }),
              says("must be one bool"));
  EXPECT_THAT(refusal([&] {
                return loop({}, x, [](const Value& number, const Values&) { return Iteration{number}; });
              }),
              says("is f32[2], but an iteration makes it i64[]"));
}

// The known answers that Random123 publishes for Threefry-2x32-20.
TEST(RandomWords, AreThreefry) {
  const Tensor x = input("x", u32, {4});
  const Axis i("i", 2);
  const ops::Words words = ops::random_words({x(2), x(3)}, {x(0), x(1)});
  const Operator op("words", x, compute("y", i, select(i == 0, words[0], words[1])));
  const Buffer pi = Buffer::of<uint32_t>({4}, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344});
  EXPECT_THAT(interpret(op, {Buffer(u32, {4})})[0].to_vector<uint32_t>(),
              ElementsAre(0x6b200159, 0x99ba4efe));
  EXPECT_THAT(jit(op)({pi})[0].to_vector<uint32_t>(), ElementsAre(0xc4923a9c, 0x483df7a0));
}

}  // namespace
}  // namespace weft::test
