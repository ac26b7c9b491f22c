// Random scripts give the same results as written, as scheduled and as compiled. WEFT_FIRST_SEED and
// WEFT_SEEDS choose other programs than the few that are tried by default.

#include "schedules/script/random_script.h"

#include <iostream>

#include "support/both_ways.h"
#include "weft/dsl/printer.h"
#include "weft/schedules/lower.h"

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

TEST(RandomScripts, KernelsAgreeWithTheInterpreter) {
  const unsigned first = setting("WEFT_FIRST_SEED", 0);
  constexpr unsigned usual_count = 150;
  const unsigned count = setting("WEFT_SEEDS", usual_count);
  Context context(2);
  std::map<std::string, unsigned> tally;
  for (unsigned seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const RandomScript random = random_script(seed);
    SCOPED_TRACE(to_string(random.op) + to_string(random.schedule));
    const LoopProgram program = lower(random.op, random.schedule);
    const Kernel kernel = jit(program);
    const std::vector<Buffer> expected = outcome([&] { return interpret(random.op, random.inputs); });
    expect_same(outcome([&] { return interpret(program, random.inputs); }), expected,
                "in the scheduled loops");
    expect_same(outcome([&] {
                  // Not zeros, which would hide a fill that is missing.
                  std::vector<Buffer> outputs;
                  for (const Buffer& input : random.inputs)
                    outputs.push_back(random_buffer(input.type(), seed + 2));
                  kernel.run(context, random.inputs, outputs);
                  return outputs;
                }),
                expected, "in the kernel");
    if (!expected.empty()) check_independence(program, random.inputs);

    ++tally[expected.empty() ? "runs that fail" : "runs that end"];
    tally["refused directives"] += random.refused;
    for (const Directive& directive : random.schedule.directives()) ++tally[directive.name];
  }
  for (const auto& [what, times] : tally) std::cout << what << ": " << times << "\n";
  if (count < usual_count || HasFailure()) return;
  EXPECT_GT(tally["runs that end"], count * 3 / 4);
  for (const char* what : {"runs that fail", "refused directives", "split", "tile", "fuse", "reorder",
                           "vectorize", "unroll", "parallel"}) {
    EXPECT_GT(tally[what], 0) << what;
  }
}

}  // namespace
}  // namespace weft::test
