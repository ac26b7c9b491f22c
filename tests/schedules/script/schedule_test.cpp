// Loop directives on scripts: the results that they keep, and the dependences for which they are refused.

#include <numeric>

#include "schedules/script/scheduling.h"
#include "weft/generators/show.h"

namespace weft::test {
namespace {

TEST(ScriptSchedule, TakesTheLoopDirectivesAtAnyExtent) {
  const auto body = [](Script& s, T x, A y, const Expr& i, const Expr& j) {
    s.continue_if(x(i, j) < -50);
    y(i, j) = x(i, j) * i + j;
  };
  for (const Operator& op : {on_grid({7, 21}, body), on_grid({"h", "w"}, body)}) {
    for (const Schedule& schedule :
         {Schedule().split("s", "j", 3).split("s", "j.outer", 4).reorder("s", {"j.outer.outer", "i"}),
          Schedule()
              .tile("s", {"i", "j"}, {2, 8})
              .parallel("s", "i.outer")
              .unroll("s", "i.inner")
              .vectorize("s", "j.inner"),
          Schedule().fuse("s", {"i", "j"}, "ij").split("s", "ij", 5).parallel("s", "ij.outer"),
          Schedule().vectorize("s", "i", 32).unroll("s", "j")}) {
      expect_same_result(op, schedule, {random_buffer({i32, {7, 21}})});
    }
  }
}

TEST(ScriptSchedule, AShortLastIterationIsTestedOnce) {
  const Operator op = on_ints("n", [](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", x.dim(0))) y(i) = x(i) + 10;
  });
  const Schedule schedule = Schedule().vectorize("s", "i", 8);
  EXPECT_THAT(loops(op, schedule), testing::ContainsRegex("vectorized for i.inner in range.8.:\n *y\\["));
  EXPECT_THAT(jit(op, schedule)({list_of<int32_t>({0, 1, 2, 3, 4})})[0].to_vector<int32_t>(),
              ElementsAre(10, 11, 12, 13, 14));
}

TEST(ScriptSchedule, AVectorizedUpdateStaysInsideItsOutput) {
  const Tensor x = input("x", i32, {});
  const Operator op("op", x, script("s", [&](Script& s) {
                      const Array y = s.output("y", i32, {10, 10}, 1);
                      for (const Expr& j : s.range("j", 10)) y(0, j) = x();
                      return y;
                    }));
  Ints expected(100, 1);
  std::fill_n(expected.begin(), 10, 0);
  EXPECT_EQ(jit(op, Schedule().vectorize("s", "j", 8))({scalar(0)})[0].to_vector<int32_t>(), expected);
}

TEST(ScriptSchedule, KindsWrittenInlineReachTheLoops) {
  const Operator op = on_ints(12, [](Script& s, T x, A y) {
    for (const Expr& i : s.range("a", 4).parallel()) y(i) = x(0) + i;
    for (const Expr& i : s.range("b", 4, 8).vectorize()) y(i) = x(0) + i;
    for (const Expr& i : s.range("c", 8, 12).unroll()) y(i) = x(0) + i;
  });
  EXPECT_THAT(loops(op), says("parallel for a", "vectorized for b", "unrolled for c"));
  expect_same_result(op, {}, {list_of<int32_t>({5})});
}

TEST(ScriptSchedule, ACarriedCounterCannotBeParallel) {
  const auto keep_two = [](bool inline_kind) {
    return on_ints("n", [&](Script& s, T x, A y) {
      Var kept = s.var("kept", 0);
      const LoopRange all = s.range("i", x.dim(0));
      for (const Expr& i : inline_kind ? all.parallel() : all) {
        y(i) = select(kept < 2, x(i), -1);
        kept += 1;
      }
    });
  };
  const auto names_both = says("loop 'i' of script 's' cannot be parallel", "writes 'kept' (at", line_at(-4),
                               "may read", line_at(-6));
  EXPECT_THAT(why_refused(keep_two(false), Schedule().parallel("s", "i")),
              testing::AllOf(says(line_at()), names_both));
  EXPECT_THAT(why_refused(keep_two(true)), names_both);
  EXPECT_THAT(why_refused(keep_two(false), Schedule().assume_independent("s", "i").parallel("s", "i")),
              names_both);
  EXPECT_THAT(jit(keep_two(false))({list_of<int32_t>({9, 8, 7, 6, 5})})[0].to_vector<int32_t>(),
              ElementsAre(9, 8, -1, -1, -1));
}

TEST(ScriptSchedule, ScratchIsPrivateOnlyInsideTheLoop) {
  const auto blur = [](bool shared) {
    return on_ints("n", [&](Script& s, T x, A y) {
      const Array outside = s.scratch("outside", i32, {3});
      for (const Expr& i : s.range("i", x.dim(0))) {
        const Array row = shared ? outside : s.scratch("row", i32, {3});
        for (const Expr& j : s.range("j", 3)) row(j) = x(min(i + j, x.dim(0) - 1));
        y(i) = row(0) + 2 * row(1) + row(2);
      }
    });
  };
  expect_same_result(blur(false), Schedule().parallel("s", "i"), {random_buffer({i32, {1000}})});
  expect_same_result(blur(false), Schedule().vectorize("s", "i"), {random_buffer({i32, {37}})});
  EXPECT_THAT(why_refused(blur(true), Schedule().parallel("s", "i")), says("writes outside[j]"));
}

TEST(ScriptSchedule, DependenceTestsAreExact) {
  const auto accepts = [](const std::function<void(Script&, T, A, const Expr&, const Expr&)>& body,
                          const Schedule& schedule) {
    return why_refused(on_grid({"h", "w"}, body), schedule) == "(not refused)";
  };
  const Schedule rows = Schedule().parallel("s", "i");
  const Schedule swapped = Schedule().reorder("s", {"j", "i"});
  const auto from_above = [](Script&, T, A y, E i, E j) { y(i, j) = select(i > 0, y(i - 1, j), 0) + 1; };
  EXPECT_FALSE(accepts(from_above, rows));
  EXPECT_TRUE(accepts(from_above, Schedule().parallel("s", "j")));
  EXPECT_TRUE(accepts(from_above, swapped.parallel("s", "j")));
  const auto from_diagonal = [](Script&, T, A y, E i, E j) { y(i, j) = y(i - 1, j - 1) + 1; };
  EXPECT_TRUE(accepts(from_diagonal, Schedule().parallel("s", "j")));
  EXPECT_FALSE(accepts(from_diagonal, Schedule().parallel("s", "j").then(swapped)));
  EXPECT_FALSE(accepts([](Script&, T, A y, E i, E j) { y(i, j) = y(i - 1, j + 1); }, swapped));
  EXPECT_TRUE(accepts([](Script&, T, A y, E i, E j) { y(2 * i, j) = y(2 * i + 3, j); }, rows));
  EXPECT_TRUE(accepts([](Script& s, T, A y, E i, E j) { s.when(i == 3, [&] { y(0, j) = 1; }); }, rows));
  EXPECT_TRUE(accepts([](Script&, T x, A y, E i, E j) { y(0, i * x.dim(1) + j) = 1; }, rows));
  EXPECT_FALSE(accepts([](Script&, T x, A y, E i, E j) { y(0, i * x.dim(0) + j) = 1; }, rows));
  EXPECT_TRUE(accepts([](Script&, T x, A y, E i, E j) { y(x(0, 0) + i, j) = 1; }, rows));
  // Data wraps, so iterations 0 and 65536 meet.
  EXPECT_FALSE(accepts([](Script&, T, A y, E i, E j) { y(cast(i32, i) * 65536, j) = 1; }, rows));
}

TEST(ScriptSchedule, AnIndexFromDataNeedsAPromiseThatCanBeChecked) {
  const std::string store = line_at(2);
  const Operator op = on_ints("n", [](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", x.dim(0))) y(x(i)) = i;
  });
  EXPECT_THAT(why_refused(op, Schedule().parallel("s", "i")),
              says("y[x[i]]", store, R"(assume_independent("s", "i"))"));
  const Schedule promised =
      Schedule().assume_independent("s", "i").vectorize("s", "i", 2).parallel("s", "i.outer");
  expect_same_result(op, Schedule::from_json(promised.to_json()), {list_of<int32_t>({2, 4, 0, 1, 3})});
  EXPECT_THAT(refusal([&] { check_independence(lower(op, promised), {list_of<int32_t>({2, 0, 1, 2})}); }),
              says("parallel loop 'i.outer' meet at element [2] of 'y'", "iteration 0 writes",
                   "iteration 1 writes", store));
}

TEST(ScriptSchedule, ALoopStaysInsideWhatItsBoundsDependOn) {
  const Tensor a = input("a", i32, {8});
  const Operator op("op", a, script("s", [&](Script& s) {
                      const Array c = s.output("c", i32, {8, 8});
                      for (const Expr& i : s.range("i", 8)) {
                        for (const Expr& j : s.range("j", i + 1)) c(i, j) += a(i) * a(j);
                      }
                      return c;
                    }));
  const Schedule split = Schedule().split("s", "i", 4).split("s", "j", 4);
  EXPECT_THAT(why_refused(op, split.reorder("s", {"j.outer", "i.inner"})),
              says(line_at(), "'j' depend on 'i'"));
  const Ints c = jit(op, split)({list_of<int32_t>({1, 2, 3, 4, 5, 6, 7, 8})})[0].to_vector<int32_t>();
  EXPECT_THAT(std::span(c).last(8), ElementsAre(8, 16, 24, 32, 40, 48, 56, 64));
  EXPECT_EQ(std::accumulate(c.begin(), c.end(), 0), 750);
}

TEST(ScriptSchedule, RefusesWhatItCannotDoAndSaysWhy) {
  const Operator op = on_ints(4, [](Script& s, T x, A y) {
    for (const Expr& i : s.range("row", 4)) {
      y(i) = 1;
      for (const Expr& j : s.range("column", x.dim(0))) s.break_if(x(j) == i);
    }
  });
  const std::string line = line_at(-3);
  EXPECT_THAT(why_refused(op, Schedule().parallel("s", "column")), says(line, "leaves loop 'column' early"));
  EXPECT_THAT(why_refused(op, Schedule().split("s", "column", 2)), says("leaves loop 'column' early"));
  EXPECT_THAT(why_refused(op, Schedule().fuse("s", {"row", "column"}, "f")),
              says("'row' holds more than the next loop"));
  EXPECT_THAT(why_refused(op, Schedule().unroll("s", "column")), says("cannot be unrolled", "early"));
  EXPECT_THAT(why_refused(op, Schedule().split("s", "rows", 2)), says("no loop 'rows'", "'row', 'column'"));
  EXPECT_THAT(why_refused(op, Schedule().split("s", "row", 0)), says("factor"));
  EXPECT_THAT(why_refused(op, Schedule().compute_inline("s")), says("is a script"));
  EXPECT_THAT(why_refused(op, Schedule().vectorize("s", "row").parallel("s", "column")),
              says("inside the vectorized loop 'row'"));
}

TEST(ScriptSchedule, AFillIsDroppedOnlyWhereItIsOverwritten) {
  const auto fills = [](const Body& body) {
    return loops(on_ints("n", body)).find(".fill") != std::string::npos;
  };
  EXPECT_FALSE(fills([](Script& s, T x, A y) {
    const Array copy = s.scratch("copy", i32, x.shape());
    for (const Expr& i : s.range("i", x.dim(0))) copy(i) = x(i);
    for (const Expr& i : s.range("i", x.dim(0))) {
      s.when(i % 2 == 0, [&] { y(i) = copy(x(i)); }).otherwise([&] { y(i) = 0; });
      y(i) += 1;
    }
  }));
  EXPECT_TRUE(fills([](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", 1, x.dim(0))) y(i) = 1;
  }));
  const Operator adds = on_ints("n", [](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", x.dim(0))) y(i) += 1;
  });
  EXPECT_THAT(loops(adds), says("for i in range(n):\n    y[i] = 0\n"));
  EXPECT_TRUE(fills([](Script& s, T x, A y) {
    for (const Expr& i : s.range("i", x.dim(0))) {
      s.continue_if(x(i) > 0);
      y(i) = 1;
    }
  }));
}

TEST(ScriptSchedule, ConditionalsInAVectorLoopBecomeMasks) {
  const Tensor x = input("x", f32, {64});
  const Operator op("op", x, script("s", [&](Script& s) {
                      const Array y = s.output("y", f32, {64});
                      for (const Expr& i : s.range("i", 64)) s.when(x(i) > 0, [&] { y(i) = sqrt(x(i)); });
                      return y;
                    }));
  const Schedule schedule = Schedule().vectorize("s", "i", 16);
  expect_same_result(op, schedule, {random_buffer(x.type())});
  for (const char* target : {"avx2", "avx512"}) {
    const std::string code = show(op, schedule, KernelView::assembly, Target::parse(target));
    EXPECT_TRUE(code.find("vsqrtps") != std::string::npos && code.find("vsqrtss") == std::string::npos)
        << target;
  }
}

}  // namespace
}  // namespace weft::test
