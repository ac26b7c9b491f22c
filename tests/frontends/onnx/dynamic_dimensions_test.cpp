// ONNX models in which sizes depend on data.

#include "frontends/onnx/onnx_models.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

TEST(Onnx, ArithmeticOnSizesFromDataRoundsTowardZero) {
  const OnnxModel model =
      model_of({{"NonZero", {"x0"}, {"found"}},
                {"Size", {"found"}, {"count"}},
                {"Div", {"count", "minus_two"}, {"end"}},
                {"Range", {"zero", "end", "minus_one"}, {"y"}}},
               1, {{"zero", scalar(0)}, {"minus_one", scalar(-1)}, {"minus_two", scalar(-2)}});
  const Buffer seven = ints({1, 1, 0, 1, 1, 1, 1, 1});
  EXPECT_THAT(Session(model)({seven})[0].to_vector<int64_t>(), ElementsAre(0, -1, -2));
}

// "kept" is the elements of "x0" that are not zero, and "count" is their number, in a tensor of one element.
std::vector<OnnxNode> after_filtering(std::vector<OnnxNode> nodes) {
  nodes.insert(nodes.begin(), {{"NonZero", {"x0"}, {"found"}},
                               {"Constant", {}, {"first_axis"}, {{{"value_ints", Ints{0}}}}},
                               {"Squeeze", {"found", "first_axis"}, {"places"}},
                               {"Gather", {"x0", "places"}, {"kept"}},
                               {"Shape", {"kept"}, {"count"}}});
  return nodes;
}

TEST(Onnx, ShapesThatDependOnDataSteerLaterNodes) {
  const Session session(model_of(after_filtering({{"Min", {"count", "two"}, {"k"}},
                                                  {"TopK", {"kept", "k"}, {"best", "where"}},
                                                  {"ConstantOfShape", {"count"}, {"zeros"}},
                                                  {"Concat", {"best", "zeros"}, {"all"}, {{{"axis", 0}}}},
                                                  {"Slice", {"all", "zero", "last"}, {"y"}}}),
                                 1, {{"two", ints({2})}, {"zero", ints({0})}, {"last", ints({-1})}}));
  const auto result = [&](const Floats& x) { return session({Buffer::of({4}, x)})[0].to_vector<float>(); };
  EXPECT_THAT(result({3, 0, 9, 5}), ElementsAre(9, 5, 0, 0));
  EXPECT_THAT(result({0, 0, 7, 0}), ElementsAre(7));
  EXPECT_THAT(result({0, 0, 0, 0}), ElementsAre());
}

TEST(Onnx, AnIfOnDataMayHaveBranchesOfDifferentLengths) {
  const OnnxGraph none = {{}, {{"nothing"}}, {}, {{"nothing", Buffer::of<float>({1}, {-1})}}};
  const OnnxGraph some = {{}, {{"negated"}}, {{"Neg", {"kept"}, {"negated"}}}};
  const Session session(model_of(
      after_filtering({{"Equal", {"count", "zero"}, {"empty"}},
                       {"If", {"empty"}, {"y"}, subgraphs({{"then_branch", none}, {"else_branch", some}})}}),
      1, {{"zero", ints({0})}}));
  EXPECT_THAT(session({Buffer::of<float>({3}, {3, 0, 9})})[0].to_vector<float>(), ElementsAre(-3, -9));
  EXPECT_THAT(session({Buffer(f32, {3})})[0].to_vector<float>(), ElementsAre(-1));
}

Buffer floats(const Floats& values) { return Buffer::of({std::ssize(values)}, values); }

TEST(Onnx, ArithmeticOnDynamicDimensionsThatCancelsStillCompiles) {
  const Session rolled(model_of(after_filtering({{"Slice", {"kept", "last", "end"}, {"tail"}},
                                                 {"Slice", {"kept", "first_axis", "last"}, {"head"}},
                                                 {"Concat", {"tail", "head"}, {"turned"}, {{{"axis", 0}}}},
                                                 {"Add", {"kept", "turned"}, {"y"}}}),
                                1, {{"last", ints({-1})}, {"end", ints({INT64_MAX})}}));
  EXPECT_THAT(rolled({floats({1, 0, 20, 300})})[0].to_vector<float>(), ElementsAre(301, 21, 320));
}

