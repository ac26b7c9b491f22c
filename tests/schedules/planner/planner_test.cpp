// What the planner makes of each structure.

#include "support/both_ways.h"
#include "support/networks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/sizes.h"
#include "weft/operators/matmul.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"
#include "weft/schedules/structure.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string schedule_of(const Operator& op) { return to_string(generic_schedule(op, Target::parse("avx2"))); }

Operator product(int m, int n, int depth) {
  const Tensor x = input("x", f32, {m, depth}), w = input("w", f32, {n, depth});
  const Axis i("i", m), j("j", n), k("k", depth);
  return {"product", {x, w}, compute("y", {i, j}, sum(x(i, k) * w(j, k), k))};
}

TEST(Structure, IsReadFromExpressions) {
  const Tensor x = input("x", f32, {8, 8}), at = input("at", i32, {8});
  const Axis i("i", 6), j("j", 6), k("k", 3);
  const auto of = [&](const auto& value) { return structure_of(*compute("y", {i, j}, value).stage()); };
  EXPECT_EQ(of(x(j, i) + 1), Structure::map);
  EXPECT_EQ(of(x(i, j) + x(i + 1, j)), Structure::stencil);
  EXPECT_EQ(of(sum(x(i, j + k), k)), Structure::stencil);
  EXPECT_EQ(of(x(at(i), j)), Structure::gather);
  EXPECT_EQ(of(max_over(x(i, k), k)), Structure::reduction);
  EXPECT_EQ(of(min_over(abs(x(k, i) - x(j, k)), k)), Structure::contraction);
}

TEST(Planner, TilesPacksAndBlocksAProduct) {
  EXPECT_THAT(schedule_of(product(256, 256, 128)), says("register_tile(", "pack(\"y\", \"w\""));
  EXPECT_THAT(schedule_of(product(256, 256, 20000)), HasSubstr(R"(split("y", "k")"));
  EXPECT_THAT(schedule_of(product(1, 256, 128)), Not(HasSubstr("pack(")));
}

TEST(Planner, KeepsVectorsAlongTheRowsOfSeveralColumnSums) {
  const Tensor x = input("x", f32, {2048, 768});
  const Axis i("i", 2048), j("j", 768);
  const Operator op("moments", {x},
                    {compute("first", j, sum(x(i, j), i)), compute("second", j, sum(x(i, j) * x(i, j), i))});
  EXPECT_THAT(schedule_of(op), Not(testing::ContainsRegex(R"(vectorize\("[a-z]+", "i")")));
}

TEST(Planner, PacksAConstantOnceAndPlansAUsersProductAsItDoesOurs) {
  const Target target = Target::parse("avx2");
  const Plan theirs = RecipeBook().plan(product(64, 96, 128).with_constant_inputs({"w"}), target);
  const Plan ours = RecipeBook::builtin().plan(ops::dense({f32, {64, 128}}, {96, 128}, true), target);
  ASSERT_EQ(theirs.packers.size(), 1);
  EXPECT_THAT(to_string(theirs.schedule), Not(HasSubstr("pack(")));
  EXPECT_EQ(theirs.packers.at(1).outputs()[0].type(), ours.packers.at(1).outputs()[0].type());
  EXPECT_TRUE(RecipeBook().plan(product(64, 96, 128), target).packers.empty());
}

TEST(Planner, LeavesAConstantScalarAsItIs) {
  const Tensor x = input("x", f32, {8, 9}), scale = input("scale", f32, {});
  const Axis i("i", 8), j("j", 8), k("k", 9);
  const Operator op("gram", {x, scale}, compute("y", {i, j}, sum(x(i, k) * x(j, k) * scale(), k)));
  EXPECT_TRUE(RecipeBook().plan(op.with_constant_inputs({"scale"}), Target::parse("avx2")).packers.empty());
  const std::vector<Buffer> inputs = {random_buffer(x.type()), random_buffer(scale.type())};
  EXPECT_TRUE(agrees(jit(op, Schedule().pack("y", "scale", "copy"))(inputs)[0], interpret(op, inputs)[0]));
}

TEST(Planner, GivesAUsersContractionAnEpilogueInAGraph) {
  const Value x = Value::input("x", {f32, {24, 40}});
  const Graph graph = graph_of({x}, {map("relu", {call(product(24, 48, 40), {x, weights({48, 40})})})});
  std::vector<std::string> kernels;
  const CompiledModel model = compile(graph);
  for (const auto& kernel : model.program().kernels) kernels.push_back(kernel.loops.op.name());
  EXPECT_THAT(kernels, ElementsAre(HasSubstr("pack_product"), HasSubstr("product_relu")));
  EXPECT_TRUE(compiles_right(graph));
}

