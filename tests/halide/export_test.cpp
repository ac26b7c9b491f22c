// What Halide's users can do with an exported operator.

#include <bit>

#include "halide/operators.h"
#include "halide/realizing.h"
#include "support/both_ways.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

const Halide::Var x("x"), y("y");

int halvings_of(int value) { return value > 1 ? std::bit_width(static_cast<unsigned>(value)) - 1 : 0; }

Schedule tiled() { return Schedule().register_tile("c", {"i", "j"}, {6, 16}, 8).parallel("c", "i.outer"); }

TEST(ToHalide, GivesAFuncForEachOutputOfAnyRank) {
  const Tensor image = input("x", f32, {"rows", "columns"});
  const Axis i("i", "rows"), j("j", "columns");
  const Tensor doubled = compute("y", {i, j}, image(i, j) * 2);
  const Tensor best = compute_tuple({"peak", "place"}, i, argmax(doubled(i, j), j))[1];
  auto exported = weft::to_halide(Operator("op", image, {doubled, best}));

  Halide::Buffer<float> buffer(3, 2), first(3, 2);
  Halide::Buffer<int> second(2);
  buffer.for_each_element([&](int column, int row) { buffer(column, row) = column == row + 1 ? 9 : 1; });
  exported.inputs[0].set(buffer);
  exported.func("y").parallel(exported.func("y").args()[1]);
  exported.pipeline.realize({first, second});
  EXPECT_THAT(std::vector(first.begin(), first.end()), ElementsAre(2, 18, 2, 2, 2, 18));
  EXPECT_THAT(std::vector(second.begin(), second.end()), ElementsAre(1, 2));
  EXPECT_TRUE(exported.externs.empty());
  EXPECT_THAT(refusal([&] { return exported.func("plac"); }),
              says("no stage 'plac'", "Did you mean 'place'?"));
}

TEST(ToHalide, RoundsToHalvesAsTheInterpreterDoes) {
  const Buffer given = list_of<float>({2049, 2051, -70000, 1e-8F, 6e-8F, 257, 0.1F, INFINITY, NAN});
  const Tensor x = input("x", given.type());
  const Axis i("i", x.dim(0));
  for (const DType type : {f16, bf16}) {
    const Tensor half = compute("half", i, cast(type, x(i)));
    const Operator op("op", x, {half, compute("y", i, cast(f32, half(i)) * 3)});
    const std::vector<Buffer> results = realize(op, to_halide(op), {given}),
                              expected = interpret(op, {given});
    for (const size_t output : {0, 1}) EXPECT_TRUE(agrees(results[output], expected[output], 0));
  }
}

TEST(ToHalide, ChecksShapesSizesAndIndices) {
  const Operator product = matmul("m", "n", Dim("k", {.divisor = 4}));
  HalidePipeline exported = to_halide(product);
  const auto run = [&](int left, int right) {
    exported.inputs[0].set(Halide::Buffer<float>(left, 2));
    exported.inputs[1].set(Halide::Buffer<float>(3, right));
    return halide_refusal([&] { return exported.pipeline.realize({3, 2}); });
  };
  EXPECT_THAT(run(4, 8), says("b.extent.1 (8) == a.extent.0 (4)"));
  EXPECT_THAT(run(5, 5), says("'k'", "a multiple of 4"));

  const Tensor table = input("table", f32, {3}), places = input("places", i64, {2});
  const Axis i("i", 2);
  const Operator gather("gather", {table, places},
                        compute("y", i, select(places(i) < 0, -1, table(places(i)))));
  const auto gathered = [&](int64_t place) {
    return realize(gather, to_halide(gather), {list_of<float>({5, 6, 7}), list_of<int64_t>({2, place})})[0];
  };
  EXPECT_THAT(gathered(-9).to_vector<float>(), ElementsAre(7, -1));
  EXPECT_THAT(halide_refusal([&] { return gathered(1LL << 32); }),
              says("index 4294967296 is out of range for axis 0 of 'table'"));
}

