// Loops, branches, variables and the mistakes that can be made with them.

#include "support/scripting.h"
#include "weft/dsl/printer.h"

namespace weft::test {
namespace {

TEST(Script, ReadsYieldTheValueAtThatPoint) {
  EXPECT_THAT(run_ints({1, 2}, 6,
                       [](Script& s, const Tensor& x, const Array& y) {
                         y(0) = x(0);
                         y(1) = x(1);
                         const auto first = y(0);
                         y(0) = y(1);
                         y(1) = first;
                         Var a = s.var("a", 10);
                         Var b = a;
                         const Expr before = a;
                         a += 5;
                         std::swap(a, b);
                         y(2) = before;
                         y(3) = a++;
                         y(4) = a;
                         y(5) = b;
                       }),
              ElementsAre(2, 1, 10, 10, 11, 15));
}

TEST(Script, AConditionIsNotALastingFact) {
  EXPECT_THAT(run_ints({5}, 1,
                       [](Script& s, const Tensor& x, const Array& y) {
                         Var a = s.var("a", x(0));
                         s.when(a > 0, [&] {
                           a = 0;
                           s.when(a > 0, [&] { y(0) = 1; }).otherwise([&] { y(0) = 2; });
                         });
                       }),
              ElementsAre(2));
}

TEST(Script, CodeThatCannotBeReachedMayDivide) {
  EXPECT_THAT(run_ints({2, 7}, 1,
                       [](Script& s, const Tensor& x, const Array& y) {
                         s.when(x(0) > 0 && x(0) < 1, [&] { y(x(1) / x(0)) = 1; });
                       }),
              ElementsAre(0));
}

TEST(Script, ATupleUpdateSeesOnlyOldValues) {
  EXPECT_THAT(run_ints({1, 2, 2, 1}, 4,
                       [](Script&, const Tensor& x, const Array& y) {
                         for (int i = 0; i < 4; ++i) y(i) = x(i);
                         const std::array next = {y(0) + y(2), y(1) + y(3), y(0) - y(3), y(2) - y(1)};
                         for (int i = 0; i < 4; ++i) y(i) = next[i];
                       }),
              ElementsAre(3, 3, 0, 0));
}

TEST(Script, GuardsKeepReadsOfStorageFromHappening) {
  EXPECT_THAT(run_ints({-1, 1, 7}, 4,
                       [](Script& s, const Tensor& x, const Array& y) {
                         const Array table = s.scratch("table", i32, {2}, 1);
                         for (const Expr& i : s.range("i", 3)) {
                           const Expr guarded = select(x(i) >= 0 && x(i) < 2, table(table(x(i))) + 40, -5);
                           table(0) = 0;
                           y(i) = guarded;
                           s.when(x(i) < 0 || x(i) > 1 || table(x(i)) == 1, [&] { y(3) += 1; });
                         }
                       }),
              ElementsAre(-5, 41, -5, 3));
}

TEST(Script, BranchesChainAndReadOnlyWhatTheyReach) {
  EXPECT_THAT(run_ints({-3, 0, 1, 9}, "n",
                       [](Script& s, const Tensor& x, const Array& y) {
                         const Array flags = s.scratch("flags", boolean, {2});
                         flags(1) = true;
                         for (const Expr& i : s.range("i", x.dim(0))) {
                           s.when(!(0 <= x(i) && x(i) < 2), [&] { y(i) = y(i) + 1; })
                               .else_when(flags(x(i)), [&] { y(i) = 2; })
                               .otherwise([&] { y(i) = select(i % 2 == 1, 3, 4); });
                         }
                       }),
              ElementsAre(1, 3, 2, 1));
}

TEST(Script, ConstantConditionsAreFolded) {
  const Operator op = on_ints(1, [](Script& s, const Tensor&, const Array& y) {
    s.when(y.dim(0) > 1, [] { ADD_FAILURE(); }).else_when(true, [&] { y(0) = 7; }).otherwise([] {
      ADD_FAILURE();
    });
  });
  EXPECT_THAT(to_string(op), testing::AllOf(says("y[0] = 7"), testing::Not(says("if"))));
}

TEST(Script, RangesCountAsPythonsDo) {
  const Operator op = on_ints(5, [](Script& s, const Tensor& x, const Array& y) {
    Var k = s.var("k", 0);
    for (const Expr& i : s.range("i", x(0), x(1), x(2))) y(k++) = i;
    y(4) = k;
  });
  const auto counted = [&](const Ints& bounds) {
    return run_both_ways(op, {list_of(bounds)})[0].to_vector<int32_t>();
  };
  EXPECT_THAT(counted({2, 9, 3}), ElementsAre(2, 5, 8, 0, 3));
  EXPECT_THAT(counted({4, -2, -2}), ElementsAre(4, 2, 0, 0, 3));
  EXPECT_THAT(counted({5, INT32_MIN, 1}), ElementsAre(0, 0, 0, 0, 0));
  EXPECT_THAT(fails_both_ways(op, {list_of<int32_t>({0, 3, 0})}), says("loop 'i' has a step of 0"));
}

TEST(Script, BoundsAreReadOnceAndMayFollowOuterLoops) {
  EXPECT_THAT(run_ints({3}, 2,
                       [](Script& s, const Tensor& x, const Array& y) {
                         Var end = s.var("end", x(0));
                         for (const Expr& i : s.range("i", end)) end += i;
                         y(0) = end;
                         for (const Expr& i : s.range("i", 2, 5)) {
                           for (const Expr& j : s.range("j", i, 5)) y(1) += 10 * i + j;
                         }
                       }),
              ElementsAre(6, 180));
}

TEST(Script, WhileBreakAndContinue) {
  EXPECT_THAT(run_ints({27, 4, -1, 6, 100, 8}, 2,
                       [](Script& s, const Tensor& x, const Array& y) {
                         Var value = s.var("value", x(0));
                         s.loop_while([&] { return value != 1; },
                                      [&] {
                                        value =
                                            select((value & 1) == 0, value >> 1, (value << 1) + value + 1);
                                        y(0) += 1;
                                      });
                         for (const Expr& i : s.range("i", 1, 6).unroll()) {
                           s.continue_if(x(i) < 0);
                           s.break_if(x(i) > 50);
                           y(1) += x(i);
                         }
                       }),
              ElementsAre(111, 10));
}

TEST(Script, StopLeavesEveryLoop) {
  EXPECT_THAT(run_ints({3, 8, 4, 9, 6}, 3,
                       [](Script& s, const Tensor& x, const Array& y) {
                         for (const Expr& i : s.range("i", x.dim(0))) {
                           for (const Expr& j : s.range("j", i)) {
                             s.when(x(i) + x(j) == 12, [&] {
                               y(0) = j;
                               y(1) = i;
                               s.stop();
                             });
                           }
                         }
                         y(2) = -1;
                       }),
              ElementsAre(1, 2, 0));
}

TEST(Script, CompoundAssignments) {
  EXPECT_THAT(run_ints({-13}, 10,
                       [](Script&, const Tensor& x, const Array& y) {
                         for (int i = 0; i < 10; ++i) y(i) = x(0);
                         y(0) += 3, y(1) -= 3, y(2) *= 3, y(3) /= 3, y(4) %= 3;
                         y(5) &= 6, y(6) |= 4, y(7) ^= 1, y(8) <<= 2, y(9) >>= 2;
                       }),
              ElementsAre(-10, -16, -39, -5, 2, 2, -9, -14, -52, -4));
}

TEST(Script, ScratchStartsAtItsFillInEachIteration) {
  EXPECT_THAT(run_ints({1, 2, 3}, "n",
                       [](Script& s, const Tensor& x, const Array& y) {
                         for (const Expr& i : s.range("i", x.dim(0))) {
                           const Array row = s.scratch("row", i32, {x.dim(0)}, 100);
                           row(i) = x(i);
                           for (const Expr& j : s.range("j", x.dim(0))) y(i) += row(j);
                         }
                       }),
              ElementsAre(201, 202, 203));
}

TEST(Script, ChecksIndicesAndRequirementsWhenItRuns) {
  const std::string line = line_at(2);
  const Operator op = on_ints(3, [](Script& s, const Tensor& x, const Array& y) {
    s.require(x(0) != 13, "{{unlucky}: {0} of {1}", {x(0), x.dim(0)});
    y(x(0)) = 1;
  });
  const std::string store = line_at(-2);
  EXPECT_THAT(fails_both_ways(op, {list_of<int32_t>({13})}), says(line, "{unlucky}: 13 of 1"));
  EXPECT_THAT(fails_both_ways(op, {list_of<int32_t>({-1})}),
              says(store, "index -1 is out of range for axis 0 of 'y'"));
}

std::string slip(const Body& body) {
  return refusal([&] { return on_ints(4, body); });
}

TEST(ScriptSlips, ANativeBreakOrReturn) {
  const Body breaks = [](Script& s, const Tensor&, const Array& y) {
    for (const Expr& i : s.range("i", 4)) {
      y(i) = 1;
      break;
    }
  };
  EXPECT_THAT(slip(breaks), says(line_at(-5), "a C++ break or return", "break_if()"));
  const Body returns = [](Script& s, const Tensor&, const Array&) {
    for ([[maybe_unused]] const Expr& i : s.range("i", 4)) return;
  };
  EXPECT_THAT(slip(returns), says(line_at(-2), "a C++ break or return"));
}

TEST(ScriptSlips, AHandleThatIsTreatedAsAVariable) {
  const Body scans = [](Script& s, const Tensor& x, const Array& y) {
    Expr total = 0;
    for (const Expr& i : s.range("i", 4)) y(i) = total = total + x(i);
  };
  EXPECT_THAT(slip(scans), says(line_at(-2) + ": this loop or branch of script 's' assigns", "var()"));
  const Body chooses = [](Script& s, const Tensor& x, const Array& y) {
    Expr chosen = 0;
    s.when(x(0) > 0, [&] { chosen = 1; });
    y(0) = chosen;
  };
  EXPECT_THAT(slip(chooses), says(line_at(-3), "that was made outside it"));
  const Body counts = [](Script& s, const Tensor&, const Array& y) {
    std::vector<Expr> at = {0};
    s.loop_while([&] { return y(at) < 1; }, [&] { at[0] = at[0] + 1; });
  };
  EXPECT_THAT(slip(counts), says(line_at(-2), "that was made outside it"));
  const Body takes_turns = [](Script& s, const Tensor& x, const Array&) {
    Array before = s.scratch("before", i32, {}), after = s.scratch("after", i32, {});
    for (const Expr& i : s.range("i", 4)) {
      after() = before() + x(i);
      std::swap(before, after);
    }
  };
  EXPECT_THAT(slip(takes_turns), says(line_at(-5), "that was made outside it", "take turns"));
}

TEST(Script, AnExprMayChangeInTheBlockThatMadeIt) {
  const Tensor x = input("x", i32, {2});
  const Tensor y = script("s", [&](Script& s) {
    const Array out = s.output("y", i32, {2});
    for (const Expr& i : s.range("i", 2)) {
      Expr power = x(i);
      s.when(power < 0, [&] { s.stop(); });
      for (int squarings = 0; squarings < 2; ++squarings) s.call([&](Script&) { power = power * power; });
      out(i) = power;
    }
    return out;
  });
  EXPECT_THAT(interpret(Operator("op", {x}, {y}), {Buffer::of<int32_t>({2}, {2, 3})})[0].to_vector<int32_t>(),
              testing::ElementsAre(16, 81));
}

TEST(ScriptSlips, AValueOutsideItsScope) {
  const Body rebinds = [](Script& s, const Tensor& x, const Array& y) {
    Expr last;
    for (const Expr& i : s.range("i", 4)) last = x(i);
    y(0) = last;
  };
  EXPECT_THAT(slip(rebinds), says(line_at(-2) + ": script 's' uses 'i'", line_at(-3), "var()"));
  const Body escapes = [](Script& s, const Tensor& x, const Array& y) {
    std::optional<Var> inner;
    s.when(x(0) > 0, [&] { inner.emplace(s.var("inner", 1)); });
    y(0) = *inner;
  };
  EXPECT_THAT(slip(escapes), says(line_at(-2), "uses 'inner'", "outside the block"));

  std::optional<Array> leaked;
  on_ints(1, [&](Script&, const Tensor&, const Array& y) { leaked = y; });
  EXPECT_THAT(refusal([&] { return (*leaked)(0); }), says(line_at(), "script 's' has ended"));
}

TEST(ScriptSlips, OutputsThatAreNotReturnedAsDeclared) {
  const Body forgets = [](Script& s, const Tensor&, const Array&) { s.output("count", i32, {}); };
  EXPECT_THAT(slip(forgets), says(line_at(-1), "declares the output 'count' but does not return it"));
  const auto returns_scratch = [](Script& s) { return s.scratch("t", f32, {2}); };
  const std::string made = line_at(-1);
  EXPECT_THAT(refusal([&] { return script("s", returns_scratch); }),
              says(made, "'t'", "not one of its outputs"));
  const auto twice = [](Script& s) { return std::vector(2, s.output("t", f32, {2})); };
  EXPECT_THAT(refusal([&] { return script("s", twice); }), says("returns 't' twice"));
  const Body nested = [](Script& s, const Tensor& x, const Array&) {
    s.when(x(0) > 0, [&] { s.output("z", i32, {}); });
  };
  EXPECT_THAT(slip(nested), says("'z' is declared inside a loop or a branch"));
}

TEST(ScriptSlips, WrongTypesAndStrayJumps) {
  using T = const Tensor&;
  using A = const Array&;
  const Body narrows = [](Script&, T, A y) { y(0) = 0.5F; };
  EXPECT_THAT(slip(narrows), says(line_at(-1), "'y' holds i32, but is given f32"));
  EXPECT_THAT(slip([](Script& s, T x, A) { s.when(x(0), [] {}); }), says("must be a bool, not i32"));
  EXPECT_THAT(slip([](Script& s, T, A) { s.break_loop(); }), says("no loop here to break out of"));
  EXPECT_THAT(slip([](Script& s, T x, A) { auto loop = s.range("i", cast(i64, x(0))); }),
              says("counts in i32"));
  EXPECT_THAT(slip([](Script& s, T, A) { s.require(false, "{0}"); }), says("no value is given"));
  const Body late_arm = [](Script& s, T x, A y) {
    Branch branch = s.when(x(0) > 0, [] {});
    y(0) = 1;
    std::move(branch).otherwise([] {});
  };
  EXPECT_THAT(slip(late_arm), says("no statement in between"));
}

TEST(ScriptSlips, ScratchThatSizesWouldMakeTooLarge) {
  const Operator op = on_ints(1, [](Script& s, const Tensor& x, const Array& y) {
    y(0) = cast(i32, s.scratch("pairs", u8, {x.dim(0), x.dim(0)})(0, 0));
  });
  EXPECT_THAT(fails_both_ways(op, {Buffer(i32, {50000})}), says("pairs: u8[n, n] is too large"));
}

TEST(ScriptSlips, ArithmeticOnACounterThatSizesWouldOverflow) {
  const Operator op = on_ints(1, [](Script& s, const Tensor& x, const Array& y) {
    for (const Expr& i : s.range("i", x.dim(0))) y(0) ^= i * 1'000'000'000;
  });
  EXPECT_THAT(fails_both_ways(op, {Buffer(i32, {4})}), says("can overflow 32-bit index arithmetic"));
}

}  // namespace
}  // namespace weft::test