TEST(Planner, SlidesAndPartitionsAStencil) {
  const Tensor x = input("x", f32, {600, 800});
  const Axis i("i", 600), j("j", 800);
  const auto blur = [](const auto& at) { return at(-2) + at(-1) + at(0) + at(1) + at(2); };
  const Tensor across = compute("across", {i, j}, blur([&](int by) { return x(i, clamp(j + by, 0, 799)); }));
  const Operator op("blur", x,
                    compute("y", {i, j}, blur([&](int by) { return across(clamp(i + by, 0, 599), j); })));
  EXPECT_THAT(schedule_of(op), says("compute_at(\"across\"", "store_at(\"across\"", "partition(\"across\""));
  EXPECT_THAT(to_string(lower(op, generic_schedule(op, Target::parse("avx2")))),
              Not(HasSubstr("across: f32[600")));
}

TEST(Planner, GivesSiblingReductionsOneLoop) {
  const Tensor x = input("x", f32, {40, 70});
  const Axis i("i", 40), j("j", 70), k("k", 70);
  const Tensor total = compute("total", i, sum(x(i, j), j));
  const Tensor peak = compute("peak", i, max_over(x(i, k) * x(i, k), k));
  const Operator op("crest", x, compute("y", i, total(i) / peak(i)));
  EXPECT_THAT(schedule_of(op), says(R"(compute_inline("total"))", R"(compute_inline("peak"))"));
  run_both_ways(op, {random_buffer(x.type())});
}

TEST(Planner, WritesOutAShortReductionInsideALongOne) {
  const Tensor a = input("a", f32, {37, 3}), b = input("b", f32, {50, 3});
  const Axis i("i", 37), j("j", 50), d("d", 3);
  const Tensor squares = compute("squares", {i, j}, sum((a(i, d) - b(j, d)) * (a(i, d) - b(j, d)), d));
  const Operator op("nearest", {a, b}, compute("y", i, min_over(squares(i, j), j)));
  EXPECT_THAT(schedule_of(op), HasSubstr(R"(compute_inline("squares"))"));
  run_both_ways(op, {random_buffer(a.type()), random_buffer(b.type())});
}

TEST(Planner, ReadsChannelsLastAndStoresPhasesTogetherInATransposedConvolution) {
  const Tensor x = input("x", f32, {40, 27}), w = input("w", f32, {40, 32, 16});
  const Axis o("o", 32), t("t", 216), c("c", 40), k("k", 16);
  const Expr place = t + 4 - k;
  const Expr term = select(place % 8 == 0 && place >= 0 && place < 216, x(c, place / 8) * w(c, o, k), 0);
  const Operator op("upsample", {x, w}, compute("y", {o, t}, sum(term, {c, k})));
  EXPECT_THAT(schedule_of(op), says(R"(storage_order("x_copy", {"i1", "i0"}))", "accumulate("));
  run_both_ways(op, {random_buffer(x.type()), random_buffer(w.type())});
}

TEST(Planner, SlidesThroughThePlanesOfAVolume) {
  const Tensor x = input("x", f32, {26, 5, 6, 7}), w = input("w", f32, {64, 26, 3, 3});
  const Axis o("o", 64), z("z", 5), i("i", 6), j("j", 7), c("c", 26), r("r", 3), s("s", 3);
  const Expr depth = z + r - 1, across = j + s - 1;
  const Expr padded = select(depth >= 0 && depth < 5 && across >= 0 && across < 7, x(c, depth, i, across), 0);
  const Operator op("volume", {x, w}, compute("y", {o, z, i, j}, sum(padded * w(o, c, r, s), {c, r, s})));
  EXPECT_THAT(schedule_of(op), says(R"(storage_order("y_part0")", R"(store_at("y_part0")"));
  run_both_ways(op, {random_buffer(x.type()), random_buffer(w.type())});
}

