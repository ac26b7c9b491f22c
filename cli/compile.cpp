#include <algorithm>

#include "archive.h"
#include "parsing.h"
#include "settings.h"
#include "weft/exporter/library.h"
#include "weft/graph/onnx.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

Schedule read_schedule(const fs::path& path) {
  const std::string json = read_file(path);
  try {
    return Schedule::from_json(json);
  } catch (const Error& error) {
    fail("'{}': {}", path.string(), error.what());
  }
}

/// A build tool then has no cause to redo what depends on a file.
void write_those_changed(const fs::path& folder, GeneratedFiles files) {
  std::map<fs::path, std::string> changed;
  for (auto& [name, bytes] : files) {
    const fs::path path = folder / name;
    std::error_code absent;
    if (fs::file_size(path, absent) == bytes.size() && read_file(path) == bytes) continue;
    fs::create_directories(path.parent_path(), absent);
    changed[path] = std::move(bytes);
  }
  write_files(changed);
}

struct Compile {
  CompileFlags compiling;
  std::string model, operator_name, folder, name;
  std::vector<std::string> shapes, attributes, schedules;
  bool no_archive = false;

  [[nodiscard]] Operator make_operator(const OperatorRegistry& registry) const {
    const OperatorEntry& entry = registry.at(operator_name);
    std::vector<std::string> inputs = shapes;
    std::vector<std::string> others;
    for (const std::string& text : attributes) {
      (std::ranges::count(entry.inputs, text.substr(0, text.find('='))) > 0 ? inputs : others)
          .push_back(text);
    }
    return registry.make(operator_name, parse_symbolic_shapes(inputs), parse_attributes(others));
  }

  [[nodiscard]] Plan plan(const Operator& op, const std::string& schedule, const Settings& settings) const {
    const CompileOptions& options = settings.options;
    if (schedule.ends_with(".json")) return {op, read_schedule(schedule)};
    std::vector<std::string> choices = {"default"};
    for (const auto& [key, scheduler] : settings.extensions.schedules) {
      if (key.first != operator_name) continue;
      if (key.second == schedule) return {op, scheduler(op, options.target)};
      if (key.second != choices[0]) choices.push_back(key.second);
    }
    if (schedule != choices[0]) {
      fail("operator '{}' has no schedule '{}'.{} Give a .json file or one of {}.", operator_name, schedule,
           suggestion(schedule, choices), quoted_list(choices));
    }
    return options.recipes.plan(op, options.target);
  }

  [[nodiscard]] GeneratedFiles kernel_files(const std::string& library,
                                            const std::vector<Settings>& targets) const {
    if (schedules.size() > 1 && schedules.size() != targets.size()) {
      throw UsageError(fmt::format("give one schedule, or one for each of the {} targets", targets.size()));
    }
    const Operator op = make_operator(targets[0].extensions.operators);
    std::vector<KernelVariant> variants;
    for (const Settings& each : targets) {
      const std::string schedule =
          schedules.empty() ? "default" : schedules[variants.size() % schedules.size()];
      variants.push_back({each.target_name, each.options.target, plan(op, schedule, each)});
    }
    return generate_kernel_library(library, op, variants);
  }

  [[nodiscard]] GeneratedFiles model_files(const std::string& library,
                                           const std::vector<Settings>& targets) const {
    std::map<std::string, Shape> fixed;
    for (const auto& [input, type] : parse_shapes(shapes)) fixed.emplace(input, type.shape);
    const OnnxModel source = OnnxModel::load(model, targets[0].extensions.converters);
    const Graph graph = source.specialize(source.bind_shapes(fixed, {}, note)).graph;
    std::vector<ModelVariant> variants;
    for (const Settings& each : targets)
      variants.push_back({each.target_name, lower(optimize(graph, each.options), each.options)});
    return generate_model_library(library, std::move(variants));
  }

  [[nodiscard]] int run() const {
    if (model.empty() == operator_name.empty()) throw UsageError("give a model or --op, and not both");
    if (!model.empty() && !(attributes.empty() && schedules.empty()))
      throw UsageError("--attr and --schedule go with --op");
    if (folder.empty()) throw UsageError("--output-dir needs a folder");
    const std::vector<Settings> targets = compiling.settings_for_each_target();
    std::string library = name;
    if (library.empty()) library = model.empty() ? operator_name : fs::path(model).stem().string();
    library = c_identifier(library);
    std::error_code error;
    if (fs::create_directories(folder, error); error)
      fail("cannot make the folder '{}': {}", folder, error.message());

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
      {"--op", "NAME", "One operator in place of a model", &state->operator_name},
      {"--attr", "KEY=VALUE", "A parameter of that operator, or the shape of one of its inputs",
       &state->attributes},
      {"--schedule", "NAME|FILE.json", "Its schedule: one for all targets, or one for each",
       &state->schedules},
      {"--no-archive", "", "Leave C source and objects for a build system, and run no C++ compiler",
       &state->no_archive}};
  return {"compile", "Make a C library of a model or an operator, which needs no compiler to run",
          "weft compile model.onnx --shape image=1x3x224x224 --target avx2,avx512 -o out",
          own + state->compiling.flags(), [state] { return state->run(); }};
}

}  // namespace weft::cli
