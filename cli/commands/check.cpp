// `weft check`: runs ONNX test folders and compares the outputs.

#include <algorithm>
#include <iostream>

#include "flags/settings.h"
#include "weft/graph/interpret.h"
#include "weft/graph/session.h"
#include "weft/runtime/fail.h"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> subfolders(const fs::path& folder, const std::function<bool(const fs::path&)>& wanted) {
  std::vector<fs::path> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.is_directory(ignored) && wanted(entry.path())) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

// True also for a file that cannot be read, so that its test fails and is not skipped.
bool is_there(const fs::path& file) {
  std::error_code ignored;
  return fs::symlink_status(file, ignored).type() != fs::file_type::not_found;
}

bool has_model(const fs::path& folder) { return is_there(folder / "model.onnx"); }

std::vector<Buffer> numbered_tensors(const fs::path& folder, const char* stem) {
  std::vector<Buffer> tensors;
  for (;;) {
    const fs::path file = folder / fmt::format("{}_{}.pb", stem, tensors.size());
    if (!is_there(file)) return tensors;
    tensors.push_back(read_onnx_tensor(file));
  }
}

std::optional<std::string> first_difference(const std::vector<Buffer>& actual,
                                            const std::vector<Buffer>& expected, const Tolerance& tolerance) {
  if (actual.size() != expected.size())
    return fmt::format("{} outputs are expected, but the model has {}", expected.size(), actual.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (const auto how = difference(actual[i], expected[i], tolerance))
      return fmt::format("output {} is wrong: {}", i, *how);
  }
  return std::nullopt;
}

struct Check {
  std::vector<std::string> folders;
  CompileFlags compiling;
  std::optional<double> relative, absolute;
  bool per_node = false;

  // ONNX's own bounds, and room for an element that is the small difference of large terms.
  [[nodiscard]] Tolerance tolerance() const {
    return {.absolute = absolute.value_or(1e-7),
            .relative = relative.value_or(1e-3),
            .of_largest = absolute ? 0 : 1e-5};
  }

  [[nodiscard]] std::optional<std::string> wrong_result(const fs::path& folder,
                                                        const Settings& settings) const {
    const OnnxModel model = OnnxModel::load(folder / "model.onnx", settings.extensions.converters);
    const Session session(model, settings.options);
    const std::vector<fs::path> sets = subfolders(
        folder, [](const fs::path& set) { return set.filename().string().starts_with("test_data_set_"); });
    if (sets.empty()) fail("there is no test_data_set_0 folder");
    for (const fs::path& set : sets) {
      const std::vector<Buffer> inputs = numbered_tensors(set, "input");
      const std::vector<Argument> arguments = model.bind({inputs.begin(), inputs.end()});
      std::optional<std::string> wrong;
      if (per_node)
        wrong =
            first_differing_node(model.specialize(arguments).graph, values_of(arguments), settings.options);
      if (!wrong) wrong = first_difference(session(arguments), numbered_tensors(set, "output"), tolerance());
      if (wrong) return set.filename().string() + ": " + *wrong;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> failure(const fs::path& folder, const Settings& settings) const {
    try {
      return wrong_result(folder, settings);
    } catch (const Error& error) {
      return std::string("refused: ") + error.what();
    } catch (const std::logic_error& error) {
      return describe_bug(error);
    }
  }

  [[nodiscard]] int run() const {
    const Settings settings = compiling.settings();
    size_t passed = 0;
    size_t failed = 0;
    for (const std::string& folder : folders) {
      std::vector<fs::path> tests =
          has_model(folder) ? std::vector<fs::path>() : subfolders(folder, has_model);
      if (tests.empty()) tests.emplace_back(folder);
      for (const fs::path& test : tests) {
        const std::optional<std::string> why = failure(test, settings);
        ++(why ? failed : passed);
        std::cout << (why ? "FAIL " + test.string() + ": " + *why : "PASS " + test.string()) << '\n'
                  << std::flush;
      }
    }
    std::cout << fmt::format("{} passed, {} failed\n", passed, failed);
    return failed == 0 ? 0 : 1;
  }
};

}  // namespace

Command check_command() {
  const auto state = std::make_shared<Check>();
  const Flags own = {
      {"folders", "DIR", "Folders with model.onnx and test_data_set_*/, or folders of those", &state->folders,
       true, true},
      Flag{"--rtol", "X", "Error allowed, relative to each element; 1e-3 by default", &state->relative}
          .within(0),
      Flag{"--atol", "X", "Error allowed besides; by default 1e-7 and 1e-5 of the largest ordinary element",
           &state->absolute}
          .within(0),
      {"--per-node", "", "Also compare each node with the interpreter, and name the first that differs",
       &state->per_node}};
  return {"check", "Run ONNX test folders and compare the outputs", "weft check tests/models/*",
          own + state->compiling.flags(), [state] { return state->run(); }};
}

}  // namespace weft::cli