TEST(Planner, PadsOnlyTheLinesOfABlockInAnImageOfAnySize) {
  const Dim height("height", {.likely = 320}), width("width", {.likely = 320});
  const ops::Window window{.strides = {2, 2}, .pads_before = {1, 1}, .pads_after = {1, 1}};
  const Value x = Value::input("x", {f32, {1, height, width, 48}}), w = weights({24, 48, 3, 3});
  const Graph graph = graph_of(
      {x}, {call(ops::conv2d({x.type(), w.bound().shape, window, 1, ops::Layout::nhwc, ops::Layout::nhwc}),
                 {x, w})});
  const CompileOptions options{.target = Target::parse("avx512").with_threads(1)};
  int buffers = 0;
  const Program program = lower(optimize(graph, options), options);
  for (const ProgramKernel& kernel : program.kernels) {
    ir::visit(kernel.loops.body, [&](const Stmt& statement) {
      const auto* buffer = statement.as<stmt::Allocate>();
      if (buffer == nullptr || buffer->tensor.name() != "padded") return;
      const Expr in_first_block = ir::rewrite(buffer->tensor.dim(1), [](const Expr& node) {
        return node->op == Op::variable ? ir::integer(0) : node;
      });
      EXPECT_LT(likely_extent(in_first_block), 32);
      ++buffers;
    });
  }
  EXPECT_GT(buffers, 0);
}

TEST(Planner, PacksNoOutputThatIsMadeInBlocks) {
  const Tensor x = input("x", f32, {515, 4}), w = input("w", f32, {4, 4});
  const Axis i("i", 515), j("j", 4), k("k", 4);
  const Tensor first = compute("first", {i, j}, sum(x(i, k) * w(k, j), k));
  const Operator op("twice", {x, w}, {first, compute("y", {i, j}, sum(first(i, k) * w(j, k), k))});
  EXPECT_THAT(schedule_of(op), HasSubstr(R"(compute_at("first", "y")"));
  EXPECT_THAT(schedule_of(op), Not(HasSubstr(R"(pack("y", "first")")));
  run_both_ways(op, {random_buffer(x.type()), random_buffer(w.type())});
}

TEST(Planner, SharesTheWindowsOfStepsThatAreAVectorApart) {
  const Tensor x = input("x", f32, {173}), taps = input("taps", f32, {75});
  const Axis t("t", 99), k("k", 75);
  const Operator op("filter", {x, taps}, compute("y", t, sum(x(t + 74 - k) * taps(k), k)));
  EXPECT_THAT(schedule_of(op), HasSubstr(R"(unroll("y", "k.inner.outer"))"));
  run_both_ways(op, {random_buffer(x.type()), random_buffer(taps.type())});
}

TEST(Planner, PrefetchesWhereStepsAreSkipped) {
  const Tensor q = input("q", f32, {40, 16});
  const Axis i("i", 40), j("j", 40), d("d", 16);
  const Tensor dots = compute("dots", {i, j}, sum(q(i, d) * q(j, d), d));
  const Operator op("causal", q, compute("y", {i, j}, select(j <= i, dots(i, j), 0)));
  const Schedule schedule = Schedule()
                                .compute_inline("dots")
                                .register_tile("y", {"i", "j"}, {4, 8}, 8)
                                .prefetch("y", "i.outer", "q", 1);
  const std::vector<Buffer> inputs = {random_buffer(q.type())};
  EXPECT_THAT(to_string(lower(op, schedule)), HasSubstr("prefetch q["));
  EXPECT_TRUE(agrees(jit(op, schedule)(inputs)[0], interpret(op, inputs)[0]));
}

TEST(Planner, KeepsTheBoundsOfAChainOfClampedReadsSmall) {
  const Tensor x = input("x", i32, {64});
  const Axis i("i", 64);
  Tensor last = x;
  Schedule schedule = Schedule().split("t15", "i", 4);
  for (int step = 0; step < 16; ++step) {
    last = compute("t" + std::to_string(step), i, last(63 - i) + last(clamp(i + 3, 0, 63)) - last(i / 2));
    if (step < 15) schedule = schedule.compute_at(last.name(), "t15", "i.outer");
  }
  const Operator op("chain", x, last);
  const LoopProgram program = lower(op, schedule);
  EXPECT_LT(to_string(program).size(), 200000);
  const std::vector<Buffer> inputs = {random_buffer(x.type())};
  EXPECT_TRUE(agrees(interpret(program, inputs)[0], interpret(op, inputs)[0]));
}

TEST(Planner, MakesOnePassForTwoOutputs) {
  const Tensor x = input("x", f32, {300, 1000});
  const Axis i("i", 300), j("j", 1000);
  const Tensor doubled = compute("doubled", {i, j}, x(i, j) * 2);
  const Tensor squares = compute("squares", i, sum(doubled(i, j) * doubled(i, j), j));
  const Operator op("norm", x, {doubled, compute("y", {i, j}, doubled(i, j) * rsqrt(squares(i)))});
  EXPECT_THAT(schedule_of(op), says(R"(compute_at("doubled", "y")", R"(compute_at("squares", "y")"));
  run_both_ways(op, {random_buffer(x.type())});
}

}  // namespace
}  // namespace weft::test
