// Graphs that are compiled once for every size of their inputs.

#include "graph/allocations.h"
#include "support/guard_pages.h"
#include "support/networks.h"
#include "weft/operators/matmul.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

Value dense(const Value& x, int64_t depth, int64_t columns) {
  return call(ops::dense(x.type(), {depth, columns}), {x, weights({depth, columns})});
}

Value conv(const Value& x, const Shape& filters, int64_t stride) {
  const ops::Conv2d shapes = {
      x.type(), filters, {.strides = {stride, stride}, .pads_before = {1, 1}, .pads_after = {1, 1}}};
  return call(ops::conv2d(shapes), {x, weights(filters)});
}

Graph perceptron() {
  const Value x = Value::input("x", {f32, {Dim("batch"), Dim("length"), 8}});
  return graph_of({x}, {map("add", {dense(map("relu", {dense(x, 8, 20)}), 20, 8), x})});
}

TEST(OpenGraphs, ConvolutionsServeEveryImageSize) {
  const Value x = Value::input("x", {f32, {Dim("n"), 3, Dim("h", {.likely = 40}), Dim("w", {.likely = 40})}});
  const Value stem = map("relu", {conv(x, {32, 3, 3, 3}, 2)});
  const Graph graph = graph_of({x}, {map("add", {conv(stem, {32, 32, 3, 3}, 1), stem})});
  Workspace workspace(compile(graph));
  for (const Shape& shape : std::vector<Shape>{{1, 3, 1, 1}, {2, 3, 13, 22}, {0, 3, 4, 4}, {1, 3, 2, 57}}) {
    const Buffer image = fenced(random_buffer({f32, shape}), true);
    EXPECT_TRUE(all_agree(workspace.run({image}), interpret(graph, {image})))
        << testing::PrintToString(shape);
  }
}

TEST(OpenGraphs, AConvolutionMayPadItsImageToALargerOne) {
  const Value x = Value::input("x", {f32, {Dim("n"), 16, Dim("h"), Dim("w")}});
  const ops::Conv2d shapes = {x.type(), {32, 16, 3, 3}, {.pads_before = {2, 2}, .pads_after = {2, 2}}};
  const Graph graph = graph_of({x}, {call(ops::conv2d(shapes), {x, weights(shapes.weights)})});
  const Buffer image = random_buffer({f32, {2, 16, 5, 6}});
  EXPECT_TRUE(all_agree(compile(graph)({image}), interpret(graph, {image})));
}

TEST(OpenGraphs, TenThousandShapesNeedOnlyTheMemoryOfTheLargest) {
  Workspace workspace(compile(perceptron()));
  const Buffer largest = random_buffer({f32, {100, 100, 8}});
  std::vector<std::vector<Buffer>> requests;
  for (int64_t i = 0; i < 10000; ++i)
    requests.push_back({Buffer::borrow({f32, {i / 100 + 1, i % 100 + 1, 8}}, largest.data())});
  workspace.run({largest});
  const size_t bytes = workspace.arena_bytes();
  const size_t before = allocations();
  for (const std::vector<Buffer>& request : requests) workspace.run(request);
  EXPECT_EQ(allocations(), before);
  EXPECT_EQ(workspace.arena_bytes(), bytes);
}

TEST(OpenGraphs, AnOutputOutlivesTheGrowthOfItsWorkspace) {
  const Graph graph = perceptron();
  Workspace workspace(compile(graph));
  const Buffer x = random_buffer({f32, {1, 3, 8}});
  const Buffer kept = workspace.run({x})[0];
  workspace.run({random_buffer({f32, {9, 300, 8}})});
  EXPECT_TRUE(agrees(kept, interpret(graph, {x})[0], 1e-4));
}

TEST(OpenGraphs, SizesThatDisagreeOrOverflowAreRefusedAndTheWorkspaceGoesOn) {
  const Dim n("n");
  const Value column = Value::input("column", {f32, {n, 1}});
  const Value row = Value::input("row", {f32, {1, n}});
  Workspace workspace(compile(graph_of({column, row}, {map("add", {column, row})})));
  const auto refused = [&](int64_t rows, int64_t columns) {
    return refusal([&] { return workspace.run({Buffer(f32, {rows, 1}), Buffer(f32, {1, columns})}); });
  };
  EXPECT_THAT(refused(3, 4), says("'row'", "[1, 4]"));
  EXPECT_THAT(refused(50000, 50000), says("too large"));
  EXPECT_THAT(workspace.run({Buffer::of<float>({2, 1}, {1, 2}), Buffer::of<float>({1, 2}, {10, 20})})[0]
                  .to_vector<float>(),
              ElementsAre(11, 21, 12, 22));
}

TEST(OpenGraphs, AConvolutionTakesASizeFromData) {
  const Value images = Value::input("images", {f32, {5, 3, 6, 6}});
  const Value count = Value::input("count", {i32, {}});
  const Graph graph = graph_of({images, count}, {conv(trim(images, count, "kept"), {8, 3, 3, 3}, 1)});
  Workspace workspace(compile(graph));
  for (const int32_t kept : {2, 0, 5}) {
    const std::vector<Buffer> inputs = {random_buffer(images.bound()), Buffer::of<int32_t>({}, {kept})};
    EXPECT_TRUE(all_agree(workspace.run(inputs), interpret(graph, inputs))) << kept;
  }
}

}  // namespace
}  // namespace weft::test
