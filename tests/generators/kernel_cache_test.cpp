// Compiled kernels on disk: reuse, damaged entries, eviction and sharing.

#include "weft/generators/kernel_cache.h"

#include <thread>

#include "support/checks.h"
#include "support/temporary_folder.h"
#include "weft/runtime/files.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

/// Has constants in memory, a parallel loop, scratch and a call of the C library.
LoopProgram program(double offset) {
  const Tensor x = input("x", f64, {"n"});
  const Axis i("i", "n");
  const Tensor sines = compute("sines", {i}, sin(x(i)));
  const Tensor y = compute("y", {i}, sines(i) + offset);
  return lower(Operator("shifted_sine", {x}, {y}), Schedule().parallel("y", "i"));
}

testing::AssertionResult computes(const KernelCache& cache, double offset,
                                  const Target& target = Target::host()) {
  return agrees(cache.jit(program(offset), target)({Buffer::of<double>({2}, {0, 1})})[0],
                Buffer::of<double>({2}, {offset, std::sin(1.0) + offset}), 1e-12);
}

class Cache : public testing::Test {
 protected:
  fs::path only_entry() const {
    EXPECT_EQ(cache_.usage().entries, 1U);
    return fs::directory_iterator(cache_.folder())->path();
  }

  TemporaryFolder folder_;
  KernelCache cache_{folder_ / "new/cache"};
};

TEST_F(Cache, LoadsWhatItCompiledBefore) {
  EXPECT_TRUE(computes(cache_, 2));
  fs::create_hard_link(only_entry(), folder_ / "first");
  EXPECT_TRUE(computes(KernelCache(cache_.folder()), 2));
  EXPECT_TRUE(fs::equivalent(only_entry(), folder_ / "first"));
  EXPECT_EQ(fs::status(cache_.folder()).permissions(), fs::perms::owner_all);
}

TEST_F(Cache, TellsProgramsAndTargetsApart) {
  EXPECT_TRUE(computes(cache_, 2));
  EXPECT_TRUE(computes(cache_, 2 + 1e-9));
  const Target baseline = Target::parse(cpu_supports(InstructionSet::neon) ? "neon" : "sse4.1");
  EXPECT_TRUE(computes(cache_, 2, baseline));
  EXPECT_EQ(cache_.usage().entries, baseline.name() == Target::host().name() ? 2U : 3U);
  const Target foreign = Target::parse(cpu_supports(InstructionSet::neon) ? "avx2" : "neon");
  EXPECT_THAT(refusal([&] { return cache_.jit(program(2), foreign); }), says("cannot run"));
}

TEST_F(Cache, TellsOperatorsAndSchedulesApartBeforeLowering) {
  const Schedule unrolled = Schedule().unroll("y", "i", 2);
  for (const double offset : {2.0, 2 + 1e-9, 2.0}) {
    for (const Schedule& schedule : {Schedule(), unrolled}) {
      const Kernel kernel = cache_.lower_and_jit(program(offset).op, schedule);
      EXPECT_TRUE(agrees(kernel({Buffer::of<double>({1}, {0})})[0], Buffer::of<double>({1}, {offset}), 0));
    }
  }
  EXPECT_EQ(cache_.usage().entries, 4U);
}

TEST_F(Cache, KeepsTheLineOfEachFailure) {
  const auto failure = [&](const SourceLocation& where) {
    const Tensor at = input("at", i32, {1});
    const Operator op("follow", {at}, {compute("y", {}, at(std::vector<Expr>{at(0)}, where))});
    const std::vector<Buffer> beyond = {Buffer::of<int32_t>({1}, {5})};
    std::string message = refusal([&] { return cache_.jit(lower(op, {}))(beyond); });
    EXPECT_EQ(refusal([&] { return cache_.lower_and_jit(op, {})(beyond); }), message);
    return message;
  };
  EXPECT_THAT(failure(SourceLocation::current()), says(":" + std::to_string(__LINE__) + ":"));
  EXPECT_THAT(failure(SourceLocation::current()), says(":" + std::to_string(__LINE__) + ":"));
}

TEST_F(Cache, RebuildsADamagedEntry) {
  EXPECT_TRUE(computes(cache_, 3));
  const std::string of_another_kernel = read_file(only_entry());
  cache_.clear();
  EXPECT_TRUE(computes(cache_, 2));
  const std::string good = read_file(only_entry());
  std::string flipped = good;
  flipped[good.size() / 3] ^= 1;
  for (const std::string& damaged :
       {std::string(), good.substr(0, good.size() / 2), flipped, of_another_kernel}) {
    write_file(only_entry(), damaged);
    EXPECT_TRUE(computes(cache_, 2));
    EXPECT_NE(read_file(only_entry()), damaged);
  }
}

TEST_F(Cache, WorksWithAFolderThatCannotBeMade) {
  write_file(folder_ / "file", "");
  const KernelCache cache(folder_ / "file/cache");
  EXPECT_TRUE(computes(cache, 2));
  EXPECT_EQ(cache.usage().entries, 0U);
}

TEST_F(Cache, DropsWhatWasUsedLongestAgo) {
  EXPECT_TRUE(computes(cache_, 2));
  const fs::path used_again = only_entry();
  const KernelCache small(cache_.folder(), cache_.usage().bytes * 5 / 2);
  for (const double offset : {3, 2, 4}) EXPECT_TRUE(computes(small, offset));
  EXPECT_EQ(small.usage().entries, 2U);
  EXPECT_TRUE(fs::exists(used_again));
}

TEST_F(Cache, IsSharedByThreadsAndClearsOnlyItsEntries) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) threads.emplace_back([&] { EXPECT_TRUE(computes(cache_, 2)); });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(cache_.usage().entries, 1U);
  write_file(cache_.folder() / "notes.txt", "mine");
  cache_.clear();
  EXPECT_EQ(cache_.usage().entries, 0U);
  EXPECT_EQ(read_file(cache_.folder() / "notes.txt"), "mine");
}

}  // namespace
}  // namespace weft::test
