// The weft command, run as a user runs it.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "weft/runtime/npy.h"
#include "weft/runtime/version.h"
#include "weft/schedules/tuning_database.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

TEST_F(Command, EachSubcommandHasHelpWithAnExample) {
  for (const char* name : {"run", "check", "bench", "show", "tune", "ops", "passes"}) {
    EXPECT_EQ(weft({name, "--help"}), 0);
    EXPECT_THAT(out_, HasSubstr(std::string("Example:\n  weft ") + name));
  }
  EXPECT_EQ(weft({"--version"}), 0);
  EXPECT_EQ(out_, "weft " WEFT_VERSION "\n");
}

TEST_F(Command, ATunedPlanIsAppliedInANewProcess) {
  const Words dense = {"--op",    "dense",     "--shape", "x=24x32", "--shape",
                       "w=32x48", "--threads", "1",       "--db",    "db.jsonl"};
  const auto with_dense = [&](Words words) {
    words.insert(words.end(), dense.begin(), dense.end());
    return words;
  };
  EXPECT_THAT(complaint(1, with_dense({"bench"})), HasSubstr("db.jsonl"));
  ASSERT_EQ(weft(with_dense({"tune", "--trials", "1"})), 0) << err_;
  EXPECT_THAT(out_, says("before ms", "of peak", "dense(f32[24, 32], f32[32, 48])"));

  // Which candidate wins is a matter of timing, so the one that was tried is declared the winner.
  const std::string lines = read_file(folder_ / "db.jsonl");
  auto record = nlohmann::ordered_json::parse(lines.substr(0, lines.find('\n')));
  record["outcome"] = "won";
  record["knobs"]["unroll"] = 8;
  write_file(folder_ / "db.jsonl", record.dump() + "\n");
  ASSERT_EQ(weft(with_dense({"show", "--ir", "loops"})), 0) << err_;
  EXPECT_THAT(err_, HasSubstr("'db.jsonl' matched 1 of"));
  EXPECT_THAT(out_, testing::ContainsRegex(R"(unrolled for k(\.inner)+ in range\(8\))"));
  ASSERT_EQ(weft(with_dense({"compile", "-o", "library", "--no-archive"})), 0) << err_;
  EXPECT_THAT(err_, HasSubstr("matched 1 of 1 kernels"));
  ASSERT_EQ(weft({"compile", "--op", "dense", "--shape", "x=24x32", "--shape", "w=32x48", "--db", "db.jsonl",
                  "-o", "library", "--no-archive"}),
            0);
  EXPECT_THAT(err_, says("matched 1 of 1 kernels", "1 thread"));
}

TEST_F(Command, ATuningRunThatIsKilledKeepsWhatItFound) {
  const std::string tune =
      fmt::format("'{}' tune --op softmax --shape x=64x100 --threads 1 --db db.jsonl", WEFT_COMMAND);
  const std::string script = fmt::format(
      "cd '{}'; {} --seconds 100 >/dev/null 2>&1 & run=$!; "
      "while kill -0 $run && ! grep -qs outcome db.jsonl; do sleep 0.05; done; kill -9 $run; wait",
      folder_.path().string(), tune);
  ASSERT_EQ(std::system(script.c_str()), 0);
  const std::string kept = read_file(folder_ / "db.jsonl");
  const std::string first = kept.substr(0, kept.find('\n') + 1);
  ASSERT_THAT(first, HasSubstr("outcome"));

  write_file(folder_ / "db.jsonl", first + first.substr(0, first.size() / 2));
  ASSERT_EQ(weft({"tune", "--op", "softmax", "--shape", "x=64x100", "--threads", "1", "--db", "db.jsonl",
                  "--trials", "1"}),
            0)
      << err_;
  const TuningDatabase database = TuningDatabase::load(folder_ / "db.jsonl");
  ASSERT_GE(database.records().size(), 2);
  EXPECT_NE(database.records()[1].knobs, database.records()[0].knobs);
}

TEST_F(Command, TuningRefusesBadUsageAndLeavesOtherFilesAlone) {
  EXPECT_THAT(complaint(2, {"tune", adder_}), HasSubstr("--db"));
  EXPECT_THAT(complaint(2, {"tune", adder_, "--db", "db", "--seconds", "0"}), HasSubstr("--seconds"));
  write_file(folder_ / "notes", "mine\n");
  EXPECT_THAT(complaint(1, {"tune", adder_, "--db", "notes"}), HasSubstr("not a tuning database"));
  EXPECT_EQ(read_file(folder_ / "notes"), "mine\n");
}

