// Checks that loops are right when an input and an output are one buffer, and makes them one.

#include "lowering/in_place.h"

#include "dependences/dependences.h"
#include "weft/runtime/fail.h"

namespace weft {

LoopProgram with_updates_in_place(LoopProgram program) {
  const Operator& op = program.op;
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    const std::optional<size_t> position = op.input_updated_by(i);
    if (!position) continue;
    const Tensor& input = op.inputs()[*position];
    const Tensor& output = program.outputs[i];
    // Dependence tests see only mutable storage.
    const Tensor before =
        ir::storage(input.name(), input.dtype(), {input.shape().begin(), input.shape().end()});
    const Stmt without_hints = ir::rewrite(
        program.body, [](const Stmt& each) { return each.as<stmt::Prefetch>() == nullptr ? each : Stmt(); });
    if (const auto conflict = scripts::conflict_in_place(
            ir::replace_tensors(without_hints, {{input, before}}), before, output)) {
      fail_at(op.where(),
              "operator '{}': '{}' cannot update '{}' in place: a write of {} may come before a read of the "
              "same element as {}",
              op.name(), output.name(), input.name(), to_string(conflict->first),
              to_string(conflict->second));
    }
    program.body = ir::replace_tensors(program.body, {{input, output}});
  }
  return program;
}

}  // namespace weft
