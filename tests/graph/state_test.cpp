// Outputs that a workspace keeps as inputs.

#include "weft/graph/state.h"

#include "graph/allocations.h"
#include "support/networks.h"
#include "weft/operators/reduce.h"
#include "weft/operators/scatter.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

Graph growing_cache() {
  const Value past = Value::input("past.k", {f32, {Dim("batch"), 2, Dim("seen"), 3}});
  const Value x = Value::input("x", {f32, {Dim("batch"), 2, Dim("length"), 3}});
  const Value present = call(ops::concat({past.type(), x.type()}, 2), {past, map("negate", {x})});
  return {{past, x},
          {{"present.k", present}, {"total", call(ops::reduce_sum(present.type(), {2}), {present})}}};
}

TEST(State, ACacheGrowsAsItsGraphSays) {
  const Graph graph = growing_cache();
  Workspace workspace(compile(with_state(graph, {{"present.*", "past.*"}})));
  for (const int64_t batch : {2, 1}) {
    workspace.reset_state();
    Buffer past(f32, {batch, 2, 0, 3});
    for (const int64_t length : {3, 1, 0, 9000, 1}) {
      const Buffer x = random_buffer({f32, {batch, 2, length, 3}}, length);
      const std::vector<Buffer> expected = interpret(graph, {past, x});
      EXPECT_TRUE(all_agree(workspace.run({x}), {expected[1]}));
      EXPECT_TRUE(agrees(workspace.state("past.k"), past = expected[0], 0));
    }
  }
  EXPECT_THAT(refusal([&] { return workspace.run({Buffer(f32, {3, 2, 1, 3})}); }),
              says("the state 'past.k' is f32[1, 2, 9005, 3], but these inputs need f32[3, 2, 9005, 3]"));
}

TEST(State, ACacheIsNeitherCopiedNorAllocatedAsItGrows) {
  Workspace workspace(compile(with_state(growing_cache(), {{"present.k", "past.k"}})));
  const Buffer past = random_buffer({f32, {1, 2, 100000, 3}});
  const std::vector<Buffer> inputs = {random_buffer({f32, {1, 2, 1, 3}})};
  workspace.set_state("past.k", past);
  EXPECT_TRUE(agrees(workspace.run(inputs)[0], interpret(growing_cache(), {past, inputs[0]})[1]));
  const size_t before = allocations();
  workspace.run(inputs);
  EXPECT_EQ(allocations(), before);
  EXPECT_LT(workspace.arena_bytes(), past.bytes() / 100);
}

TEST(State, MayBeAnyOutputAndBeReturnedToo) {
  const Value x = Value::input("x", {f32, {Dim("n")}}), a = Value::input("a", x.type()),
              b = Value::input("b", x.type());
  const Value sum = map("add", {map("add", {a, b}), x});
  Workspace workspace(
      compile(with_state({{a, x, b}, {{"next a", b}, {"y", sum}, {"next b", sum}}}, {{"next *", "*"}})));
  std::vector<float> sums;
  sums.reserve(6);
  for (int i = 0; i < 6; ++i)
    sums.push_back(workspace.run({Buffer::of<float>({1}, {i == 0 ? 1.0F : 0})}).at(0).values<float>()[0]);
  EXPECT_THAT(sums, ElementsAre(1, 1, 2, 3, 5, 8));
}

TEST(State, AFullCacheIsRefusedAndKept) {
  const Value cache = Value::input("cache", {f32, {1, 3}}), at = Value::input("at", {i64, {1}}),
              rows = Value::input("rows", {f32, {1, 2}});
  const Value next = call(ops::write_rows(cache.type(), 2, 1), {cache, at, rows});
  const CompiledModel model = compile(with_state({{cache, at, rows}, {{"next", next}}}, {{"next", "cache"}}));
  EXPECT_EQ(model.program().outputs[0].place.space, Place::Space::input);
  Workspace workspace(model);
  const auto write = [&](int64_t position, float value) {
    return workspace.run({Buffer::of<int64_t>({1}, {position}), Buffer::of<float>({1, 2}, {value, value})});
  };
  write(1, 5);
  EXPECT_THAT(refusal([&] { return write(2, 7); }), says("the cache is full: it has 3 positions"));
  EXPECT_THAT(refusal([&] { return write(-1, 7); }), says("from position -1"));
  EXPECT_THAT(workspace.state("cache").to_vector<float>(), ElementsAre(0, 5, 5));
}

TEST(State, IsRefusedWhereTheNamesOrTypesDoNotFit) {
  const auto refusal_of = [](const StatePair& pair) {
    return refusal([&] { return with_state(growing_cache(), {pair}); });
  };
  EXPECT_THAT(refusal_of({"presnt.k", "past.k"}), says("no output 'presnt.k'", "Did you mean 'present.k'?"));
  EXPECT_THAT(refusal_of({"present.*", "old.*"}), says("no input 'old.k' to keep 'present.k' as"));
  Workspace workspace(compile(with_state(growing_cache(), {{"present.k", "past.k"}})));
  EXPECT_THAT(refusal([&] { workspace.set_state("past.k", Buffer(i32, {1})); }),
              says("holds f32 in 4 axes, unlike i32[1]"));
  EXPECT_THAT(refusal([&] { return workspace.state("x"); }), says("no state 'x'", "'past.k'"));
  const Value x = Value::input("x", {f32, {2}});
  EXPECT_THAT(refusal([&] { return with_state(graph_of({x}, {reshape(x, {1, 2})}), {{"y0", "x"}}); }),
              says("'y0' is f32[1, 2], so it cannot be kept as the input 'x', which is f32[2]"));
}

TEST(Workspaces, RoundFloatsThatAreGivenForHalves) {
  const Value x = Value::input("x", {bf16, {2}});
  const CompiledModel model = compile(graph_of({x}, {call(ops::cast(x.type(), f32), {x})}));
  EXPECT_THAT(model({Buffer::of<float>({2}, {257, 259})})[0].to_vector<float>(), ElementsAre(256, 260));
}

}  // namespace
}  // namespace weft::test
