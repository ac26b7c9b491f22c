// Dot products and the integer recipes. tests/aot runs them on AArch64.

#include "support/extremes.h"
#include "weft/dsl/compose.h"
#include "weft/recipes/integer_variants.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

using ops::IntegerWeights;
using ops::Layout;
using testing::HasSubstr;
using testing::Not;

std::vector<Buffer> extreme_inputs(const Operator& op) {
  std::vector<Buffer> inputs;
  for (const Tensor& each : op.inputs()) inputs.push_back(extreme_buffer(each.type(), inputs.size() + 1));
  return inputs;
}

// A plan for an instruction set that this CPU lacks still runs here, with other instructions.
Target runnable(const char* name) {
  const Target target = Target::parse(name);
  return cpu_supports(target.instructions) ? target : Target::host();
}

std::string assembly(const Operator& op, const Schedule& schedule, const char* target) {
  return show(op, schedule, KernelView::assembly, Target::parse(target));
}

struct Dot {
  DType left = u8, right = i8;
  int steps = 4;
  int columns = 16;
  int largest_weight = 0;  ///< If not 0, weights are clamped to it.
  bool is_packed = true;

  [[nodiscard]] Operator op() const {
    const Tensor x = input("x", left, {3, steps});
    const Tensor w =
        is_packed ? input("w", right, {3, columns, steps}) : input("w", right, {3, steps, columns});
    const Axis c("c", columns);
    const Axis k("k", 3);
    const Axis j("j", steps);
    Expr weight = is_packed ? w(k, c, j) : w(k, j, c);
    if (largest_weight != 0) weight = clamp(weight, -largest_weight, largest_weight);
    return {"dot", {x, w}, compute("y", c, sum(cast(i32, widening_mul(x(k, j), weight)), {k, j}))};
  }

  static Schedule schedule() {
    return Schedule().reorder("y", {"k", "c", "j"}).vectorize("y", "c").unroll("y", "j");
  }

  [[nodiscard]] std::string on(const char* target) const { return assembly(op(), schedule(), target); }
};

TEST(DotProduct, IsExactAtTheExtremes) {
  for (const Dot& dot : std::vector<Dot>{{u8, i8, 4, 19},
                                         {i8, u8, 2, 3},
                                         {i16, i16, 2, 9},
                                         {u16, i16, 2, 8},
                                         {u8, i8, 4, 13, 64},
                                         {u8, i8, 8, 8, 65},
                                         {u8, u8, 4, 8, 0, false},
                                         {i8, i8, 3, 8}}) {
    const Operator op = dot.op();
    const std::vector<Buffer> inputs = extreme_inputs(op);
    for (const char* target : {"sse4.1", "host"}) {
      EXPECT_TRUE(agrees(jit(op, Dot::schedule(), runnable(target))(inputs)[0], interpret(op, inputs)[0]))
          << target << "\n"
          << to_string(op);
    }
  }
}

TEST(DotProduct, BecomesTheTargetsInstruction) {
  EXPECT_THAT(Dot({i16, i16, 2}).on("sse4.1"), HasSubstr("\tpmaddwd"));
  EXPECT_THAT(Dot({i16, i16, 2}).on("avx2"), HasSubstr("vpmaddwd"));
  EXPECT_THAT(Dot({u8, i8}).on("avx512-vnni"), HasSubstr("vpdpbusd"));
  EXPECT_THAT(Dot({i8, u8, 4, 7}).on("avx512-vnni"), HasSubstr("vpdpbusd"));
  EXPECT_THAT(Dot({i8, i8}).on("neon-dot"), HasSubstr("sdot"));
  EXPECT_THAT(Dot({u8, u8}).on("neon-dot"), HasSubstr("udot"));
  EXPECT_THAT(Dot({u8, i8}).on("avx512"), testing::AllOf(HasSubstr("vpmaddwd"), Not(HasSubstr("vpdp"))));
  EXPECT_THAT(Dot({i8, i8}).on("neon"), Not(HasSubstr("sdot")));
}

Schedule tensorized(const Intrinsic& intrinsic) {
  return Schedule().reorder("y", {"k", "c", "j"}).vectorize("y", "c").tensorize("y", "j", intrinsic);
}

TEST(Tensorize, RefusesAnIntrinsicWhoseDefinitionDiffersFromTheLoop) {
  const auto refusal_of = [](const Dot& dot, const char* name) {
    return refusal([&] { return lower(dot.op(), tensorized(*Intrinsic::named(name))); });
  };
  EXPECT_THAT(refusal_of({i8, i8}, "vpdpbusd"), says("the result would change", "u8 and i8"));
  EXPECT_THAT(refusal_of({u8, i8}, "pmaddubsw"), says("whose sums cannot overflow"));
  EXPECT_THAT(refusal_of({u8, i8, 6}, "vpdpbusd"), says("'j' has 6 iterations", "takes 4 at once"));
  EXPECT_THAT(refusal([] { return lower(Dot().op(), Schedule().tensorize("y", "j", "vpdpbusd")); }),
              says("inside a vectorized one"));
  EXPECT_THAT(refusal([] { return lower(Dot().op(), Schedule().tensorize("y", "j", "sdott")); }),
              says("Did you mean 'sdot'?"));
}