TEST(ToHalide, FreesInputsWhoseExtentsDependOnEachOther) {
  const Dim n("n"), m("m"), p("p");
  const Tensor a = input("a", f32, {n, m * p}), b = input("b", f32, {m, p, n});
  const Axis i("i", n), j("j", m), k("k", p);
  const Operator op("crossed", {a, b}, compute("y", {i, j, k}, a(i, j * p + k) + b(j, k, i)));
  static bool is_freed = false;
  {
    HalidePipeline exported = to_halide(op);
    Halide::Buffer<float> rows(nullptr, 7, 4);
    rows.allocate(std::malloc, [](void* memory) {
      is_freed = true;
      std::free(memory);
    });
    exported.inputs[0].set(rows);
    exported.inputs[1].set(Halide::Buffer<float>(4, 3, 2));
    EXPECT_THAT(halide_refusal([&] { return exported.pipeline.realize({3, 2, 4}); }),
                says("axis 1 of 'a' must be m * p"));
  }
  EXPECT_TRUE(is_freed);
}

TEST(ToHalide, TurnsDirectivesIntoHalides) {
  const std::vector inputs = {random_buffer({f32, {13, 9}}), random_buffer({f32, {9, 37}})};
  for (const Operator& op : {matmul(13, 37, 9), matmul("m", "n", "k")}) {
    for (const Schedule& schedule : {tiled(), tiled().pack("c", "b", "panels")}) {
      HalidePipeline exported = to_halide(op, schedule);
      EXPECT_TRUE(all_agree(realize(op, exported, inputs), interpret(op, inputs)));
      std::ostringstream code;
      code << exported.pipeline.compile_to_module(exported.pipeline.infer_arguments(), "product");
      EXPECT_THAT(code.str(), says("halide_do_par_for", "float32x8)fmaf("));
    }
  }
}

TEST(ToHalide, RefusesADirectiveWithNoCounterpartByName) {
  const auto with = [](const Schedule& schedule) {
    return refusal([&] { return to_halide(matmul("m", 8, 8), schedule); });
  };
  const Schedule s;
  EXPECT_THAT(with(s.unswitch("c", "i")), says(line_at(), R"(unswitch("c", "i"))", "no counterpart"));
  EXPECT_THAT(with(s.variant("c", {"i"}, 1, 1)), says("variant(", "no counterpart"));
  EXPECT_THAT(with(s.vectorize("c", "r")), says(R"(vectorize("c", "r"))", "rfactor 'r' first"));
  EXPECT_THAT(with(s.split("c", "r", 2).accumulate("c", "r.inner")), says("accumulate(", "no counterpart"));
  EXPECT_THAT(with(s.split("c", "r", 2).reorder("c", {"r.inner", "r.outer"})),
              says("reorder(", "Halide cannot"));
  EXPECT_THAT(with(s.unroll("c", "k")), says("no loop 'k'"));
}

TEST(ExternStage, TakesStridedAndCroppedBuffers) {
  HalidePipeline exported = to_halide(halvings("rows", "columns", false));
  EXPECT_THAT(exported.externs, ElementsAre(testing::Pair("halve", "it is a script")));
  Halide::Buffer<int> transposed(5, 7);
  transposed.for_each_element([&](int row, int column) { transposed(row, column) = 100 * row + column; });
  exported.inputs[0].dim(0).set_stride(Halide::Expr());
  exported.inputs[0].set(Halide::Buffer<int>(transposed.transposed(0, 1)));
  Halide::Buffer<int> whole(9, 5);
  whole.fill(-1);
  Halide::Buffer<int> part(whole.get()->cropped({{2, 4}, {1, 3}}));
  exported.pipeline.realize(part);
  whole.for_each_element([&](int column, int row) {
    const bool is_inside = column >= 2 && column < 6 && row >= 1 && row < 4;
    EXPECT_EQ(whole(column, row), is_inside ? halvings_of(100 * row + column) : -1);
  });
  EXPECT_THAT(halide_refusal([&] { exported.pipeline.realize(whole); }),
              says("elements of 'steps' that are outside its shape"));
}

