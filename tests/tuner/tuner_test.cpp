// The tuner with slow, wrong and crashing candidates, and the spaces that it searches.

#include "weft/tuner/tuner.h"

#include <csignal>

#include "support/both_ways.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/script.h"
#include "weft/graph/compile.h"
#include "weft/operators/elementwise.h"
#include "weft/runtime/files.h"
#include "weft/schedules/lower.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::Pair;

// Reduces by subtracting, after `detours` iterations of useless work. With a negative number it never ends.
Operator subtract_all(int detours, bool in_halves = false) {
  const Tensor x = input("x", i32, {8});
  const Tensor y = script("fold", [&](Script& s) {
    const Array result = s.output("y", i32, {});
    Var noise = s.var("noise", u32, 1);
    Var iteration = s.var("round", i64, 0);
    s.loop_while([&] { return iteration != detours; },
                 [&] { noise = (noise * noise + cast(u32, x(0))) | 1, ++iteration; });
    s.require(noise != 0, "an odd number is not 0");
    for (const Expr& half : s.range("half", 2)) {
      Var part = s.var("part", 0);
      for (const Expr& i : s.range("i", 4)) part -= x(half * 4 + i);
      result() = in_halves ? result() - part : result() + part;
    }
    return result;
  });
  return Operator("subtract_all", x, y).with_kind("subtract_all");
}

// So many times slower than a plan with no detour that no noise can hide it.
constexpr int long_way = 2'000'000;

class Tuner : public testing::Test {
 protected:
  // The default plan is slow, and each of `others` is a candidate.
  TuningOptions with_variants(const std::vector<Operator>& others) const {
    TuningOptions options{.database = file, .seconds = std::nullopt};
    options.compile.target = Target::host().with_threads(1);
    options.compile.recipes =
        RecipeBook().with("subtract_all", [=](const Operator& asked, const Target&, Knobs& knobs) {
          std::vector<int> numbers;
          for (size_t i = 0; i < others.size(); ++i) numbers.push_back(static_cast<int>(i));
          const int variant = knobs.choose("variant", numbers, -1);
          return Plan{variant < 0 ? asked : others[variant], {}};
        });
    return options;
  }

  [[nodiscard]] std::map<int, Outcome> logged() const {
    std::map<int, Outcome> outcomes;
    const TuningDatabase database = TuningDatabase::load(file);
    for (const TuningRecord& record : database.records())
      outcomes[record.knobs.at("variant")] = record.outcome;
    return outcomes;
  }

  const ScratchFolder folder;
  const std::filesystem::path file = folder / "tuning.jsonl";
  const Operator op = subtract_all(long_way);
  const std::vector<Buffer> inputs = {list_of<int32_t>({1, 2, 3, 4, 5, 6, 7, 8})};
};

TEST_F(Tuner, StopsACandidateThatNeverReturnsAndTheQuickOneWins) {
  TuningOptions options = with_variants({subtract_all(-1), subtract_all(0)});
  options.trial_timeout = 3;
  const TuningResult result = tune(op, inputs, options);
  ASSERT_THAT(logged(), ElementsAre(Pair(0, Outcome::timed_out), Pair(1, Outcome::won)));
  EXPECT_THAT(read_file(file), says("stopped after 3.0 s"));
  EXPECT_EQ(result.kernels.at(0).winner->knobs.at("variant"), 1);
  EXPECT_THAT(to_string(result), says("subtract_all(i32[8])", "1 won, 1 timed out", "s spent"));
}

TEST_F(Tuner, RejectsAFasterCandidateThatChangesTheResult) {
  EXPECT_TRUE(agrees(interpret(op, inputs)[0], scalar(-36)));
  const TuningResult result = tune(op, inputs, with_variants({subtract_all(0, true)}));
  EXPECT_THAT(logged(), ElementsAre(Pair(0, Outcome::wrong)));
  EXPECT_THAT(read_file(file), says("36", "-36"));
  EXPECT_FALSE(result.kernels.at(0).winner);
}

TEST_F(Tuner, OutlivesACandidateThatCrashes) {
  TuningOptions options = with_variants({subtract_all(13), subtract_all(0)});
  const auto crash_on_13 = [](const LoopProgram& loops) {
    if (to_string(loops).find("i64(13)") != std::string::npos) std::raise(SIGKILL);
    return loops;
  };
  options.compile.loop_passes = {{"crash", "", crash_on_13}};
  tune(op, inputs, options);
  EXPECT_THAT(logged(), ElementsAre(Pair(0, Outcome::crashed), Pair(1, Outcome::won)));
}

TEST_F(Tuner, GoesOnWhereTheLastRunStopped) {
  TuningOptions options =
      with_variants({subtract_all(0), subtract_all(long_way / 100), subtract_all(long_way / 10)});
  options.trials = 2;
  tune(op, inputs, options);
  EXPECT_EQ(logged().size(), 2);
  const TuningResult result = tune(op, inputs, options);
  EXPECT_EQ(result.kernels.at(0).trials, 1);
  EXPECT_EQ(logged().size(), 3);
  EXPECT_EQ(result.kernels.at(0).winner->knobs.at("variant"), 0);
}