TEST_F(Command, BadUsageExitsWith2AndBadInputWith1) {
  EXPECT_THAT(complaint(2, {}), says("Usage"));
  EXPECT_THAT(complaint(2, {"run"}), says("give a model or --op"));
  EXPECT_THAT(complaint(2, {"bench", adder_, "--threads", "0"}), says("--threads", "1024"));
  EXPECT_THAT(complaint(2, {"bench", adder_, "--target", "AVX2"}), says("AVX2", "avx2"));
  EXPECT_THAT(complaint(2, {"bench", adder_, "--db", ""}), says("--db", "empty"));
  EXPECT_THAT(complaint(2, {"run", adder_, "--top", "3"}), says("--labels"));
  EXPECT_THAT(complaint(2, {"run", adder_, "--mean", "0,nan,0"}), says("finite"));
  EXPECT_THAT(complaint(2, {"check", "folder", "--rtol", "-1"}), says("--rtol"));
  EXPECT_THAT(complaint(2, {"show", "--op", "elu", "--attr", "alpha=1", "--attr", "alpha=2"}), says("twice"));
  EXPECT_THAT(complaint(2, {"show", adder_, "--shape", "x=two"}), says("'two' is not a shape"));
  EXPECT_THAT(complaint(2, {"show", adder_, "--ir", "c"}), says("--ir takes graph"));
  EXPECT_THAT(complaint(1, {"run", "absent.onnx"}), says("absent.onnx"));
  EXPECT_THAT(complaint(1, {"run", adder_}), says("input 'x' is missing", "x: f32[2]"));
  EXPECT_THAT(complaint(1, {"run", "absent.onnx", "--disable-pass", "fusee"}), says("Did you mean 'fuse'?"));
}

TEST_F(Command, RunWritesOutputsAndFindsExternalDataFromAnotherFolder) {
  save_npy(folder_ / "a=b.npy", Buffer::of<double>({2}, {1, 2}));
  for (const char* input : {"a=b.npy", "x=a=b.npy"}) {
    ASSERT_EQ(weft({"run", adder_, "--input", input, "--output-dir", "new/folder"}), 0) << err_;
    EXPECT_THAT(load_npy(folder_ / "new/folder/output_0.npy").to_vector<float>(), ElementsAre(11, 22));
    EXPECT_THAT(err_, HasSubstr("converted input 'x' from f64 to f32"));
  }
  EXPECT_THAT(complaint(1, {"run", adder_, "--input", "z=a=b.npy"}), says("no input 'z'"));
}

TEST_F(Command, RunTakesAnImageAsItsPixelsWouldBeAndNamesClasses) {
  // A grey image, 96 wide and 64 high. It is 0.2 but for 8 columns at each side, which cropping removes.
  const std::string image = fs::absolute("cli/grey.png");
  std::vector<float> values;
  for (const float value : {0.2F, -0.6F, 0.0F}) values.insert(values.end(), size_t{32} * 32, value);
  save_npy(folder_ / "same.npy", Buffer::of({1, 3, 32, 32}, values));
  write_file(folder_ / "labels.txt", "\xef\xbb\xbfzero\r\n1\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n8\r\nnine\r\n");

  ASSERT_EQ(weft({"run", model("torch_vit"), "--input", "same.npy", "--output-dir", "tensor"}), 0) << err_;
  ASSERT_EQ(
      weft({"run", model("torch_vit"), "--input", image, "--resize", "32", "--crop", "32", "--mean",
            "0.1,0.5,0.2", "--std", "0.5", "--labels", "labels.txt", "--top", "10", "--output-dir", "image"}),
      0)
      << err_;
  EXPECT_TRUE(agrees(load_npy(folder_ / "image/output_0.npy"), load_npy(folder_ / "tensor/output_0.npy")));
  EXPECT_THAT(out_, says("%  zero\n", "%  nine\n"));

  write_file(folder_ / "labels.txt", "cat\ndog\n");
  EXPECT_THAT(complaint(1, {"run", model("torch_vit"), "--input", "same.npy", "--labels", "labels.txt"}),
              says("2 labels", "f32[1, 10]"));
  EXPECT_THAT(complaint(1, {"run", model("torch_vit"), "--input", "labels.txt"}),
              says("nor an image in PNG or JPEG"));
  EXPECT_THAT(complaint(1, {"run", model("torch_vit"), "--input", image, "--crop", "80"}),
              says("cannot crop 80x80 from an image of 64x96"));
}

