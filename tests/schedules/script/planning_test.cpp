// What the planner makes of scripts, and what it says of the loops that it cannot help.

#include "schedules/script/scheduling.h"
#include "weft/generators/show.h"

namespace weft::test {
namespace {

TEST(ScriptPlan, AProductInThreeLoopsGetsTheProductsPlan) {
  const Tensor a = input("a", f32, {50, 70}), b = input("b", f32, {70, 90});
  const auto in_variable = [&](Script& s, A y) {
    for (const Expr& i : s.range("i", 50)) {
      for (const Expr& j : s.range("j", 90)) {
        Var dot = s.var("dot", 0.0F);
        for (const Expr& k : s.range("k", 70)) dot += a(i, k) * b(k, j);
        y(i, j) = max(dot, 0);
      }
    }
  };
  const auto by_rows = [&](Script& s, A y) {
    for (const Expr& k : s.range("k", 70)) {
      for (const Expr& i : s.range("i", 50)) {
        for (const Expr& j : s.range("j", 90)) y(i, j) += a(i, k) * b(k, j);
      }
    }
  };
  for (const Operator& op :
       {with_output({a, b}, f32, {50, 90}, in_variable), with_output({a, b}, f32, {50, 90}, by_rows)}) {
    EXPECT_THAT(planned(op), says(R"(as_compute("s"))", R"(register_tile("y", {"i", "j"})"));
    run_both_ways(op, random_inputs(op));
    EXPECT_EQ(RecipeBook().plan(op.with_constant_inputs({"b"}), Target::parse("avx2")).packers.size(), 1);
  }
}

TEST(ScriptPlan, APaddedConvolutionIsOneReduction) {
  const Tensor x = input("x", f32, {6, 40}), w = input("w", f32, {16, 6, 5});
  const Operator op = with_output({x, w}, f32, {16, 40}, [&](Script& s, A y) {
    for (const Expr& o : s.range("o", 16)) {
      for (const Expr& t : s.range("t", 1, 40)) {
        for (const Expr& c : s.range("c", 6)) {
          for (const Expr& r : s.range("r", 5))
            s.when(t + r >= 2 && t + r < 42, [&] { y(o, t) += x(c, t + r - 2) * w(o, c, r); });
        }
      }
    }
  });
  EXPECT_THAT(loops(op, Schedule().as_compute("s")), Not(testing::ContainsRegex("allocate.*allocate")));
  run_both_ways(op, random_inputs(op));
}

TEST(ScriptPlan, SaysWhyAScriptIsNoCompute) {
  const std::string line = line_at(2);
  const Operator op =
      on_grid({4, 4}, [](Script&, T x, A y, E i, E j) { y(i, j) = y(i, max(j - 1, 0)) + x(i, j); });
  EXPECT_THAT(why_refused(op, Schedule().as_compute("s")),
              says("loop 'j' neither runs along an axis of 'y' nor only accumulates"));
  EXPECT_THAT(
      show(op, Schedule(), KernelView::schedule, Target::parse("avx2").with_threads(2)),
      testing::AllOf(says("// loop 'j' of 's' is scalar and serial: one iteration writes y[i, j]", line),
                     Not(says("loop 'i'"))));
}

TEST(ScriptPlan, PutsQueriesInLanesWithACopyOfEach) {
  const Tensor q = input("q", f32, {200, 32}), k = input("k", f32, {200, 32});
  const Operator op = with_output({q, k}, f32, {200}, [&](Script& s, A y) {
    for (const Expr& i : s.range("i", 200)) {
      Var mixed = s.var("mixed", 0.0F);
      const Axis d("d", 32);
      for (const Expr& j : s.range("j", i + 1)) mixed = mixed * 0.5F + tanh(sum(q(i, d) * k(j, d), d));
      y(i) = mixed;
    }
  });
  EXPECT_THAT(planned(op, 2), says(R"(vectorize("s", "i", 32))", R"(parallel("s", "i.outer"))",
                                   R"(compute_at("q_copy", "s", "i.inner"))"));
  run_both_ways(op, random_inputs(op));
}

TEST(ScriptPlan, KeepsARowInRegistersAndSharesAHistogram) {
  const Tensor starts = input("starts", i32, {4}), x = input("x", f32, {60, 100});
  const Operator rows = with_output({starts, x}, f32, {3, 100}, [&](Script& s, A y) {
    for (const Expr& i : s.range("i", 3)) {
      for (const Expr& p : s.range("p", starts(i), starts(i + 1))) {
        for (const Expr& c : s.range("c", 100)) y(i, c) += x(p, c);
      }
    }
  });
  EXPECT_THAT(planned(rows), says(R"(reorder("s", {"c.outer", "p"}))", R"(store_in_registers("y_tile"))"));
  run_both_ways(rows, {list_of<int32_t>({0, 7, 7, 60}), random_buffer(x.type())});

  const Tensor bytes = input("bytes", u8, {100000});
  const Operator counts = with_output(bytes, i32, {256}, [&](Script& s, A y) {
    for (const Expr& i : s.range("i", 100000)) y(bytes(i)) += 1;
  });
  EXPECT_THAT(planned(counts, 2), testing::AllOf(says("parallel("), Not(says("vectorize("))));
  run_both_ways(counts, random_inputs(counts));
  const Operator unbounded = on_ints("n", [](Script& s, T at, A y) {
    for (const Expr& i : s.range("i", at.dim(0))) y(at(i)) += 1;
  });
  EXPECT_THAT(planned(unbounded, 2), Not(says("parallel(")));
}

TEST(ScriptPlan, MasksTheTailOfARowUnlessItsElementsAreNarrow) {
  for (const DType dtype : {i32, u8}) {
    const Tensor x = input("x", dtype, {"n"});
    const Operator op = with_output(x, dtype, x.shape(), [&](Script& s, A y) {
      for (const Expr& i : s.range("i", x.dim(0))) y(i) = x(i) / 3;
    });
    const Schedule in_vectors = Schedule().vectorize("s", "i", 16);
    EXPECT_EQ(loops(op, in_vectors).find("  for i.inner in range(n % 16)") != std::string::npos, dtype == u8);
    const Kernel kernel = jit(op, in_vectors);
    for (const int64_t n : {1, 15, 16, 37}) {
      const Buffer row = random_buffer({dtype, {n}});
      EXPECT_TRUE(agrees(kernel({row})[0], interpret(op, {row})[0]));
    }
  }
}

TEST(ScriptPlan, KeepsTheTasksCopiesOfAHistogramApart) {
  const Tensor bytes = input("bytes", u8, {100000});
  const Operator counts = with_output(bytes, i32, {10}, [&](Script& s, A y) {
    for (const Expr& i : s.range("i", 100000)) y(bytes(i) % 10) += 1;
  });
  // 128 bytes lie between the two.
  EXPECT_THAT(loops(counts, Schedule().split("s", "i", 50000).parallel("s", "i.outer")),
              says("allocate y.copies: i32[2, 42]"));
  run_both_ways(counts, random_inputs(counts));
}

TEST(ScriptPlan, SharesALightSweepThatTakesTurnsWithAParallelOne) {
  const Tensor x = input("x", f32, {128, 256});
  const Operator op = with_output(x, f32, x.shape(), [&](Script& s, A y) {
    const Array next = s.scratch("next", f32, x.shape());
    for ([[maybe_unused]] const Expr& t : s.range("t", 2)) {
      for (const Expr& i : s.range("heavy", 128)) {
        for (const Expr& j : s.range("j", 256)) next(i, j) = tanh(y(127 - i, j) + x(i, j));
      }
      for (const Expr& i : s.range("light", 128)) {
        for (const Expr& j : s.range("k", 256)) y(i, j) = next(i, j);
      }
    }
  });
  EXPECT_THAT(planned(op, 2), says(R"(parallel("s", "heavy.outer"))", R"(parallel("s", "light.outer"))"));
  run_both_ways(op, random_inputs(op));
}

TEST(ScriptPlan, TransposesRowsThatLanesWalkAlong) {
  const Tensor x = input("x", f32, {21, 1027});
  const Operator op = with_output(x, f32, x.shape(), [&](Script& s, A y) {
    for (const Expr& c : s.range("c", 21)) {
      Var state = s.var("state", 0.0F);
      for (const Expr& t : s.range("t", 1027)) {
        state = state * 0.5F + x(c, t);
        y(c, t) = state;
      }
    }
  });
  EXPECT_THAT(planned(op),
              says(R"(compute_at("x_copy", "s", "t.outer"))", R"(compute_at("y_copy", "s", "t.outer"))"));
  EXPECT_THAT(loops(op, generic_schedule(op, Target::parse("avx2"))),
              says("x_copy: f32[1, 16]", "x_copy: f32[1, 3]"));
  run_both_ways(op, random_inputs(op));
}

TEST(ScriptPlan, LeavesALoopWhoseNameASplitWouldTake) {
  const Tensor x = input("x", f32, {300, 300});
  const Operator op = with_output(x, f32, {300}, [&](Script& s, A y) {
    for (const Expr& i : s.range("i", 300)) {
      for (const Expr& j : s.range("i.inner", i)) y(i) = y(i) * 0.5F + x(j, i);
    }
  });
  run_both_ways(op, random_inputs(op));
}

}  // namespace
}  // namespace weft::test
