// The thread pool, scratch arenas, failure reports and CPU detection.

#include "weft/runtime/context.h"

#include <sched.h>

#include <atomic>
#include <cstring>
#include <functional>
#include <thread>

#include "support/checks.h"
#include "weft/runtime/allocate.h"
#include "weft/runtime/cpu.h"
#include "weft/runtime/cpu_quota.h"
#include "weft/runtime/files.h"

namespace weft::test {
namespace {

using Body = std::function<int32_t(weft_thread*)>;
using Task = std::function<int32_t(weft_thread*, int32_t)>;

void run(Context& context, Body body) {
  void* const buffer = &body;
  const auto kernel = [](weft_thread* thread, void* const* buffers, const int32_t*) {
    return (*static_cast<Body*>(buffers[0]))(thread);
  };
  context.run(kernel, &buffer, nullptr);
}

int32_t parallel_for(weft_thread* thread, int32_t begin, int32_t count, Task task) {
  const auto call = [](weft_thread* taker, int32_t index, uint8_t* closure) {
    return (*reinterpret_cast<Task*>(closure))(taker, index);
  };
  return weft_parallel_for(thread, call, begin, count, reinterpret_cast<uint8_t*>(&task));
}

void run_loop(Context& context, int32_t begin, int32_t count, const Task& task) {
  run(context, [&](weft_thread* thread) { return parallel_for(thread, begin, count, task); });
}

/// Holds each task until `count` have begun, which needs as many threads.
void meet(std::atomic<int>& arrived, int count) {
  ++arrived;
  while (arrived < count) std::this_thread::yield();
}

TEST(ThreadPool, RunsEveryIndexOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    Context context(threads);
    EXPECT_EQ(context.threads(), threads);
    for (int iteration = 0; iteration < 200; ++iteration) {
      const int count = iteration * iteration % 301;
      std::vector<int> visits(count);
      run_loop(context, -7, count, [&](weft_thread*, int32_t i) { return ++visits.at(i + 7), 0; });
      ASSERT_EQ(visits, std::vector<int>(count, 1)) << threads << " threads";
    }
  }
}

TEST(ThreadPool, WakesWorkersThatSleep) {
  Context context(3);
  for (int iteration = 0; iteration < 5; ++iteration) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::atomic<int> arrived = 0;
    run_loop(context, 0, 3, [&](weft_thread*, int32_t) { return meet(arrived, 3), 0; });
    EXPECT_EQ(arrived, 3);
  }
}

TEST(ThreadPool, StartsOnItsOwnShareAndStealsFromTheFarEnd) {
  Context context(2);
  const auto caller = std::this_thread::get_id();
  std::atomic<int> arrived = 0;
  std::atomic<int> others_done = 0;
  std::vector<int> taken_by_caller;
  run_loop(context, 0, 8, [&](weft_thread*, int32_t i) {
    if (i == 0 || i == 4) meet(arrived, 2);
    if (std::this_thread::get_id() == caller) taken_by_caller.push_back(i);
    if (i != 4) ++others_done;
    while (i == 4 && others_done < 7) std::this_thread::yield();
    return 0;
  });
  EXPECT_EQ(taken_by_caller, (std::vector{0, 1, 2, 3, 7, 6, 5}));
}

TEST(ThreadPool, RunsANestedLoopOnTheTasksThread) {
  Context context(2);
  std::atomic<int> on_same_thread = 0;
  run_loop(context, 0, 4, [&](weft_thread* outer, int32_t) {
    return parallel_for(outer, 0, 5, [&](weft_thread* inner, int32_t) {
      on_same_thread += inner == outer ? 1 : 0;
      return 0;
    });
  });
  EXPECT_EQ(on_same_thread, 20);
}

TEST(Context, TellsALackOfMemoryFromAFailedCheck) {
  Context context(1);
  const auto asking_for = [&](int64_t bytes) {
    run_loop(context, 0, 1, [&](weft_thread* thread, int32_t) {
      weft_scratch_push(thread, bytes);
      return weft_kernel_fail(thread, "stopped", 0, 0);
    });
  };
  EXPECT_THROW(asking_for(int64_t{1} << 60), OutOfMemory);
  EXPECT_THAT([&] { asking_for(8); }, testing::Not(testing::Throws<OutOfMemory>()));
}

TEST(Context, ReportsAFailureAndStaysUsable) {
  for (const int threads : {1, 2}) {
    Context context(threads);
    const Task fails = [](weft_thread* thread, int32_t i) {
      if (i != 60) return 0;
      weft_scratch_push(thread, 100);
      weft_kernel_fail(thread, "index {0} of '{{1}' is not below {1}", i, -5000000000);
      return weft_kernel_fail(thread, "later", 0, 0);
    };
    for (int iteration = 0; iteration < 2; ++iteration) {
      EXPECT_EQ(refusal([&] { run_loop(context, 0, 100, fails); }),
                "index 60 of '{1}' is not below -5000000000");
      std::atomic<int> visits = 0;
      run_loop(context, 0, 100, [&](weft_thread*, int32_t) { return ++visits, 0; });
      EXPECT_EQ(visits, 100);
    }
  }
}

