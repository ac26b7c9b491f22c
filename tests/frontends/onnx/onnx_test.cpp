// The importer. `./dev onnx nodes` runs ONNX's own tests of each operator.

#include "weft/graph/onnx.h"

#include "frontends/onnx/onnx_models.h"
#include "support/temporary_folder.h"
#include "weft/dsl/interpreter.h"
#include "weft/operators/conv_nd.h"
#include "weft/runtime/files.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
TEST(Onnx, ConvTransposeKeepsAutoPad) {
  const Buffer y = run("ConvTranspose", {Buffer(f32, {1, 1, 4, 4}), Buffer(f32, {1, 1, 3, 3})},
                       {{"strides", Ints{2, 2}}, {"auto_pad", "SAME_UPPER"}});
  EXPECT_EQ(y.shape(), (Shape{1, 1, 8, 8}));
}

TEST(Onnx, ConvTransposeByPhasesAgreesWithItsDefinition) {
  const Buffer x = random_buffer({f32, {2, 3, 4, 3}}, 1);
  const Buffer w = random_buffer({f32, {3, 2, 5, 2}}, 2);
  const Attributes given = {
      {"strides", Ints{2, 3}}, {"pads", Ints{2, 1, 1, 0}}, {"output_padding", Ints{0, 2}}};
  const Operator definition = ops::conv_transpose(
      {x.type(), w.shape(), {.strides = {2, 3}, .pads_before = {2, 1}, .pads_after = {1, -2}}});
  EXPECT_TRUE(agrees(run("ConvTranspose", {x, w}, given), interpret(definition, {x, w})[0]));
}

TEST(Onnx, NegativeUnsqueezeAxesCountFromTheOutputsRank) {
  EXPECT_EQ(run("Unsqueeze", {Buffer(f32, {2, 3}), ints({-2, -1})}).shape(), (Shape{2, 3, 1, 1}));
}

TEST(Onnx, SoftmaxHasEachOpsetsMeaning) {
  EXPECT_THAT(run("Softmax", {Buffer(f32, {1, 2, 2})}, {}, 11).to_vector<float>(), testing::Each(0.25F));
  EXPECT_THAT(run("Softmax", {Buffer(f32, {1, 2, 2})}, {}, 13).to_vector<float>(), testing::Each(0.5F));
}

TEST(Onnx, AnOperatorWithNoKernelRunsAsItsStandardBody) {
  const Buffer symmetric = run("HannWindow", {scalar(5)}, {{"periodic", int64_t{0}}});
  EXPECT_TRUE(agrees(symmetric, Buffer::of<float>({5}, {0, 0.5F, 1, 0.5F, 0})));
  EXPECT_TRUE(agrees(run("HannWindow", {scalar(4)}), Buffer::of<float>({4}, {0, 0.5F, 1, 0.5F})));
  EXPECT_THAT([] { run("HannWindow", {scalar(4)}, {}, 16); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("it needs opset 17, but the model has 16")));
}

TEST(Onnx, RotaryEmbeddingTurnsPairsOfEitherKind) {
  const std::vector<Buffer> quarter_turn = {Buffer::of<float>({1, 1, 1, 5}, {1, 2, 3, 4, 5}),
                                            Buffer::of<float>({1, 1, 2}, {0, 0}),
                                            Buffer::of<float>({1, 1, 2}, {1, 1})};
  const Attributes four = {{"rotary_embedding_dim", int64_t{4}}};
  EXPECT_THAT(run("RotaryEmbedding", quarter_turn, four).to_vector<float>(), ElementsAre(-3, -4, 1, 2, 5));
  EXPECT_THAT(run("RotaryEmbedding", quarter_turn, four.with("interleaved", int64_t{1})).to_vector<float>(),
              ElementsAre(-2, 1, -4, 3, 5));
}

