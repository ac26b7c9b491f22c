// Many threads, and many runs. The `threads` preset runs these under ThreadSanitizer.

#include <malloc.h>

#include <latch>
#include <thread>

#include "faults/capped.h"
#include "support/networks.h"
#include "support/temporary_folder.h"
#include "weft/dsl/compute.h"
#include "weft/generators/kernel_cache.h"
#include "weft/graph/onnx_converter.h"
#include "weft/graph/session.h"
#include "weft/operators/elementwise.h"

#if WEFT_SANITIZED
extern "C" size_t __sanitizer_get_current_allocated_bytes();
// A forked child cannot destroy its parent's pools, and leaves them on purpose.
static const pid_t first_process = getpid();
extern "C" int __lsan_is_turned_off() { return getpid() != first_process; }
#endif

namespace weft::test {
namespace {

void on_eight_threads(const std::function<void(int)>& task) {
  std::latch ready(8);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      ready.arrive_and_wait();
      task(i);
    });
  }
}

Graph network(int64_t channels) {
  const Value x = Value::input("x", {f32, {1, 3, 12, 12}});
  return graph_of({x}, {map("relu", {conv(x, channels)})});
}

TEST(EightThreads, ShareOneModel) {
  const Graph graph = network(8);
  const CompiledModel model = compile(graph, {.target = Target::host().with_threads(4)});
  on_eight_threads([&](int i) {
    const std::vector<Buffer> inputs = {random_buffer(graph.inputs()[0].bound(), i)};
    const std::vector<Buffer> expected = interpret(graph, inputs);
    Workspace workspace(model, 1 + i % 3);
    for (int run = 0; run < 20; ++run) EXPECT_TRUE(all_agree(workspace.run(inputs), expected));
  });
}

TEST(EightThreads, ShareOneSessionThatCompilesAsTheyGo) {
  const Session session(OnnxModel({{{{"x"}}, {{"y"}}, {{"Neg", {"x"}, {"y"}}}}, {{"", 17}}}));
  on_eight_threads([&](int i) {
    const int size = 1 + i % 4;
    EXPECT_EQ(session({Buffer::of({size}, std::vector(size, i))})[0].to_vector<int>(), std::vector(size, -i));
  });
}

TEST(EightThreads, CompileAtOnceWithAndWithoutOneCache) {
  const TemporaryFolder folder;
  const CompileOptions cached = {.kernel_cache = KernelCache(folder.path())};
  const std::array graphs = {network(2), network(3)};
  on_eight_threads(
      [&](int i) { EXPECT_TRUE(compiles_right(graphs[i % 2], i < 4 ? cached : CompileOptions())); });
}

struct Usage {
  int64_t heap = 0, mapped = 0, open_files = 0;
};

Usage usage() {
  const int64_t files = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
#if WEFT_SANITIZED
  // A sanitizer holds on to freed pages.
  return {static_cast<int64_t>(__sanitizer_get_current_allocated_bytes()), 0, files};
#else
  const struct mallinfo2 heap = mallinfo2();
  return {static_cast<int64_t>(heap.uordblks + heap.hblkhd), static_cast<int64_t>(mapped_bytes()), files};
#endif
}

// The slack is for the free blocks that malloc caches, and counts as in use.
void expect_no_growth(int iterations, int64_t heap_slack, const std::function<void()>& action) {
  constexpr int64_t mapped_slack = 200 * 4096;  // 200 pages.
  for (int i = 0; i < iterations / 10; ++i) action();
  const Usage before = usage();
  for (int i = 0; i < iterations; ++i) action();
  const Usage after = usage();
  EXPECT_LE(after.heap - before.heap, heap_slack);
  EXPECT_LT(after.mapped - before.mapped, mapped_slack);
  EXPECT_EQ(after.open_files, before.open_files);
}

TEST(Memory, DoesNotGrowOver100000Runs) {
  const Graph graph = network(2);
  const std::vector<Buffer> inputs = random_inputs(graph);
  Workspace workspace(compile(graph), 1);
  expect_no_growth(100'000, 4096, [&] { workspace.run(inputs); });
}

TEST(Memory, DoesNotGrowOver200LoadsAndUnloads) {
  expect_no_growth(200, 32768, [] {
    const Graph graph = OnnxModel::load("models/external_data/model.onnx").graph();
    Workspace(compile(graph), 2).run(random_inputs(graph));
  });
}

TEST(Fork, AChildRunsKernelsOnThreadsAndExits) {
  const Tensor x = input("x", i32, {64});
  const Axis i("i", 64);
  const Kernel kernel = jit(Operator("twice", x, compute("y", i, 2 * x(i))), Schedule().parallel("y", "i"));
  const Buffer in = random_buffer(x.type()), out(x.type());
  Context context(3), unused(2);
  const Buffer expected = kernel({in})[0];
  const auto child = [&] {
    alarm(60);
    kernel.run(context, {in}, {out});
    context = Context(1);
    unused = Context(1);
    std::exit(agrees(out, expected) && agrees(kernel({in})[0], expected) ? 0 : 1);
  };
  EXPECT_EXIT(child(), testing::ExitedWithCode(0), "");
}

TEST(Session, ForgetsCompilationsThatItHasNotUsedForLong) {
  int compilations = 0;
  const CompileOptions options = {
      .progress = [&](size_t done, size_t) { compilations += done == 0 ? 1 : 0; }};
  const OnnxConverters needing_constants =
      OnnxConverters::builtin().with("", "Neg", [](const OnnxCall& node) {
        return node.apply(ops::elementwise("negate", {node.input(0).bound()}), {node.input(0)});
      });
  const Session session(
      OnnxModel({{{{"x"}}, {{"y"}}, {{"Neg", {"x"}, {"y"}}}}, {{"", 17}}}, needing_constants), options);
  const auto compiles = [&](int size) {
    const int before = compilations;
    static_cast<void>(session({Buffer(f32, {size})}));
    return compilations > before;
  };
  for (int size = 2; size < 40; ++size) {
    EXPECT_TRUE(compiles(size));
    EXPECT_EQ(compiles(1), size == 2);
  }
  EXPECT_TRUE(compiles(2));
}

}  // namespace
}  // namespace weft::test
