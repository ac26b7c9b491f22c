// Which tuning record wins, how damaged and shared files are read, and when a stored plan applies.

#include <set>
#include <thread>

#include "support/checks.h"
#include "weft/operators/matmul.h"
#include "weft/runtime/files.h"
#include "weft/schedules/tuning_database.h"

namespace weft::test {
namespace {

class Database : public testing::Test {
 protected:
  static TuningRecord record(int factor, double speedup, Outcome outcome = Outcome::won) {
    return {.key = "k",
            .knobs = {{"factor", factor}},
            .schedule = Schedule().split("y", "i", factor),
            .outcome = outcome,
            .speedup = speedup};
  }

  std::string line_of(const TuningRecord& record) const {
    std::filesystem::remove(folder / "line");
    TuningDatabase::append(folder / "line", {record});
    return read_file(folder / "line");
  }

  TuningDatabase loaded(const std::string& text) {
    write_file(file, text);
    return TuningDatabase::load(file, [&](const std::string& warning) { warnings += warning + "\n"; });
  }

  const ScratchFolder folder;
  const std::filesystem::path file = folder / "tuning.jsonl";
  std::string warnings;
};

TEST_F(Database, TheBestWinnerCountsInAnyOrderUnlessItIsWithdrawn) {
  const std::string slow = line_of(record(2, 1.5));
  const std::string fast = line_of(record(4, 2)) + line_of(record(8, 2.01, Outcome::lost));
  for (const std::string& text : {slow + fast, fast + slow}) {
    EXPECT_EQ(to_string(*loaded(text).best("k")->schedule), to_string(Schedule().split("y", "i", 4)));
  }
  const std::string withdrawal = line_of(record(4, 2, Outcome::withdrawn));
  EXPECT_EQ(loaded(withdrawal + slow + fast).best("k")->speedup, 1.5);
  EXPECT_EQ(loaded(fast + withdrawal + line_of(record(4, 1.9))).best("k")->speedup, 1.9);
  EXPECT_EQ(loaded(slow + line_of(record(4, 2, Outcome::unconfirmed))).best("k")->speedup, 1.5);
  EXPECT_FALSE(loaded(fast).best("another"));
}

TEST_F(Database, ReadsPastMarksAndBlankLines) {
  std::string line = line_of(record(2, 1.5));
  line.insert(line.size() - 1, "\r");
  EXPECT_EQ(loaded("\xEF\xBB\xBF" + line + "\r\n  \n\xEF\xBB\xBF" + line + "\xEF\xBB\xBF").records().size(),
            2);
  EXPECT_EQ(warnings, "");
}

TEST_F(Database, AWriteThatIsCutOffAnywhereLosesOnlyItself) {
  const std::string whole = line_of(record(2, 1.5));
  for (size_t cut = 0; cut + 1 < whole.size(); ++cut) {
    EXPECT_EQ(loaded(whole.substr(0, cut) + whole).records().size(), 1) << "concatenated, at " << cut;
    EXPECT_EQ(loaded(whole + whole.substr(0, cut)).records().size(), 1) << cut;
    TuningDatabase::append(file, {record(4, 2)});
    EXPECT_EQ(TuningDatabase::load(file).records().size(), 2) << cut;
  }
  EXPECT_EQ(warnings, "");
}

TEST_F(Database, FilesThatAreJoinedWithoutALineEndKeepEveryRecord) {
  std::string line = line_of(record(2, 1.5));
  line.pop_back();
  for (const char* between : {"", "\r", "\xEF\xBB\xBF"})
    EXPECT_EQ(loaded(line + between + line).records().size(), 2);
  EXPECT_EQ(warnings, "");
}

TEST_F(Database, ARecordThatIsCommentedOutOrMistypedIsReportedAndNotUsed) {
  const std::string line = line_of(record(2, 1.5));
  std::string mistyped = line;
  mistyped.erase(mistyped.find(','), 1);
  EXPECT_EQ(loaded("# " + line + mistyped + line).records().size(), 1);
  EXPECT_THAT(warnings, says(":1: this line is no record", ":2: this record is damaged"));
}

TEST_F(Database, LeavesANewerRecordAsItIsAndSaysSo) {
  const std::string newer = "{\"weft_tuning\":2,\"key\":\"k\"}\n";
  EXPECT_EQ(loaded(newer + line_of(record(2, 1.5)) + "{\"weft_tuning\":1}\nnotes\n").records().size(), 1);
  EXPECT_THAT(warnings, says(":1: this record is from a newer version", ":3: this record is damaged",
                             ":4: this line is no record"));
  TuningDatabase::append(file, {record(4, 2)});
  EXPECT_THAT(read_file(file), testing::StartsWith(newer));
}

TEST_F(Database, RefusesAFileOfAnotherKind) {
  EXPECT_THAT(refusal([&] { return loaded("name,seconds\nconv,3\n"); }),
              says("tuning.jsonl", "not a tuning database"));
  EXPECT_THAT(refusal([&] { TuningDatabase::append(folder / "absent/file", {}); }),
              says("cannot write", "absent/file"));
}

TEST_F(Database, WritersMayShareAFile) {
  {
    const auto write = [&] {
      for (int i = 0; i < 200; ++i) TuningDatabase::append(file, {record(i, 1)});
    };
    const std::jthread one(write), other(write);
  }
  EXPECT_EQ(TuningDatabase::load(file).records().size(), 400);
}

TEST(TuningKey, ChangesWithShapesTargetAndThreads) {
  const Target target = Target::parse("avx2");
  const auto op = [](int64_t rows) { return ops::dense({f32, {rows, 8}}, {8, 16}); };
  const std::set<std::string> keys = {tuning_key(op(4), target), tuning_key(op(4), target),
                                      tuning_key(op(5), target), tuning_key(op(4), target.with_threads(2)),
                                      tuning_key(op(4), Target::parse("avx512"))};
  EXPECT_EQ(keys.size(), 4);
}

TEST(TunedRecipes, ARecordWhoseKnobsAreGoneGivesTheDefaultPlan) {
  const Target target = Target::parse("avx2");
  const Operator op = ops::dense({f32, {40, 64}}, {64, 16});
  Knobs unrolled(KnobValues{{"unroll", 8}});
  const std::string tuned = to_string(RecipeBook::builtin().plan(op, target, unrolled).schedule);
  const auto planned = [&](const KnobValues& knobs) {
    const TuningRecord record{
        .key = tuning_key(op, target), .knobs = knobs, .outcome = Outcome::won, .speedup = 2};
    return to_string(with_tuning(RecipeBook::builtin(), TuningDatabase({record})).plan(op, target).schedule);
  };
  EXPECT_EQ(planned(unrolled.values()), tuned);
  const std::string usual = to_string(RecipeBook::builtin().plan(op, target).schedule);
  EXPECT_NE(usual, tuned);
  EXPECT_EQ(planned({{"unroll", 77}}), usual);
  EXPECT_EQ(planned({{"unroll", 8}, {"gone", 1}}), usual);
}

}  // namespace
}  // namespace weft::test
