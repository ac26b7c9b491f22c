// Lets models.py run Weft in the same process as its peers. Each function returns null or an error's message.

#include "shim.h"
#include "weft/graph/compile.h"
#include "weft/graph/onnx.h"
#include "weft/runtime/npy.h"

namespace {

struct Runner {
  std::vector<weft::Buffer> inputs;
  weft::Workspace workspace;
  const std::vector<weft::Buffer>* outputs = nullptr;
};

std::filesystem::path array_path(const char* folder, size_t position) {
  return std::filesystem::path(folder) / (std::to_string(position) + ".npy");
}

}  // namespace

using weft::bench::guarded;

extern "C" {

const char* shim_open(const char* model_path, const char* inputs_folder, int threads, Runner** runner) {
  return guarded([&] {
    std::vector<weft::Argument> arguments;
    for (size_t i = 0; exists(array_path(inputs_folder, i)); ++i)
      arguments.emplace_back(weft::load_npy(array_path(inputs_folder, i)));
    weft::Graph graph = [&] {
      const weft::OnnxModel model = weft::OnnxModel::load(model_path);
      arguments = model.bind(arguments);
      return model.specialize(arguments).graph;
    }();
    const weft::CompileOptions options{.target = weft::Target::host().with_threads(threads)};
    *runner = new Runner{values_of(arguments), weft::Workspace(compile(std::move(graph), options))};
  });
}

const char* shim_run(Runner* runner) {
  return guarded([&] { runner->outputs = &runner->workspace.run(runner->inputs); });
}

const char* shim_save_outputs(const Runner* runner, const char* folder) {
  return guarded([&] {
    for (size_t i = 0; i < runner->outputs->size(); ++i)
      save_npy(array_path(folder, i), (*runner->outputs)[i]);
  });
}

void shim_close(Runner* runner) { delete runner; }

}  // extern "C"
