// Compiled kernels: argument checks, failures, threads, large sizes and the code that they get.

#include <numeric>
#include <thread>

#include "support/checks.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/generators/jit.h"
#include "weft/generators/show.h"
#include "weft/operators/movement.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft::test {
namespace {

Operator add_rows() {
  const Tensor x = input("x", f32, {"m", "n"}), row = input("row", f32, {"n"});
  const Axis i("i", "m"), j("j", "n");
  return {"add_rows", {x, row}, compute("y", {i, j}, x(i, j) + row(j))};
}

TEST(Kernel, ChecksItsArguments) {
  const Kernel kernel = jit(add_rows());
  const Buffer x(f32, {2, 3}), row(f32, {3});
  Context context(1);
  const auto with = [&](const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) {
    return refusal([&] { kernel.run(context, inputs, outputs); });
  };
  EXPECT_THAT(with({x}, {x}), says("'add_rows' has 2 inputs", "x: f32[m, n], row: f32[n]", "given 1"));
  EXPECT_THAT(with({Buffer(f64, {2, 3}), row}, {}), says("x: f32[m, n]", "given f64[2, 3]"));
  EXPECT_THAT(with({row, row}, {}), says("x: f32[m, n]", "given f32[3]"));
  EXPECT_THAT(with({x, Buffer(f32, {4})}, {}), says("row: f32[n]", "n = 3", "given f32[4]"));
  EXPECT_THAT(with({x, row}, {}), says("has 1 output", "given 0"));
  EXPECT_THAT(with({x, row}, {Buffer(f32, {3, 2})}), says("y: f32[2, 3]", "given f32[3, 2]"));
  EXPECT_THAT(with({x, row}, {x}), says("output 'y' overlaps the one for 'x'"));
}

TEST(Kernel, TakesAnyPointerThatIsAlignedForAnElement) {
  std::vector<float> memory(400);
  std::iota(memory.begin(), memory.end(), 0);
  const std::vector<Buffer> inputs = {Buffer::borrow({f32, {3, 37}}, &memory[1]),
                                      Buffer::borrow({f32, {37}}, &memory[115])};
  const Buffer output = Buffer::borrow({f32, {3, 37}}, &memory[203]);
  Context context(1);
  jit(add_rows()).run(context, inputs, {output});
  EXPECT_TRUE(agrees(output, interpret(add_rows(), inputs)[0], 0));
}

TEST(Kernel, AFailedIndexNamesTheTensorAndLeavesTheContextUsable) {
  const Tensor table = input("table {0}", f32, {4}), at = input("at", i64, {64});
  const Axis i("i", 64);
  const Operator op("lookup", {table, at}, compute("y", i, table(at(i))));
  const std::string line = "kernel_test.cpp:" + std::to_string(__LINE__ - 1);
  const Kernel kernel = jit(op, Schedule().vectorize("y", "i", 8).parallel("y", "i.outer"));
  const std::vector<Buffer> inputs = {Buffer::of<float>({4}, {5, 6, 7, 8}), Buffer(i64, {64})};
  for (const int64_t stray : {int64_t{-1}, int64_t{4}, int64_t{1} << 32}) {
    inputs[1].values<int64_t>()[43] = stray;
    EXPECT_THAT(refusal([&] { return kernel(inputs); }),
                says(line, "index " + std::to_string(stray), "'table {0}'", "extent is 4"));
  }
  inputs[1].values<int64_t>()[43] = 3;
  EXPECT_EQ(kernel(inputs)[0].values<float>()[43], 8);
}

TEST(Kernel, EachTaskHasScratchOfItsOwn) {
  const Tensor x = input("x", i32, {64, 20000});
  const Axis i("i", 64), j("j", 20000);
  const Tensor row = compute("row", {i, j}, x(i, j) + i);
  const Operator op("mirror", x, compute("y", {i, j}, row(i, 19999 - j)));
  const Buffer output(i32, {64, 20000});
  Context context(4);
  jit(op, Schedule().parallel("y", "i").compute_at("row", "y", "i").parallel("row", "j"))
      .run(context, {Buffer(x.type())}, {output});
  for (size_t k = 0; k < output.size(); k += 7) ASSERT_EQ(output.values<int>()[k], k / 20000);
}

TEST(Kernel, MasksAVectorOfAnyLength) {
  for (const int lanes : {3, 5, 9, 17}) {
    const Tensor x = input("x", f64, {20});
    const Axis i("i", 23);
    const Operator op("shift", x, compute("y", i, select(i >= 3, x(i - 3), 1)));
    const Buffer values = random_buffer(x.type());
    EXPECT_TRUE(agrees(jit(op, Schedule().vectorize("y", "i", lanes).guard_tail("y", "i"))({values})[0],
                       interpret(op, {values})[0], 0));
  }
}

TEST(Kernel, CompilesAndRunsOnSeveralThreadsAtOnce) {
  const std::vector<Buffer> inputs = {random_buffer({f32, {9, 21}}), random_buffer({f32, {21}})};
  const Buffer expected = interpret(add_rows(), inputs)[0];
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i)
    threads.emplace_back([&] { EXPECT_TRUE(agrees(jit(add_rows())(inputs)[0], expected, 0)); });
}