TEST(Onnx, TheMeanOfNarrowIntegersDoesNotOverflow) {
  const Buffer x = Buffer::of({256}, std::vector<uint8_t>(256, 200));
  EXPECT_THAT(run("ReduceMean", {x}).to_vector<uint8_t>(), ElementsAre(200));
}

TEST(Onnx, ARangeOfLargeIntegersHasItsExactLength) {
  const auto range = [](int64_t start, int64_t limit, int64_t step) {
    return run("Range", {scalar(start), scalar(limit), scalar(step)}).to_vector<int64_t>();
  };
  constexpr int64_t large = int64_t{1} << 60;
  EXPECT_THAT(range(large, large + 2, 1), ElementsAre(large, large + 1));
  EXPECT_THAT(range(0, 2 * large + 1, large), ElementsAre(0, large, 2 * large));
  EXPECT_THAT(range(INT64_MAX, INT64_MIN, INT64_MIN), ElementsAre(INT64_MAX, -1));
  EXPECT_THAT(range(0, -5, 2), ElementsAre());
  EXPECT_THAT(refusal([&] { return range(0, 5, 0); }), says("step", "cannot be 0"));
}

TEST(Onnx, ResizingToOneElementAsPyTorchDoesTakesTheFirst) {
  const Attributes cubic = {{"mode", "cubic"}, {"coordinate_transformation_mode", "pytorch_half_pixel"}};
  const Buffer none(f32, {0});
  EXPECT_THAT(
      run("Resize", {Buffer::of<float>({4}, {1, 5, 2, 7}), none, none, ints({1})}, cubic).to_vector<float>(),
      ElementsAre(1));
}

TEST(Onnx, ALongSumDownAColumnStaysAccurate) {
  constexpr int64_t rows = 1 << 20;
  const Buffer x = Buffer::of({rows, 8}, Floats(rows * 8, 0.1F));
  const Attributes down = {{"axes", Ints{0}}};
  EXPECT_FLOAT_EQ(run("ReduceMean", {x}, down, 13).values<float>()[0], 0.1F);
  EXPECT_FLOAT_EQ(run("ReduceSum", {x, ints({0})}).values<float>()[0], 0.1F * rows);
}

