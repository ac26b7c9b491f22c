// Whatever directives meet an operator, they are refused or leave its result alone.

#include <cstdlib>
#include <map>

#include "random_schedule.h"
#include "sample_operators.h"
#include "support/checks.h"
#include "support/guard_pages.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/generators/jit.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft::test {
namespace {

void expect_same_result(const Sample& sample, const Schedule& schedule, unsigned seed, bool compile) {
  SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + to_string(sample.op) + "\n" + to_string(schedule));
  const std::vector<Buffer> expected = interpret(sample.op, sample.inputs);
  try {
    const LoopProgram program = lower(sample.op, Schedule::from_json(schedule.to_json()));
    const std::vector<Buffer> stepped = interpret(program, sample.inputs);
    for (size_t i = 0; i < expected.size(); ++i)
      ASSERT_TRUE(agrees(stepped[i], expected[i])) << to_string(program);
    if (!compile) return;

    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
    for (const Buffer& buffer : sample.inputs) inputs.push_back(fenced(buffer, seed % 2 == 0));
    for (const Buffer& buffer : expected)
      outputs.push_back(fenced(random_buffer(buffer.type()), seed % 2 == 0));
    static Context context(3);
    jit(program).run(context, inputs, outputs);
    for (size_t i = 0; i < expected.size(); ++i)
      ASSERT_TRUE(agrees(outputs[i], expected[i])) << to_string(program);
  } catch (const std::exception& error) {
    FAIL() << error.what();
  }
}

TEST(RandomSchedules, AreRefusedOrAgreeWithTheInterpreter) {
  const unsigned first = setting("WEFT_FIRST_SEED", 0);
  std::map<std::string, int> kept;
  for (unsigned seed = first; seed < first + setting("WEFT_SEEDS", 400) && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const Sample sample = random_sample(random);
    RandomSchedule grower(sample.op, random);
    for (unsigned count = 4 + random() % 20; count > 0; --count) ++kept[grower.grow()];
    expect_same_result(sample, grower.schedule, seed, seed % 4 < 2);
  }
  EXPECT_EQ(kept.size(), 28U) << "every directive, and a refusal, must have had its turn: "
                              << testing::PrintToString(kept);
}

TEST(GenericSchedule, IsNeverRefusedAndAgreesWithTheInterpreter) {
  const unsigned first = setting("WEFT_FIRST_SEED", 0);
  for (unsigned seed = first; seed < first + setting("WEFT_SEEDS", 400) / 2 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const Sample sample = random_sample(random);
    const Target target =
        Target::parse(std::array{"sse4.1", "avx2", "avx512"}[seed % 3]).with_threads(seed % 5 < 2 ? 1 : 4);
    expect_same_result(sample, generic_schedule(sample.op, target), seed, seed % 8 < 2);
  }
}

}  // namespace
}  // namespace weft::test
