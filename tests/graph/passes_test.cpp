// Each pass does what it says, and keeps the result.

#include "support/networks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"
#include "weft/operators/matmul.h"
#include "weft/operators/normalization.h"
#include "weft/operators/pooling.h"
#include "weft/operators/reduce.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using Names = std::vector<std::string>;

Graph after(const Names& passes, const Graph& graph) {
  Graph result = optimize(graph, {.passes = {.level = 0, .required = passes}});
  const std::vector<Buffer> inputs = random_inputs(graph);
  EXPECT_TRUE(all_agree(interpret(result, inputs), interpret(graph, inputs)));
  return result;
}

Value image(int64_t channels = 3) { return Value::input("x", {f32, {1, channels, 5, 4}}); }

// A user's operator, of no kind and with named sizes.
Operator soft_clip() {
  const Tensor x = input("x", f32, {"n", "c", "h", "w"});
  const std::vector<Axis> at = axes_for(x.shape());
  const Tensor size = compute("size", at, abs(x(at)) + 1);
  return Operator("soft_clip", {x}, compute("y", at, x(at) / size(at)));
}

Value batch_norm(const Value& x) {
  const Shape each = {x.bound().shape[1]};
  return call(ops::batch_norm(x.type()),
              {x, weights(each, 1), weights(each, 2), weights(each, 3), map("exp", {weights(each, 4)})});
}

TEST(Passes, InferShapesMakesExtentsConstant) {
  const Value x = image();
  const Graph graph = after({"infer_shapes"}, graph_of({x}, {call(soft_clip(), {x})}));
  EXPECT_THAT(to_string(*graph.nodes().back()->op), says("x: f32[1, 3, 5, 4]"));
  EXPECT_TRUE(compiles_right(graph_of({x}, {call(soft_clip(), {x})}),
                             {.passes = {.level = 0, .disabled = {"infer_shapes"}}}));
}

TEST(Passes, BatchNormFoldsIntoWeightsAndBias) {
  const Value x = image();
  const Graph graph = graph_of({x}, {batch_norm(map("add", {conv(x, 4), weights({4, 1, 1})}))});
  EXPECT_THAT(operators_of(after({"simplify_inference"}, graph)),
              ElementsAre("conv2d", "add", "multiply", "add"));
  EXPECT_THAT(operators_of(after({"simplify_inference", "fold_scales"}, graph)),
              ElementsAre("conv2d", "add", "add"));
  EXPECT_TRUE(compiles_right(graph));
}

TEST(Passes, AScaleStaysIfItVariesInSpaceOrTheProductIsShared) {
  const Value x = image(4);
  const Value shared = conv(x, 4, 1, 0);
  const Graph graph = graph_of({x}, {map("multiply", {conv(x, 4), weights({4})}),
                                     map("multiply", {shared, weights({4, 1, 1})}), shared});
  EXPECT_THAT(operators_of(after({"fold_scales"}, graph)),
              ElementsAre("conv2d", "multiply", "conv2d", "multiply"));
}

TEST(Passes, AScaleFoldsIntoADenseLayerEitherWayRound) {
  const Value x = Value::input("x", {f32, {2, 3}});
  for (const bool transposed : {false, true}) {
    const Value y = call(ops::dense(x.bound(), {3, 3}, transposed), {x, weights({3, 3})});
    EXPECT_THAT(operators_of(after({"fold_scales"}, graph_of({x}, {map("multiply", {weights({3}), y})}))),
                ElementsAre("dense"));
  }
}

TEST(Passes, AnInfiniteScaleStaysOutOfTheWeights) {
  const Value x = image();
  EXPECT_TRUE(compiles_right(graph_of({x}, {map("multiply", {conv(x, 2), number(INFINITY)})})));
}

TEST(Passes, ABoundedGateMovesToTheWeightsOnlyIfTheyAreSmaller) {
  const Value x = image(4);
  const Value gate = Value::input("gate", {f32, {1, 4, 1, 1}});
  const auto gated = [&](int64_t filters) {
    return graph_of({x, gate}, {conv(map("multiply", {map("sigmoid", {gate}), x}), filters, 1, 0)});
  };
  EXPECT_THAT(operators_of(after({"fold_gates"}, gated(3))),
              ElementsAre("sigmoid", "reshape", "gate", "conv2d"));
  EXPECT_THAT(operators_of(after({"fold_gates"}, gated(30))), ElementsAre("sigmoid", "multiply", "conv2d"));
  const Graph unbounded = graph_of({x, gate}, {conv(map("multiply", {gate, x}), 3, 1, 0)});
  EXPECT_THAT(operators_of(after({"fold_gates"}, unbounded)), ElementsAre("multiply", "conv2d"));
  EXPECT_TRUE(compiles_right(gated(3)));
}

