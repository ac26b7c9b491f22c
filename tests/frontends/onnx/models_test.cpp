// Models as real exporters wrote them. The expected outputs are ONNX Runtime's.

#include <mutex>
#include <thread>

#include "support/networks.h"
#include "weft/dsl/printer.h"
#include "weft/graph/session.h"

namespace weft::test {
namespace {

struct TestFolder {
  explicit TestFolder(const std::string& name, int set = 0)
      : model(OnnxModel::load("models/" + name + "/model.onnx")) {
    const auto read = [&](const std::string& role, std::vector<Buffer>& tensors) {
      for (;;) {
        const std::string file = "models/" + name + "/test_data_set_" + std::to_string(set) + "/" + role +
                                 "_" + std::to_string(tensors.size()) + ".pb";
        if (!std::filesystem::exists(file)) return;
        tensors.push_back(read_onnx_tensor(file));
      }
    };
    read("input", inputs);
    read("output", outputs);
  }

  [[nodiscard]] std::vector<Argument> arguments() const { return {inputs.begin(), inputs.end()}; }
  [[nodiscard]] Graph graph() const { return model.specialize(arguments()).graph; }

  OnnxModel model;
  std::vector<Buffer> inputs, outputs;
};

// Most kernels are the same from one build of a model to the next.
CompileOptions remembering_kernels() {
  struct Memory {
    std::mutex mutex;
    std::map<std::string, Kernel> kernels;
  };
  return {.compile_kernel = [memory = std::make_shared<Memory>()](const LoopProgram& loops,
                                                                  const Target& target) {
    const std::string key = target.name() + to_string(loops);
    std::unique_lock lock(memory->mutex);
    if (memory->kernels.contains(key)) return memory->kernels.at(key);
    lock.unlock();
    const Kernel kernel = jit(loops, target);
    lock.lock();
    return memory->kernels.emplace(key, kernel).first->second;
  }};
}

TEST(Models, AgreeWithOnnxRuntime) {
  for (const char* name : {"torch_vit", "torch_detector_nms", "torch_roi_align", "external_data",
                           "half_weights_in_a_function", "control_flow", "signals"}) {
    const TestFolder folder(name);
    EXPECT_TRUE(all_agree(Session(folder.model)(folder.arguments()), folder.outputs)) << name;
  }
}

TEST(Models, ADetectorMayFindNothing) {
  const TestFolder folder("torch_detector_nms");
  const Graph graph = folder.graph();
  Workspace workspace(compile(graph));
  std::ranges::fill(folder.inputs[0].values<float>(), NAN);
  EXPECT_TRUE(all_agree(workspace.run(folder.inputs), {Buffer(f32, {0, 4}), Buffer(f32, {0})}));
}

TEST(Models, KerasVggGivesOneAnswerAtEachLevelAndWithoutEachPass) {
  const TestFolder folder("keras_vgg16_cifar");
  const Graph graph = folder.graph();
  CompileOptions options = remembering_kernels();
  for (int level = 0; level <= highest_level; ++level) {
    options.passes = {.level = level};
    EXPECT_TRUE(all_agree(compile(graph, options)(folder.inputs), folder.outputs)) << "level " << level;
  }
  for (const Pass& pass : Pipeline::builtin().passes()) {
    options.passes = {.disabled = {pass.name}};
    if (pass.name == "infer_shapes") {
      EXPECT_THAT(refusal([&] { return compile(graph, options); }),
                  says("'infer_shapes' cannot be disabled while 'fuse' runs"));
      options.passes.level = 1;
    }
    EXPECT_TRUE(all_agree(compile(graph, options)(folder.inputs), folder.outputs)) << "without " << pass.name;
  }
}

TEST(Models, ASessionServesASecondBatchSizeWithTheSameKernels) {
  const TestFolder first("keras_vgg16_cifar", 0);
  const TestFolder second("keras_vgg16_cifar", 1);
  ASSERT_NE(first.inputs[0].shape(), second.inputs[0].shape());
  int compiles = 0;
  const Session session(first.model,
                        {.progress = [&](size_t done, size_t) { compiles += done == 0 ? 1 : 0; }});
  for (const TestFolder* folder : {&first, &second, &first})
    EXPECT_TRUE(all_agree(session(folder->arguments()), folder->outputs));
  EXPECT_EQ(compiles, 1);
}

TEST(Models, EfficientNetIsBuiltTwiceForTwoTargetsAndFromTwoThreads) {
  const TestFolder folder("torch_efficientnet_same_pad");
  const Graph graph = folder.graph();
  const std::string before = to_string(graph);
  const CompileOptions host = remembering_kernels();
  const CompileOptions baseline = {
      .target = Target::parse(cpu_supports(InstructionSet::sse41) ? "sse4.1" : "neon")};
  const auto build_and_check = [&](const CompileOptions& options) {
    EXPECT_TRUE(all_agree(compile(graph, options)(folder.inputs), folder.outputs));
  };
  {
    const std::jthread other(build_and_check, baseline);
    build_and_check(host);
    build_and_check(host);
  }
  EXPECT_EQ(to_string(graph), before);
}

}  // namespace
}  // namespace weft::test
