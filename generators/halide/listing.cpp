// Prints a kernel at any level, from its definition down to assembly.

#include "weft/generators/listing.h"

#include <sstream>

#include "bridge/print/source.h"
#include "intrinsics/vnni.h"
#include "weft/dsl/printer.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/script_notes.h"

namespace weft {

std::string listing(const LoopProgram& program, const Schedule& schedule, const Target& target,
                    KernelView view, const std::string& name) {
  if (view == KernelView::definition) return to_string(program.op);
  if (view == KernelView::funcs)
    return funcs_source(program.op, schedule, name.empty() ? program.op.name() : name);
  const auto notes = [&](const char* before, const char* after) {
    std::string text;
    for (const std::string& note : script_notes(program.op, schedule, target)) text += before + note + after;
    return text;
  };
  if (view == KernelView::schedule) return to_string(schedule) + notes("\n// ", "");
  if (view == KernelView::loops) return to_string(program) + notes("# ", "\n");
  return with_halide(program.op.name(), [&] {
    const Halide::Module module =
        make_module(program, halide_target_for({{"", program}}, target), "weft_kernel");
    if (view == KernelView::halide) {
      std::ostringstream text;
      text << module;
      return text.str();
    }
    const auto kind =
        view == KernelView::llvm ? Halide::OutputFileType::llvm_assembly : Halide::OutputFileType::assembly;
    return compile_module(module, kind);
  });
}

std::string show(const Operator& op, const Schedule& schedule, KernelView view, const Target& target) {
  return listing(lower(op, schedule), schedule, target, view);
}

}  // namespace weft
