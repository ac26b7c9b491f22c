// The directives that change a script's statements, its arrays, or the stages around it.

#include "schedules/script/scheduling.h"
#include "weft/dsl/compose.h"
#include "weft/generators/show.h"

namespace weft::test {
namespace {

// A running total down each column.
Operator running(const std::vector<Dim>& shape) {
  const Tensor x = input("x", i32, shape);
  return with_output(x, i32, shape, [&](Script& s, A y) {
    for (const Expr& c : s.range("c", shape[1])) {
      Var state = s.var("state", 0);
      for (const Expr& t : s.range("t", shape[0])) {
        state = state * 3 + x(t, c);
        y(t, c) = state;
      }
    }
  });
}

TEST(ScriptStructure, LanesRunInnerLoopsOfDifferentLengths) {
  const Tensor x = input("x", f32, {37});
  const Operator op = with_output(x, f32, {37}, [&](Script& s, A y) {
    for (const Expr& i : s.range("i", 37)) {
      const Array row = s.scratch("row", f32, {37});
      for (const Expr& j : s.range("j", i + 1)) row(j) = sqrt(abs(x(i) - x(j)));
      for (const Expr& j : s.range("j", i / 2, 37)) {
        s.break_if(row(j) > 1);
        y(i) = row(j);
      }
      Var left = s.var("left", x(i));
      s.loop_while([&] { return abs(left) < 9; }, [&] { left = sqrt(abs(left)) + abs(left) + 1; });
      y(i) = y(i) - left;
    }
  });
  for (const int lanes : {8, 32}) {
    const Schedule schedule = Schedule().vectorize("s", "i", lanes);
    expect_same_result(op, schedule, random_inputs(op));
    EXPECT_THAT(show(op, schedule, KernelView::assembly, Target::parse("avx2")),
                testing::AllOf(says("vsqrtps"), Not(says("vsqrtss"))));
  }
}

TEST(ScriptStructure, ACounterWithBoundsFromDataWrapsInEachLane) {
  const Operator op = on_ints(16, [](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", 16)) {
      for (const Expr& j : s.range("j", i, x(i)))
        y(i) = y(i) / 2 + (j * 1000000007 >> 8) + j * 1000000007 / 1000000007;
    }
  });
  expect_same_result(op, Schedule().vectorize("s", "i"), {random_buffer({i32, {16}})});
}

TEST(ScriptStructure, DistributingALoopGivesItsStateAnAxis) {
  const Schedule schedule = Schedule()
                                .split("s", "c", 16)
                                .distribute("s", "c.inner")
                                .reorder("s", {"t", "c.inner"})
                                .vectorize("s", "c.inner");
  EXPECT_THAT(loops(running({9, 37}), schedule), says("state: i32[16]", "state: i32[5]"));
  for (const Operator& op : {running({9, 37}), running({"steps", "channels"})})
    expect_same_result(op, schedule, {random_buffer({i32, {9, 37}})});
}

TEST(ScriptStructure, LoopsComeApartAndTogetherOnlyIfNoResultChanges) {
  const auto two_loops = [](int shift) {
    return on_ints(9, [&](Script& s, T x, A y) {
      const Array t = s.scratch("t", i32, {9});
      for (const Expr& i : s.range("i", 1, 8)) t(i) = x(i);
      for (const Expr& i : s.range("i", 1, 8)) y(i) = t(i + shift);
    });
  };
  const Schedule joined = Schedule().join("s", "i#1", "i#2");
  EXPECT_THAT(loops(two_loops(-1), joined), Not(testing::ContainsRegex("for i in.*for i in")));
  expect_same_result(two_loops(-1), joined, {random_buffer({i32, {9}})});
  EXPECT_THAT(why_refused(two_loops(1), joined), says("writes t[i]", "their order would change"));
  EXPECT_THAT(why_refused(two_loops(0), Schedule().join("s", "i#2", "i#1")),
              says("does not come directly after"));

  const Operator carried = on_ints(4, [](Script& s, T x, A y) {
    Var last = s.var("last", 0);
    for (const Expr& i : s.range("i", 4)) {
      y(i) = last;
      for (const Expr& j : s.range("j", i + 1)) last = x(j);
    }
  });
  EXPECT_THAT(why_refused(carried, Schedule().distribute("s", "i")),
              says("writes 'last'", "their order would change"));
  EXPECT_THAT(why_refused(carried, Schedule().distribute("s", "j")), says("nothing to take apart"));
}

TEST(ScriptStructure, ABoundThatIsKeptInAnArrayStaysInsideItsLoop) {
  const Operator op = on_ints("n", [](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", x.dim(0))) {
      for (const Expr& j : s.range("j", x(i), 9)) y(i) += j;
    }
  });
  expect_same_result(op, Schedule().distribute("s", "i").unroll("s", "j", 2).partition("s", "i"),
                     {list_of<int32_t>({3, 4, 12})});
}

