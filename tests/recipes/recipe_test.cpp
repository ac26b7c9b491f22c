// The float recipes against plain loops, the registers that their kernels use, and their knobs.

#include "weft/schedules/recipe.h"

#include <set>
#include <sstream>

#include "support/checks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/generators/jit.h"
#include "weft/generators/show.h"
#include "weft/operators/conv.h"
#include "weft/operators/matmul.h"
#include "weft/schedules/lower.h"

namespace weft::test {
namespace {

using ops::Conv2d;
using ops::Layout;

// In plain loops and doubles.
Buffer reference_conv(const Conv2d& conv, const Buffer& image, const Buffer& weights) {
  const Shape in = likely_shape(conv.image_nhwc());
  const Shape out = likely_shape(conv.result_nhwc());
  const Shape& w = conv.weights;
  const auto offset = [](Layout layout, const Shape& s, int64_t n, int64_t y, int64_t x, int64_t c) {
    return layout == Layout::nhwc ? ((n * s[1] + y) * s[2] + x) * s[3] + c
                                  : ((n * s[3] + c) * s[1] + y) * s[2] + x;
  };
  const Buffer result(f32, conv.output_layout == Layout::nhwc ? out : Shape{out[0], out[3], out[1], out[2]});
  const float* pixels = image.values<float>().data();
  const float* taps = weights.values<float>().data();
  for (int64_t i = 0; i < element_count(out); ++i) {
    const int64_t c = i % out[3], x = i / out[3] % out[2], y = i / out[3] / out[2] % out[1],
                  n = i / out[3] / out[2] / out[1];
    double total = 0;
    for (int64_t j = 0; j < w[1] * w[2] * w[3]; ++j) {
      const int64_t row = y * conv.window.strides[0] + j / w[3] % w[2] * conv.window.dilations[0] -
                          conv.window.pads_before[0];
      const int64_t column =
          x * conv.window.strides[1] + j % w[3] * conv.window.dilations[1] - conv.window.pads_before[1];
      if (row < 0 || row >= in[1] || column < 0 || column >= in[2]) continue;
      const int64_t channel = c / (w[0] / conv.groups) * w[1] + j / w[3] / w[2];
      total += double{pixels[offset(conv.input_layout, in, n, row, column, channel)]} *
               taps[c * w[1] * w[2] * w[3] + j];
    }
    result.values<float>()[offset(conv.output_layout, out, n, y, x, c)] = static_cast<float>(total);
  }
  return result;
}

Buffer run(const Plan& plan, std::vector<Buffer> inputs) {
  for (const auto& [position, packer] : plan.packers) inputs[position] = jit(packer)({inputs[position]})[0];
  return jit(plan.op, plan.schedule)(inputs)[0];
}

std::vector<Buffer> random_inputs(const Operator& op) {
  std::vector<Buffer> inputs;
  for (const Tensor& tensor : op.inputs()) inputs.push_back(random_buffer(tensor.type(), inputs.size() + 1));
  return inputs;
}

// Plans for either register file, and for caches so small that everything is cut into blocks. They run on any
// CPU.
Target varied_target(unsigned number) {
  Target target =
      Target::parse(number % 2 == 0 ? "avx2" : "avx512").with_threads(static_cast<int>(1 + number % 3));
  if (number % 4 >= 2) target.caches.l2 = 16384;
  return target;
}

void expect_right(const Conv2d& conv, const Target& target, Knobs knobs = {}, double tolerance = 1e-5) {
  const Operator op = ops::conv2d(conv);
  SCOPED_TRACE(to_string(conv.image) + " " + to_string(conv.weights) + " " + to_string(op.attributes()));
  const std::vector<Buffer> inputs = random_inputs(op);
  EXPECT_TRUE(agrees(run(RecipeBook::builtin().plan(op, target, knobs), inputs),
                     reference_conv(conv, inputs[0], inputs[1]), tolerance));
}

Conv2d padded_conv(const Shape& nhwc, int64_t filters, int64_t size, int64_t stride = 1) {
  const ops::Window window{{stride, stride}, {1, 1}, {size / 2, size / 2}, {size / 2, size / 2}};
  return {{f32, nhwc}, {filters, nhwc[3], size, size}, window, 1, Layout::nhwc, Layout::nhwc};
}

TEST(Conv2d, DefinitionMatchesPlainLoops) {
  const Conv2d conv{{f32, {2, 4, 6, 7}}, {6, 2, 3, 2}, {{2, 1}, {1, 2}, {1, 0}, {2, 1}}, 2};
  const std::vector<Buffer> inputs = random_inputs(ops::conv2d(conv));
  EXPECT_TRUE(agrees(interpret(ops::conv2d(conv), inputs)[0], reference_conv(conv, inputs[0], inputs[1])));
}

TEST(Conv2d, AnyStridePaddingDilationGroupsAndLayout) {
  std::mt19937 random(7);
  const auto from = [&](int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  };
  for (unsigned number = 0; number < 24; ++number) {
    const bool depthwise = number % 5 == 4;
    Conv2d conv;
    conv.groups = depthwise ? from(2, 21) : std::max<int64_t>(from(-1, 3), 1);
    conv.weights = {conv.groups * (depthwise ? 1 : from(1, 40)), depthwise ? 1 : from(1, 13), from(1, 3),
                    from(1, 4)};
    conv.window = {{from(1, 2), from(1, 3)},
                   {from(1, 2), from(1, 2)},
                   {from(0, 2), from(0, 2)},
                   {from(0, 2), from(0, 2)}};
    conv.input_layout = from(0, 3) == 0 ? Layout::nchw : Layout::nhwc;
    conv.output_layout = from(0, 5) == 0 ? Layout::nchw : Layout::nhwc;
    const Shape s = {from(1, 2), from(5, 14), from(7, 19), conv.groups * conv.weights[1]};
    conv.image = {f32, conv.input_layout == Layout::nhwc ? s : Shape{s[0], s[3], s[1], s[2]}};
    expect_right(conv, varied_target(number));
  }
}

TEST(Conv2d, GroupsNarrowerThanAVector) {
  for (unsigned number = 0; number < 6; ++number) {
    const int64_t size = 2 << (number / 2);
    Conv2d conv = padded_conv({1 + number % 2, 7, 11, 32}, 32, number == 2 ? 1 : 3, number % 3 == 1 ? 2 : 1);
    conv.groups = 32 / size;
    conv.weights[1] = size;
    conv.window.dilations = {1, number == 3 ? 2 : 1};
    conv.output_layout = number == 0 ? Layout::nchw : Layout::nhwc;
    const Target target = varied_target(number);
    EXPECT_EQ(RecipeBook::builtin().plan(ops::conv2d(conv), target).op.name() == "conv2d_grouped",
              size < target.lanes(f32));
    expect_right(conv, target);
  }
}

TEST(Conv2d, NarrowGroupsOfAnyType) {
  for (const DType type : {f64, i32, i8}) {
    Conv2d conv = padded_conv({1, 3, 5, 64}, 64, 3);
    conv.image.dtype = type;
    conv.groups = 32;
    conv.weights[1] = 2;
    const Operator op = ops::conv2d(conv);
    const std::vector<Buffer> inputs = random_inputs(op);
    EXPECT_TRUE(agrees(run(RecipeBook::builtin().plan(op, Target::host()), inputs), interpret(op, inputs)[0]))
        << to_string(type);
  }
}

TEST(Conv2d, Pointwise) {
  for (unsigned number = 0; number < 4; ++number)
    expect_right(padded_conv({2, 9, 11, 37}, 45, 1), varied_target(number));
}

TEST(Conv2d, WinogradWithEveryTile) {
  for (int tile = 2; tile <= 6; ++tile) {
    expect_right(padded_conv({2, 13, 9, 19}, 27, 3), varied_target(tile), Knobs({{"winograd", tile}}), 2e-5);
  }
  expect_right(padded_conv({1, 1, 2, 64}, 3, 3), Target::host(), Knobs({{"winograd", 4}}), 2e-5);
  expect_right({{f32, {1, 5, 10, 10}}, {8, 5, 3, 3}}, Target::host(), Knobs({{"winograd", 4}}), 2e-5);
}

TEST(Conv2d, RefusesWhatDoesNotFit) {
  EXPECT_THAT(refusal([] { return ops::conv2d({{f32, {1, 3, 8, 8}}, {4, 2, 3, 3}}); }),
              says("conv2d", "want 2 input channels", "has 3"));
  EXPECT_THAT(refusal([] { return ops::conv2d({{f32, {1, 3, 2, 8}}, {4, 3, 3, 3}}); }),
              says("window spans 3"));
}

TEST(Products, AgreeWithTheirDefinitions) {
  const std::vector<Operator> products = {ops::dense({f32, {67, 53}}, {53, 75}),
                                          ops::dense({f32, {3, 5, 40}}, {19, 40}, true),
                                          ops::dense({f32, {300}}, {300, 131}),
                                          ops::dense({f64, {1, 9}}, {9, 1}),
                                          ops::dense({i32, {13, 7}}, {7, 22}),
                                          ops::dense({f32, {4, 0}}, {0, 3}),
                                          ops::matmul({f32, {2, 1, 23, 70}}, {3, 70, 37}),
                                          ops::matmul({f32, {5, 3}}, {3, 2})};
  for (unsigned number = 0; number < 2 * products.size(); ++number) {
    const Operator& op = products[number / 2];
    const std::vector<Buffer> inputs = random_inputs(op);
    EXPECT_TRUE(agrees(run(RecipeBook::builtin().plan(op, varied_target(number * 3)), inputs),
                       interpret(op, inputs)[0]))
        << number;
  }
}

// The straight run of instructions with the most multiply-adds that jumps back to its own start. Winograd's
// transforms, which subtract, do not count.
std::vector<std::string> hottest_loop(const std::string& assembly, const std::string& multiply_add) {
  std::vector<std::string> hottest;
  std::vector<std::string> block;
  std::string label;
  const auto work = [&](const std::vector<std::string>& lines) {
    return std::ranges::count_if(
        lines, [&](const std::string& line) { return line.find(multiply_add) != std::string::npos; });
  };
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(".LBB")) {
      label = line.substr(0, line.find(':'));
      block.clear();
    }
    block.push_back(line);
    if (line.find("subps") != std::string::npos || line.find("fsub") != std::string::npos) label.clear();
    if (!label.empty() && line.ends_with(label) && work(block) > work(hottest)) hottest = block;
  }
  return hottest;
}