TEST(ExternStage, AnswersBoundsQueries) {
  Halide::ImageParam image(Halide::Int(32), 2);
  Halide::Func shifted;
  shifted(x, y) = image(x + 1, 2 * y);
  to_halide(halvings(3, 4, false), {shifted}).outputs[0].infer_input_bounds({2, 2});
  EXPECT_THAT((std::array{image.get().dim(0).min(), image.get().width(), image.get().height()}),
              ElementsAre(1, 4, 5));
}

TEST(ExternStage, RunsInAUsersPipelineLinkedOrNot) {
  for (const bool is_linked : {false, true}) {
    const Halide::Param<int> width("width", 40);
    Halide::Func numbers;
    numbers(x, y) = x * x + 1000 * y;
    const HalideFuncs applied = to_halide(halvings(3, "columns", true), Schedule().parallel("halve", "i"),
                                          {numbers}, {{"columns", width}});
    Halide::Func result;
    result(x, y) = applied.func("totals")(y) - applied.func("steps")(x, y);
    Halide::Pipeline pipeline(result);
    if (is_linked) link_kernels(pipeline);
    std::ostringstream code;
    code << pipeline.compile_to_module({width}, "result", Halide::get_host_target());
    EXPECT_EQ(code.str().find("weft_extern_stage(") == std::string::npos, is_linked);
    const Halide::Buffer<int64_t> got = pipeline.realize({40, 3});
    got.for_each_element([&](int column, int row) {
      int others = 0;
      for (int j = 0; j < 40; ++j) others += j == column ? 0 : halvings_of(j * j + 1000 * row);
      EXPECT_EQ(got(column, row), others);
    });
  }
}

TEST(ExternStage, ReportsAFailedKernelInItsOwnWords) {
  const Tensor places = input("places", i32, {2});
  const Operator op("count", places, script("s", [&](Script& s) {
                      const Array counts = s.output("counts", i32, {4});
                      for (const Expr& i : s.range("i", 2)) counts(places(i)) += 1;
                      return counts;
                    }));
  Halide::Func steps;
  steps(x) = 7 * x;
  const auto expected = says("index 7 is out of range for axis 0 of 'counts'");
  EXPECT_THAT(halide_refusal([&] { return to_halide(op, {steps}).outputs[0].realize({4}); }), expected);
  EXPECT_THAT(halide_refusal([&] { return realize(op, to_halide(op), {list_of<int>({0, 7})}); }), expected);
}

TEST(AppliedToFuncs, TakesSizesFromImagesAndRefusesWhatDoesNotFit) {
  Halide::ImageParam image(Halide::Float(32), 2);
  Halide::Func ones("ones"), bytes("bytes");
  ones(x, y) = 1.0F;
  bytes(x, y) = Halide::cast<uint8_t>(1);
  const Operator op = matmul("m", "n", "k");
  image.set(Halide::Buffer<float>(5, 2).fill(2));
  const Halide::Buffer<float> sums = to_halide(op, {image, ones}, {{"n", 3}}).outputs[0].realize({3, 2});
  EXPECT_TRUE(sums.all_equal(10));
  EXPECT_THAT(refusal([&] { return to_halide(op, {image, ones}); }), says(line_at(), "give the size 'n'"));
  EXPECT_THAT(refusal([&] { return to_halide(op, {image, bytes}); }),
              says("takes b: f32[k, n]", "uint8, with 2 dimensions"));
  EXPECT_THAT(refusal([&] { return to_halide(op, {ones}); }), says("takes 2 inputs, but was given 1"));
  EXPECT_THAT(refusal([&] { return to_halide(op, {image, ones}, {{"p", 3}}); }), says("no size 'p'"));
}

TEST(ExportedComputes, TakeEachAutoscheduler) {
  const Operator op = softmax(32, 48);
  const std::vector inputs = {random_buffer({f32, {32, 48}})};
  for (const auto& [library, name] :
       {std::pair{"adams2019", "Adams2019"}, {"mullapudi2016", "Mullapudi2016"}, {"li2018", "Li2018"}}) {
    Halide::load_plugin(std::string(HALIDE_LIBRARIES "/libautoschedule_") + library + ".so");
    const HalidePipeline exported = to_halide(op);
    EXPECT_THAT(
        exported.pipeline
            .apply_autoscheduler(Halide::get_jit_target_from_environment(), {name, {{"parallelism", "2"}}})
            .schedule_source,
        says("vectorize"));
    EXPECT_TRUE(all_agree(realize(op, exported, inputs), interpret(op, inputs))) << name;
  }
}