TEST(Kernel, CountsBytesBeyond32Bits) {
  const Axis i("i", 32768), j("j", 16384);
  const Tensor big = compute("big", {i, j}, cast(f32, i + j));
  const Operator op("big", {}, compute("y", {}, sum(big(i, j), {i, j})));
  EXPECT_THAT(show(op, {}, KernelView::llvm, Target::host()), says("i64 2147483648"));
  const Axis k("k", 4);
  EXPECT_THAT(refusal([&] { return Operator("bigger", {}, compute("y", {k, i, j}, 0.F)); }),
              says("is too large"));
}

TEST(Kernel, SplitsTheLargestSize) {
  const Tensor x = input("x", u8, {"n"});
  const Axis r("r", "n");
  const Operator op("count", x, compute("y", {}, sum(constant(i32, 1), r)));
  // Only its size is used, so it needs no memory.
  const Buffer huge = Buffer::borrow({u8, {max_elements}}, reinterpret_cast<void*>(uintptr_t{1} << 60));
  EXPECT_EQ(jit(op, Schedule().split("y", "r", 1024))({huge})[0].values<int>()[0], max_elements);
}

TEST(Kernel, RefusesATargetThatThisCpuLacks) {
  const char* other = cpu_supports(InstructionSet::neon) ? "avx2" : "neon";
  EXPECT_THAT(refusal([&] { return jit(add_rows(), Target::parse(other)); }), says("cannot run", other));
}

TEST(Kernel, ASlidingStageKeepsOnlyTheRowsInUse) {
  const Tensor x = input("x", i32, {40, 8});
  const Axis all("i", 40), i("i", 19), j("j", 8);
  const Tensor twice = compute("twice", {all, j}, x(all, j) * 2);
  const Operator op("op", x,
                    compute("y", {i, j}, twice(2 * i, j) - twice(2 * i + 1, j) * twice(2 * i + 2, j)));
  const Schedule schedule =
      Schedule().split("y", "i", 10).store_at("twice", "y", "i.outer").compute_at("twice", "y", "i.inner");
  EXPECT_THAT(to_string(lower(op, schedule)), says("allocate twice: i32[3, 8]"));
  const Buffer data = random_buffer(x.type());
  EXPECT_TRUE(agrees(jit(op, schedule)({data})[0], interpret(op, {data})[0], 0));
}

TEST(Kernel, AStageSlidesPastAnEdgeOfOneRow) {
  const Tensor x = input("x", i32, {40, 8});
  const Axis i("i", 40), j("j", 8);
  const Tensor twice = compute("twice", {i, j}, x(i, j) * 2);
  const Operator op("op", x, compute("y", {i, j}, twice(i, j) - select(i < 39, twice(i + 1, j), 0)));
  const Schedule schedule = Schedule()
                                .partition("y", "j")
                                .split("y", "i", 40)
                                .store_at("twice", "y", "i.outer")
                                .compute_at("twice", "y", "i.inner");
  EXPECT_THAT(to_string(lower(op, schedule)), says("allocate twice: i32[2, 8]"));
  const Buffer data = random_buffer(x.type());
  EXPECT_TRUE(agrees(jit(op, schedule)({data})[0], interpret(op, {data})[0], 0));
}

TEST(GenericSchedule, ReadsEachPartOfAConcatenationWithoutMasks) {
  const Target target = Target::host().with_threads(2);
  for (const Shape& widths : {Shape{16, 48, 32, 16, 64}, Shape{3, 21, 1, 2, 40}}) {
    std::vector<SymbolicType> types;
    std::vector<Buffer> parts;
    for (const int64_t width : widths) {
      parts.push_back(random_buffer({f32, {300, width}}, parts.size() + 1));
      types.emplace_back(parts.back().type());
    }
    const Operator op = ops::concat(types, 1);
    const Schedule schedule = generic_schedule(op, target);
    EXPECT_TRUE(agrees(jit(op, schedule, target)(parts)[0], interpret(op, parts)[0], 0));
    if (widths[0] == 16) {
      EXPECT_THAT(to_string(lower(op, schedule)), testing::Not(says("select")));
    }
  }
}

TEST(GenericSchedule, IsVectorizedAndParallelOnEitherWidth) {
  const Tensor x = input("x", f32, {512, 1000});
  const Axis i("i", 512), j("j", 1000), r("r", 1000);
  const Tensor squares = compute("squares", i, sum(x(i, r) * x(i, r), r));
  const Operator op("normalize", x, compute("y", {i, j}, x(i, j) / sqrt(squares(i))));
  for (const auto& [name, vector] : {std::pair{"avx2", "ymm"}, std::pair{"avx512", "zmm"}}) {
    const Target target = Target::parse(name).with_threads(4);
    const std::string assembly = show(op, generic_schedule(op, target), KernelView::assembly, target);
    EXPECT_THAT(assembly, testing::ContainsRegex(std::string("vfmadd[0-9]+ps[^\n]*") + vector));
    EXPECT_THAT(assembly, testing::ContainsRegex(std::string("vdivps[^\n]*") + vector));
    EXPECT_THAT(assembly, says("weft_parallel_for"));
  }
}

}  // namespace
}  // namespace weft::test
