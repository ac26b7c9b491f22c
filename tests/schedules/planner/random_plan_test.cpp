// Random operators, under default and random knobs for every target, against the interpreter.

#include "random_operator.h"
#include "support/checks.h"
#include "support/guard_pages.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/generators/jit.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft::test {
namespace {

// A sum of thousands of floats, regrouped.
constexpr double tolerance = 1e-4;

// Small caches give small operators the blocks that large ones get.
Target random_target(std::mt19937& random) {
  constexpr std::array names = {"sse4.1", "avx2", "avx2", "avx512", "avx512-vnni", "neon", "neon-dot"};
  Target target = Target::parse(names[random() % names.size()]);
  target.threads = std::array{1, 1, 2, 3, 8}[random() % 5];
  if (random() % 2 == 0) target.caches = {.l1 = 1024, .l2 = int64_t{2048} << random() % 4};
  return target;
}

// As a kernel between guard pages if this CPU can run it, and otherwise by interpreting its loops.
std::vector<Buffer> run(const Operator& op, const Schedule& schedule, const Target& target,
                        std::vector<Buffer> inputs, const std::vector<Buffer>& like, bool at_end) {
  const LoopProgram program = lower(op, Schedule::from_json(schedule.to_json()));
  if (!cpu_supports(target.instructions)) return interpret(program, inputs);
  for (Buffer& buffer : inputs) buffer = fenced(buffer, at_end);
  std::vector<Buffer> outputs;
  for (const Buffer& buffer : like) outputs.push_back(fenced(random_buffer(buffer.type()), at_end));
  static Context context(3);
  jit(program, target).run(context, inputs, outputs);
  return outputs;
}

void expect_right_plan(unsigned seed) {
  std::mt19937 random(seed);
  const Sample sample = random_operator(random);
  const Target target = random_target(random);
  SCOPED_TRACE("seed " + std::to_string(seed) + ", " + target.name() + "\n" + to_string(sample.op));
  const std::vector<Buffer> expected = interpret(sample.op, sample.inputs);
  Knobs knobs([&](const Knobs::Knob& knob) {
    return seed % 2 == 0 || random() % 2 == 0 ? knob.value
                                              : knob.candidates[random() % knob.candidates.size()];
  });
  std::string schedule;
  try {
    const Plan plan = RecipeBook().plan(sample.op, target, knobs);
    schedule = to_string(plan.schedule);
    std::vector<Buffer> inputs = sample.inputs;
    for (const auto& [position, packer] : plan.packers) {
      inputs[position] = run(packer, generic_schedule(packer, target), target, {inputs[position]},
                             {Buffer(packer.outputs()[0].type())}, true)[0];
    }
    const std::vector<Buffer> actual = run(plan.op, plan.schedule, target, inputs, expected, seed % 4 < 2);
    for (size_t i = 0; i < expected.size(); ++i)
      ASSERT_TRUE(agrees(actual[i], expected[i], tolerance)) << schedule;
  } catch (const std::exception& error) {
    FAIL() << error.what() << "\n" << schedule;
  }
}

TEST(RandomPlans, AreNeverRefusedAndAgreeWithTheInterpreter) {
  const unsigned first = setting("WEFT_FIRST_SEED", 0);
  for (unsigned seed = first; seed < first + setting("WEFT_SEEDS", 300); ++seed) expect_right_plan(seed);
}

}  // namespace
}  // namespace weft::test