TEST(ExportedComputes, HaveTheGradientOfFiniteDifferences) {
  const Tensor a = input("a", f32, {3, 4}), w = input("w", f32, {4});
  const Axis i("i", 3), r("r", 4);
  const Tensor dots = compute("dots", i, sum(select(r > 0, a(i, r - 1), 0) * w(r), r));
  const Expr each = tanh(dots(i)) + max(dots(i), 0) * exp(w(i)) + sigmoid(a(i, 3)) / (2 + erf(w(0)));
  const Operator op("loss", {a, w}, compute("loss", {}, sum(each, i)));
  const std::vector inputs = {random_buffer(a.type(), 1), random_buffer(w.type(), 2)};
  HalidePipeline exported = to_halide(op);
  const Halide::Derivative derivative = Halide::propagate_adjoints(exported.func("loss"));
  for (size_t k = 0; k < inputs.size(); ++k) exported.inputs[k].set(view_of(inputs[k]));
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Buffer gradient(inputs[k].type()), expected(inputs[k].type());
    Halide::Buffer<> view = view_of(gradient);
    derivative(exported.inputs[k]).realize(view);
    for (size_t at = 0; at < expected.size(); ++at) {
      const auto loss_after = [&](float step) {
        std::vector moved = {inputs[0].clone(), inputs[1].clone()};
        moved[k].values<float>()[at] += step;
        return interpret(op, moved)[0].values<float>()[0];
      };
      expected.values<float>()[at] = (loss_after(0x1p-8F) - loss_after(-0x1p-8F)) * 0x1p7F;
    }
    EXPECT_TRUE(agrees(gradient, expected, 1e-3)) << "for input " << k;
  }
}

HalidePipeline softmax_on_a_gpu(const Operator& op) {
  HalidePipeline exported = to_halide(op);
  const Halide::Var block_x, block_y, thread_x, thread_y;
  for (const char* name : {"peak", "total"}) {
    Halide::Func func = exported.func(name);
    func.compute_root().gpu_tile(func.args()[0], block_x, thread_x, 8, Halide::TailStrategy::GuardWithIf);
    func.update().gpu_tile(func.args()[0], block_x, thread_x, 8, Halide::TailStrategy::GuardWithIf);
  }
  Halide::Func result = exported.func("y");
  result.vectorize(result.args()[0], 4)
      .gpu_tile(result.args()[0], result.args()[1], block_x, block_y, thread_x, thread_y, 8, 4);
  return exported;
}

TEST(GpuSchedules, RunOnOpenCl) {
  const Operator op = softmax("rows", "columns");
  const Buffer data = random_buffer({f32, {19, 45}});
  data.values<float>()[3] = NAN;
  data.values<float>()[50] = -INFINITY;
  const Halide::Target target = Halide::get_host_target().with_feature(Halide::Target::OpenCL);
  std::vector<Buffer> results;
  ASSERT_EQ(halide_refusal([&] { return results = realize(op, softmax_on_a_gpu(op), {data}, target); }),
            "(not refused)");
  EXPECT_TRUE(all_agree(results, interpret(op, {data})));
}

TEST(GpuSchedules, CompileForCuda) {
  HalidePipeline exported = softmax_on_a_gpu(softmax("rows", "columns"));
  const Halide::Module module = exported.pipeline.compile_to_module(
      exported.pipeline.infer_arguments(), "softmax", Halide::Target("x86-64-linux-cuda-cuda_capability_80"));
  std::string constants;
  for (const Halide::Buffer<>& each : module.buffers())
    constants.append(reinterpret_cast<const char*>(each.begin()), each.size_in_bytes());
  EXPECT_THAT(constants, says(".target sm_80", ".entry _kernel_y"));
}

}  // namespace
}  // namespace weft::test