TEST(Onnx, IntegersDoNotOverflowOnTheWayToARootOrALogarithm) {
  EXPECT_THAT(run("ReduceL2", {Buffer::of<int>({2}, {30'000, 40'000})}).to_vector<int>(),
              ElementsAre(50'000));
  EXPECT_THAT(run("ReduceLogSum", {Buffer::of({3}, std::vector(3, 1 << 30))}).to_vector<int>(),
              ElementsAre(21));
}

TEST(Onnx, PowersOfIntegersAreExactAndKeepTheirSign) {
  constexpr int64_t odd = (int64_t{1} << 53) + 1;
  EXPECT_THAT(run("Pow", {ints({3, odd, -1, 2, -2, 0}), ints({39, 1, odd, -1, 3, 0})}).to_vector<int64_t>(),
              ElementsAre(4'052'555'153'018'976'267, odd, -1, 0, -8, 1));
  EXPECT_THAT(run("Pow", {Buffer::of<float>({2}, {-1, -2}), ints({odd, 2})}).to_vector<float>(),
              ElementsAre(-1, 4));
}

TEST(Onnx, AShortMaskHidesTheKeysBeyondIt) {
  const Buffer query(f32, {1, 1, 1, 1}), keys(f32, {1, 1, 3, 1});
  const Buffer values = Buffer::of<float>({1, 1, 3, 1}, {1, 3, 8});
  const auto attended = [&](const Buffer& mask) {
    return run("Attention", {query, keys, values, mask}, {}, 24).values<float>()[0];
  };
  EXPECT_FLOAT_EQ(attended(Buffer(f32, {1, 1})), 1);
  EXPECT_FLOAT_EQ(attended(Buffer::of<bool>({1, 2}, {true, true})), 2);
}

TEST(Onnx, AnAffineGridMayHaveOneImageOfOneRow) {
  const std::vector<Buffer> inputs = {Buffer::of<float>({1, 2, 3}, {2, 0, 10, 0, 3, 20}), ints({1, 5, 1, 2})};
  EXPECT_TRUE(agrees(run("AffineGrid", inputs), Buffer::of<float>({1, 1, 2, 2}, {9, 20, 11, 20})));
  EXPECT_TRUE(agrees(run("AffineGrid", inputs, {{"align_corners", 1}}),
                     Buffer::of<float>({1, 1, 2, 2}, {8, 20, 12, 20})));
}

TEST(Onnx, ARefusalNamesNoLineOfWeftsOwnSource) {
  EXPECT_EQ(refusal([] { return run("Erf", {ints({1})}); }), "node 'y' (Erf): erf takes floats, not i64");
}

TEST(Onnx, AScatteredMeanCountsTheOldValueAndRoundsDown) {
  const Buffer y =
      run("ScatterElements", {ints({1, -2, 7}), ints({0, 1, 0}), ints({3, -1, 3})}, {{"reduction", "mean"}});
  EXPECT_THAT(y.to_vector<int64_t>(), ElementsAre(2, -2, 7));
}

TEST(Onnx, NmsWithNoBoxLimitGivesNothing) {
  const Buffer boxes = Buffer::of<float>({1, 2, 4}, {0, 0, 1, 1, 5, 5, 6, 6});
  const Buffer scores = Buffer::of<float>({1, 1, 2}, {0.9F, 0.8F});
  EXPECT_EQ(run("NonMaxSuppression", {boxes, scores}).shape(), (Shape{0, 3}));
  EXPECT_EQ(run("NonMaxSuppression", {boxes, scores, ints({0})}).shape(), (Shape{0, 3}));
  EXPECT_THAT(run("NonMaxSuppression", {boxes, scores, ints({5})}).to_vector<int64_t>(),
              ElementsAre(0, 0, 0, 0, 0, 1));
}

TEST(Onnx, RoiAlignSamplesWhereItsOpsetSays) {
  const Buffer image =
      Buffer::of<float>({1, 1, 4, 4}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
  const std::vector<Buffer> inputs = {image, Buffer::of<float>({1, 4}, {1, 1, 3, 3}), ints({0})};
  const Attributes given = {{"output_height", 2}, {"output_width", 2}, {"sampling_ratio", 1}};
  const Floats older = {7.5, 8.5, 11.5, 12.5};
  EXPECT_THAT(run("RoiAlign", inputs, given, 16).to_vector<float>(), ElementsAre(5, 6, 9, 10));
  EXPECT_EQ(run("RoiAlign", inputs, given.with("coordinate_transformation_mode", "output_half_pixel"), 16)
                .to_vector<float>(),
            older);
  EXPECT_EQ(run("RoiAlign", inputs, given, 10).to_vector<float>(), older);
}

TEST(Onnx, NumbersAtTheEdges) {
  EXPECT_THAT(run("Round", {Buffer::of<float>({4}, {0.5, 1.5, 2.5, -4.5})}).to_vector<float>(),
              ElementsAre(0, 2, 2, -4));
  EXPECT_TRUE(agrees(run("ReduceSum", {Buffer(f32, {0})}), Buffer(f32, {1})));
  EXPECT_TRUE(std::isnan(run("ReduceMax", {Buffer::of<float>({2}, {NAN, NAN})}).values<float>()[0]));
  const Buffer numbers = ints({-2, -1, 0, 1});
  EXPECT_THAT(run("Mod", {numbers, scalar(3)}).to_vector<int64_t>(), ElementsAre(1, 2, 0, 1));
  EXPECT_THAT(run("Mod", {numbers, scalar(3)}, {{"fmod", 1}}).to_vector<int64_t>(),
              ElementsAre(-2, -1, 0, 1));
  EXPECT_THAT(run("Div", {ints({-4, 4}), scalar(3)}).to_vector<int64_t>(), ElementsAre(-1, 1));
}

TEST(Onnx, AFullyMaskedRowIsZeroInAttentionAndNanInSoftmax) {
  const Buffer scores = Buffer::of<float>({2, 2}, {0, 0, -INFINITY, -INFINITY});
  const Buffer zeros(f32, {1, 1, 2, 1});
  EXPECT_THAT(
      run("Attention", {zeros, zeros, Buffer::of<float>({1, 1, 2, 1}, {2, 4}), scores}).to_vector<float>(),
      ElementsAre(3, 0));
  EXPECT_TRUE(agrees(run("Softmax", {scores}), Buffer::of<float>({2, 2}, {0.5, 0.5, NAN, NAN})));
}

TEST(Onnx, NegativePadsMeanWhatTheyDoInPyTorch) {
  const Buffer x = Buffer::of<float>({4}, {0, 1, 2, 3});
  EXPECT_THAT(run("Pad", {x, ints({-1, 2})}, {{"mode", "wrap"}}).to_vector<float>(),
              ElementsAre(1, 2, 3, 1, 2));
  EXPECT_THAT(run("Pad", {x, ints({3, -1})}, {{"mode", "reflect"}}).to_vector<float>(),
              ElementsAre(3, 2, 1, 0, 1, 2));
  EXPECT_THAT(run("Pad", {x, ints({-2, 3})}, {{"mode", "reflect"}}).to_vector<float>(),
              ElementsAre(2, 3, 2, 1, 0));
}

TEST(Onnx, ResizeAlignsCornersToTheRoundedSize) {
  const OnnxNode resize = {"Resize",
                           {"x0", "", "scales"},
                           {"y"},
                           {{{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}}};
  const Session session(model_of({resize}, 1, {{"scales", Buffer::of<float>({1}, {0.6F})}}));
  EXPECT_THAT(session({Buffer::of<float>({4}, {1, 2, 3, 4})})[0].to_vector<float>(), ElementsAre(1, 4));
}

TEST(Onnx, AShapeMayBeAnInput) {
  const OnnxModel model = model_of({{"Reshape", {"x0", "x1"}, {"y"}}}, 2);
  const Session session(model);
  EXPECT_EQ(session({Buffer(f32, {6}), ints({2, -1})})[0].shape(), (Shape{2, 3}));
  EXPECT_EQ(session({Buffer(f32, {6}), ints({3, -1})})[0].shape(), (Shape{3, 2}));
  const CompiledModel for_all =
      compile(model.specialize({Buffer(f32, {6}), {"x1", TensorType{i64, {2}}}}).graph);
  EXPECT_EQ(for_all({Buffer(f32, {6}), ints({-1, 1})})[0].shape(), (Shape{6, 1}));
  EXPECT_THAT(refusal([&] { return session({Buffer(f32, {6}), ints({4, -1})}); }),
              says("node 'y' (Reshape)", "cannot reshape f32[6]"));
}

TEST(Onnx, ALoopOfKnownLengthStacksItsOutputs) {
  const OnnxGraph body = {
      {{"iteration"}, {"go"}, {"total"}}, {{"go"}, {"next"}, {"next"}}, {{"Add", {"total", "x0"}, {"next"}}}};
  const Session session(
      model_of({{"Loop", {"iterations", "", "x0"}, {"last", "y"}, subgraphs({{"body", body}})}}, 1,
               {{"iterations", scalar(3)}}));
  EXPECT_TRUE(agrees(session({ints({1, 10})})[0], Buffer::of<int64_t>({3, 2}, {2, 20, 3, 30, 4, 40})));
}

TEST(Onnx, RefusesWhatItCannotRunInTheModelsTerms) {
  EXPECT_THAT(refusal([] {
                return model_of({{"ImageDecoder", {"x0"}, {"a"}},
                                 {"Fancy", {"a"}, {"b"}, {}, "", "com.example"},
                                 {"ImageDecoder", {"b"}, {"y"}}},
                                1);
              }),
              says("ImageDecoder (2 nodes), com.example.Fancy (1 node)"));
  const auto imported = [](const std::vector<OnnxNode>& nodes) {
    return refusal([&] { return model_of(nodes, 1).graph({{"x0", {2}}}); });
  };
  EXPECT_THAT(imported({{"Relu", {"y"}, {"a"}}, {"Relu", {"a"}, {"y"}}}),
              says("nothing before it gives 'a'", "cycle"));
  EXPECT_THAT(imported({{"Relu", {"x0"}, {"a"}}}), says("nothing gives the output 'y'"));
  EXPECT_THAT(imported({{"Relu", {"x0"}, {"y", "z"}, {}, "two"}}),
              says("node 'two' (Relu)", "declares the outputs 'y: ?[...]', 'z'", "gives 'f32[2]'"));
  EXPECT_THAT(refusal([] { return model_of({{"Relu", {"x0"}, {"y"}}}, 1, {}, 99); }),
              says("opset 99 is newer"));
  const OnnxFunction endless = {"local", "F", {{{"a"}}, {{"b"}}, {{"F", {"a"}, {"b"}, {}, "", "local"}}}};
  EXPECT_THAT(refusal([&] { return OnnxModel({endless.body, {{"", 17}}, {endless}}).graph({{"a", {1}}}); }),
              says("the function 'F' calls itself"));
}

TEST(Onnx, AConverterMayReplaceOursAndIsHeldToWhatTheModelDeclares) {
  const OnnxConverter negate = [](const OnnxCall& node) {
    return node.apply(ops::elementwise("negate", {node.input(0).type()}), node.inputs());
  };
  const OnnxConverters mine = OnnxConverters::builtin().with("", "Relu", negate).with("mine", "Flip", negate);
  const OnnxGraph relu = {{{"x"}}, {{"y"}}, {{"Relu", {"x"}, {"y"}}}};
  EXPECT_THAT(Session(OnnxModel({relu, {{"", 17}}}, mine))({ints({4})})[0].to_vector<int64_t>(),
              ElementsAre(-4));
  const OnnxGraph flip = {{{"x"}}, {{"y", i32, {{3}}}}, {{"Flip", {"x"}, {"y"}, {}, "", "mine"}}};
  EXPECT_THAT(refusal([&] { return OnnxModel({flip, {{"mine", 1}}}, mine).graph({{"x", {3}}}); }),
              says("declares the outputs 'y: i32[3]'", "gives 'f32[3]'"));
}

class Binding : public testing::Test {
 protected:
  std::vector<Argument> bind(const std::vector<Argument>& arguments) {
    return model_.bind(arguments, [&](const std::string& note) { notes_.push_back(note); });
  }
  std::string refused(const std::vector<Argument>& arguments) {
    return refusal([&] { return bind(arguments); });
  }

  const OnnxModel model_{
      {{{{"image", f32, {{"batch", 3, 2, 2}}}, {"unused", f32}, {"gain", f32}, {"ids", i8, {{1}}}},
        {{"y"}, {"ids"}},
        {{"Mul", {"image", "gain"}, {"y"}}},
        {{"gain", Buffer::of<float>({}, {2})}}},
       {{"", 17}}}};
  const Buffer image_ = Buffer::of({1, 3, 2, 2}, Floats(12, 1));
  const Buffer ids_ = Buffer(i8, {1});
  std::vector<std::string> notes_;
};

TEST_F(Binding, GoesByNameOrOrderAndSkipsWhatIsOptional) {
  const Session session(model_);
  EXPECT_EQ(session({image_, ids_})[0].values<float>()[0], 2);
  EXPECT_EQ(session({{"ids", ids_}, {"gain", Buffer::of<float>({}, {5})}, image_})[0].values<float>()[0], 5);
  EXPECT_EQ(bind({image_, image_, ids_}).size(), 2);
  EXPECT_THAT(notes_, ElementsAre("the model never reads input 'unused'"));
}

TEST_F(Binding, ConvertsWhatFitsWithANote) {
  const std::vector<Argument> bound =
      bind({Buffer::of({1, 3, 2, 2}, std::vector<double>(12, 1)), ints({-128})});
  EXPECT_TRUE(all_agree(values_of(bound), {image_, Buffer::of<int8_t>({1}, {-128})}, 0));
  EXPECT_THAT(notes_,
              ElementsAre("converted input 'image' from f64 to f32", "converted input 'ids' from i64 to i8"));
  EXPECT_THAT(refused({image_, ints({128})}), says("input 'ids' holds 128, which does not fit the i8"));
}

TEST_F(Binding, RefusesWithWhatTheModelWants) {
  EXPECT_THAT(refused({{"imgae", image_}}), says("no input 'imgae'", "Did you mean 'image'?",
                                                 "image: f32[batch, 3, 2, 2]", "gain: f32[...] (optional)"));
  EXPECT_THAT(refused({image_}), says("input 'ids' is missing"));
  EXPECT_THAT(refused({Buffer(f32, {1, 2, 2, 3}), ids_}),
              says("input 'image' is f32[1, 2, 2, 3]", "NHWC where NCHW"));
  EXPECT_THAT(refused({Buffer(f32, {3, 2, 2}), ids_}), says("batch axis is missing"));
  EXPECT_THAT(refused({Buffer(u8, {1, 3, 2, 2}), ids_}), says("input 'image' is u8[1, 3, 2, 2]"));
  EXPECT_THAT(refused({{"ids", ids_}, {"ids", ids_}}), says("'ids' is given twice"));
  EXPECT_THAT(refused({image_, image_, image_, ids_, ids_}), says("5 inputs are too many"));
}

TEST(OnnxFiles, ARefusalNamesTheFileAndTheCause) {
  const TemporaryFolder folder;
  const auto loading = [&](const std::string& bytes) {
    write_file(folder / "m.onnx", bytes);
    return refusal([&] { return OnnxModel::load(folder / "m.onnx"); });
  };
  using namespace std::string_literals;
  EXPECT_THAT(loading(read_file("models/torch_vit/model.onnx").substr(0, 5000)), says("m.onnx", "cut short"));
  EXPECT_THAT(loading(""), says("is empty"));
  EXPECT_THAT(loading("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
              says("Git LFS pointer"));
  EXPECT_THAT(loading("PK\x03\x04 archive/data.pkl"), says("PyTorch", "torch.onnx.export"));
  EXPECT_THAT(loading("PK\x03\x04 model.weights.h5"), says("Keras", "model.export"));
  EXPECT_THAT(loading("\x89HDF\r\n"), says("Keras"));
  EXPECT_THAT(loading("\x20\0\0\0\0\0\0\0{\"w\":{\"data_offsets\":[0,4]}}"s), says("safetensors"));

  std::string model = read_file("models/external_data/model.onnx");
  EXPECT_THAT(loading(model), says("tensor 'w'", "'weights.bin' is missing"));
  write_file(folder / "weights.bin", "1234");
  EXPECT_THAT(loading(model), says("'weights.bin' has only 4 bytes"));

  fs::create_directory(folder / "inner");
  write_file(folder / "inner/m.onnx", model);
  fs::create_symlink("../weights.bin", folder / "inner/weights.bin");
  EXPECT_THAT(refusal([&] { return OnnxModel::load(folder / "inner/m.onnx"); }),
              says("outside the model's folder"));
  EXPECT_THAT(loading(model.replace(model.find("weights.bin"), 3, "../")),
              says("'../ghts.bin' is outside the model's folder"));
}

}  // namespace
}  // namespace weft::test