TEST_F(Command, CheckCountsPassesAndFailures) {
  EXPECT_EQ(weft({"check", test_folder("torch_detector_nms"), test_folder("torch_roi_align"), "--per-node"}),
            0)
      << out_;
  EXPECT_THAT(out_, EndsWith("2 passed, 0 failed\n"));

  fs::copy(test_folder("external_data"), folder_ / "wrong", fs::copy_options::recursive);
  fs::copy_file(folder_ / "wrong/test_data_set_0/input_0.pb", folder_ / "wrong/test_data_set_0/output_0.pb",
                fs::copy_options::overwrite_existing);
  EXPECT_EQ(weft({"check", "wrong", "absent", test_folder("external_data")}), 1);
  EXPECT_THAT(out_, says("FAIL wrong: test_data_set_0: output 0 is wrong: element 1 is 22, not 2. 2 of 2",
                         "FAIL absent: refused"));
  EXPECT_THAT(out_, EndsWith("1 passed, 2 failed\n"));
}

TEST_F(Command, CheckFailsATestThatItCannotRead) {
  fs::create_directories(folder_ / "all/broken");
  fs::copy(test_folder("external_data"), folder_ / "all/good", fs::copy_options::recursive);
  fs::create_symlink("gone", folder_ / "all/broken/model.onnx");
  EXPECT_EQ(weft({"check", "all"}), 1);
  EXPECT_THAT(out_, says("FAIL all/broken: refused", "1 passed, 1 failed"));
}

