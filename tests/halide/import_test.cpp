// Halide pipelines as operators.

#include "frontends/onnx/onnx_models.h"
#include "halide/operators.h"
#include "halide/realizing.h"
#include "support/both_ways.h"
#include "weft/dsl/compose.h"
#include "weft/generators/kernel_cache.h"
#include "weft/generators/show.h"
#include "weft/graph/onnx_converter.h"
#include "weft/runtime/files.h"
#include "weft/schedules/lower.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

const Halide::Var x("x"), y("y");
const Dim rows("rows"), columns("columns");

/// Each element plus the next in its row and in its column, times `gain`; and the sum of each row.
struct Neighbours {
  Neighbours() {
    across(x, y) = image(x, y) + image(x + 1, y);
    result(x, y) = (across(x, y) + across(x, y + 1)) * gain;
    const Halide::RDom r(0, image.width());
    totals(y) = Halide::sum(Halide::cast<double>(image(r, y)));
    across.compute_root().parallel(y);
    result.vectorize(x, 8, Halide::TailStrategy::GuardWithIf).parallel(y);
  }

  [[nodiscard]] Operator op(const std::vector<TensorSpec>& declared) const {
    return from_halide("neighbours", Halide::Pipeline({result, totals}), inputs, declared);
  }
  [[nodiscard]] Operator op() const { return op(outputs); }

  Halide::ImageParam image{Halide::Float(32), 2, "image"};
  Halide::Param<float> gain{"gain"};
  Halide::Func across{"across"}, result{"result"}, totals{"totals"};
  std::vector<TensorSpec> inputs = {{"gain", f32, {}}, {"image", f32, {rows + 1, columns + 1}}};
  std::vector<TensorSpec> outputs = {{"result", f32, {rows, columns}}, {"totals", f64, {rows}}};
};

std::vector<Buffer> neighbours_of(float gain, const Buffer& image) {
  const int64_t height = image.shape()[0] - 1, width = image.shape()[1] - 1;
  const Buffer result(f32, {height, width}), totals(f64, {height});
  for (int64_t i = 0; i < height; ++i) {
    const float* row = &image.values<float>()[i * (width + 1)];
    for (int64_t j = 0; j <= width; ++j) totals.values<double>()[i] += row[j];
    for (int64_t j = 0; j < width; ++j)
      result.values<float>()[i * width + j] =
          (row[j] + row[j + 1] + row[width + 1 + j] + row[width + 2 + j]) * gain;
  }
  return {result, totals};
}

class Scaled : public Halide::Generator<Scaled> {
 public:
  GeneratorParam<float> factor{"factor", 1};
  Input<Buffer<float, 1>> values{"values"};
  Output<Buffer<float, 1>> scaled{"scaled"};

  void generate() {
    Halide::Buffer<float> table(2, "table");
    table(0) = factor;
    table(1) = 1;
    scaled(x) = values(x) * table(x % 2);
    scaled.vectorize(x, natural_vector_size<float>(), TailStrategy::GuardWithIf);
  }
};

Operator scaled(const std::string& factor) {
  return from_halide<Scaled>("scaled", {{"values", f32, {"n"}}}, {{"scaled", f32, {"n"}}},
                             {{"factor", factor}});
}

TEST(FromHalide, RunsInTheInterpreterAndAsAKernelAtAnySize) {
  const Operator op = Neighbours().op();
  for (const Shape& shape : std::vector<Shape>{{2, 2}, {150, 203}, {1, 4}}) {
    const Buffer image = fenced(random_buffer({f32, shape}), true);
    EXPECT_TRUE(all_agree(run_both_ways(op, {scalar(0.5F), image}), neighbours_of(0.5F, image)));
  }
}

TEST(FromHalide, NeedsNothingOfHalidesRuntime) {
  for (const char* target : {"avx2", "neon"}) {
    const std::string code = show(Neighbours().op(), Schedule(), KernelView::assembly, Target::parse(target));
    EXPECT_THAT(code, says("weft_parallel_for", "weft_scratch_push"));
    EXPECT_THAT(code, testing::Not(testing::ContainsRegex("(call|callq|jmp|bl|b)\t+_?halide_")));
  }
}

TEST(FromHalide, TakesGeneratorsAndKeepsTheirConstantsApart) {
  const Tensor values = input("x", f32, {4});
  const Tensor once = instantiate(scaled("2"), {values}, "first_")[0];
  const Operator twice("twice", values, instantiate(scaled("10"), {once}, "second_"));
  EXPECT_THAT(run_both_ways(twice, {list_of<float>({1, 2, 3, 4})})[0].to_vector<float>(),
              ElementsAre(20, 2, 60, 4));

  const ScratchFolder folder;
  for (const float factor : {1.0F, 1.0000001F}) {
    const Operator op = scaled(factor == 1 ? "1" : "1.0000001");
    const Kernel kernel = KernelCache(folder.path()).jit(lower(op, {}), Target::host());
    EXPECT_THAT(kernel({list_of<float>({1})})[0].to_vector<float>(), ElementsAre(factor));
  }
}