TEST(Passes, ADivisionInsideErfBecomesAProductUnlessTheReciprocalIsLost) {
  const Value x = image();
  const auto over = [&](float divisor) {
    return graph_of({x}, {map("erf", {map("divide", {x, number(divisor)})})});
  };
  EXPECT_THAT(operators_of(after({"use_reciprocals"}, over(1.5F))),
              testing::Not(testing::Contains("divide")));
  EXPECT_THAT(operators_of(after({"use_reciprocals"}, over(0))), ElementsAre("divide", "erf"));
  EXPECT_TRUE(compiles_right(over(1.5F)));
}

TEST(Passes, OnlyZeroPaddingInSpaceFolds) {
  const Value x = image();
  const auto padded_conv = [&](const std::vector<int64_t>& before, float value) {
    const Value y = conv(call(ops::pad(x.type(), before, {0, 0, 1, 2}), {x, number(value)}), 2);
    return operators_of(after({"fold_padding"}, graph_of({x}, {y})));
  };
  EXPECT_THAT(padded_conv({0, 0, 2, 0}, 0), ElementsAre("conv2d"));
  EXPECT_THAT(padded_conv({0, 0, 2, 0}, 1), ElementsAre("pad", "conv2d"));
  EXPECT_THAT(padded_conv({0, 1, 0, 0}, 0), ElementsAre("pad", "conv2d"));
  EXPECT_THAT(padded_conv({0, 0, -1, 0}, 0), ElementsAre("pad", "conv2d"));
}

TEST(Passes, AlgebraRemovesWhatChangesNothing) {
  const Value x = image();
  Value y = map("add", {number(0), map("multiply", {map("relu", {x}), number(1)})});
  y = transpose(transpose(reshape(reshape(y, {60}), {1, 3, 5, 4}), {0, 2, 3, 1}), {0, 3, 1, 2});
  y = call(ops::cast(y.type(), f32), {y});
  y = call(ops::pad(y.type(), {0, 0, 0, 0}, {0, 0, 0, 0}), {y, number(3)});
  EXPECT_THAT(operators_of(after({"simplify_algebra"}, graph_of({x}, {y}))), ElementsAre("relu"));

  const Value square = Value::input("x", {f32, {3, 3}});
  const Value reversed = call(ops::slice(square.type(), {{2, 3, -1}, {0, 3}}), {square});
  const Value wider = map("multiply", {square, Value::constant(Buffer::of<float>({1, 1, 1}, {1}))});
  EXPECT_THAT(operators_of(after({"simplify_algebra"},
                                 graph_of({square}, {reversed, transpose(square, {1, 0}), wider}))),
              ElementsAre("slice", "transpose", "multiply"));
}

TEST(Passes, ConstantsFoldAndCommonWorkMerges) {
  const Value x = image();
  const auto branch = [&] { return map("add", {x, map("exp", {number(2)})}); };
  const Graph graph = after({"fold_constants", "merge_common"},
                            graph_of({x}, {branch(), branch(), map("add", {x, number(2)})}));
  EXPECT_EQ(graph.outputs()[0].value, graph.outputs()[1].value);
  EXPECT_EQ(graph.nodes().size(), 5);
}

TEST(Passes, DeadOutputsGoWithTheInputsThatOnlyTheyNeed) {
  const Tensor a = input("a", f32, {3});
  const Tensor b = input("b", f32, {3});
  const Axis i("i", 3);
  const Operator pair("pair", {a, b}, {compute("p", i, a(i) + 1), compute("q", i, b(i) * 2)});
  const Value x = Value::input("x", {f32, {3}});
  const Graph graph = after({"remove_dead_code"}, graph_of({x}, {call(pair, {map("exp", {x}), x})[1]}));
  EXPECT_THAT(operators_of(graph), ElementsAre("pair"));
  EXPECT_EQ(graph.nodes().back()->results.size(), 1);
}