TEST_F(Tuner, WithdrawsAStoredWinnerThatSlowsTheGraph) {
  TuningOptions options = with_variants({subtract_all(long_way * 10)});
  const std::string key = tuning_key(op, options.compile.target);
  TuningDatabase::append(file,
                         {{.key = key, .knobs = {{"variant", 0}}, .outcome = Outcome::won, .speedup = 2}});
  EXPECT_FALSE(tune(op, inputs, options).kernels.at(0).winner);
  EXPECT_FALSE(TuningDatabase::load(file).best(key));
}

TEST_F(Tuner, AWinAppliesOnlyOnceItIsConfirmed) {
  TuningOptions options = with_variants({subtract_all(0)});
  const std::string key = tuning_key(op, options.compile.target);
  options.progress = [](const TuningProgress& now) {
    if (now.trials > 0) throw Error("killed");
  };
  EXPECT_EQ(refusal([&] { return tune(op, inputs, options); }), "killed");
  EXPECT_THAT(logged(), ElementsAre(Pair(0, Outcome::unconfirmed)));
  EXPECT_FALSE(TuningDatabase::load(file).best(key));
  options.progress = {};
  EXPECT_EQ(tune(op, inputs, options).kernels.at(0).trials, 0);
  EXPECT_TRUE(TuningDatabase::load(file).best(key));
}

TEST_F(Tuner, KnobsThatWereWithdrawnMayWinLater) {
  const TuningOptions options = with_variants({subtract_all(0)});
  TuningRecord record{.key = tuning_key(op, options.compile.target), .knobs = {{"variant", 0}}, .speedup = 2};
  for (const Outcome outcome : {Outcome::won, Outcome::withdrawn}) {
    record.outcome = outcome;
    TuningDatabase::append(file, {record});
  }
  tune(op, inputs, options);
  EXPECT_TRUE(TuningDatabase::load(file).best(record.key));
}

TEST_F(Tuner, TheBudgetBoundsTheDefaultPlansCompilation) {
  const Tensor x = input("x", f32, {2048});
  const Axis i("i", 2048);
  const Operator slow = Operator("slow", x, compute("y", i, pow(sin(x(i)), cos(x(i))))).with_kind("slow");
  TuningOptions options{.seconds = 0.5};
  options.compile.recipes = RecipeBook().with("slow", [](const Operator& asked, const Target&, Knobs&) {
    return Plan{asked, Schedule().unroll("y", "i")};
  });
  EXPECT_THAT(refusal([&] { return tune(slow, {Buffer(x.type())}, options); }), says("0.5 s is too short"));
}

TEST_F(Tuner, TunesEqualKernelsOfAGraphOnceAndLeavesTheGraphAlone) {
  const Value x = Value::input("x", {i32, {8}});
  const Value negated = call(ops::elementwise("negate", {x.type()}), {x});
  const Graph graph({x}, {{"a", call(op, {x})}, {"b", call(op, {negated})}});
  const std::string before = to_string(graph);
  TuningOptions options = with_variants({subtract_all(0)});
  options.trials = 1;
  const TuningResult result = tune(graph, inputs, options);
  EXPECT_EQ(to_string(graph), before);
  EXPECT_EQ(result.kernels.at(0).calls, 2);
  EXPECT_THAT(logged(), ElementsAre(Pair(0, Outcome::won)));

  options.compile.recipes = with_tuning(options.compile.recipes, TuningDatabase::load(file));
  const CompiledModel model = compile(graph, options.compile);
  EXPECT_EQ(to_string(model.program().kernels.at(0).loops.op), to_string(subtract_all(0)));
  EXPECT_TRUE(agrees(model(inputs)[1], scalar(36)));
}

TEST(Knobs, OfferFactorsOrdersAndConstraints) {
  Knobs knobs(KnobValues{{"order", 3}});
  knobs.choose_factor("factor", 12, 5);
  EXPECT_THAT(knobs.declared()[0].candidates, ElementsAre(1, 2, 3, 4, 5, 6, 8, 12));
  EXPECT_THAT(knobs.choose_order("order", {"i", "j", "k"}), ElementsAre("j", "k", "i"));
  EXPECT_THAT(refusal([] { Knobs::require(false, "too wide"); }), says("too wide"));
}

TEST_F(Tuner, SearchesThePlannersKnobsAndTheLoopsOfScripts) {
  const Axis i("i", 13), j("j", 37), k("k", 41);
  const Tensor a = input("a", f32, {13, 41});
  const Tensor b = input("b", f32, {37, 41});
  const Tensor product = compute("product", {i, j}, sum(a(i, k) * b(j, k), k));
  const Tensor running = script("s", [&](Script& s) {
    const Array y = s.output("running", f32, {13, 37});
    for (const Expr& row : s.range("row", 13)) {
      for (const Expr& column : s.range("column", 37))
        y(row, column) = select(row > 0, y(row - 1, column), 0) + product(row, column);
    }
    return y;
  });
  tune(Operator("mixed", {a, b}, running), {random_buffer(a.type()), random_buffer(b.type())},
       {.database = file, .seconds = std::nullopt, .trials = 8});
  const TuningDatabase database = TuningDatabase::load(file);
  EXPECT_GE(database.records().size(), 8);
  for (const TuningRecord& record : database.records()) {
    EXPECT_THAT(record.outcome, testing::Not(testing::AnyOf(Outcome::wrong, Outcome::crashed)));
    EXPECT_THAT(record.knobs, testing::AllOf(testing::Contains(testing::Key(testing::StartsWith("product."))),
                                             testing::Contains(testing::Key("column.vectors"))));
  }
}

}  // namespace
}  // namespace weft::test
