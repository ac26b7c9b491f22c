// C++ that runs while a script is recorded. It must mean what it would in a plain function, or be refused.

#include "support/both_ways.h"
#include "weft/dsl/script.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

class Slips : public testing::Test {
 protected:
  Operator writing_y(const std::function<void(Script&, const Array&)>& body) const {
    const Tensor result = script("s", [&](Script& s) {
      const Array y = s.output("y", i32, {4});
      body(s, y);
      return y;
    });
    return {"slip", {x, z}, result};
  }

  std::vector<int> y_of(const std::function<void(Script&, const Array&)>& body) const {
    return run_both_ways(writing_y(body), {list_of<int>({1, -1, 1, -1}), list_of<int>({10, 20, 30, 40})})[0]
        .to_vector<int>();
  }

  std::string refusal_of(const std::function<void(Script&, const Array&)>& body) const {
    return refusal([&] { return writing_y(body); });
  }

  const Tensor x = input("x", i32, {4}), z = input("z", i32, {4});
  std::string message;
};

TEST_F(Slips, AnIncrementRunsOnlyWhereItsValueIsNeeded) {
  const auto counting = [&](const std::function<Expr(const Expr&, Var&)>& value) {
    return y_of([&](Script& s, const Array& y) {
      Var k = s.var("k", 0);
      for (const Expr& i : s.range("i", 4)) y(i) = cast(i32, value(i, k));
    });
  };
  EXPECT_THAT(counting([&](const Expr& i, Var& k) { return select(x(i) > 0, z(k++), 0); }),
              ElementsAre(10, 0, 20, 0));
  EXPECT_THAT(counting([&](const Expr& i, Var& k) { return select(x(i) > 0, 0, z(k++)); }),
              ElementsAre(0, 10, 0, 20));
  EXPECT_THAT(counting([&](const Expr& i, Var& k) { return select(x(k++) > 0, k + i * 0, -k); }),
              ElementsAre(1, -2, 3, -4));
  EXPECT_THAT(counting([&](const Expr& i, Var& k) { return x(i) > 0 && z(k++) == 20; }),
              ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(counting([&](const Expr& i, Var& k) { return x(i) > 0 || z(k++) == 20; }),
              ElementsAre(1, 0, 1, 1));
}

TEST_F(Slips, AGuardCoversWhatAHelperBinds) {
  EXPECT_THAT(y_of([&](Script& s, const Array& y) {
                const auto is_positive = [&](const Expr& at) { return s.let("value", x(at)) > 0; };
                for (const Expr& i : s.range("i", 4)) y(i) = cast(i32, i > 0 && is_positive(i - 1));
              }),
              ElementsAre(0, 1, 0, 1));
}

TEST_F(Slips, AnIncrementThatCannotBeGuardedIsRefused) {
  message = refusal_of([&](Script& s, const Array& y) {
    Var k = s.var("k", 0);
    y(0) = pick(x(0), {z(k++), z(0)});
  });
  EXPECT_THAT(message, says(line_at(-2), "an operand of pick records statements"));
  const bool is_wanted = false;
  message = refusal_of([&](Script& s, const Array& y) {
    Var k = s.var("k", 0);
    y(0) = cast(i32, is_wanted && z(k++) > 0);
  });
  EXPECT_THAT(message, says(line_at(-2), "a C++ bool settles this", "'k'"));
}

TEST_F(Slips, ATensorMayNotBeAssignedInABranch) {
  message = refusal_of([&](Script& s, const Array& y) {
    Tensor source = x;
    s.when(x(0) > 0, [&] { source = z; });
    y(0) = source(0);
  });
  EXPECT_THAT(message, says(line_at(-3), "assigns to an Expr, Tensor or Array"));
}

TEST_F(Slips, ALoopMayNotChangeANativeVariable) {
  message = refusal_of([&](Script& s, const Array& y) {
    int k = 0;
    for (const Expr& i : s.range("i", 4)) y(i) = z(k++);
  });
  EXPECT_THAT(message, says(line_at(-2), "changes a C++ variable"));
  message = refusal_of([&](Script& s, const Array& y) {
    bool first = true;
    for (const Expr& i : s.range("i", 4)) y(i) = std::exchange(first, false) ? x(i) : z(i);
  });
  EXPECT_THAT(message, says(line_at(-2), "changes a C++ variable"));
  message = refusal_of([&](Script& s, const Array& y) {
    std::vector<Array> now = {s.scratch("a", i32, {1})}, next = {s.scratch("b", i32, {1})};
    for (const Expr& i : s.range("i", 4)) {
      y(i) = now[0](0);
      next[0](0) = z(i);
      std::swap(now, next);
    }
  });
  EXPECT_THAT(message, says(line_at(-6), "changes a C++ variable"));
}

TEST_F(Slips, NativeVariablesInsideALoopAreFine) {
  EXPECT_THAT(y_of([&](Script& s, const Array& y) {
                for (const Expr& i : s.range("i", 4)) {
                  for (int k = 0; k < 2; ++k) y(i) += z(k);
                }
              }),
              ElementsAre(30, 30, 30, 30));
}

}  // namespace
}  // namespace weft::test