TEST(Tensorize, TakesAnIntrinsicOfTheUsersOwn) {
  const Tensor a = input("a", i16, {2}), b = input("b", i16, {2});
  const Axis k("k", 2);
  const Intrinsic pairs = {"pairs",
                           Operator("pairs", {a, b}, compute("y", {}, sum(widening_mul(a(k), b(k)), k))),
                           {{InstructionSet::avx512_vnni, 16, "llvm.x86.avx512.vpdpwssd.512"}},
                           Intrinsic::Form::total_of_words};
  const Operator op = Dot({i16, i16, 2}).op();
  EXPECT_THAT(assembly(op, tensorized(pairs), "avx512-vnni"), HasSubstr("vpdpwssd"));
  const std::vector<Buffer> inputs = extreme_inputs(op);
  for (const char* target : {"avx2", "avx512-vnni"})
    EXPECT_TRUE(agrees(jit(op, tensorized(pairs), runnable(target))(inputs)[0], interpret(op, inputs)[0]));
}

TEST(Tensorize, IsWhatThePlannerGivesAProductOfBytes) {
  const Axis i("i", 40), j("j", 64), k("k", 96);
  const Tensor a = input("a", u8, {40, 96}), b = input("b", i8, {96, 64});
  const Operator op("bytes", {a, b}, compute("y", {i, j}, sum(cast(i32, a(i, k)) * cast(i32, b(k, j)), k)));
  const Schedule schedule = generic_schedule(op, Target::parse("avx512-vnni"));
  EXPECT_THAT(assembly(op, schedule, "avx512-vnni"), HasSubstr("vpdpbusd"));
  const std::vector<Buffer> inputs = extreme_inputs(op);
  EXPECT_TRUE(agrees(jit(op, schedule, runnable("avx512-vnni"))(inputs)[0], interpret(op, inputs)[0]));
}

TEST(DotProduct, AddsBytesInPairsOnlyWhereThatCannotSaturate) {
  EXPECT_THAT(Dot({u8, i8, 4, 16, 64}).on("avx2"), HasSubstr("vpmaddubsw"));
  EXPECT_THAT(Dot({u8, i8, 4, 16, 65}).on("avx2"), Not(HasSubstr("vpmaddubsw")));
  EXPECT_THAT(Dot({u8, i8}).on("avx2"), Not(HasSubstr("vpmaddubsw")));
}

// For a Zen 4, LLVM widens short vectors of bytes with SSE4A.
TEST(DotProduct, VnniBringsNoInstructionThatIntelLacks) {
  for (const int columns : {2, 3, 5, 6}) {
    const std::string code = Dot({u8, i8, 4, columns, 0, false}).on("avx512-vnni");
    for (const char* forbidden : {"extrq", "insertq", "movnts", "bf16", "{vex}"}) {
      EXPECT_THAT(code, Not(HasSubstr(forbidden))) << columns << " columns";
    }
  }
}

void expect_exact(const Operator& op, const std::vector<const char*>& targets, Knobs knobs = {}) {
  const std::vector<Buffer> inputs = extreme_inputs(op);
  const Buffer expected = interpret(op, inputs)[0];
  for (const char* name : targets) {
    const Plan plan = RecipeBook::builtin().plan(op, Target::parse(name).with_threads(2), knobs);
    std::vector<Buffer> packed = inputs;
    packed[1] = jit(plan.packers.at(1))({inputs[1]})[0];
    EXPECT_TRUE(agrees(jit(plan.op, plan.schedule, runnable(name))(packed)[0], expected))
        << name << " " << to_string(op.inputs()[0].type()) << " " << to_string(op.attributes());
  }
}

const ops::Window padded = {.pads_before = 1, .pads_after = 1};

ops::Conv2d channels_last(const TensorType& image, const Shape& weights, const ops::Window& window = {},
                          int64_t groups = 1) {
  return {image, weights, window, groups, Layout::nhwc, Layout::nhwc};
}

TEST(IntegerRecipes, DefinitionTakesOffTheZeroPoint) {
  const Operator op = ops::integer_conv2d({{u8, {1, 1, 1, 2}}, {1, 1, 1, 2}, {.pads_before = {0, 1}}});
  const Buffer y =
      interpret(op, {Buffer::of<uint8_t>({1, 1, 1, 2}, {255, 0}),
                     Buffer::of<int8_t>({1, 1, 1, 2}, {-128, 127}), Buffer::of<uint8_t>({}, {5})})[0];
  EXPECT_THAT(y.to_vector<int32_t>(), testing::ElementsAre(250 * 127, 250 * -128 - 5 * 127));
}

