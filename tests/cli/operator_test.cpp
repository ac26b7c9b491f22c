// One operator in place of a model.

#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "weft/runtime/npy.h"
#include "weft/schedules/schedule.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::Not;

Words scale_rows(Words words) {
  words.insert(words.end(), {"--plugin", REGISTERED_PLUGIN, "--op", "scale_rows", "--attr", "bias=0.5"});
  return words;
}

TEST_F(Command, AnOperatorRunsOnFilesThatFixItsSizes) {
  save_npy(folder_ / "x.npy", Buffer::of<float>({2, 2}, {1, 2, 3, 4}));
  save_npy(folder_ / "f.npy", Buffer::of<int32_t>({2}, {10, 100}));
  ASSERT_EQ(weft(scale_rows({"run", "--input", "x=x.npy", "factors=f.npy", "--output-dir", "out"})), 0)
      << err_;
  EXPECT_THAT(load_npy(folder_ / "out/output_0.npy").to_vector<float>(),
              ElementsAre(10.5, 20.5, 300.5, 400.5));
  ASSERT_EQ(weft({"run", "--op", "dense", "--input", "x=x.npy", "w=x.npy"}), 0) << err_;
  EXPECT_THAT(out_, says("f32[2, 2] 7 10 15 22"));

  EXPECT_THAT(complaint(1, scale_rows({"run", "--input", "x=x.npy"})),
              says("input 'factors' of 'scale_rows', i32[2], is missing", "--input factors=FILE"));
  EXPECT_THAT(complaint(1, scale_rows({"run", "--input", "x=f.npy"})),
              says("wants the input 'x' in the shape", "given [2]"));
  save_npy(folder_ / "f.npy", Buffer::of<float>({2}, {10, 100}));
  EXPECT_THAT(complaint(1, scale_rows({"run", "--input", "x=x.npy", "factors=f.npy"})),
              says("i32[2]", "given f32[2]"));
  EXPECT_THAT(complaint(2, scale_rows({"run", "--input", "x.npy"})), says("--input NAME=FILE"));
  EXPECT_THAT(complaint(2, scale_rows({"run", "--input", "x=x.npy", "--shape", "x=2x2"})),
              says("'x' is given twice"));
}

TEST_F(Command, MistakesInAnOperatorsFlagsSayWhatWouldWork) {
  EXPECT_THAT(complaint(1, scale_rows({"bench"})), says("f32[rows, columns]", "--shape x="));
  EXPECT_THAT(complaint(1, scale_rows({"bench", "--shape", "factor=3"})), says("Did you mean 'factors'?"));
  EXPECT_THAT(complaint(1, scale_rows({"bench", "--shape", "x=3x4", "--shape", "factors=5"})),
              says("'x' in the shape [5, 4]", "given [3, 4]", "'rows' is read from 'factors'"));
  EXPECT_THAT(complaint(1, scale_rows({"bench", "--shape", "x=3x4:f64"})), says("'x' as f32", "given f64"));
  EXPECT_THAT(complaint(1, {"show", "--op", "scale_rows"}), says("If it is a plugin's, load that."));
  EXPECT_THAT(complaint(1, {"show", "--op", "softmax", "--shape", "x=4", "--attr", "axes=last"}),
              says("of integers, not the text 'last'"));
  EXPECT_THAT(complaint(1, scale_rows({"bench", "--shape", "x=3x4", "--schedule", "othr"})),
              says("Did you mean 'other'?"));
  EXPECT_THAT(complaint(1, {"show", "--op", "relu", "--shape", "y=4"}), says("no input 'y'", "'x'"));
  EXPECT_THAT(complaint(1, {"show", "--op", "relu", "--attr", "x=4"}), says("'x' is an input", "--shape"));
  EXPECT_THAT(complaint(2, {"show", adder_, "--schedule", "other"}), says("go with --op"));
}

TEST_F(Command, AnOperatorsOwnExceptionNamesItsPlugin) {
  EXPECT_THAT(
      complaint(1, {"show", "--plugin", REGISTERED_PLUGIN, "--op", "scale_rows", "--attr", "bias=-1"}),
      says("the plugin '", "threw an exception: a negative bias"));
}

TEST_F(Command, BenchSaysWhichIntegersItMadeUp) {
  ASSERT_EQ(weft(scale_rows({"bench", "--shape", "x=3x4", "--runs", "1"})), 0) << err_;
  EXPECT_THAT(err_, says("the integers in 'factors' are made up", "--input factors=FILE"));
  EXPECT_THAT(err_, testing::Not(says("'x'")));
}