struct Machine {
  const char* target;
  const char* multiply_add;
  const char* vector;
  const char* spill;
  int least_sums;
};

TEST(Recipes, FillTheRegistersOfEachTargetAndSpillNone) {
  for (const Machine& machine :
       {Machine{"avx2", "vfmadd", "%ymm", "Spill", 12}, Machine{"avx512", "vfmadd", "%zmm", "Spill", 24},
        Machine{"neon", "fmla", ".4s", "Spill", 20}}) {
    const Target target = Target::parse(machine.target);
    for (const Operator& op :
         {ops::dense({f32, {120, 256}}, {256, 384}), ops::conv2d(padded_conv({1, 24, 24, 64}, 192, 3, 2)),
          ops::conv2d(padded_conv({1, 24, 24, 64}, 192, 3))}) {
      SCOPED_TRACE(op.name() + " for " + machine.target);
      const Plan plan = RecipeBook::builtin().plan(op, target);
      std::set<std::string> sums;
      for (const std::string& line :
           hottest_loop(show(plan.op, plan.schedule, KernelView::assembly, target), machine.multiply_add)) {
        if (line.find(machine.vector) != std::string::npos) {
          EXPECT_THAT(line, testing::Not(says(machine.spill)));
        }
        if (line.find(machine.multiply_add) == std::string::npos) continue;
        EXPECT_THAT(line, says(machine.vector));
        const std::string operands = line.substr(0, line.find(" #"));
        sums.insert(target.name() == "neon" ? operands.substr(0, operands.find(','))
                                            : operands.substr(operands.rfind('%'), 6));
      }
      EXPECT_GE(sums.size(), machine.least_sums);
    }
  }
}