TEST(Onnx, ARangeMayStartOrEndAtADynamicDimension) {
  const auto range = [](const std::vector<std::string>& operands) {
    const OnnxModel model =
        model_of(after_filtering({{"Size", {"kept"}, {"n"}}, {"Range", operands, {"y"}}}), 1,
                 {{"five", scalar(5)}, {"minus_one", scalar(-1)}, {"huge", scalar(int64_t{1} << 40)}});
    return Session(model)({floats({1, 0, 2})})[0].to_vector<int64_t>();
  };
  EXPECT_THAT(range({"n", "minus_one", "minus_one"}), ElementsAre(2, 1, 0));
  EXPECT_THAT(range({"five", "n", "minus_one"}), ElementsAre(5, 4, 3));
  EXPECT_THAT(range({"n", "huge", "huge"}), ElementsAre(2));
}

TEST(Onnx, ADynamicDimensionMayCancelOrMeetTheGreatestInteger) {
  const auto up_to_end = [](std::vector<OnnxNode> nodes) {
    nodes.insert(nodes.begin(), {"Size", {"kept"}, {"n"}});
    nodes.push_back({"Range", {"zero", "end", "one"}, {"y"}});
    const OnnxModel model = model_of(after_filtering(nodes), 1,
                                     {{"zero", scalar(0)}, {"one", scalar(1)}, {"most", scalar(INT64_MAX)}});
    return Session(model)({floats({1, 0, 2, 3})})[0].to_vector<int64_t>();
  };
  EXPECT_THAT(up_to_end({{"Add", {"n", "one"}, {"more"}}, {"Sub", {"more", "n"}, {"end"}}}), ElementsAre(0));
  EXPECT_THAT(up_to_end({{"Min", {"most", "n"}, {"same"}}, {"Sub", {"same", "one"}, {"end"}}}),
              ElementsAre(0, 1));
}

TEST(Onnx, ArithmeticOnDynamicDimensionsKeepsItsWidth) {
  const auto sliced_by = [](std::vector<OnnxNode> nodes) {
    nodes.push_back({"Slice", {"x0", "first_axis", "end"}, {"y"}});
    const OnnxModel model =
        model_of(after_filtering(nodes), 1, {{"three", ints({3})}, {"huge", ints({int64_t{1} << 40})}});
    return Session(model)({floats({1, 0, 2})})[0].to_vector<float>();
  };
  EXPECT_THAT(sliced_by({{"Sub", {"count", "three"}, {"negative"}},
                         {"Cast", {"negative"}, {"byte"}, {{{"to", 2}}}},
                         {"Cast", {"byte"}, {"end"}, {{{"to", 7}}}}}),
              ElementsAre(1, 0, 2));
  EXPECT_THAT(sliced_by({{"Mul", {"count", "huge"}, {"large"}}, {"Div", {"large", "huge"}, {"end"}}}),
              ElementsAre(1, 0));
}

TEST(Onnx, ADynamicDimensionThatWouldChangeAShapeFailsTheRun) {
  const Session squeezed(model_of(after_filtering({{"Squeeze", {"kept"}, {"y"}}}), 1));
  EXPECT_THAT(squeezed({floats({1, 0, 2})})[0].to_vector<float>(), ElementsAre(1, 2));
  EXPECT_EQ(squeezed({floats({1, 0, 0})})[0].shape(), Shape{});

  const Session product(
      model_of(after_filtering({{"NonZero", {"x1"}, {"others"}},
                                {"Einsum", {"found", "others"}, {"y"}, {{{"equation", "ij,ij->ij"}}}}}),
               2));
  EXPECT_THAT(product({floats({0, 1, 1}), floats({1, 0, 1})})[0].to_vector<int64_t>(), ElementsAre(0, 4));
  EXPECT_THAT(refusal([&] { return product({floats({0, 1, 0}), floats({1, 1, 1})}); }),
              says("of its inputs differ"));
}

TEST(Onnx, ResizeChangesADynamicDimensionEvenIfTheNewSizeIsItsBound) {
  const OnnxModel model =
      model_of(after_filtering({{"Resize", {"kept", "", "", "four"}, {"y"}}}), 1, {{"four", ints({4})}});
  EXPECT_THAT(Session(model)({floats({1, 0, 3, 0})})[0].to_vector<float>(), ElementsAre(1, 1, 3, 3));
}

}  // namespace
}  // namespace weft::test
