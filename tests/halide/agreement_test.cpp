// Exported pipelines against the interpreter: the library, the benchmark's operators, and random ones.

#include <iostream>

#include "halide/realizing.h"
#include "schedules/planner/random_operator.h"
#include "schedules/random_schedule.h"
#include "schedules/script/random_script.h"
#include "support/every_operation.h"
#include "support/extremes.h"
#include "support/library_calls.h"
#include "support/seeds.h"
#include "weft/dsl/compose.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/recipe.h"
#include "weft/schedules/registration.h"

namespace weft::test {
namespace {

/// Integers that overflow, or floats with a NaN or an infinity among them.
Buffer awkward_like(const Buffer& buffer, unsigned seed) {
  if (is_integer(buffer.dtype())) return extreme_buffer(buffer.type(), seed);
  Buffer copy = buffer.clone();
  std::mt19937 random(seed);
  visit_dtype(copy.dtype(), [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      if (copy.size() > 0)
        copy.values<T>()[random() % copy.size()] = std::array<T, 3>{NAN, INFINITY, -INFINITY}[random() % 3];
    }
  });
  return copy;
}

class Exported : public testing::Test {
 protected:
  ~Exported() override {
    if (computes_ > 0)
      std::cout << computes_ - externs_ << " of " << computes_ << " compute stages are real Funcs\n";
    EXPECT_LE(10 * externs_, computes_);
  }

  // On the inputs, and then with each in turn made awkward. Where the interpreter fails, so must Halide.
  void expect_agreement(const Operator& op, const std::vector<Buffer>& inputs,
                        const std::optional<Schedule>& schedule = {}) {
    SCOPED_TRACE(to_string(op) + (schedule ? to_string(*schedule) : ""));
    try {
      HalidePipeline exported = schedule ? to_halide(op, *schedule) : to_halide(op);
      for (const StagePtr& stage : op.stages()) {
        if (stage->kind != StageKind::compute) continue;
        ++computes_;
        externs_ += exported.externs.count(stage->name);
        // Halide would repeat it for each read.
        if (!schedule && op.stages().size() > 4) exported.func(stage->name).compute_root();
      }
      EXPECT_TRUE(all_agree(realize(op, exported, inputs), interpret(op, inputs)));
      for (size_t i = 0; i < inputs.size() && tries_awkward_inputs_; ++i) {
        std::vector<Buffer> awkward = inputs;
        awkward[i] = awkward_like(inputs[i], i);
        std::vector<Buffer> expected;
        if (refusal([&] { return expected = interpret(op, awkward); }) == "(not refused)") {
          EXPECT_TRUE(all_agree(realize(op, exported, awkward), expected)) << "with awkward input " << i;
        } else {
          EXPECT_THAT(halide_refusal([&] { return realize(op, exported, awkward); }),
                      says("Requirement Failed"));
        }
      }
    } catch (const Halide::Error& error) {
      ADD_FAILURE() << error.what();
    }
  }

  bool tries_awkward_inputs_ = true;

