// Scripts with several outputs as nodes of a graph.

#include "support/scripting.h"
#include "weft/graph/compile.h"
#include "weft/graph/interpret.h"
#include "weft/operators/elementwise.h"
#include "weft/operators/multibox.h"
#include "weft/operators/reduce.h"
#include "weft/operators/registry.h"

namespace weft::test {
namespace {

const std::vector<Buffer>& three_anchors() {
  static const std::vector inputs = {
      Buffer::of<float>({1, 3, 3}, {0.2, 0.5, 0.3, 0.25, 0.3, 0.45, 0.7, 0.1, 0.2}),
      Buffer::of<float>({1, 12}, {0.1, -0.2, 0.3, 0.2, 0.2, 0.4, 0.5, -0.3, 0.7, -0.2, -0.4, -0.8}),
      Buffer::of<float>({1, 3, 4}, {-0.1, -0.1, 0.1, 0.1, -0.2, -0.2, 0.2, 0.2, 1.2, 1.2, 1.5, 1.5})};
  return inputs;
}

Buffer three_rows() {
  return Buffer::of<float>({1, 3, 6}, {1, 0.7, 0, 0, 0.10818365, 0.10008108, 0, 0.3, 0, 0, 0.22903419,
                                       0.20435292, 0, 0.45, 1, 1, 1, 1});
}

// As a user would write it, line for line like plain::multibox_transform_loc.
template <class Pack>
Operator users_transform_loc(const Pack& pack) {
  const Dim n("n");
  const Tensor cls_prob = input("cls_prob", f32, {"batch", "classes", n});
  const Tensor loc_pred = input("loc_pred", f32, {"batch", n * 4});
  const Tensor anchor = input("anchor", f32, {1, n, 4});
  return {"transform_loc", {cls_prob, loc_pred, anchor}, script("decode", [&](Script& s) {
            const Array rows = s.output("rows", f32, {"batch", n, 6}, -1);
            const Array count = s.output("count", i32, {"batch"});
            for (const Expr& b : s.range("b", rows.dim(0))) {
              Var kept = s.var("kept", 0);
              for (const Expr& i : s.range("i", n)) {
                Var score = s.var("score", -1.F);
                Var best = s.var("best", 0);
                for (const Expr& c : s.range("c", 1, cls_prob.dim(1))) {
                  s.when(cls_prob(b, c, i) > score, [&] {
                    score = cls_prob(b, c, i);
                    best = c;
                  });
                }
                s.continue_if(score < 0.01F);
                rows(b, kept, 0) = cast(f32, best - 1);
                rows(b, kept, 1) = score;
                for (int axis = 0; axis < 2; ++axis) {
                  const Expr low = anchor(0, i, axis);
                  const Expr high = anchor(0, i, axis + 2);
                  const Expr centre = (low + high) / 2 + loc_pred(b, 4 * i + axis) * 0.1F * (high - low);
                  const Expr half = exp(loc_pred(b, 4 * i + axis + 2) * 0.2F) * (high - low) / 2;
                  rows(b, kept, axis + 2) = clamp(centre - half, 0, 1);
                  rows(b, kept, axis + 4) = clamp(centre + half, 0, 1);
                }
                ++kept;
              }
              count(b) = kept;
            }
            return pack(rows, count);
          })};
}

class ScriptInGraph : public testing::Test {
 protected:
  const std::vector<Value> inputs = {Value::input("cls_prob", three_anchors()[0].type()),
                                     Value::input("loc_pred", three_anchors()[1].type()),
                                     Value::input("anchor", three_anchors()[2].type())};
  const Operator builtin = ops::multibox_transform_loc(three_anchors()[0].type());
};

TEST_F(ScriptInGraph, TransformLocIsTheSameWhateverItReturnsAndWhereverItRuns) {
  using A = const Array&;
  for (const Operator& op : {builtin, users_transform_loc([](A a, A b) { return std::tuple{a, b}; }),
                             users_transform_loc([](A a, A b) { return std::pair{a, b}; }),
                             users_transform_loc([](A a, A b) { return std::array{a, b}; }),
                             users_transform_loc([](A a, A b) { return std::vector{a, b}; })}) {
    const Values results = call(op, inputs, {{f32, {1, 3, 6}}, {i32, {1}}});
    const Graph graph(inputs, {{"rows", results[0]}, {"count", results[1]}});
    for (const auto& outputs :
         {interpret(op, three_anchors()), jit(op)(three_anchors()), compile(graph)(three_anchors())}) {
      EXPECT_TRUE(agrees(outputs[0], three_rows()));
      EXPECT_TRUE(agrees(outputs[1], list_of<int32_t>({3})));
    }
  }
}

TEST_F(ScriptInGraph, AnOutputMayBeIgnoredUsedTwiceOrReturnedTwice) {
  const Value count = call(builtin, inputs)[1];
  const Value squared = call(ops::elementwise("multiply", {count.type(), count.type()}), {count, count});
  const auto outputs =
      compile(Graph(inputs, {{"squared", squared}, {"a", count}, {"b", count}}))(three_anchors());
  EXPECT_TRUE(agrees(outputs[0], list_of<int32_t>({9})));
  EXPECT_TRUE(agrees(outputs[1], list_of<int32_t>({3})));
  EXPECT_TRUE(agrees(outputs[2], list_of<int32_t>({3})));
}

TEST_F(ScriptInGraph, ADynamicDimensionFlowsOnAsASize) {
  const Operator strict = OperatorRegistry::builtin().make(
      "multibox_transform_loc", {{"cls_prob", inputs[0].type()}}, {{"threshold", 0.4}});
  const Values results = call(strict, inputs);
  const Value kept = trim(results[0], results[1], "kept", 1);
  const Value mean = call(ops::reduce_mean(kept.type(), {0, 1}), {kept});
  const auto outputs = compile(Graph(inputs, {{"kept", kept}, {"mean", mean}}))(three_anchors());
  EXPECT_EQ(outputs[0].shape(), (Shape{1, 2, 6}));
  EXPECT_FLOAT_EQ(outputs[1].values<float>()[1], (0.7F + 0.45F) / 2);
}

TEST_F(ScriptInGraph, OutputsThatDifferFromTheNodesAreRefusedWithBothLists) {
  EXPECT_THAT(refusal([&] { return call(builtin, inputs, {{i32, {1}}, {f32, {1, 3, 6}}}); }),
              says("scripts_test.cpp", "i32[1], f32[1, 3, 6]", "f32[1, 3, 6], i32[1]"));
}

}  // namespace
}  // namespace weft::test
