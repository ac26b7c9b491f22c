// What a gradient looks like, what it does at branches, and what is refused.

#include "support/checks.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/gradient.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/script.h"
#include "weft/dsl/stage.h"
#include "weft/generators/jit.h"

namespace weft::test {
namespace {

using testing::Each;
using testing::ElementsAre;

Buffer floats(const std::vector<float>& values) { return Buffer::of({std::ssize(values)}, values); }

std::vector<float> slopes(const Operator& op, const std::vector<float>& x) {
  const Buffer ones = floats(std::vector<float>(x.size(), 1));
  std::vector<float> interpreted = interpret(gradient(op), {floats(x), ones})[0].to_vector<float>();
  EXPECT_THAT(jit(gradient(op))({floats(x), ones})[0].to_vector<float>(),
              testing::Pointwise(testing::FloatEq(), interpreted));
  return interpreted;
}

class Gradient : public testing::Test {
 protected:
  Dim n = "n";
  Tensor x = input("x", f32, {n});
  Axis i{"i", n};
};

TEST_F(Gradient, OfAStridedConvolutionHasNoScatter) {
  const Tensor image = input("image", f32, {3, 2 * n}), w = input("w", f32, {4, 3, 5});
  const Axis o("o", 4), c("c", 3), k("k", 5);
  const Expr place = 2 * i + k - 2;
  const Operator op(
      "conv", {image, w},
      compute("y", {o, i},
              sum(select(place >= 0 && place < 2 * n, image(c, place), 0) * w(o, c, k), {c, k})));
  const Operator backward = gradient(op);
  EXPECT_THAT(backward.stages(), Each(testing::Pointee(testing::Field(&Stage::kind, StageKind::compute))));
  EXPECT_EQ(backward.stages().size(), 2U);
  check_gradient(op, {random_buffer({f32, {3, 14}}), random_buffer(w.type())});
}

TEST_F(Gradient, ABranchNotTakenAddsNothing) {
  const Tensor roots = compute("roots", i, sqrt(x(i))), doubled = compute("doubled", i, roots(i) * 2);
  const Tensor scripted = script("s", [&](Script& s) {
    const Array y = s.output("y", f32, {n});
    for (const Expr& j : s.range("j", n)) {
      const Expr root = s.let("root", sqrt(x(j)));
      s.when(x(j) > 0, [&] { y(j) = root + root; });
    }
    return y;
  });
  for (const Tensor& y : {compute("y", i, select(x(i) > 0, 2 * sqrt(x(i)), 0)),
                          compute("y", i, select(x(i) > 0, doubled(i), 0)), scripted})
    EXPECT_THAT(slopes(Operator("root", x, y), {-1, 0, 4}), ElementsAre(0, 0, 0.5));
}

TEST_F(Gradient, HasAGradient) {
  const Axis r("r", n);
  const Tensor total = compute("total", {}, sum(exp(x(r)) * x(n - 1 - r), r));
  const Operator first = gradient(Operator("f", x, compute("y", i, tanh(x(i)) / total())));
  check_gradient(first, {floats({0.3F, 0.9F, 1.4F}), floats({1, 0, -2})});
}

TEST_F(Gradient, OfAReducerOfOnesOwn) {
  using Tuple = Reducer::Tuple;
  const Reducer horner("sum", {0.0F}, [](const Tuple& so_far, const Tuple& next) {
    return Tuple{so_far[0] * next[0] + next[0]};
  });
  const Axis before("before", i + 1);
  check_gradient(Operator("f", x, compute("y", i, horner({x(before)}, before))),
                 {floats({0.3F, -0.9F, 1.4F, 2})});
}

TEST_F(Gradient, OfALoopThatIsLeftEarly) {
  const Tensor y = script("s", [&](Script& s) {
    const Array result = s.output("y", f32, {n});
    Var state = s.var("state", 1.0F);
    for (const Expr& j : s.range("j", n)) {
      s.continue_if(x(j) < 0);
      state *= x(j);
      s.break_if(state > 10);
      result(j) = state;
    }
    return result;
  });
  EXPECT_THAT(slopes(Operator("f", x, y), {2, -1, 3, 4, 1}), ElementsAre(4, 0, 2, 0, 0));
}

TEST_F(Gradient, SavesWhatIsCostly) {
  const Tensor w = input("w", f32, {n, n});
  const Axis r("r", n);
  const Tensor dots = compute("dots", i, sum(w(i, r) * x(r), r)),
               shifted = compute("shifted", i, dots(i) + 1);
  const Operator op("f", {x, w}, compute("y", i, sin(shifted(i))));
  EXPECT_THAT(worth_saving(op), ElementsAre("dots"));
  EXPECT_EQ(gradient(op, {"w"}, {"shifted"}).stages().size() + 2, gradient(op, {"w"}).stages().size());
  EXPECT_THAT(refusal([&] { return gradient(op, {"x"}, {"dot"}); }), says("Did you mean 'dots'?"));
}

TEST_F(Gradient, CanBeGivenByHand) {
  const Operator rounded("rounded", x, compute("y", i, round(x(i))));
  const Tensor d_y = input("d_y", f32, {n});
  const Operator op = rounded.with_gradient(Operator("straight_through", d_y, compute("d_x", i, d_y(i))));
  EXPECT_THAT(slopes(rounded, {0.3F}), ElementsAre(0));
  EXPECT_THAT(slopes(with_sizes(op, {{n, Dim(1)}}), {0.3F}), ElementsAre(1));
  EXPECT_THAT(refusal([&] { check_gradient(op, {floats({0.3F, 0.7F})}); }),
              says("for element 0 of 'x', but finite differences give"));
  EXPECT_THAT(refusal([&] { return gradient(Operator("outer", x, instantiate(op, {x}))); }),
              says("has its own gradient"));
  EXPECT_THAT(refusal([&] { return rounded.with_gradient(rounded); }),
              says("gives y: f32[n], which is none of: d_x: f32[n]"));
}

TEST_F(Gradient, RefusesWhatItCannotDeriveAtTheUsersLine) {
  const Tensor halved = script("s", [&](Script& s) {
    const Array y = s.output("y", f32, {});
    y() = x(0);
    s.loop_while([&] { return y() > 1; }, [&] { y() *= 0.5F; });
    return y;
  });
  EXPECT_THAT(refusal([&] { return gradient(Operator("f", x, halved)); }),
              says("rules_test.cpp:" + std::to_string(__LINE__ - 4) + ": a while loop"));
  const Tensor bits = compute("bits", i, reinterpret(i32, x(i)) >> 1);
  EXPECT_THAT(refusal([&] { return gradient(Operator("f", x, compute("y", i, reinterpret(f32, bits(i))))); }),
              says("made of bits"));
  EXPECT_THAT(refusal([&] { return gradient(Operator("f", x, bits)); }), says("no output of floats"));
}

}  // namespace
}  // namespace weft::test
