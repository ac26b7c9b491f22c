// `weft run`: runs a model or an operator once, and prints or saves its outputs.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>
#include <regex>
#include <sstream>

#include "flags/subject.h"
#include "weft/graph/compile.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"
#include "weft/runtime/npy.h"

namespace weft::cli {
namespace {

constexpr int usual_top_classes = 5;

std::vector<std::string> read_labels(const std::string& path) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::string text = read_file(path);
  if (text.find('\0') != std::string::npos) fail("'{}' is not UTF-8 text; save it as that", path);
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  text.erase(text.find_last_not_of("\r\n") + 1);
  std::istringstream lines(text);
  std::vector<std::string> labels;
  for (std::string line; std::getline(lines, line);) labels.push_back(line.substr(0, line.find('\r')));
  return labels;
}

void check_labels(const std::vector<std::string>& labels, const std::string& path, const Graph& graph) {
  const Value scores = graph.outputs().empty() ? Value() : graph.outputs()[0].value;
  if (!scores.defined() || !is_float(scores.dtype()) || !scores.type().is_fixed() ||
      !contains(scores.bound().shape, std::ssize(labels)) ||
      element_count(scores.bound().shape) !=
          std::ssize(labels) * (scores.rank() > 1 ? scores.bound().shape[0] : 1)) {
    fail("'{}' has {} labels, but the model's first output is {}", path, labels.size(),
         scores.defined() ? type_text(scores) : "absent");
  }
}

// Scores that are not already probabilities go through a softmax.
void to_probabilities(std::span<double> scores) {
  constexpr double sum_tolerance = 1e-3;
  const auto total = [&] { return std::accumulate(scores.begin(), scores.end(), 0.0); };
  if (std::ranges::min(scores) >= 0 && std::abs(total() - 1) < sum_tolerance) return;
  const double peak = std::ranges::max(scores);
  for (double& score : scores) score = std::exp(score - peak);
  const double sum = total();
  for (double& score : scores) score /= sum;
}

void print_classes(const Buffer& output, const std::vector<std::string>& labels, size_t top) {
  std::vector<double> all;
  visit_dtype(output.dtype(),
              [&]<class T>(T) { all.assign(output.values<T>().begin(), output.values<T>().end()); });
  for (size_t start = 0; start < all.size(); start += labels.size()) {
    const std::span<double> scores = std::span(all).subspan(start, labels.size());
    to_probabilities(scores);
    std::vector<size_t> order(labels.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](size_t i) { return std::pair(std::isnan(scores[i]) ? 1 : -scores[i], i); });
    order.resize(std::min(top, order.size()));
    if (start > 0) std::cout << '\n';
    for (const size_t i : order) std::cout << fmt::format("{:5.1f}%  {}\n", 100 * scores[i], labels[i]);
  }
}

std::string first_elements(const Buffer& buffer) {
  constexpr size_t most_shown = 6;
  std::string text;
  visit_dtype(buffer.dtype(), [&]<class T>(T) {
    for (const T value : buffer.values<T>().first(std::min(buffer.size(), most_shown)))
      text += fmt::format(" {}", +value);
  });
  return buffer.size() > most_shown ? text + " ..." : text;
}

std::filesystem::path output_file(const std::filesystem::path& folder, size_t index) {
  return folder / fmt::format("output_{}.npy", index);
}

// Files left by an earlier run with more outputs would be mistaken for this run's.
void remove_outputs_from(size_t first, const std::filesystem::path& folder) {
  const std::regex numbered(R"(output_(0|[1-9]\d{0,8})\.npy)");
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    std::smatch parts;
    if (std::regex_match(name, parts, numbered) && std::stoul(parts[1]) >= first && !entry.is_directory())
      std::filesystem::remove(entry);
  }
}

struct Run {
  SubjectFlags subject;
  CompileFlags compiling;
  std::string folder, labels_file;
  std::optional<int> top;

  [[nodiscard]] int run() const {
    if (top && labels_file.empty()) throw UsageError("--top goes with --labels");
    Settings settings = compiling.settings();
    Subject model = subject.load(settings, Missing::refused);
    const std::vector<std::string> labels =
        labels_file.empty() ? std::vector<std::string>() : read_labels(labels_file);
    if (!labels_file.empty()) check_labels(labels, labels_file, model.graph);
    if (!folder.empty()) make_folder(folder);

    const CompiledModel compiled = compile(std::move(model.graph), settings.options);
    Workspace workspace(compiled);
    const std::vector<Buffer>& outputs = workspace.run(values_of(model.arguments));
    std::map<std::filesystem::path, std::string> files;
    for (size_t i = 0; !folder.empty() && i < outputs.size(); ++i)
      files[output_file(folder, i)] = to_npy(outputs[i]);
    write_files(files);
    if (!folder.empty()) remove_outputs_from(outputs.size(), folder);
    for (size_t i = 0; labels.empty() && i < outputs.size(); ++i) {
      std::cout << fmt::format(
          "{}: {}{}\n", compiled.program().outputs[i].name, to_string(outputs[i].type()),
          folder.empty() ? first_elements(outputs[i]) : " in " + output_file(folder, i).string());
    }
    if (!labels.empty()) print_classes(outputs[0], labels, top.value_or(usual_top_classes));
    return 0;
  }
};

}  // namespace

Command run_command() {
  const auto state = std::make_shared<Run>();
  const Flags own = {
      state->subject.schedule_flag(),
      {"-o,--output-dir", "DIR", "Write output_0.npy, output_1.npy, ... here", &state->folder},
      {"--labels", "FILE", "Print the top classes, named by this file's lines", &state->labels_file},
      Flag{"--top", "N", "How many classes to print; 5 by default", &state->top}.within(1)};
  return {"run", "Run a model or an operator on tensors or an image",
          "weft run model.onnx --input x=x.npy --output-dir out",
          state->subject.flags() + own + state->compiling.flags(), [state] { return state->run(); }};
}

}  // namespace weft::cli