TEST(IntegerRecipes, DenseIsExact) {
  expect_exact(ops::integer_dense({i8, {2, 4, 37}}, {37, 21}), {"sse4.1", "avx2", "avx512-vnni", "neon-dot"});
  expect_exact(ops::integer_dense({u8, {7, 40}}, {19, 40}, true, IntegerWeights::seven_bits),
               {"sse4.1", "avx2"});
  expect_exact(ops::integer_dense({u8, {9}}, {9, 17}, false, IntegerWeights::nine_bits),
               {"avx512-vnni", "neon"});
}

TEST(IntegerRecipes, ConvolutionIsExact) {
  expect_exact(ops::integer_conv2d(channels_last({i8, {2, 5, 4, 6}}, {9, 6, 3, 3}, padded)),
               {"avx2", "avx512-vnni"});
  expect_exact(ops::integer_conv2d(channels_last({u8, {1, 5, 5, 8}}, {16, 8, 1, 1}, {.strides = {2, 2}})),
               {"avx2", "neon-dot"});
  const ops::Window uneven = {{2, 1}, {1, 2}, {0, 2}, {1, 0}};
  expect_exact(ops::integer_conv2d({{u8, {1, 6, 5, 6}}, {4, 3, 2, 3}, uneven, 2}, IntegerWeights::seven_bits),
               {"avx2", "neon"});
}

TEST(IntegerRecipes, WinogradIsExact) {
  const Knobs winograd({{"winograd", 2}});
  expect_exact(
      ops::integer_conv2d(channels_last({u8, {2, 5, 3, 7}}, {9, 7, 3, 3}, padded), IntegerWeights::nine_bits),
      {"avx2"}, winograd);
  expect_exact(ops::integer_conv2d({{i8, {1, 4, 6, 5}}, {8, 4, 3, 3}}), {"neon"}, winograd);

  const auto with_channels = [](int64_t count) {
    return ops::integer_conv2d(channels_last({u8, {1, 3, 3, count}}, {1, count, 3, 3}));
  };
  constexpr int64_t most = 1827;
  EXPECT_FALSE(ops::suits_integer_winograd(with_channels(most + 1)));
  const ops::PackedVariant variant = ops::integer_conv2d_winograd(with_channels(most), 2, 1);
  const Buffer w =
      jit(variant.pack_weights)({Buffer::of({1, most, 3, 3}, std::vector<int8_t>(9 * most, -128))})[0];
  const Buffer x = Buffer::of({1, 3, 3, most}, std::vector<uint8_t>(9 * most, 255));
  EXPECT_EQ(jit(variant.op, Schedule())({x, w, Buffer::of<uint8_t>({}, {0})})[0].to_vector<int32_t>()[0],
            9 * most * 255 * -128);
}

TEST(IntegerRecipes, DepthwiseIsExact) {
  expect_exact(ops::integer_conv2d(channels_last({i8, {1, 4, 9, 11}}, {11, 1, 3, 3}, padded, 11)), {"avx2"});
  // The largest window that is summed in floats, and the next.
  for (const int64_t height : {8, 9}) {
    const Operator op = ops::integer_conv2d(channels_last({u8, {1, height, 8, 8}}, {8, 1, height, 8}, {}, 8),
                                            IntegerWeights::nine_bits);
    const Plan plan = RecipeBook::builtin().plan(op, Target::host());
    const Buffer w = Buffer::of({8, 1, height, 8}, std::vector<int16_t>(64 * height, -255));
    const Buffer y =
        jit(plan.op, plan.schedule)({Buffer::of({1, height, 8, 8}, std::vector<uint8_t>(64 * height, 255)),
                                     interpret(plan.packers.at(1), {w})[0], Buffer::of<uint8_t>({}, {0})})[0];
    EXPECT_THAT(y.to_vector<int32_t>(), testing::Each(-255 * 255 * 8 * height));
  }
}

TEST(IntegerRecipes, EveryKnobKeepsTheResult) {
  const Operator op = ops::integer_dense({u8, {5, 10}}, {10, 12}, false, IntegerWeights::seven_bits);
  expect_exact(op, {"avx2"}, Knobs({{"bytes", 0}, {"wide_weights", 0}, {"unroll", 2}, {"tile_vectors", 1}}));
  expect_exact(op, {"avx2"}, Knobs({{"bytes", 0}, {"wide_weights", 1}, {"unroll", 4}, {"tile_rows", 2}}));
}

TEST(IntegerRecipes, ReachTheDotProductInstructionsWithAnEpilogue) {
  const Operator op = ops::integer_conv2d(channels_last({i8, {1, 7, 7, 24}}, {24, 24, 3, 3}, padded));
  const Operator epilogue = ops::requantize(op.outputs()[0].type(), TensorType{f32, {24}},
                                            TensorType{f32, {24}}, TensorType{i8, {}});
  for (const auto& [target, instruction] :
       {std::pair{"avx512", "vpmaddwd"}, {"avx512-vnni", "vpdpbusd"}, {"neon-dot", "sdot"}}) {
    const Plan plan = RecipeBook::builtin().plan(op, Target::parse(target));
    EXPECT_THAT(assembly(with_epilogue(plan.op, epilogue), plan.schedule, target), HasSubstr(instruction));
  }
}

}  // namespace
}  // namespace weft::test