TEST_F(Command, AFileThatGitLfsHasNotFetchedIsCalledThat) {
  for (const char* file : {"x.npy", "x.pb", "x.png", "x.json"})
    write_file(folder_ / file, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n");
  for (const char* file : {"x.npy", "x.pb", "x.png"})
    EXPECT_THAT(complaint(1, {"run", model("torch_vit"), "--input", file}), says(file, "git lfs pull"));
  EXPECT_THAT(complaint(1, {"show", adder_, "--db", "x.json"}), says("git lfs pull"));
}

TEST_F(Command, ANumberWithLeadingZerosIsDecimal) {
  ASSERT_EQ(weft({"bench", adder_, "--runs", "010", "--threads", "01", "--json"}), 0) << err_;
  EXPECT_EQ(nlohmann::json::parse(out_)["runs"], 10);
}

TEST_F(Command, BenchReportsAProfileAndATrace) {
  ASSERT_EQ(weft({"bench", "--op", "conv2d", "--shape", "x=1x8x8x8", "--shape", "w=8x8x3x3", "--attr",
                  "pads=1", "--attr", "layout=nhwc", "--runs", "3", "--threads", "1", "--json", "--profile",
                  "--trace", "trace.json"}),
            0)
      << err_;
  const nlohmann::json report = nlohmann::json::parse(out_);
  EXPECT_LE(report["min_ms"], report["median_ms"]);
  EXPECT_GT(report["compile_s"], 0);
  EXPECT_EQ(report["runs"], 3);
  ASSERT_EQ(report["kernels"].size(), 1);
  const nlohmann::json& kernel = report["kernels"][0];
  EXPECT_NEAR(kernel["gflops"].get<double>() * kernel["ms"].get<double>() * 1e6, 2 * 8 * 8 * 8 * 8 * 9, 1);
  EXPECT_EQ(nlohmann::json::parse(read_file(folder_ / "trace.json"))["traceEvents"][0]["name"],
            kernel["kernel"]);
}

TEST_F(Command, AProfileCountsOnlyUsefulWork) {
  ASSERT_EQ(weft({"bench", "--op", "conv_transpose", "--shape", "x=1x8x10x10", "--shape", "w=8x16x4x4",
                  "--attr", "strides=2,2", "--runs", "3", "--threads", "1", "--json", "--profile"}),
            0)
      << err_;
  double operations = 0;
  const nlohmann::json report = nlohmann::json::parse(out_);
  for (const nlohmann::json& kernel : report["kernels"]) {
    operations = std::max(operations, kernel["gflops"].get<double>() * kernel["ms"].get<double>() * 1e6);
    EXPECT_GT(kernel["of_limit"], 0);
    EXPECT_TRUE(kernel["limit"] == "compute" || kernel["limit"] == "memory");
  }
  // Each of 22 by 22 places meets 2 by 2 taps.
  EXPECT_NEAR(operations, 2 * 22 * 22 * 16 * 8 * 2 * 2, 1);
}

TEST_F(Command, ShowPrintsEveryLevel) {
  for (const auto& [level, text] : std::map<std::string, std::string>{{"graph", "= add(%0, %1)"},
                                                                      {"dot", "digraph"},
                                                                      {"loops", "kernel add("},
                                                                      {"halide", "k0_add"},
                                                                      {"llvm", "define "},
                                                                      {"asm", "ret"}}) {
    EXPECT_EQ(weft({"show", adder_, "--ir", level}), 0) << err_;
    EXPECT_THAT(out_, HasSubstr(text));
  }
  EXPECT_EQ(
      weft({"show", model("keras_vgg16_cifar"), "--after", "choose_layout", "--shape", "input_1=2x32x32x3"}),
      0);
  EXPECT_THAT(out_, says("f32[2, 32, 32, 3] = input", "= conv2d(%0, ", "= relu("));
  EXPECT_EQ(weft({"show", adder_, "--html", "page.html"}), 0);
  EXPECT_THAT(read_file(folder_ / "page.html"), says("<svg", "k0_add"));
}

TEST_F(Command, ListsPassesAndKeepsTheManualsOperatorTable) {
  EXPECT_EQ(weft({"passes"}), 0);
  EXPECT_THAT(out_, ContainsRegex("\nfuse +2 +optional +Join"));
  EXPECT_EQ(weft({"ops", "--markdown"}), 0);
  EXPECT_TRUE(out_ == read_file("../docs/operators.md")) << "Run: weft ops --markdown > docs/operators.md";
}

TEST_F(Command, ALibraryMayNotHideAHeaderOfTheSystem) {
  EXPECT_THAT(complaint(1, {"compile", adder_, "--name", "features", "-o", "out"}),
              says("<features.h>", "another name"));
  EXPECT_FALSE(fs::exists(folder_ / "out"));
}

TEST_F(Command, OneOperatorGoesThroughLoopPassesAheadOfTimeToo) {
  EXPECT_THAT(
      complaint(1, {"compile", "--plugin", REFUSING_PLUGIN, "--op", "relu", "--shape", "x=8", "-o", "out"}),
      says("loop pass 'refuse' failed on kernel 'relu': it ran"));
}

TEST_F(Command, TroubleWithAPluginsConverterNamesIt) {
  EXPECT_THAT(complaint(1, {"show", "--plugin", REFUSING_PLUGIN, model("torch_detector_nms")}),
              says("(Conv): the plugin '", "threw an exception: no axis 9"));
  EXPECT_THAT(complaint(1, {"show", "--plugin", REFUSING_PLUGIN,
                            fs::absolute("../docs/tutorials/plugin/model/model.onnx")}),
              says("There is a converter for MinMax in the domain 'elsewhere'."));
}

TEST_F(Command, APluginServesEverySubcommand) {
  const std::string folder = fs::absolute("../docs/tutorials/plugin/model");
  EXPECT_THAT(complaint(1, {"show", folder + "/model.onnx"}), says("not supported: example.MinMax"));
  EXPECT_EQ(weft({"check", "--plugin", MIN_MAX_PLUGIN, folder}), 0) << out_;
  EXPECT_EQ(weft({"ops", "--plugin", MIN_MAX_PLUGIN}), 0);
  EXPECT_THAT(out_, says("\nmin_max ", "example.MinMax"));
  EXPECT_EQ(weft({"show", "--plugin", MIN_MAX_PLUGIN, "--op", "min_max", "--shape", "x=4x9:i32"}), 0) << err_;
  EXPECT_THAT(out_, HasSubstr("%1: i32[4], %2: i32[4] = min_max(%0)"));
  EXPECT_THAT(complaint(1, {"passes", "--plugin", STALE_PLUGIN}),
              says("built against Weft 0.0.1, but this is " WEFT_VERSION));
  EXPECT_THAT(complaint(1, {"ops", "--plugin", "absent.so"}), says("cannot load the plugin 'absent.so'"));
}

TEST_F(Command, AnEarlierRunsExtraOutputsAreRemoved) {
  save_npy(folder_ / "x.npy", Buffer::of<float>({2}, {1, 2}));
  make_folder(folder_ / "out");
  for (const char* name : {"output_1.npy", "output_7.npy", "output_notes.npy"})
    write_file(folder_ / "out" / name, "old");
  // --input takes several files, and so sees the model first.
  ASSERT_EQ(weft({"run", "-o", "out", "--input", "x.npy", fs::absolute("models/external_data/model.onnx")}),
            0)
      << err_;
  EXPECT_THAT(load_npy(folder_ / "out/output_0.npy").to_vector<float>(), ElementsAre(11, 22));
  EXPECT_FALSE(exists(folder_ / "out/output_1.npy") || exists(folder_ / "out/output_7.npy"));
  EXPECT_TRUE(exists(folder_ / "out/output_notes.npy"));
}

TEST_F(Command, AMistypedInputIsNamed) {
  const std::string model = fs::absolute("models/external_data/model.onnx");
  EXPECT_THAT(complaint(1, {"run", model, "--input", "x=x.npi"}), says("'x.npi'", "No such file"));
}

TEST_F(Command, APluginsRecipeOutranksItsDefaultSchedule) {
  ASSERT_EQ(weft({"show", "--plugin", REGISTERED_PLUGIN, "--op", "total", "--attr", "n=60", "--ir", "loops"}),
            0)
      << err_;
  EXPECT_THAT(out_, HasSubstr("unrolled for r.inner in range(5)"));
}

}  // namespace
}  // namespace weft::test