TEST_F(Command, ARegisteredOperatorIsListedWithItsParameters) {
  ASSERT_EQ(weft({"ops", "--plugin", REGISTERED_PLUGIN}), 0) << err_;
  EXPECT_THAT(out_, testing::ContainsRegex("\nscale_rows +\\(rows, columns, bias\\)\n"));
}

TEST_F(Command, AnOperatorGetsTheScheduleThatIsAskedForOrItsDefault) {
  const auto loops = [&](Words words) {
    words.insert(words.begin(), {"show", "--ir", "loops", "--shape", "x=4x210"});
    EXPECT_EQ(weft(scale_rows(words)), 0) << err_;
    return out_;
  };
  write_file(folder_ / "mine.json", Schedule().unroll("y", "j", 6).to_json());
  EXPECT_THAT(loops({}), says("unrolled for j.inner in range(7)"));
  EXPECT_THAT(loops({"--schedule", "other"}), says("unrolled for j.inner in range(5)"));
  EXPECT_THAT(loops({"--schedule", "planner"}), says("vectorized for"));
  EXPECT_THAT(loops({"--schedule", "mine.json"}), says("unrolled for j.inner in range(6)"));
}

TEST_F(Command, ADefaultScheduleLeavesWeftsOperatorOfThatNameAlone) {
  ASSERT_EQ(weft({"show", "--plugin", REGISTERED_PLUGIN, "--op", "add", "--shape", "x=9", "--ir", "loops"}),
            0)
      << err_;
  EXPECT_THAT(out_, says("unrolled for i.inner in range(3)"));
  EXPECT_EQ(weft({"check", "--plugin", REGISTERED_PLUGIN, test_folder("external_data")}), 0) << out_;
}

TEST_F(Command, ATunedPlanTakesThePlaceOfADefaultSchedule) {
  ASSERT_EQ(
      weft(scale_rows({"tune", "--shape", "x=4x210", "--threads", "1", "--db", "db.jsonl", "--trials", "1"})),
      0)
      << err_;
  const std::string lines = read_file(folder_ / "db.jsonl");
  auto record = nlohmann::ordered_json::parse(lines.substr(0, lines.find('\n')));
  record["outcome"] = "won";
  record["schedule"] = nlohmann::ordered_json::parse(Schedule().unroll("y", "j", 3).to_json());
  write_file(folder_ / "db.jsonl", record.dump() + "\n");

  // Sizes from parameters and from shapes make the same operator.
  const auto compile_for = [&](const char* threads) {
    EXPECT_EQ(weft(scale_rows({"compile", "--attr", "rows=4", "--attr", "columns=210", "--threads", threads,
                               "--db", "db.jsonl", "--no-archive", "-o", "out"})),
              0)
        << err_;
    return read_file(folder_ / "out/scale_rows.host.loops");
  };
  EXPECT_THAT(compile_for("1"), says("unrolled for j.inner in range(3)"));
  EXPECT_THAT(err_, Not(says("--threads")));
  EXPECT_THAT(compile_for("3"), says("unrolled for j.inner in range(7)"));
  EXPECT_THAT(err_, says("matched 0 of 1", "shapes, --target and --threads"));
}

TEST_F(Command, APlanThatIsTunedForOpenSizesAppliesToThem) {
  ASSERT_EQ(weft(scale_rows({"tune", "--size", "rows=4", "--size", "columns=210", "--threads", "1", "--db",
                             "db.jsonl", "--trials", "1"})),
            0)
      << err_;
  const std::string lines = read_file(folder_ / "db.jsonl");
  auto record = nlohmann::ordered_json::parse(lines.substr(0, lines.find('\n')));
  record["outcome"] = "won";
  record["schedule"] = nlohmann::ordered_json::parse(Schedule().unroll("y", "j", 3).to_json());
  write_file(folder_ / "db.jsonl", record.dump() + "\n");

  ASSERT_EQ(weft(scale_rows({"compile", "--threads", "1", "--db", "db.jsonl", "--no-archive", "-o", "out"})),
            0)
      << err_;
  EXPECT_THAT(read_file(folder_ / "out/scale_rows.host.loops"),
              says("f32[rows, columns]", "unrolled for j.inner in range(3)"));
  EXPECT_THAT(complaint(1, scale_rows({"bench", "--size", "row=4"})), says("Did you mean 'rows'?"));
  EXPECT_THAT(complaint(2, scale_rows({"bench", "--size", "rows=0"})), says("a positive number"));
}

}  // namespace
}  // namespace weft::test
