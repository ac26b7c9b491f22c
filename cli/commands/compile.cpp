// `weft compile`: writes a C library for a model or an operator.

#include "commands/archive.h"
#include "flags/operator_flags.h"
#include "flags/parsing.h"
#include "flags/settings.h"
#include "weft/exporter/library.h"
#include "weft/graph/input_check.h"
#include "weft/graph/onnx.h"
#include "weft/graph/state.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

/// Leaves unchanged files alone, so that a build tool does not redo what depends on them.
void write_those_changed(const fs::path& folder, GeneratedFiles files) {
  std::map<fs::path, std::string> changed;
  for (auto& [name, bytes] : files) {
    const fs::path path = folder / name;
    std::error_code absent;
    if (fs::file_size(path, absent) == bytes.size() && read_file(path) == bytes) continue;
    make_folder(path.parent_path());
    changed[path] = std::move(bytes);
  }
  write_files(changed);
}

// With 1 for each open size, if the model takes that.
std::optional<Graph> graph_of_ones(const OnnxModel& model, const std::map<std::string, Shape>& shapes) {
  try {
    return model.graph(shapes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A library with open sizes serves ones too, or else the sizes are fixed at that.
Graph graph_for_library(const OnnxModel& model, const std::map<std::string, Shape>& shapes,
                        const std::map<std::string, int64_t>& likely) {
  if (!likely.empty()) return model.open_graph(shapes, likely);
  std::vector<TensorType> ones;
  for (const Argument& argument : model.bind_shapes(shapes)) ones.push_back(argument.type);
  std::string obstacle = "it treats a size of 1 apart from the others";
  try {
    const Graph open = model.open_graph(shapes);
    if (InputCheck(open).accepts(ones, std::vector<void*>(ones.size())) || !graph_of_ones(model, shapes))
      return open;
  } catch (const Error& error) {
    if (!graph_of_ones(model, shapes)) throw;
    obstacle = error.what();
  }
  note(fmt::format("the model's sizes cannot stay open: {}", obstacle));
  return model.specialize(model.bind_shapes(shapes, {}, note)).graph;
}

std::vector<StatePair> parse_states(const std::vector<std::string>& texts) {
  std::vector<StatePair> pairs;
  for (const std::string& text : texts) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos)
      throw UsageError(fmt::format("--state takes OUTPUT=INPUT, not '{}'", text));
    pairs.push_back({text.substr(0, equals), text.substr(equals + 1)});
  }
  return pairs;
}

struct Compile {
  CompileFlags compiling;
  OperatorFlags one_operator;
  std::string model, folder, name;
  std::vector<std::string> shapes, states;
  bool no_archive = false;

  [[nodiscard]] GeneratedFiles kernel_files(const std::string& library,
                                            const std::vector<Settings>& targets) const {
    const Operator op = one_operator.make(targets[0].extensions, parse_symbolic_shapes(shapes));
    std::vector<KernelVariant> variants;
    for (const Settings& each : targets) {
      const Target& target = each.options.target;
      const std::optional<Schedule> chosen = one_operator.schedule(op, each, variants.size(), targets.size());
      variants.push_back({each.target_name, each.options,
                          chosen ? Plan{op, *chosen} : each.options.recipes.plan(op, target)});
    }
    return generate_kernel_library(library, op, variants);
  }

  [[nodiscard]] GeneratedFiles model_files(const std::string& library,
                                           const std::vector<Settings>& targets) const {
    std::map<std::string, Shape> fixed;
    for (const auto& [input, type] : parse_shapes(shapes)) fixed.emplace(input, type.shape);
    const OnnxModel source = OnnxModel::load(model, targets[0].extensions.converters);
    const std::map<std::string, int64_t> likely = one_operator.likely_sizes();
    const Graph graph = states.empty() ? graph_for_library(source, fixed, likely)
                                       : with_state(source.open_graph(fixed, likely), parse_states(states));
    std::vector<ModelVariant> variants;
    for (const Settings& each : targets)
      variants.push_back({each.target_name, lower(optimize(graph, each.options), each.options)});
    return generate_model_library(library, std::move(variants));
  }

  [[nodiscard]] int run() const {
    const std::string& operator_name = one_operator.name_unless(model);
    if (model.empty() && !states.empty()) throw UsageError("--state applies to a model, not to --op");
    const std::vector<Settings> targets = compiling.settings_for_each_target();
    const std::string default_name = model.empty() ? operator_name : fs::path(model).stem().string();
    const std::string wanted = name.empty() ? default_name : name;
    const std::string library = c_identifier(wanted);
    if (library != wanted)
      note(fmt::format("the library is named '{}', since C cannot spell '{}'", library, wanted));

    GeneratedFiles files = model.empty() ? kernel_files(library, targets) : model_files(library, targets);
    if (!no_archive) files = archive(std::move(files), library, targets[0].options.target);
    write_those_changed(folder, std::move(files));
    return 0;
  }
};

}  // namespace

Command compile_command() {
  const auto state = std::make_shared<Compile>();
  const Flags own = {
      {"model", "MODEL.onnx", "The model", &state->model},
      {"-o,--output-dir", "DIR", "Where the library, its headers and the weights go", &state->folder, true},
      {"--name", "NAME", "Names the files and functions; the model's or operator's name by default",
       &state->name},
      {"--shape", "INPUT=1x128", "The shape of an input. With --op, a word is a named size: x=rows,8:i32",
       &state->shapes},
      {"--state", "OUTPUT=INPUT",
       "An output that a workspace keeps as the next run's input; * stands for any text", &state->states},
      state->one_operator.schedule_flag(),
      {"--no-archive", "", "Leave C source and objects for a build system, and run no C++ compiler",
       &state->no_archive}};
  return {"compile", "Make a C library of a model or an operator, which needs no compiler to run",
          "weft compile model.onnx --shape image=1x3x224x224 --target avx2,avx512 -o out",
          own + state->one_operator.flags() + state->compiling.flags(), [state] { return state->run(); }};
}

}  // namespace weft::cli