TEST(Layout, ChannelsStayLastThroughEverythingBetweenConvolutions) {
  const Value x = image();
  Value y = call(soft_clip(), {conv(x, 4)});
  y = call(ops::pad(y.type(), {0, 0, 1, 1}, {0, 0, 0, 1}, ops::PadMode::reflect), {y});
  y = call(ops::max_pool({y.type(), {2, 2}, {.strides = 2}}), {y});
  const Value gate = map("sigmoid", {conv(call(ops::reduce_mean(y.type(), {2, 3}), {y}), 4, 1, 0)});
  y = call(ops::concat({y.type(), y.type()}, 1), {y, map("multiply", {y, gate})});
  y = conv(call(ops::softmax(y.type(), {1}), {y}), 6);
  const Graph graph = graph_of({x}, {transpose(reshape(y, {1, 6, 9}), {0, 2, 1})});

  const Graph laid_out = after({"choose_layout"}, graph);
  EXPECT_THAT(operators_of(laid_out), testing::Not(testing::Contains("transpose")));
  EXPECT_THAT(to_string(laid_out), says("input_layout=nchw output_layout=nhwc", "f32[1, 3, 3, 8] = softmax"));
  EXPECT_TRUE(compiles_right(graph));
}

TEST(Layout, AFlattenThatMixesChannelsWithSpaceKeepsItsTranspose) {
  const Value x = image();
  EXPECT_THAT(operators_of(after({"choose_layout"}, graph_of({x}, {reshape(conv(x, 4), {1, 80})}))),
              ElementsAre("conv2d", "transpose", "reshape"));
}

TEST(Layout, AShuffleOfChannelsKeepsThemLast) {
  const Value x = image();
  const Value halves = reshape(conv(x, 6), {1, 2, 3, 5, 4});
  const Graph graph = graph_of({x}, {conv(reshape(transpose(halves, {0, 2, 1, 3, 4}), {1, 6, 5, 4}), 2)});
  EXPECT_THAT(to_string(after({"choose_layout"}, graph)),
              says("input_layout=nhwc", "f32[1, 5, 4, 3, 2] = transpose"));
  EXPECT_TRUE(compiles_right(graph));
}

TEST(Layout, AnOperatorThatUsesItsPositionDoesNotMovePastAReshape) {
  const Value x = Value::input("x", {f32, {12}});
  const Tensor t = input("x", f32, {3, 4});
  const std::vector<Axis> at = axes_for(t.shape());
  const Operator ramp("ramp", {t}, compute("y", at, t(at) + cast(f32, at[1])));
  const Value y = call(ramp, {map("tanh", {reshape(map("exp", {x}), {3, 4})})});
  EXPECT_THAT(operators_of(after({"choose_layout"}, graph_of({x}, {y}))),
              ElementsAre("exp", "tanh", "reshape", "ramp"));
}

TEST(Fusion, AnEpilogueHoldsDiamondsSideInputsAndAUsersOperator) {
  const Value x = image(4);
  const Value biased = map("add", {conv(x, 4), weights({4, 1, 1})});
  const Value silu = map("multiply", {biased, map("sigmoid", {biased})});
  const Graph graph =
      graph_of({x}, {map("less", {call(soft_clip(), {map("add", {silu, x})}), number(0.25)})});
  EXPECT_EQ(operators_of(after({"fuse"}, graph)).size(), 1);
  EXPECT_TRUE(compiles_right(graph, {.passes = {.disabled = {"choose_layout"}}}));
}

TEST(Fusion, AnExpansionJoinsItsDepthwiseConvolutionWhereTheImageOutgrowsTheCache) {
  struct Case {
    int64_t batch, size, stride, pad, dilation;
    int threads;
  };
  for (const Case& each :
       {Case{1, 3, 1, 1, 1, 1}, Case{1, 3, 2, 1, 1, 3}, Case{2, 5, 2, 2, 1, 2}, Case{1, 3, 1, 0, 2, 2}}) {
    const Value x = Value::input("x", {f32, {each.batch, 41, 9, 3}});
    const Value wide =
        map("tanh", {map("add", {conv(transpose(x, {0, 3, 1, 2}), 11, 1, 0), weights({11, 1, 1})})});
    const Value taps = weights({11, 1, each.size, each.size});
    const ops::Window window = {
        {each.stride, each.stride}, {each.dilation, each.dilation}, {each.pad, 0}, {1, each.pad}};
    const Value y = call(ops::conv2d({wide.bound(), taps.bound().shape, window, 11}), {wide, taps});
    const Graph graph = graph_of({x}, {each.stride == 1 ? y : map("relu", {y})});
    CompileOptions options = {.target = Target::host().with_threads(each.threads)};
    EXPECT_THAT(to_string(optimize(graph, options)), testing::Not(says("expanded_depthwise")));
    options.target.caches.l2 = 4096;
    EXPECT_THAT(to_string(optimize(graph, options)), says("expanded_depthwise"));
    EXPECT_TRUE(compiles_right(graph, options));
    options.recipes = options.recipes.with("conv2d", [](const auto&...) { return std::optional<Plan>(); });
    EXPECT_THAT(to_string(optimize(graph, options)), testing::Not(says("expanded_depthwise")));
  }
}

