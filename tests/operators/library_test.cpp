// The declarative operators against values worked out by hand, in the interpreter and compiled.

#include "support/checks.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/generators/jit.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/movement.h"
#include "weft/operators/pooling.h"
#include "weft/operators/reduce.h"
#include "weft/operators/registry.h"

namespace weft::test {
namespace {

using Ints = std::vector<int64_t>;

Buffer floats(const Shape& shape, const std::vector<float>& values) { return Buffer::of(shape, values); }

testing::AssertionResult gives(const Operator& op, const std::vector<Buffer>& inputs,
                               const Buffer& expected) {
  testing::AssertionResult interpreted = agrees(interpret(op, inputs)[0], expected);
  return interpreted ? agrees(jit(op)(inputs)[0], expected) << " when compiled" : interpreted;
}

// The operator of that name, for the types of `inputs`.
testing::AssertionResult gives(const std::string& name, const Attributes& attributes,
                               const std::vector<Buffer>& inputs, const Buffer& expected) {
  std::map<std::string, SymbolicType> types;
  for (const std::string& input : OperatorRegistry::builtin().at(name).inputs)
    types.emplace(input, inputs[types.size()].type());
  return gives(OperatorRegistry::builtin().make(name, types, attributes), inputs, expected);
}

Buffer one_to_six() { return floats({2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST(Library, ElementwiseBroadcasts) {
  EXPECT_TRUE(gives("subtract", {}, {floats({2, 1}, {10, 20}), floats({3}, {1, 2, 3})},
                    floats({2, 3}, {9, 8, 7, 19, 18, 17})));
  EXPECT_TRUE(gives("leaky_relu", {{"alpha", 0.5}}, {floats({3}, {-2, 3, NAN})}, floats({3}, {-1, 3, NAN})));
  EXPECT_TRUE(gives("gelu", {}, {floats({3}, {-1, 0, 1})}, floats({3}, {-0.15865525F, 0, 0.84134475F})));
  EXPECT_TRUE(gives("softplus", {}, {floats({2}, {0, 200})}, floats({2}, {0.69314718F, 200})));
  EXPECT_TRUE(gives("softplus", {}, {floats({1}, {-30})}, floats({1}, {9.357623e-14F})));
  EXPECT_THAT(
      refusal([] { return ops::elementwise("add", {TensorType{f32, {2, 3}}, TensorType{f32, {2}}}); }),
      says("[2, 3] and [2] do not broadcast"));
}

TEST(Library, Reductions) {
  EXPECT_TRUE(gives("reduce_mean", {{"axes", 0}}, {one_to_six()}, floats({1, 3}, {2.5, 3.5, 4.5})));
  EXPECT_TRUE(gives("reduce_product", {{"axes", Ints{0, -1}}}, {one_to_six()}, floats({1, 1}, {720})));
  EXPECT_TRUE(gives("argmax", {{"last", 1}}, {floats({4}, {7, 1, 7, 2})}, Buffer::of<int64_t>({1}, {2})));
  EXPECT_TRUE(gives("einsum", {{"equation", "...j,kj->k..."}}, {one_to_six(), floats({1, 3}, {1, 0, 2})},
                    floats({1, 2}, {7, 16})));
  EXPECT_THAT(refusal([] { return ops::reduce_sum(one_to_six().type(), {2}); }),
              says("no axis 2 in a tensor of rank 2"));
}

TEST(Library, Normalizations) {
  EXPECT_TRUE(
      gives("softmax", {}, {floats({2}, {1000, 1000 + std::log(2.0F)})}, floats({2}, {0.33333F, 0.66667F})));
  EXPECT_TRUE(gives("standardize", {{"epsilon", 0}}, {floats({2, 2}, {1, 3, 10, 0})},
                    floats({2, 2}, {-1, 1, 1, -1})));
  const auto pair = [](float a, float b) { return floats({2}, {a, b}); };
  EXPECT_TRUE(gives("batch_norm", {{"epsilon", 0}},
                    {floats({1, 2}, {5, 5}), pair(2, 3), pair(1, 0), pair(1, 2), pair(4, 9)},
                    floats({1, 2}, {5, 3})));
}

TEST(Library, PoolingInBothLayouts) {
  const Buffer first = floats({1, 2, 2, 2}, {1, 2, 3, 4, -1, -2, -3, -4});
  const Buffer last = floats({1, 2, 2, 2}, {1, -1, 2, -2, 3, -3, 4, -4});
  const Attributes window = {{"kernel", 2}, {"strides", Ints{2, 1}}, {"pads_before", Ints{0, 1}}};
  EXPECT_TRUE(gives("max_pool", window, {first}, floats({1, 2, 1, 2}, {3, 4, -1, -1})));
  EXPECT_TRUE(gives("max_pool", window.with("layout", "nhwc"), {last}, floats({1, 1, 2, 2}, {3, -1, 4, -1})));
  EXPECT_TRUE(gives("average_pool", window, {first}, floats({1, 2, 1, 2}, {2, 2.5, -2, -2.5})));
  EXPECT_TRUE(gives("average_pool", window.with("layout", "nhwc").with("count_padding", 1), {last},
                    floats({1, 1, 2, 2}, {1, -1, 2.5, -2.5})));
  EXPECT_THAT(refusal([&] { return ops::max_pool({first.type(), {3, 1}}); }),
              says("spans 3 does not fit in 2 elements"));
}

TEST(Library, Movements) {
  const Buffer x = one_to_six();
  EXPECT_TRUE(gives("transpose", {}, {x}, floats({3, 2}, {1, 4, 2, 5, 3, 6})));
  EXPECT_TRUE(gives("reshape", {{"shape", Ints{3, 2}}}, {x}, x.reshaped({3, 2})));
  EXPECT_TRUE(gives("slice", {{"starts", Ints{1, 2}}, {"counts", Ints{1, 2}}, {"steps", Ints{1, -2}}}, {x},
                    floats({1, 2}, {6, 4})));
  EXPECT_TRUE(
      gives("concat", {{"axis", 1}}, {floats({2, 1}, {8, 9}), x}, floats({2, 4}, {8, 1, 2, 3, 9, 4, 5, 6})));
  EXPECT_TRUE(gives("pad", {{"before", 2}, {"after", 1}, {"mode", "reflect"}}, {floats({3}, {1, 2, 3})},
                    floats({6}, {3, 2, 1, 2, 3, 2})));
  EXPECT_TRUE(
      gives("gather", {{"axis", 1}}, {x, Buffer::of<int32_t>({2}, {-1, 0})}, floats({2, 2}, {3, 1, 6, 4})));
  EXPECT_TRUE(gives("gather_nd", {}, {x, Buffer::of<int64_t>({2, 2}, {1, 0, 0, -1})}, floats({2}, {4, 3})));
  EXPECT_TRUE(gives("conv_transpose", {{"strides", 2}},
                    {floats({1, 1, 2}, {1, 10}), floats({1, 1, 3}, {1, 2, 3})},
                    floats({1, 1, 5}, {1, 2, 13, 20, 30})));
}

TEST(Library, TheRegistryListsTheChoices) {
  const OperatorRegistry& all = OperatorRegistry::builtin();
  const SymbolicType x = TensorType{f32, {4}};
  EXPECT_THAT(refusal([&] { return all.make("sofmax", {}); }), says("Did you mean 'softmax'?"));
  EXPECT_THAT(refusal([&] { return all.make("softmax", {{"y", x}}); }),
              says("takes no input 'y'; it takes 'x'"));
  EXPECT_THAT(refusal([&] { return all.make("softmax", {{"x", x}}, {{"axis", 0}}); }),
              says("no attribute 'axis'", "'axes'"));
  EXPECT_THAT(refusal([&] { return all.make("add", {{"a", x}}); }), says("'b' has none"));
}

TEST(Compose, AnOperatorIsAStepOfAnother) {
  const SymbolicType any = {f32, {"rows", "columns"}};
  const Tensor x = input("x", f32, {2, 3});
  const Tensor turned = instantiate(ops::transpose(any, {1, 0}), {x}, "turn_")[0];
  const Operator both("both", {x}, instantiate(ops::reduce_sum(any, {1}), {turned}));
  EXPECT_TRUE(gives(both, {one_to_six()}, floats({3, 1}, {5, 7, 9})));
  EXPECT_THAT(refusal([&] { return instantiate(both, {turned}); }),
              says("takes x: f32[2, 3]", "given turn_y: f32[3, 2]"));
}

TEST(Compose, AnEpilogueKeepsTheScheduleValid) {
  const TensorType type = one_to_six().type();
  const Operator fused =
      with_epilogue(ops::reduce_mean(type, {0}),
                    ops::elementwise("greater", {TensorType{f32, {1, 3}}, TensorType{f32, {3}}}));
  const Kernel kernel = jit(fused, Schedule().vectorize("y", "i1").compute_at("total", "y", "i0"));
  EXPECT_TRUE(agrees(kernel({one_to_six(), floats({3}, {2, 4, 4})})[0],
                     Buffer::of<bool>({1, 3}, {true, false, true})));

  const TensorType square = {f32, {3, 3}};
  EXPECT_THAT(refusal([&] {
                return with_epilogue(ops::elementwise("abs", {square}), ops::transpose(square, {1, 0}));
              }),
              says("'transpose' is no epilogue"));
  EXPECT_THAT(
      refusal([&] { return with_epilogue(ops::reduce_sum(type, {0}), ops::elementwise("abs", {type})); }),
      says("'reduce_sum' takes no epilogue"));
}

}  // namespace
}  // namespace weft::test
