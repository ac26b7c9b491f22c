// When a session compiles, and what its compilations share.

#include <fstream>
#include <future>

#include "frontends/onnx/onnx_models.h"
#include "weft/graph/onnx_converter.h"
#include "weft/runtime/files.h"
#include "weft/weft.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

class OpenSession : public testing::Test {
 protected:
  Session session_of(const OnnxModel& model) {
    return Session(model, {.progress = [this](size_t done, size_t) { compiles_ += done == 0 ? 1 : 0; }});
  }

  int compiles_ = 0;
};

// As in docs/own-operator.md.
Operator rotary(const Dim& tokens, int width, float base) {
  const int half = width / 2;
  const Tensor x = input("x", f32, {tokens, width});
  const Axis t("t", tokens);
  const Axis d("d", width);
  const Axis f("f", half);
  const Tensor rate = compute("rate", f, pow(base, -2 * cast(f32, f) / width));
  const Expr angle = t * rate(d % half);
  const Expr partner = select(d < half, -x(t, d + half), x(t, d - half));
  const Tensor y = compute("y", {t, d}, x(t, d) * cos(angle) + partner * sin(angle));
  return Operator("rotary", {x}, {y}).with_kind("rotary");
}

// A product with constant weights, and then a node whose converter asks for a constant shape.
OnnxModel projected_rotary(const Buffer& weights) {
  const OnnxConverters converters =
      OnnxConverters::builtin().with("mine", "Rotary", [](const OnnxCall& node) {
        const Shape shape = node.input(0).bound().shape;
        return node.apply(rotary(shape.at(0), static_cast<int>(shape.at(1)), 100), {node.input(0)});
      });
  const OnnxGraph graph = {{{"x", f32, {{"tokens", weights.shape()[0]}}}},
                           {{"y"}},
                           {{"MatMul", {"x", "w"}, {"q"}}, {"Rotary", {"q"}, {"y"}, {}, "", "mine"}},
                           {{"w", weights}}};
  return OnnxModel({graph, {{"", 17}, {"mine", 1}}}, converters);
}

TEST_F(OpenSession, ShapeArithmeticStaysSymbolic) {
  const Session session = session_of(model_of({{"Shape", {"x0"}, {"shape"}},
                                               {"ReduceProd", {"shape"}, {"count"}},
                                               {"Reshape", {"x0", "count"}, {"flat"}},
                                               {"Div", {"count", "two"}, {"half"}},
                                               {"Slice", {"flat", "half", "count"}, {"y"}}},
                                              1, {{"two", ints({2})}}));
  for (const Shape& shape : std::vector<Shape>{{3, 5}, {1, 1}, {40, 2}}) {
    const Floats all = random_buffer({f32, shape}).to_vector<float>();
    EXPECT_EQ(session({Buffer::of(shape, all)})[0].to_vector<float>(),
              Floats(all.begin() + std::ssize(all) / 2, all.end()));
  }
  EXPECT_EQ(compiles_, 1);
}

TEST_F(OpenSession, APositionInASmallInputIsARunTimeValue) {
  const Session session = session_of(model_of({{"Slice", {"x0", "x1", "x2"}, {"y"}}}, 3));
  const Buffer x = ints({10, 11, 12, 13, 14});
  EXPECT_THAT(session({x, ints({1}), ints({3})})[0].to_vector<int64_t>(), ElementsAre(11, 12));
  EXPECT_THAT(session({x, ints({2}), ints({9})})[0].to_vector<int64_t>(), ElementsAre(12, 13, 14));
  EXPECT_THAT(session({x, ints({4}), ints({2})})[0].to_vector<int64_t>(), ElementsAre());
  EXPECT_EQ(compiles_, 1);
  EXPECT_THAT(session({x, ints({-2}), ints({-1})})[0].to_vector<int64_t>(), ElementsAre(13));
}

TEST_F(OpenSession, ASizeOfOneThatBroadcastsGetsItsOwnKernels) {
  const Session session = session_of(model_of({{"Add", {"x0", "x1"}, {"y"}}}, 2));
  EXPECT_THAT(session({ints({1, 2}), ints({10, 20})})[0].to_vector<int64_t>(), ElementsAre(11, 22));
  EXPECT_THAT(session({ints({1, 2}), ints({10})})[0].to_vector<int64_t>(), ElementsAre(11, 12));
  EXPECT_THAT(session({ints({1, 2, 3}), ints({10})})[0].to_vector<int64_t>(), ElementsAre(11, 12, 13));
  EXPECT_EQ(compiles_, 2);
  EXPECT_THAT(refusal([&] { return session({ints({1, 2, 3}), ints({1, 2})}); }), says("[3]", "[2]"));
}