 private:
  size_t computes_ = 0, externs_ = 0;
};

TEST_F(Exported, EveryOperatorOfTheLibrary) {
  for (const auto& [name, entry] : OperatorRegistry::builtin().entries()) {
    const Call call = call_of(entry);
    const Operator op = entry.make({call.types.begin(), call.types.end()}, call.attributes);
    expect_agreement(op, inputs_for(op));
  }
}

TEST_F(Exported, EveryOperatorOfTheBenchmark) {
  EXPECT_EQ(registration::list().size(), 16U);
  for (const RegisteredOperator& each : registration::list()) {
    const Operator op = each.entry.make({}, {{"named", 1}});
    ir::Substitution small;
    for (const Dim& size : op.size_dims())
      small[size] = ir::integer(std::min<int64_t>(size->traits.likely, 5 + std::ssize(small)));
    expect_agreement(op, inputs_for(with_sizes(op, small)));
  }
}

TEST_F(Exported, RandomOperators) {
  for_each_seed(40, [&](unsigned seed) {
    std::mt19937 random(seed);
    const Sample sample = seed % 4 == 0 ? random_sample(random) : random_operator(random);
    expect_agreement(sample.op, sample.inputs);
  });
}

TEST_F(Exported, RandomScripts) {
  // Their loops may be as long as their inputs say.
  tries_awkward_inputs_ = false;
  for_each_seed(12, [&](unsigned seed) {
    const RandomScript script = random_script(seed);
    if (refusal([&] { return interpret(script.op, script.inputs); }) != "(not refused)") return;
    // No stage can be placed inside an extern one.
    const bool keeps_schedule =
        seed % 2 == 0 && !contains(script.schedule.directives(), "compute_at", &Directive::name);
    expect_agreement(script.op, script.inputs,
                     keeps_schedule ? std::optional(script.schedule) : std::nullopt);
  });
}

TEST_F(Exported, RandomSchedules) {
  // Regrouped sums may differ in whether they meet a NaN.
  tries_awkward_inputs_ = false;
  for_each_seed(40, [&](unsigned seed) {
    std::mt19937 random(seed);
    const Sample sample = random_sample(random);
    RandomSchedule grower(sample.op, random);
    Schedule accepted;
    for (unsigned count = 4 + random() % 16; count > 0; --count) {
      grower.grow();
      const std::string message = refusal([&] { return to_halide(sample.op, grower.schedule); });
      if (message != "(not refused)") {
        EXPECT_THAT(message, says("Halide"));
        break;
      }
      accepted = grower.schedule;
    }
    expect_agreement(sample.op, sample.inputs, accepted);
  });
}

TEST_F(Exported, ZeroTimesInfinityInThePaddingIsNaN) {
  const Tensor x = input("x", f32, {4}), w = input("w", f32, {3});
  const Axis i("i", 4), r("r", 3);
  const Operator op("conv", {x, w}, compute("y", i, sum(select(i + r < 4, x(i + r), 0) * w(r), r)));
  const Buffer y =
      realize(op, to_halide(op), {list_of<float>({1, 1, 1, 1}), list_of<float>({1, 1, INFINITY})})[0];
  EXPECT_TRUE(agrees(y, list_of<float>({INFINITY, INFINITY, NAN, NAN})));
}

class ExportedNumbers : public testing::TestWithParam<DType> {};

TEST_P(ExportedNumbers, AreTheInterpretersAtTheExtremes) {
  expect_exact_at_the_extremes(GetParam(),
                               [](const Operator& op, const Schedule& schedule, const Buffer& input) {
                                 return realize(op, to_halide(op, schedule), {input});
                               });
}

INSTANTIATE_TEST_SUITE_P(Every, ExportedNumbers, testing::ValuesIn(all_types),
                         [](const auto& info) { return to_string(info.param); });

TEST(ExportedMath, KeepsNaNAndInfinityWhenStagesAreInlined) {
  for (const DType type : {f32, f64}) {
    const Buffer values = type == f32 ? list_of(extremes<float>()) : list_of(extremes<double>());
    const Tensor x = input("x", values.type());
    const Axis i("i", x.dim(0));
    const Expr a = x(i);
    std::vector<Tensor> outputs;
    for (const Expr& each :
         {exp(a), exp2(a), expm1(a), log(a), log1p(a), tanh(a), erf(a), sigmoid(a), sin(a), cos(a), atan(a),
          atan2(a, 2), pow(a, a), fma(a, a, a), a * a - a, cast(type, cast(type == f32 ? f64 : f32, a))}) {
      const Tensor inner = compute("t" + std::to_string(outputs.size()), i, each);
      // Bounded, so that the tolerance means something for each element.
      outputs.push_back(compute("y" + std::to_string(outputs.size()), i,
                                select(is_inf(inner(i)), inner(i), clamp(inner(i), -4, 4))));
    }
    const Operator op("math", x, outputs);
    HalidePipeline exported = to_halide(op);
    for (Halide::Func& output : exported.outputs) output.vectorize(output.args()[0], 8);
    EXPECT_TRUE(all_agree(realize(op, exported, {values}), interpret(op, {values}), 1e-6)) << to_string(type);
  }
}

}  // namespace
}  // namespace weft::test
