// Building graphs, lowering them and running them.

#include <thread>

#include "graph/allocations.h"
#include "support/networks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/script.h"
#include "weft/operators/gather.h"
#include "weft/operators/reduce.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

Operator once_and_ten_times() {
  const Tensor x = input("x", f32, {"n"});
  const Axis i("i", "n");
  return Operator("both", {x}, {compute("once", i, x(i)), compute("ten_times", i, x(i) * 10)});
}

Graph small_network() {
  const Value x = Value::input("x", {f32, {1, 16, 12, 12}});
  const Value y = map("relu", {map("add", {conv(map("relu", {conv(x, 16)}), 16), x})});
  return graph_of({x}, {call(ops::reduce_mean(y.type(), {2, 3}), {y})});
}

TEST(Graph, RefusesMistakesWhereTheyAreMade) {
  const Value x = Value::input("x", {f32, {3}});
  const Value other = Value::input("other", {i32, {3}});
  EXPECT_THAT(refusal([&] { return call(once_and_ten_times(), {other}); }),
              says("execution_test.cpp", "'both' takes (x: f32[n])", "given (i32[3])"));
  EXPECT_THAT(refusal([&] { return call(once_and_ten_times(), {x, x}); }), says("given (f32[3], f32[3])"));
  EXPECT_THAT(refusal([&] { return call(once_and_ten_times(), {x}, {TensorType{f32, {3}}}, "mine"); }),
              says("'mine' declares the outputs (f32[3])", "gives (f32[3], f32[3])"));
  EXPECT_THAT(refusal([&] { return map("relu", {call(once_and_ten_times(), {x})[0], x}); }),
              says("relu takes 1 inputs"));
  EXPECT_THAT(refusal([&]() -> Value { return call(once_and_ten_times(), {x}); }), says("has 2 results"));
  EXPECT_THAT(refusal([&] { return graph_of({other}, {map("relu", {x})}); }),
              says("depend on 'x'", "'other'"));
  EXPECT_THAT(refusal([&] { return graph_of({x, Value::input("x", {f32, {1}})}, {x}); }),
              says("two inputs are named 'x'"));
}

TEST(Graph, ALongChainIsBuiltWalkedAndFreedWithoutRecursion) {
  const Value x = Value::input("x", {f32, {}});
  const Operator relu = ops::elementwise("relu", {x.type()});
  Value y = x;
  for (int i = 0; i < 100000; ++i) y = call(relu, {y});
  EXPECT_EQ(graph_of({x}, {y}).nodes().size(), 100001);
}

TEST(Execution, ReadsTheSecondOutputOfANode) {
  const Value x = Value::input("x", {f32, {3}});
  const Graph graph = graph_of({x}, {map("add", {call(once_and_ten_times(), {x})[1], number(1)})});
  for (const int level : {0, 3}) {
    const CompiledModel model = compile(graph, {.passes = {.level = level}});
    EXPECT_THAT(model({Buffer::of<float>({3}, {1, 2, 3})})[0].to_vector<float>(), ElementsAre(11, 21, 31));
  }
}