TEST(ScriptStructure, ArraysAreCachedReorderedAndPinned) {
  const Tensor x = input("x", i32, {5, 6, 20});
  const Operator op = with_output(x, i32, {5, 20}, [&](Script& s, A y) {
    for (const Expr& i : s.range("i", 5)) {
      const Array t = s.scratch("t", i32, {6, 20});
      for (const Expr& k : s.range("k", 6)) {
        for (const Expr& j : s.range("j", 20)) {
          t(k, j) = x(i, k, j);
          s.when(j > 0, [&] { y(i, j) += t(k, j - 1); });
        }
      }
    }
  });
  const Schedule schedule = Schedule()
                                .cache_write("y", "row")
                                .compute_at("row", "s", "i")
                                .store_in_registers("row")
                                .storage_order("t", {"i1", "i0"})
                                .cache_read("s", "x", "plane")
                                .compute_at("plane", "s", "k")
                                .prefetch("s", "i", "x", 1)
                                .split("s", "j", 4)
                                .partition("s", "j.outer");
  EXPECT_THAT(loops(op, schedule),
              says("row: i32[1, 20] in registers", "t: i32[20, 6]", "plane: i32[1, 1, 20]", "prefetch x["));
  expect_same_result(op, Schedule::from_json(schedule.to_json()), random_inputs(op));
  const Schedule packed = Schedule().split("s", "i", 1).vectorize("s", "i.outer").pack("s", "x", "across");
  EXPECT_THAT(loops(op, packed), says("across: i32[6, 20, 5]"));
  expect_same_result(op, packed, random_inputs(op));

  EXPECT_THAT(why_refused(op, Schedule().store_in_registers("y")), says("'y' is not scratch", "cache_write"));
  EXPECT_THAT(why_refused(op, Schedule().cache_write("y", "row")), says("say with compute_at"));
  EXPECT_THAT(why_refused(op, Schedule().storage_order("t", {"i2"})), says("'t' has no axis 'i2'"));
  EXPECT_THAT(why_refused(op, Schedule().cache_read("s", "x", "c").compute_at("c", "s", "kk")),
              says("no loop 'kk'"));
  EXPECT_THAT(why_refused(op, Schedule().cache_read("s", "x", "c").compute_at("c", "s", "k").store_root("c")),
              says("stored inside that loop"));
}

TEST(ScriptStructure, ACacheMustNotWriteBackAnotherThreadsElements) {
  const Operator op = on_grid({2, 8}, [](Script&, T x, A y, E i, E j) { y(0, j / 2 * 2 + i) = x(i, j); });
  const Schedule schedule = Schedule().parallel("s", "i");
  expect_same_result(op, schedule, random_inputs(op));
  EXPECT_THAT(why_refused(op, schedule.cache_write("y", "part").compute_at("part", "s", "i")),
              says("cannot be parallel"));
}

TEST(ScriptStructure, APrefetchFollowsAnIndexFromData) {
  const Tensor at = input("at", i32, {6}), x = input("x", i32, {4, 16});
  const Operator op = with_output({at, x}, i32, {16}, [&](Script& s, A y) {
    for (const Expr& p : s.range("p", 6)) {
      const Expr row = s.let("row", at(p));
      for (const Expr& c : s.range("c", 16)) y(c) += x(row, c);
    }
  });
  const Schedule schedule = Schedule().prefetch("s", "p", "x", 2);
  EXPECT_THAT(loops(op, schedule), testing::ContainsRegex("prefetch x.select.*at.p \\+ 2"));
  expect_same_result(op, schedule, {list_of<int32_t>({3, 0, 1, 1, 2, 3}), random_buffer(x.type())});
}

TEST(ScriptStructure, StagesBeforeAndAfterJoinItsLoops) {
  const Tensor x = input("x", i32, {7, 9});
  const Axis t("t", 7), c("c", 9);
  const Tensor sums = instantiate(running({7, 9}), {compute("doubled", {t, c}, x(t, c) * 2)}, "")[0];
  const Operator op("op", x, compute("z", {t, c}, max(sums(t, c), x(t, c))));
  for (const Schedule& schedule :
       {Schedule().compute_inline("doubled").compute_at("z", "s", "t"),
        Schedule().compute_at("doubled", "s", "c").compute_at("z", "s", "c").parallel("s", "c")}) {
    EXPECT_THAT(loops(op, schedule), Not(testing::ContainsRegex("allocate [a-z]*: i32.7, 9")));
    expect_same_result(op, schedule, random_inputs(op));
  }
  EXPECT_THAT(planned(op), says(R"(compute_inline("doubled"))", R"(compute_at("z", "s", "t"))"));
  const Operator mirrored("op", x, compute("z", {t, c}, sums(6 - t, c)));
  EXPECT_THAT(why_refused(mirrored, Schedule().compute_at("z", "s", "c")), says("must be elementwise"));
}

TEST(ScriptStructure, IndexChecksLeaveTheInnerLoopAndStillNameTheFirstFailure) {
  const Operator op = on_ints(1, [](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", x(0), x(1))) y(0) += x(i);
  });
  EXPECT_THAT(loops(op), testing::ContainsRegex("for i in [^\n]*\n *y"));
  EXPECT_THAT(run_both_ways(op, {list_of<int32_t>({1, 3, 7})})[0].to_vector<int32_t>(), ElementsAre(10));
  EXPECT_THAT(fails_both_ways(op, {list_of<int32_t>({1, 6, 7})}), says("index 3 is out of range"));
}

}  // namespace
}  // namespace weft::test
