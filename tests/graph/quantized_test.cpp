// Importing quantized operators, and the pass that finds integer work. `./dev onnx nodes` runs ONNX's own
// tests of each operator.

#include "weft/operators/quantized.h"
#include "support/extremes.h"
#include "support/networks.h"
#include "weft/graph/onnx.h"
#include "weft/graph/precision.h"
#include "weft/operators/matmul.h"
#include "weft/operators/pooling.h"
#include "weft/operators/reduce.h"

namespace weft::test {
namespace {

using testing::Contains;
using testing::ElementsAre;

template <class T>
Buffer one(T value) {
  return Buffer::of<T>({}, {value});
}

// The first input is the model's, and the others are its constants.
Graph imported(const std::string& op_type, const std::vector<Buffer>& inputs,
               const Attributes& attributes = {}) {
  OnnxNode node = {op_type, {"x"}, {"y"}, {attributes}};
  OnnxGraph graph = {{{"x"}}, {{"y"}}, {}, {}};
  for (size_t i = 1; i < inputs.size(); ++i) {
    node.inputs.push_back("c" + std::to_string(i));
    graph.initializers.emplace(node.inputs.back(), inputs[i]);
  }
  graph.nodes.push_back(node);
  return OnnxModel({graph, {{"", 23}}}).specialize({inputs[0]}).graph;
}

Buffer run(const std::string& op_type, const std::vector<Buffer>& inputs, const Attributes& attributes = {}) {
  return compile(imported(op_type, inputs, attributes))({inputs[0]})[0];
}

TEST(QuantizedImport, ProductsTakeAZeroPointForEachRowAndColumn) {
  const Buffer a = Buffer::of<uint8_t>({2, 2}, {255, 255, 0, 1});
  const Buffer b = Buffer::of<uint8_t>({2, 2}, {255, 0, 255, 0});
  const Buffer ends = Buffer::of<uint8_t>({2}, {0, 255});
  EXPECT_THAT(run("MatMulInteger", {a, b, one<uint8_t>(0), ends}).to_vector<int32_t>(),
              ElementsAre(130050, -130050, 255, -255));
  EXPECT_THAT(run("MatMulInteger", {a, b, ends, ends}).to_vector<int32_t>(),
              ElementsAre(130050, -130050, -129795, 129795));
}

TEST(QuantizedImport, AVectorTimesMatricesTakesAScaleForEachOfTheirColumns) {
  const Buffer y = run("QLinearMatMul", {Buffer::of<uint8_t>({1}, {2}), one(1.0F), one<uint8_t>(0),
                                         Buffer::of<uint8_t>({2, 1, 2}, {1, 1, 1, 1}),
                                         Buffer::of<float>({2, 1, 2}, {1, 2, 3, 4}), Buffer(u8, {2, 1, 2}),
                                         one(1.0F), one<uint8_t>(0)});
  EXPECT_TRUE(agrees(y, Buffer::of<uint8_t>({2, 2}, {2, 4, 6, 8})));
}

TEST(QuantizedImport, ConvolutionTakesABiasAndAScaleForEachChannel) {
  const Buffer y =
      run("QLinearConv",
          {Buffer::of<int8_t>({1, 1, 2}, {11, -9}), one(0.5F), one<int8_t>(1),
           Buffer::of<int8_t>({2, 1, 2}, {1, 2, 101, 1}), Buffer::of<float>({2}, {1, 4}),
           Buffer::of<int8_t>({2}, {0, 1}), one(2.0F), one<uint8_t>(7), Buffer::of<int32_t>({2}, {-2, 3})},
          {{"pads", std::vector<int64_t>{1, 0}}});
  // The sums are 18, -12, 3 and 1003, and the factors 0.25 and 1.
  EXPECT_THAT(y.to_vector<uint8_t>(), ElementsAre(11, 4, 10, 255));
}

TEST(QuantizedImport, WeightsGetTheNarrowestFormThatHoldsThem) {
  const auto form = [](const Buffer& w, const Buffer& zero) {
    const Graph graph = imported("MatMulInteger", {Buffer(u8, {1, 2}), w, one<uint8_t>(0), zero});
    return ops::integer_weights(*graph.outputs()[0].value.node()->op);
  };
  EXPECT_EQ(form(Buffer::of<int8_t>({2, 1}, {-64, 64}), one<int8_t>(0)), ops::IntegerWeights::seven_bits);
  EXPECT_EQ(form(Buffer::of<int8_t>({2, 1}, {-65, 64}), one<int8_t>(0)), ops::IntegerWeights::bytes);
  EXPECT_EQ(form(Buffer::of<uint8_t>({2, 1}, {0, 255}), one<uint8_t>(128)), ops::IntegerWeights::bytes);
  EXPECT_EQ(form(Buffer::of<uint8_t>({2, 1}, {0, 255}), one<uint8_t>(127)), ops::IntegerWeights::nine_bits);
}

TEST(QuantizedImport, DynamicRangeAlwaysSpansZero) {
  const auto quantized = [](const std::vector<float>& x) {
    return run("DynamicQuantizeLinear", {Buffer::of({3}, x)}).to_vector<uint8_t>();
  };
  EXPECT_THAT(quantized({-255, -1, -100}), ElementsAre(0, 254, 155));
  EXPECT_THAT(quantized({510, 2, 100}), ElementsAre(255, 1, 50));
  EXPECT_THAT(quantized({-55, 200, -0.0F}), ElementsAre(0, 255, 55));
}

TEST(QuantizedImport, RefusesParametersThatDoNotFit) {
  const Buffer x(f32, {2, 3});
  EXPECT_THAT(refusal([&] { return imported("QuantizeLinear", {x, Buffer(f32, {2})}); }),
              says("one for each place along axis 1 of f32[2, 3], unlike f32[2]"));
  EXPECT_THAT(
      refusal([&] { return imported("QuantizeLinear", {x, Buffer(f32, {2, 3})}, {{"block_size", 2}}); }),
      says("of shape [2, 2]"));
  EXPECT_THAT(
      refusal([&] { return imported("DequantizeLinear", {Buffer(u8, {2}), one(1.0F), one<int8_t>(0)}); }),
      says("the zero point of u8 values cannot be i8"));
  EXPECT_THAT(refusal([&] { return imported("MatMulInteger", {x, Buffer(i8, {3, 2})}); }),
              says("input 0 must be u8 or i8"));
}

Value dequantize(const Value& x, const Buffer& scale, const Buffer& zero) {
  return call(ops::dequantize(x.type(), scale.type(), zero.type()),
              {x, Value::constant(scale), Value::constant(zero)});
}

Value quantize(const Value& x, float scale, int8_t zero) {
  return call(ops::quantize(x.type(), one(scale).type(), one(zero).type()),
              {x, number(scale), Value::constant(one(zero))});
}

Value rounded(const Value& x, float scale, int8_t zero) {
  return dequantize(quantize(x, scale, zero), one(scale), one(zero));
}

// Scales that are powers of two keep the float network exact too.
Value quantized_weights(const Shape& shape, size_t channel_axis = 0) {
  Shape each(shape.size() - channel_axis, 1);
  each[0] = shape[channel_axis];
  const Buffer scales(f32, each);
  for (size_t i = 0; i < scales.size(); ++i) scales.values<float>()[i] = i % 2 == 0 ? 0x1p-8F : 0x1p-9F;
  return dequantize(Value::constant(extreme_buffer({i8, shape}, 3)), scales, one<int8_t>(0));
}

Value convolved(const Value& x, const Value& w, int64_t groups = 1) {
  const int64_t pad = w.bound().shape[2] / 2;
  const ops::Window window = {.pads_before = pad, .pads_after = pad};
  return call(ops::conv2d({x.bound(), w.bound().shape, window, groups}), {x, w});
}

Graph optimized(const Graph& graph) { return optimize(graph, {}); }

TEST(UseIntegers, ANetworkStaysInBytesAndKeepsItsResult) {
  const Value input = Value::input("x", {i8, {1, 3, 8, 8}});
  const Value bias = dequantize(Value::constant(random_buffer({i32, {8, 1, 1}})), one(0x1p-6F), one(0));
  Value x = convolved(dequantize(input, one(0x1p-5F), one<int8_t>(3)), quantized_weights({8, 3, 3, 3}));
  x = rounded(map("relu", {map("add", {x, bias})}), 0.125F, -101);
  x = rounded(call(ops::max_pool({x.type(), {2, 2}, {.strides = 2}}), {x}), 0.125F, -101);
  const Value branch = convolved(x, quantized_weights({8, 1, 3, 3}), 8);
  x = map("add", {x, rounded(map("minimum", {map("maximum", {branch, number(-5)}), number(6)}), 0.0625F, 1)});
  x = rounded(x, 0.25F, -80);
  x = rounded(call(ops::average_pool({x.type(), {2, 2}, {.strides = 2}}), {x}), 0.25F, -80);
  x = rounded(reshape(call(ops::reduce_mean(x.type(), {2, 3}), {x}), {1, 8}), 0.125F, -128);
  x = call(ops::dense(x.bound(), {8, 12}), {x, transpose(quantized_weights({12, 8}), {1, 0})});
  const Graph graph = graph_of({input}, {quantize(x, 0.25F, 0)});

  const Graph in_integers = optimized(graph);
  for (const NodePtr& node : in_integers.nodes()) {
    if (node->known_at_load) continue;
    EXPECT_EQ(node->results[0].dtype, i8) << to_string(in_integers);
    if (!node->op) continue;
    EXPECT_THAT(node->op->name(), testing::Not(testing::HasSubstr("dequantize")));
  }
  const CompiledModel model = compile(graph);
  for (const unsigned seed : {1, 2, 3}) {
    const Buffer image = extreme_buffer(input.bound(), seed);
    EXPECT_TRUE(agrees(model({image})[0], interpret(graph, {image})[0]));
  }
}

TEST(UseIntegers, FusedKernelsRoundAsTheInterpreterDoes) {
  const Value input = Value::input("x", {u8, {1, 8, 6, 6}});
  const Value x = dequantize(input, one(0.0173F), one<uint8_t>(119));
  const Value y = map("add", {convolved(x, quantized_weights({8, 8, 1, 1})), weights({8, 1, 1})});
  const Graph graph = graph_of({input}, {quantize(map("add", {rounded(y, 0.031F, 5), x}), 0.047F, -3)});
  const Buffer image = extreme_buffer(input.bound(), 1);
  const Buffer result = compile(graph)({image})[0];
  EXPECT_TRUE(agrees(result, interpret(optimized(graph), {image})[0]));
  const Buffer in_floats = interpret(graph, {image})[0];
  for (size_t i = 0; i < result.size(); ++i)
    EXPECT_NEAR(result.values<int8_t>()[i], in_floats.values<int8_t>()[i], 1);
}

TEST(UseIntegers, AnAddendWithAHugeScaleDoesNotSwallowTheOther) {
  const Value a = Value::input("a", {u8, {3}});
  const Value mask = Value::input("mask", {u8, {3}});
  const Value sum = map(
      "add", {dequantize(a, one(0.01F), one<uint8_t>(0)), dequantize(mask, one(4e6F), one<uint8_t>(255))});
  const CompiledModel model = compile(graph_of({a, mask}, {quantize(sum, 0.01F, 0)}));
  const Buffer quantized =
      model({Buffer::of<uint8_t>({3}, {10, 100, 7}), Buffer::of<uint8_t>({3}, {255, 255, 0})})[0];
  EXPECT_THAT(quantized.to_vector<int8_t>(), ElementsAre(10, 100, -128));
}

TEST(UseIntegers, AProductTooLongForI32StaysRight) {
  constexpr int64_t terms = 34'000;
  const Buffer greatest = Buffer::of({1, terms}, std::vector<uint8_t>(terms, 255));
  const Value input = Value::input("x", greatest.type());
  const Value x = dequantize(input, one(1.0F), one<uint8_t>(0));
  const Value w = dequantize(Value::constant(greatest), one(1.0F), one<uint8_t>(0));
  const Graph graph = graph_of({input}, {call(ops::dense(x.bound(), {1, terms}, true), {x, w})});
  constexpr double exact = 255.0 * 255 * terms;
  EXPECT_NEAR(compile(graph)({greatest})[0].values<float>()[0], exact, 1e-3 * exact);
}

TEST(UseIntegers, SaysWhatItLeftInFloats) {
  const Value input = Value::input("x", {i8, {1, 4, 4, 4}});
  const Value first =
      convolved(dequantize(input, one(0.5F), one<int8_t>(0)), quantized_weights({4, 4, 1, 1}));
  EXPECT_THAT(
      precision_note(optimized(graph_of({input}, {conv(first, 4)}))),
      says("# 1 of 2 convolutions and matrix products run in integers.\n# In floats: conv2d \"conv2d"));
  const Value image = Value::input("x", {f32, {1, 4, 4, 4}});
  EXPECT_EQ(precision_note(optimized(graph_of({image}, {conv(image, 4)}))), "");
}

TEST(UseIntegers, LeavesInFloatsWhatItCannotConvert) {
  const Value input = Value::input("x", {i8, {1, 4, 4, 4}});
  const auto operators = [&](const Value& y) {
    const Target target = Target::host();
    return operators_of(Pipeline::builtin()
                            .through("use_integers")
                            .run(graph_of({input}, {y}), {target, RecipeBook::builtin()}));
  };
  const Value x = dequantize(input, one(0.5F), one<int8_t>(0));
  EXPECT_THAT(operators(convolved(x, quantized_weights({4, 4, 1, 1}))),
              ElementsAre("integer_conv2d", "dequantize"));
  EXPECT_THAT(operators(convolved(x, weights({4, 4, 1, 1}))), Contains("conv2d"));
  EXPECT_THAT(operators(convolved(x, quantized_weights({4, 4, 1, 1}, 1))), Contains("conv2d"));
  const Value per_channel = dequantize(input, random_buffer({f32, {4, 1, 1}}), one<int8_t>(0));
  EXPECT_THAT(operators(convolved(per_channel, quantized_weights({4, 4, 1, 1}))), Contains("conv2d"));
  const Value reversed = dequantize(input, one(-0.5F), one<int8_t>(0));
  EXPECT_THAT(operators(call(ops::max_pool({x.type(), {2, 2}}), {reversed})),
              ElementsAre("dequantize", "max_pool"));
  const Value silenced = dequantize(input, one(0.0F), one<int8_t>(0));
  EXPECT_THAT(operators(quantize(map("add", {silenced, number(1)}), 1, 0)), Contains("quantize"));
}

}  // namespace
}  // namespace weft::test