TEST(Fusion, AWideExpansionIsMadeAPanelAtATime) {
  struct Case {
    int64_t batch, channels, size, stride;
    int threads;
  };
  for (const Case& each :
       {Case{1, 3, 3, 1, 1}, Case{1, 3, 3, 2, 3}, Case{2, 5, 5, 2, 2}, Case{1, 40, 5, 1, 2}}) {
    const Value x = Value::input("x", {f32, {each.batch, 7, 9, each.channels}});
    const Value wide = map("relu", {conv(transpose(x, {0, 3, 1, 2}), 101, 1, 0)});
    const Value taps = weights({101, 1, each.size, each.size});
    const ops::Window window = {{each.stride, each.stride}, {1, 1}, {each.size / 2, 0}, {1, each.size / 2}};
    const Graph graph =
        graph_of({x}, {call(ops::conv2d({wide.bound(), taps.bound().shape, window, 101}), {wide, taps})});
    CompileOptions options = {.target = Target::host().with_threads(each.threads)};
    options.target.caches.l2 = 32768;
    EXPECT_THAT(to_string(optimize(graph, options)), says("expanded_depthwise"));
    EXPECT_TRUE(compiles_right(graph, options));
  }
}

TEST(Fusion, AnEpilogueDoesNotDisplaceTheScheduleOfAReduction) {
  const Tensor rows = input("rows", f32, {4, 9});
  const Axis i("i", 4), r("r", 9);
  const Operator total = Operator("total", {rows}, {compute("y", i, sum(rows(i, r), r))}).with_kind("total");
  CompileOptions options;
  options.recipes = options.recipes.with("total", [](const Operator& op, const Target&, Knobs&) {
    return Plan{op, Schedule().unroll("y", "r", 3)};
  });
  const Value x = Value::input("x", {f32, {4, 9}});
  const Graph graph = graph_of({x}, {map("relu", {call(total, {x})})});
  const Program program = lower(optimize(graph, options), options);
  ASSERT_EQ(program.kernels.size(), 1);
  EXPECT_THAT(to_string(program.kernels[0].loops), says("unrolled", "max("));
  EXPECT_TRUE(compiles_right(graph, options));
}

TEST(Fusion, AnEpilogueStopsAtAValueThatIsReadElsewhere) {
  const Value x = image();
  const Value shared = map("relu", {conv(x, 4)});
  const Value returned = map("exp", {conv(x, 4, 1, 0)});
  const Graph graph =
      graph_of({x}, {map("add", {shared, conv(map("tanh", {shared}), 4)}), returned, map("abs", {returned})});
  EXPECT_THAT(operators_of(after({"fuse"}, graph)),
              ElementsAre("conv2d_relu", "tanh", "conv2d_add", "conv2d_exp", "abs"));
}

TEST(Fusion, ASpelledOutLayerNormIsOneKernel) {
  const Value x = Value::input("x", {f32, {3, 37}});
  const auto mean = [](const Value& v) -> Value { return call(ops::reduce_mean(v.type(), {-1}), {v}); };
  const Value centered = map("subtract", {x, mean(x)});
  const Value deviation =
      map("sqrt", {map("add", {mean(map("multiply", {centered, centered})), number(1e-5F)})});
  const Graph graph = graph_of({x}, {map("multiply", {map("divide", {centered, deviation}), weights({37})})});
  EXPECT_EQ(operators_of(after({"fuse"}, graph)).size(), 1);
  EXPECT_TRUE(compiles_right(graph));
}

TEST(Fusion, AChainOfDiamondsStaysSmall) {
  const Value x = image();
  Value y = conv(x, 4);
  for (int i = 0; i < 40; ++i) y = map("maximum", {y, map("negate", {y})});
  EXPECT_TRUE(compiles_right(graph_of({x}, {y})));
}

}  // namespace
}  // namespace weft::test
