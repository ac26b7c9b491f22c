// Prints all of a program's kernels, or those that a name picks.

#include "show/kernel_text.h"

#include <algorithm>
#include <numeric>

#include "execution/parallel.h"
#include "show/quoting.h"
#include "weft/generators/listing.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

bool computes(const step::Call& call, const std::string& node) {
  return (" + " + call.name + " + ").find(" + " + node + " + ") != std::string::npos;
}

const char* comment_marker(KernelView view) {
  if (view == KernelView::llvm) return ";";
  return view == KernelView::halide || view == KernelView::funcs || view == KernelView::schedule ? "//" : "#";
}

std::string show_some(const Program& program, KernelView view, const std::vector<size_t>& kernels) {
  const char* comment = comment_marker(view);
  const auto calls = calls_by_kernel(program);
  std::vector<std::string> texts(kernels.size());
  for_each_in_parallel(kernels.size(), [&](size_t i) { texts[i] = kernel_text(program, kernels[i], view); });
  std::string all;
  for (size_t i = 0; i < kernels.size(); ++i) {
    all += fmt::format("{}{} {}\n", i == 0 ? "" : "\n", comment, one_line(program.kernels[kernels[i]].name));
    for (const step::Call* call : calls[kernels[i]])
      all += fmt::format("{}   {}\n", comment, one_line(call->name));
    all += texts[i] + (texts[i].ends_with('\n') ? "" : "\n");
  }
  return all;
}

}  // namespace

std::string kernel_text(const Program& program, size_t kernel, KernelView view) {
  const ProgramKernel& code = program.kernels[kernel];
  return listing(code.loops, code.schedule, program.target, view, code.name);
}

std::vector<std::vector<const step::Call*>> calls_by_kernel(const Program& program) {
  std::vector<std::vector<const step::Call*>> calls(program.kernels.size());
  for (const step::Call& call : program.setup) calls[call.kernel].push_back(&call);
  for (const Step& each : program.steps) {
    if (const auto* call = std::get_if<step::Call>(&each)) calls[call->kernel].push_back(call);
  }
  return calls;
}

std::string show(const Program& program, KernelView view) {
  std::vector<size_t> all(program.kernels.size());
  std::iota(all.begin(), all.end(), 0);
  return show_some(program, view, all);
}

std::string show(const Program& program, KernelView view, const std::string& kernel) {
  const auto calls = calls_by_kernel(program);
  std::vector<size_t> chosen;
  std::vector<std::string> names;
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    names.push_back(program.kernels[i].name);
    if (kernel == names.back() || kernel == fmt::format("k{}", i) || kernel == std::to_string(i) ||
        std::ranges::any_of(calls[i], [&](const step::Call* call) { return computes(*call, kernel); })) {
      chosen.push_back(i);
    }
  }
  if (chosen.empty()) {
    fail("no kernel or node is named '{}'.{} The kernels are {}.", kernel, suggestion(kernel, names),
         quoted_list(names));
  }
  return show_some(program, view, chosen);
}

}  // namespace weft
