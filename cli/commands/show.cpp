// `weft show`: prints a model or an operator at any level, from graph to assembly.

#include "weft/graph/show.h"

#include <algorithm>
#include <iostream>

#include "flags/subject.h"
#include "weft/graph/precision.h"
#include "weft/graph/running_passes.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft::cli {
namespace {

std::optional<KernelView> kernel_view(const std::string& level) {
  const std::map<std::string, KernelView> views = {
      {"definition", KernelView::definition}, {"schedule", KernelView::schedule},
      {"loops", KernelView::loops},           {"funcs", KernelView::funcs},
      {"halide", KernelView::halide},         {"llvm", KernelView::llvm},
      {"asm", KernelView::assembly}};
  if (views.contains(level)) return views.at(level);
  if (level.empty() || level == "graph" || level == "dot") return std::nullopt;
  throw UsageError(fmt::format(
      "--ir takes graph, dot, definition, schedule, loops, funcs, halide, llvm or asm, not '{}'", level));
}

struct Show {
  SubjectFlags subject;
  CompileFlags compiling;
  std::string level, kernel, after, html_file;

  [[nodiscard]] Pipeline passes(const CompileOptions& options) const {
    const Pipeline chosen = chosen_passes(options);
    if (after.empty()) return chosen;
    if (after == "import") return {};
    static_cast<void>(options.pipeline.through(after));
    if (!contains(chosen.passes(), after, &Pass::name))
      fail("pass '{}' does not run with these options", after);
    return chosen.through(after);
  }

  [[nodiscard]] int run() const {
    const std::optional<KernelView> view = kernel_view(level.empty() && !kernel.empty() ? "loops" : level);
    if (!kernel.empty() && !view) throw UsageError("--kernel does not go with --ir graph or dot");
    Settings settings = compiling.settings();
    const CompileOptions& options = settings.options;
    const Subject source = subject.load(settings, Missing::shape_only);
    const Graph graph = passes(options).run(
        source.graph, {options.target, options.recipes, options.passes.level}, options.passes.instruments);

    if (view || !html_file.empty()) {
      const Program program = lower(graph, options);
      if (view) std::cout << (kernel.empty() ? show(program, *view) : show(program, *view, kernel));
      if (!html_file.empty()) write_file(html_file, to_html(program, source.name));
    }
    if (level == "dot") std::cout << to_dot(graph);
    if (level == "graph" || (level.empty() && !view && html_file.empty()))
      std::cout << to_string(graph) << precision_note(graph);
    return 0;
  }
};

}  // namespace

Command show_command() {
  const auto state = std::make_shared<Show>();
  const Flags own = {
      state->subject.schedule_flag(),
      {"--ir", "LEVEL", "graph (the default), dot, definition, schedule, loops, funcs, halide, llvm or asm",
       &state->level},
      {"--kernel", "NAME", "Only this kernel, such as k3, or the one that computes this node",
       &state->kernel},
      {"--after", "PASS", "Stop after this pass, or after 'import'", &state->after},
      {"--html", "FILE", "Write one page with the fused graph and every kernel", &state->html_file}};
  return {"show", "Print a model or an operator at any level", "weft show model.onnx --ir loops --kernel k3",
          state->subject.flags() + own + state->compiling.flags(), [state] { return state->run(); }};
}

}  // namespace weft::cli
