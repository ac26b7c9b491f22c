// The fuzzer's seeds and what it has found, and files that cannot be written.

#include "fuzz/readers.h"

#include <csignal>

#include "faults/capped.h"
#include "support/temporary_folder.h"
#include "weft/generators/kernel_cache.h"
#include "weft/graph/session.h"
#include "weft/operators/elementwise.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/tuning_database.h"

namespace weft::test {
namespace {

using namespace std::string_literals;

std::string reading(const char* reader, const std::string& bytes) {
  return refusal([&] { fuzzed_reader(reader).read(bytes); });
}

std::string replaced(std::string text, const std::string& old, const std::string& fresh) {
  return text.replace(text.find(old), old.size(), fresh);
}

TEST(Readers, TakeTheirSeedsAndThrowOnlyErrorsForDamagedOnes) {
  std::mt19937 random(1);
  for (const char* name : {"onnx", "npy", "schedule", "database", "weights"}) {
    for (const std::string& seed : fuzzed_reader(name).seeds()) {
      EXPECT_EQ(reading(name, seed), "(not refused)") << name;
      for (int iteration = 0; iteration < 20; ++iteration) {
        std::string damaged = seed;
        damaged[random() % seed.size()] ^= static_cast<char>(1 << (random() % 8));
        EXPECT_NO_THROW(reading(name, damaged)) << name;
        EXPECT_NO_THROW(reading(name, seed.substr(0, random() % seed.size()))) << name;
      }
    }
  }
}

TEST(Readers, RefuseJsonThatNestsDeeplyOrHasNumbersThatDoNotFit) {
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  const std::string schedule = Schedule().split("y", "i", 4).to_json();
  EXPECT_THAT(reading("schedule", replaced(schedule, "[4]", deep)), says("nest more than 64 deep"));
  EXPECT_THAT(reading("schedule", replaced(schedule, "[4]", "4")), says("directive 1", "must be array"));

  const TemporaryFolder folder;
  const std::string database = fuzzed_reader("database").seeds()[0];
  for (const std::string& knobs : {"6},\"schedule\":{\"a\":" + deep, "1e30"s, "4294967302"s}) {
    write_file(folder / "db", replaced(database, "\"rows\":6", "\"rows\":" + knobs));
    std::string warning;
    EXPECT_EQ(TuningDatabase::load(folder / "db", [&](const std::string& text) { warning = text; })
                  .records()
                  .size(),
              2U);
    EXPECT_THAT(warning, says("db:1: this record is damaged"));
  }
}

// A field of a protocol buffer that holds a message or text.
std::string field(char number, const std::string& bytes) {
  std::string head(1, static_cast<char>(number << 3 | 2));
  size_t size = bytes.size();
  for (; size > 127; size >>= 7) head += static_cast<char>(size | 128);
  return head + static_cast<char>(size) + bytes;
}

TEST(Readers, RefuseSubgraphsThatNestDeeplyAndExternalDataThatIsElsewhere) {
  const auto model = [](const std::string& graph) { return field(7, graph) + field(8, "\x10\x11"); };
  std::string graph;
  for (int depth = 0; depth < 100; ++depth) graph = field(1, field(5, "\xa0\x01\x05" + field(6, graph)));
  EXPECT_THAT(reading("onnx", model(graph)), says("subgraphs nest more than 64 deep"));

  const auto external = [&](const std::string& location) {
    return reading(
        "onnx", model(field(5, "\x10\x01\x70\x01" + field(13, field(1, "location") + field(2, location)))));
  };
  const TemporaryFolder other;
  write_file(other / "data", "1234");
  EXPECT_EQ(external("weights.bin"), "(not refused)");
  EXPECT_THAT(external(other / "data"), says("outside the model's folder"));
  EXPECT_THAT(external(".." / other.path().filename() / "data"), says("outside the model's folder"));
  EXPECT_THAT(external("weights.bin\0/.."s), says("null character"));
}

TEST(Readers, TakeAModelOfManyPiecesButNoneThatIsCutShort) {
  constexpr size_t megabyte = 1 << 20;
  // Bytes, 3 * 2^20 of them.
  const std::string tensor =
      "\x08\x80\x80\xc0\x01\x10\x02" + field(8, "w") + field(9, std::string(3 * megabyte, 7));
  const std::string model = field(8, "\x10\x11") + field(7, field(5, tensor) + field(12, field(1, "w")));
  const TemporaryFolder folder;
  write_file(folder / "model.onnx", model);
  EXPECT_EQ(Session(OnnxModel::load(folder / "model.onnx"))({})[0].to_vector<uint8_t>(),
            std::vector<uint8_t>(3 * megabyte, 7));
  for (const size_t kept : {megabyte, 2 * megabyte + 1, model.size() - 1})
    EXPECT_THAT(reading("onnx", model.substr(0, kept)), says("is cut short")) << kept;
}

void limit_files_to(rlim_t bytes) {
  const rlimit room{bytes, bytes};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &room);
}

TEST(FullDisk, LeavesNoPartOfAKernelInTheCache) {
  const TemporaryFolder folder;
  const KernelCache cache(folder.path());
  const LoopProgram program = lower(ops::elementwise("negate", {TensorType{i32, {}}}), {});
  static_cast<void>(cache.jit(program));
  const uint64_t entry = cache.usage().bytes;
  cache.clear();
  EXPECT_EQ(capped_refusal([&] {
              limit_files_to(entry - 1);
              Context context(1);
              const Buffer y(i32, {});
              cache.jit(program).run(context, {Buffer::of<int>({}, {3})}, {y});
              if (y.values<int>()[0] != -3) throw Error("wrong");
            }),
            "(not refused)");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST(FullDisk, LeavesTheDatabaseAsItWas) {
  const TemporaryFolder folder;
  TuningDatabase::append(folder / "db", {{.key = "first"}});
  const std::string before = read_file(folder / "db");
  EXPECT_THAT(capped_refusal([&] {
                limit_files_to(before.size() + 20);
                TuningDatabase::append(folder / "db", {{.key = "second"}});
              }),
              says("cannot write", "db': File too large"));
  EXPECT_EQ(read_file(folder / "db"), before);
}

}  // namespace
}  // namespace weft::test
