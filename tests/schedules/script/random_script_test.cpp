// Random scripts give the same results as written, as scheduled and as compiled. WEFT_FIRST_SEED and
// WEFT_SEEDS choose other programs than the few that are tried by default.

#include "schedules/script/random_script.h"

#include <iostream>

#include "support/both_ways.h"
#include "weft/dsl/printer.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft::test {
namespace {

// Empty if the run fails. Which of several failures comes first may depend on the schedule.
std::vector<Buffer> outcome(const std::function<std::vector<Buffer>()>& run) {
  try {
    return run();
  } catch (const Error&) {
    return {};
  }
}

void expect_same(const std::vector<Buffer>& actual, const std::vector<Buffer>& expected, const char* where) {
  ASSERT_EQ(actual.empty(), expected.empty()) << "only one run failed, " << where;
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(agrees(actual[i], expected[i], 0)) << "output " << i << ", " << where;
}

void expect_right(const Plan& plan, std::vector<Buffer> inputs, const std::vector<Buffer>& expected,
                  unsigned seed) {
  SCOPED_TRACE(to_string(plan.schedule));
  // Not zeros, which would hide a fill that is missing.
  std::vector<Buffer> outputs = {random_buffer(inputs[0].type(), seed + 2),
                                 random_buffer(inputs[1].type(), seed + 2)};
  for (const auto& [position, packer] : plan.packers)
    inputs[position] = interpret(packer, {inputs[position]})[0];
  LoopProgram program{plan.op};
  ASSERT_NO_THROW(program = lower(plan.op, plan.schedule));
  SCOPED_TRACE(to_string(program));
  expect_same(outcome([&] { return interpret(program, inputs); }), expected, "in the scheduled loops");
  if (!expected.empty()) check_independence(program, inputs);
  if (!plan.op.updates().empty() && seed % 4 != 0) outputs[0] = inputs[0] = inputs[0].clone();
  std::optional<Kernel> kernel;
  ASSERT_NO_THROW(kernel = jit(program));
  static Context context(3);
  expect_same(outcome([&] {
                kernel->run(context, inputs, outputs);
                return outputs;
              }),
              expected, "in the kernel");
}

// With the default knobs for every other seed. It must never be refused.
Plan planned(const Operator& op, unsigned seed) {
  Dice dice(seed);
  Knobs knobs([&](const Knobs::Knob& knob) {
    return seed % 2 == 0 || dice.one_in(2) ? knob.value : dice.any(knob.candidates);
  });
  return RecipeBook().plan(
      op, Target::parse(dice.any({"sse4.1", "avx2", "avx512"})).with_threads(dice.any({1, 2, 4})), knobs);
}

TEST(RandomScripts, KernelsAgreeWithTheInterpreter) {
  const unsigned first = setting("WEFT_FIRST_SEED", 0);
  constexpr unsigned usual_count = 200;
  const unsigned count = setting("WEFT_SEEDS", usual_count);
  std::map<std::string, unsigned> tally;
  for (unsigned seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    try {
      const RandomScript random = random_script(seed);
      SCOPED_TRACE(to_string(random.op));
      const std::vector<Buffer> expected = outcome([&] { return interpret(random.op, random.inputs); });
      expect_right({random.op, random.schedule}, random.inputs, expected, seed);
      const Plan plan = planned(random.op, seed);
      if (!plan.schedule.directives().empty()) expect_right(plan, random.inputs, expected, seed);

      ++tally[expected.empty() ? "runs that fail" : "runs that end"];
      tally["in place"] += random.op.updates().size();
      tally["refused directives"] += random.refused;
      for (const Directive& directive : random.schedule.directives()) ++tally[directive.name];
      for (const Directive& directive : plan.schedule.directives()) ++tally["planned " + directive.name];
    } catch (const std::exception& error) {
      FAIL() << error.what();
    }
  }
  for (const auto& [what, times] : tally) std::cout << what << ": " << times << "\n";
  if (count < usual_count || HasFailure()) return;
  EXPECT_GT(tally["runs that end"], count * 3 / 4);
  for (const char* what : {"runs that fail",
                           "refused directives",
                           "in place",
                           "split",
                           "tile",
                           "fuse",
                           "reorder",
                           "vectorize",
                           "unroll",
                           "parallel",
                           "rfactor",
                           "distribute",
                           "cache_read",
                           "pack",
                           "cache_write",
                           "store_in_registers",
                           "prefetch",
                           "partition",
                           "compute_at",
                           "as_compute",
                           "planned as_compute",
                           "planned vectorize",
                           "planned parallel"}) {
    EXPECT_GT(tally[what], 0) << what;
  }
}

}  // namespace
}  // namespace weft::test