TEST(Recipes, DeclareTheirKnobsAndRefuseOtherValues) {
  const Operator op = ops::dense({f32, {64, 64}}, {64, 64});
  Knobs knobs({{"tile_vectors", 1}});
  const Plan plan = RecipeBook::builtin().plan(op, Target::parse("avx2"), knobs);
  EXPECT_EQ(plan.op.inputs()[1].type().shape, (Shape{8, 64, 8}));
  EXPECT_THAT(knobs.declared(), testing::Contains(testing::Field(&Knobs::Knob::name, "tile_vectors")));
  Knobs wrong({{"unroll", 3}});
  EXPECT_THAT(refusal([&] { return RecipeBook::builtin().plan(op, Target::parse("avx2"), wrong); }),
              says("knob 'unroll'", "[1, 2, 4, 8]", "not 3"));
}

TEST(Recipes, AUsersRecipeServesItsKindInItsBookOnly) {
  const Tensor x = input("x", f32, {40});
  const Axis i("i", 40);
  const Operator op = Operator("twice", x, compute("y", i, x(i) * 2)).with_kind("twice");
  const RecipeBook book =
      RecipeBook::builtin().with("twice", [](const Operator& each, const Target&, Knobs& knobs) {
        return Plan{each, Schedule().unroll("y", "i", knobs.choose("factor", {2, 5}, 5))};
      });
  EXPECT_EQ(book.plan(op, Target::host()).schedule.directives().at(0).numbers, std::vector{5});
  EXPECT_FALSE(RecipeBook::builtin().has("twice"));
}

TEST(Target, ListsItsNames) {
  EXPECT_THAT(refusal([] { return Target::parse("avx-512"); }), says("Did you mean 'avx512'?", "'neon'"));
}

}  // namespace
}  // namespace weft::test