// It adds {10, 20} to an input of any length. A length of 1 broadcasts, and so needs other kernels.
class SessionFromFiles : public OpenSession {
 protected:
  Session used_session() {
    std::filesystem::copy("models/open_external_data", folder_.path());
    Session session = session_of(OnnxModel::load(folder_ / "model.onnx"));
    EXPECT_THAT(session({Buffer::of<float>({2}, {1, 2})})[0].to_vector<float>(), ElementsAre(11, 22));
    return session;
  }

  ScratchFolder folder_;
  Buffer one_ = Buffer::of<float>({1}, {1});
};

TEST_F(SessionFromFiles, CompilesAgainAfterTheyAreDeletedOrReplaced) {
  const Session session = used_session();
  std::filesystem::remove(folder_ / "model.onnx");
  write_file(folder_ / "weights.bin", "12345678");
  EXPECT_THAT(session({one_})[0].to_vector<float>(), ElementsAre(11, 21));
  EXPECT_EQ(compiles_, 2);
}

TEST_F(SessionFromFiles, NeverMixesInWhatWasWrittenToThemSince) {
  for (const char* name : {"model.onnx", "weights.bin"}) {
    std::filesystem::remove_all(folder_.path());
    const Session session = used_session();
    std::ofstream(folder_ / name) << "12345678";
    EXPECT_THAT(refusal([&] { return session({one_}); }),
                says("model.onnx", "written to since it was loaded"));
    EXPECT_THAT(session({Buffer::of<float>({2}, {3, 4})})[0].to_vector<float>(), ElementsAre(13, 24));
  }
}

TEST_F(OpenSession, LargeOutputsOutliveLaterRuns) {
  const Session session = session_of(model_of({{"Neg", {"x0"}, {"y"}}}, 1));
  constexpr int64_t count = 1 << 20;
  const Buffer first = session({Buffer::of({count}, Floats(count, 1))})[0];
  const Buffer second = session({first})[0];
  EXPECT_EQ(first.to_vector<float>(), Floats(count, -1));
  EXPECT_EQ(second.to_vector<float>(), Floats(count, 1));
}

TEST_F(OpenSession, TheMeanOfNothingIsZero) {
  EXPECT_THAT(run("ReduceMean", {Buffer(f32, {2, 0})}).to_vector<float>(), ElementsAre(0));
}

TEST_F(OpenSession, APluginGetsConstantShapesAndTheirKernelsShareWeights) {
  const Buffer weights = random_buffer({f32, {64, 32}});
  const Session session = session_of(projected_rotary(weights));
  for (const int64_t tokens : {24, 48, 24}) {
    const Buffer x = random_buffer({f32, {tokens, 64}}, 2);
    const Buffer projected = run("MatMul", {x, weights});
    EXPECT_TRUE(all_agree(session({x}), interpret(rotary(tokens, 32, 100), {projected})));
  }
  EXPECT_EQ(compiles_, 2);

  const auto packed_weights = [&](int64_t tokens) {
    const CompiledModel model = session.compiled_for({Buffer(f32, {tokens, 64})});
    std::set<const void*> found;
    for (const ProgramConstant& constant : model.program().constants) {
      if (constant.data && constant.data->bytes() >= weights.bytes()) found.insert(constant.data->data());
    }
    return found;
  };
  EXPECT_THAT(packed_weights(24), testing::SizeIs(1));
  EXPECT_EQ(packed_weights(24), packed_weights(48));
}

TEST_F(OpenSession, RunsGoOnWhileAnotherThreadCompiles) {
  std::function<void()> meanwhile;
  const Session session(model_of({{"Neg", {"x0"}, {"y"}}}, 1), {.progress = [&](size_t done, size_t) {
                          if (done == 0 && meanwhile) meanwhile();
                        }});
  static_cast<void>(session({ints({1, 2})}));
  std::future<Ints> other;
  meanwhile = [&] {
    other =
        std::async(std::launch::async, [&] { return session({ints({1, 2, 3})})[0].to_vector<int64_t>(); });
    EXPECT_EQ(other.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  };
  static_cast<void>(session({scalar(1)}));
  EXPECT_THAT(other.get(), ElementsAre(-1, -2, -3));
}

}  // namespace
}  // namespace weft::test