TEST(Execution, AnInputOrAConstantMayBeAnOutput) {
  const Value x = Value::input("x", {f32, {2, 2}});
  Workspace workspace(compile(graph_of({x}, {x, map("add", {x, number(1)}), reshape(x, {4}), number(5)})));
  std::vector<float> ones(4, 1);
  const std::vector<Buffer>& outputs = workspace.run({Buffer::borrow(x.bound(), ones.data())});
  EXPECT_THAT(ones, ElementsAre(1, 1, 1, 1));
  ones.assign(4, 9);
  EXPECT_THAT(outputs[0].to_vector<float>(), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(outputs[1].to_vector<float>(), ElementsAre(2, 2, 2, 2));
  EXPECT_THAT(outputs[2].to_vector<float>(), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(outputs[3].to_vector<float>(), ElementsAre(5));
}

TEST(Execution, AFusedValueMayBeReturnedTwice) {
  const Value x = Value::input("x", {f32, {2}});
  const Value t = map("log", {map("abs", {x})});
  const Buffer expected = Buffer::of<float>({2}, {0, 1.3862944F});
  EXPECT_TRUE(all_agree(compile(graph_of({x}, {t, t}))({Buffer::of<float>({2}, {1, 4})}),
                        {expected, expected}, 1e-6));
}

TEST(Execution, BuildingLeavesTheGraphAsItWas) {
  const Value x = Value::input("x", {f32, {1, 1, 2, 2}});
  const Value padded = call(ops::pad(x.type(), {0, 0, 0, 0}, {0, 0, 1, 1}), {x, number(0)});
  const Value w = Value::constant(Buffer::of<float>({1, 1, 2, 2}, {1, 1, 1, 1}));
  const Graph graph = graph_of({x}, {call(ops::conv2d({padded.bound(), w.bound().shape}), {padded, w})});
  const std::string before = to_string(graph);
  for (int build = 0; build < 2; ++build) {
    EXPECT_THAT(compile(graph)({Buffer::of<float>({1, 1, 2, 2}, {1, 2, 3, 4})})[0].to_vector<float>(),
                ElementsAre(10, 6, 7, 4));
  }
  EXPECT_EQ(to_string(graph), before);
}

TEST(Execution, AWarmRunAllocatesNothing) {
  const Graph graph = small_network();
  const std::vector<Buffer> inputs = random_inputs(graph);
  const CompiledModel model = compile(graph, {.target = Target::host().with_threads(2)});
  for (const int threads : {1, 2}) {
    const size_t cold = allocations();
    Workspace workspace(model, threads);
    workspace.run(inputs);
    workspace.run(inputs);
    const size_t warm = allocations();
    for (int run = 0; run < 50; ++run) workspace.run(inputs);
    EXPECT_EQ(allocations(), warm) << threads << " threads";
    EXPECT_GT(warm, cold);
  }
}

TEST(Execution, ThreadsShareOneModel) {
  const Graph graph = small_network();
  const CompiledModel model = compile(graph);
  std::vector<std::jthread> threads;
  for (unsigned seed = 1; seed <= 4; ++seed) {
    threads.emplace_back([&, seed] {
      const std::vector<Buffer> inputs = {random_buffer(graph.inputs()[0].bound(), seed)};
      const std::vector<Buffer> expected = model(inputs);
      Workspace workspace(model, 1);
      for (int run = 0; run < 50; ++run) EXPECT_TRUE(all_agree(workspace.run(inputs), expected, 0));
    });
  }
}

TEST(Execution, RefusesWrongInputsAndNamesTheNodeThatFails) {
  const Value x = Value::input("x", {f32, {2}});
  const Value at = Value::input("at", {i64, {2}});
  Workspace workspace(
      compile(graph_of({x, at}, {call(ops::gather(x.type(), at.type(), 0), {x, at}, "lookup")})));
  const Buffer data = Buffer::of<float>({2}, {5, 6});
  const Buffer swap = Buffer::of<int64_t>({2}, {-1, 0});
  EXPECT_THAT(refusal([&] { return workspace.run({data}); }),
              says("given 1 inputs", "'x: f32[2]', 'at: i64[2]'"));
  EXPECT_THAT(refusal([&] { return workspace.run({data, data}); }), says("input 'at' is f32[2]"));
  EXPECT_THAT(refusal([&] { return workspace.run({data, Buffer::of<int64_t>({2}, {0, -3})}); }),
              says("node 'lookup'", "index -3 is out of range"));
  const Buffer result = workspace.run({data, swap})[0];
  EXPECT_THAT(result.to_vector<float>(), ElementsAre(6, 5));
  EXPECT_THAT(refusal([&] { return workspace.run({result, swap}); }),
              says("input 'x' is an output of this workspace"));
}

TEST(DynamicDimensions, FlowOnAsSizesAndAreChecked) {
  const Value x = Value::input("x", {f32, {4, 2}});
  const Value a = Value::input("a", {i32, {}});
  const Value b = Value::input("b", {i32, {}});
  const Value first = trim(x, a, "first");
  const Value second = map("negate", {trim(x, b, "second")});
  const Value joined = call(ops::concat({first.type(), second.type()}, 0), {first, second});
  const Value doubled = map("add", {joined, joined});
  EXPECT_EQ(type_text(doubled), "f32[first + second, 2]");
  EXPECT_EQ(doubled.bound().shape, (Shape{8, 2}));

  const Graph graph = graph_of(
      {x, a, b}, {doubled, call(ops::reduce_sum(doubled.type(), {0}), {doubled}), trim(x, b, "columns", 1)});
  Workspace workspace(compile(graph));
  const auto inputs = [](int32_t p, int32_t q) {
    return std::vector{Buffer::of<float>({4, 2}, {1, 2, 3, 4, 5, 6, 7, 8}), Buffer::of<int32_t>({}, {p}),
                       Buffer::of<int32_t>({}, {q})};
  };
  EXPECT_THAT(workspace.run(inputs(2, 1))[0].to_vector<float>(), ElementsAre(2, 4, 6, 8, -2, -4));
  EXPECT_THAT(workspace.run(inputs(2, 1))[2].to_vector<float>(), ElementsAre(1, 3, 5, 7));
  for (const auto& [p, q] : {std::pair{0, 0}, {4, 2}, {0, 1}})
    EXPECT_TRUE(all_agree(workspace.run(inputs(p, q)), interpret(graph, inputs(p, q))));
  EXPECT_THAT(refusal([&] { return workspace.run(inputs(5, 0)); }), says("'first'", "not between 0 and 4"));

  const CompiledModel sum = compile(graph_of({x, a, b}, {map("add", {first, second})}));
  EXPECT_THAT(sum(inputs(1, 1))[0].to_vector<float>(), ElementsAre(0, 0));
  EXPECT_THAT(refusal([&] { return sum(inputs(2, 3)); }),
              says("the extents first and second of its inputs differ"));
}

TEST(Lowering, CompilesEqualKernelsOnceAndReusesMemory) {
  const Value x = Value::input("x", {f32, {1, 16, 8, 8}});
  Value y = conv(x, 16);
  for (unsigned layer = 0; layer < 6; ++layer) y = map("relu", {conv(y, 16, 3, 1, layer)});
  std::vector<size_t> reported;
  const CompileOptions options = {.progress = [&](size_t done, size_t) { reported.push_back(done); }};
  const Program program = lower(optimize(graph_of({x}, {reshape(y, {1024})}), options), options);

  ASSERT_EQ(program.steps.size(), 8);  // Seven convolutions, and the way back to channels first.
  EXPECT_EQ(std::get<step::Call>(program.steps[1]).kernel, std::get<step::Call>(program.steps[6]).kernel);
  EXPECT_EQ(program.setup.size(), 7);
  EXPECT_EQ(program.arena_bytes, 2 * x.bound().bytes());
  EXPECT_EQ(program.live_bytes, 2 * x.bound().bytes());

  const CompiledModel model = compile(program, options);
  EXPECT_EQ(reported.size(), program.kernels.size() + 1);
  EXPECT_EQ(reported.back(), program.kernels.size());
  for (const step::Call& packing : program.setup)
    EXPECT_FALSE(model.program().constants[packing.buffers[0].position].data);
}

TEST(Lowering, ASmallBufferBetweenLargeOnesFindsAGap) {
  const Value x = Value::input("x", {f32, {1, 2, 4, 4}});
  Value y = x;
  for (const int64_t channels : {8, 8, 4, 6, 1}) y = conv(y, channels, 1, 0);
  const Program program = lower(graph_of({x}, {y}));
  EXPECT_EQ(program.live_bytes, sizeof(float) * 16 * (8 + 8));
  EXPECT_EQ(program.arena_bytes, program.live_bytes);
}

TEST(Lowering, PlansAnAnchorWithoutItsEpilogue) {
  const Value x = Value::input("x", {f32, {1, 16, 8, 8}});
  const Graph graph = graph_of({x}, {map("relu", {conv(x, 16)})});
  CompileOptions options;
  options.recipes = options.recipes.with_first_choice([](const Operator& op, const Target& target, Knobs&) {
    Knobs knobs(KnobValues{{"winograd", 5}});
    return op.kind() == "conv2d" ? std::optional(RecipeBook::builtin().plan(op, target, knobs))
                                 : std::nullopt;
  });
  const Program program = lower(optimize(graph, options), options);
  const ProgramKernel& kernel = program.kernels[std::get<step::Call>(program.steps[0]).kernel];
  EXPECT_EQ(kernel.logical.kind(), "conv2d");
  EXPECT_THAT(kernel.name, says("winograd", "relu"));
  EXPECT_TRUE(compiles_right(graph, options));
}

TEST(Lowering, CountsTheMultiplyAddsOfAScript) {
  const Tensor x = input("x", f32, {101, 40});
  const Tensor lower_half = script("gram", [&](Script& s) {
    const Array y = s.output("y", f32, {101, 101});
    for (const Expr& i : s.range("i", 101)) {
      for (const Expr& j : s.range("j", i + 1)) {
        for (const Expr& k : s.range("k", 40)) y(i, j) += x(i, k) * x(j, k);
      }
    }
    return y;
  });
  const Value given = Value::input("x", x.type());
  const Program program =
      lower(optimize(graph_of({given}, {call(Operator("gram", x, lower_half), {given})})));
  EXPECT_EQ(std::get<step::Call>(program.steps[0]).flops, 101 * 102 * 40);
}

TEST(Lowering, WeightsThatAreInputsArePackedOnEachRun) {
  const Value x = Value::input("x", {f32, {1, 4, 6, 6}});
  const Value w = Value::input("w", {f32, {5, 4, 3, 3}});
  const Value scaled = map("tanh", {w});
  EXPECT_TRUE(
      compiles_right(graph_of({x, w}, {call(ops::conv2d({x.bound(), w.bound().shape}), {x, scaled})})));
}

TEST(Lowering, ALargeConstantIsComputedOnceAtLoad) {
  const Value x = Value::input("x", {f32, {300, 300}});
  const Graph graph = graph_of({x}, {map("add", {x, map("abs", {weights({300, 300})})})});
  const Program program = lower(optimize(graph));
  EXPECT_EQ(program.setup.size(), 1);
  EXPECT_EQ(program.steps.size(), 1);
  EXPECT_TRUE(compiles_right(graph));
}

}  // namespace
}  // namespace weft::test