TEST(Context, RefusesABadThreadCount) {
  EXPECT_THAT(refusal([] { return Context(0); }), says("threads", "not 0"));
  EXPECT_THAT(refusal([] { return Context(1000000); }), says("1 to 1024"));
}

TEST(Arena, BlocksAreAlignedAndKeepTheirContents) {
  Context context(1);
  std::mt19937 random(1);
  for (int iteration = 0; iteration < 20; ++iteration) {
    run(context, [&](weft_thread* thread) {
      std::vector<std::string_view> live;
      for (int step = 0; step < 100; ++step) {
        if (!live.empty() && random() % 3 == 0) {
          const size_t kept = random() % live.size();
          weft_scratch_pop(thread, const_cast<char*>(live[kept].data()));
          live.resize(kept);
          continue;
        }
        const int64_t bytes =
            random() % 4 == 0 ? 0 : static_cast<int64_t>(random() % (100 * (iteration + 1)));
        auto* const memory = static_cast<char*>(weft_scratch_push(thread, bytes));
        EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 64, 0U);
        std::memset(memory, static_cast<int>(live.size()), bytes);
        live.emplace_back(memory, bytes);
        for (size_t i = 0; i < live.size(); ++i) {
          EXPECT_EQ(live[i].find_first_not_of(static_cast<char>(i)), std::string_view::npos);
        }
      }
      return live.empty() ? 0 : weft_scratch_pop(thread, const_cast<char*>(live[0].data()));
    });
  }
}

// Blocks that fit the arena are adjacent; one that had to be allocated is not.
TEST(Arena, HasRoomOnEveryThreadAfterOneTaskRanOnAny) {
  Context context(3);
  std::atomic<int> adjacent = 0;
  const auto use_scratch = [&](weft_thread* thread) {
    auto* const first = static_cast<char*>(weft_scratch_push(thread, 4096));
    adjacent += weft_scratch_push(thread, 3 << 20) == first + 4096 ? 1 : 0;
    return weft_scratch_pop(thread, first);
  };
  run_loop(context, 0, 1, [&](weft_thread* thread, int32_t) { return use_scratch(thread); });
  adjacent = 0;
  std::atomic<int> arrived = 0;
  run_loop(context, 0, 3,
           [&](weft_thread* thread, int32_t) { return meet(arrived, 3), use_scratch(thread); });
  EXPECT_EQ(adjacent, 3);
}

TEST(Arena, GivesNullWhenMemoryRunsOut) {
  Context context(1);
  run(context, [](weft_thread* thread) {
    EXPECT_EQ(weft_scratch_push(thread, int64_t{1} << 62), nullptr);
    void* const small = weft_scratch_push(thread, 8);
    EXPECT_NE(small, nullptr);
    EXPECT_EQ(weft_scratch_push(thread, INT64_MAX), nullptr);
    return weft_scratch_pop(thread, small);
  });
}

TEST(Cpu, CountsOnlyTheCoresOfItsAffinity) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(available_cores(), 1);
  }).join();
}

TEST(Cpu, BelongsToOneFamily) {
  EXPECT_NE(cpu_supports(InstructionSet::sse41), cpu_supports(InstructionSet::neon));
  EXPECT_LT(cpu_cache_sizes().l1, cpu_cache_sizes().l2);
}

TEST(CpuQuota, IsTheTightestOfAllGroupsAbove) {
  const auto quota = [](const std::map<std::string, std::string>& files) {
    const ScratchFolder root;
    for (const auto& [name, text] : files) {
      make_folder((root / name).parent_path());
      write_file(root / name, text);
    }
    return cpu_quota(root.path());
  };
  EXPECT_EQ(quota({{"proc/self/cgroup", "0::/slice/job\n"},
                   {"sys/fs/cgroup/slice/cpu.max", "250000 100000\n"},
                   {"sys/fs/cgroup/slice/job/cpu.max", "max 100000\n"}}),
            3);
  EXPECT_EQ(quota({{"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n0::/\n"},
                   {"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000\n"},
                   {"sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n"}}),
            2);
  EXPECT_EQ(quota({{"proc/self/cgroup", "0::/unseen\n"}, {"sys/fs/cgroup/cpu.max", "50000 100000\n"}}), 1);
  EXPECT_EQ(quota({}), std::nullopt);
}

}  // namespace
}  // namespace weft::test