TEST(FromHalide, LeavesTheStagesAroundItTheirNumberRules) {
  const Tensor values = input("x", f32, {4});
  const Axis i("i", 4);
  const Tensor before = compute("before", i, values(i) + 1);
  const Tensor middle = instantiate(scaled("2"), {before})[0];
  const Operator op("op", values,
                    {compute("y", i, middle(i) + before(i)), compute("z", i, max(values(i) * 0, 0))});
  const std::vector<Buffer> results = run_both_ways(op, {list_of<float>({1, 2, 3, INFINITY})});
  EXPECT_EQ(results[0].values<float>()[0], 6);
  EXPECT_TRUE(std::isnan(results[1].values<float>()[3]));
  const auto with = [&](const Schedule& schedule) { return refusal([&] { return lower(op, schedule); }); };
  EXPECT_THAT(with(Schedule().compute_inline("before")), says("a Halide pipeline reads 'before'"));
  EXPECT_THAT(with(Schedule().parallel("scaled", "x")), says("has its own schedule"));
  EXPECT_THAT(with(Schedule().compute_at("y", "scaled", "x")), says("loops are its own"));
  EXPECT_THAT(refusal([&] { return op.with_updates({{"y", "x"}}); }), says("cannot update 'x'"));
}

TEST(FromHalide, IsANodeOfAnOnnxModel) {
  const OnnxConverters converters = OnnxConverters::builtin().with(
      "mine", "Scaled", [](const OnnxCall& node) { return node.apply(scaled("-3"), {node.input(0)}); });
  const OnnxGraph graph = {
      {{"x", f32, {{"n"}}}},
      {{"y"}},
      {{"Abs", {"x"}, {"a"}}, {"Scaled", {"a"}, {"b"}, {}, "", "mine"}, {"Neg", {"b"}, {"y"}}}};
  const Session session(OnnxModel({graph, {{"", 17}, {"mine", 1}}}, converters));
  EXPECT_THAT(session({list_of<float>({-1, 2, 3})})[0].to_vector<float>(), ElementsAre(3, -2, 9));
  EXPECT_THAT(session({list_of<float>({5})})[0].to_vector<float>(), ElementsAre(15));
}

TEST(FromHalide, TakesBackWhatWasExported) {
  const Operator op = softmax(rows, columns);
  const Operator again = from_halide("again", to_halide(op, Schedule()).pipeline,
                                     {{"x", f32, {rows, columns}}}, {{"y", f32, {rows, columns}}});
  const Buffer data = random_buffer({f32, {3, 5}});
  data.values<float>()[0] = NAN;
  EXPECT_TRUE(all_agree(run_both_ways(again, {data}), interpret(op, {data})));
}

TEST(FromHalide, RefusesADeclarationThatDiffers) {
  Neighbours pipeline;
  const auto [result, totals] = std::pair(pipeline.outputs[0], pipeline.outputs[1]);
  const auto with = [&](const std::vector<TensorSpec>& outputs) {
    return refusal([&] { return pipeline.op(outputs); });
  };
  EXPECT_THAT(with({result}),
              says("import_test.cpp", "declares 1 outputs ('result'), but has 2 ('result', 'totals')"));
  EXPECT_THAT(with({totals, result}), says("output 0 is declared as 'totals'"));
  EXPECT_THAT(with({result, {"totals", f32, {rows}}}),
              says("declared as totals: f32[rows]", "float64 with 1 dimensions"));
  EXPECT_THAT(with({result, {"totals", f64, {"other"}}}), says("the size 'other'"));
  pipeline.inputs[0].name = "gian";
  EXPECT_THAT(with({result, totals}),
              says("it reads 'gain', which is not among the declared inputs: 'gian', 'image'"));
}

TEST(FromHalide, GivesHalidesErrorsAsWefts) {
  Neighbours pipeline;
  pipeline.outputs[0].shape[1] = columns + 1;
  const std::vector inputs = {scalar(1.0F), Buffer(f32, {3, 4})};
  EXPECT_THAT(fails_both_ways(pipeline.op(), inputs),
              says("pipeline 'neighbours'", "image is accessed from 0 to 4 in Halide's dimension 0"));

  const auto single = [](const Halide::Expr& value) {
    Halide::Func func;
    func(x) = value;
    return from_halide("single", func, {}, {{"y", i32, {9}}});
  };
  EXPECT_THAT(fails_both_ways(single(Halide::require(x != 7, x, "{no", x)), {}),
              says("a requirement failed", "{no 7"));
  EXPECT_THAT(refusal([&] { return single(Halide::print(x)); }),
              says("it uses print, which needs Halide's runtime"));
  pipeline.totals.unroll(y);
  EXPECT_THAT(refusal([&] { return pipeline.op(); }), says("pipeline 'neighbours'", "Can only unroll"));
}

}  // namespace
}  // namespace weft::test
