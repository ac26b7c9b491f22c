#include "weft/generators/jit.h"

#include "vnni.h"
#include "weft/generators/object_code.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// Named outright, since a program may have loaded libweft without making its symbols global.
hl::JITModule runtime_symbols() {
  hl::JITModule symbols;
  const auto add = [&](const char* name, auto* function) {
    symbols.add_symbol_for_export(name, hl::JITModule::Symbol(reinterpret_cast<void*>(function)));
  };
  add("weft_parallel_for", weft_parallel_for);
  add("weft_scratch_push", weft_scratch_push);
  add("weft_scratch_pop", weft_scratch_pop);
  add("weft_kernel_fail", weft_kernel_fail);
  return symbols;
}

}  // namespace

void require_runnable(const Operator& op, const Target& target) {
  if (!cpu_supports(target.instructions)) {
    fail("operator '{}': this CPU cannot run {} code; the most it has is {}", op.name(), target.name(),
         Target::host().name());
  }
}

Kernel jit(const LoopProgram& program, const Target& target) { return jit(program, target, HalidePass()); }

Kernel jit(const LoopProgram& program, const Target& target, const HalidePass& pass) {
  require_runnable(program.op, target);
  return with_halide(program.op, [&] {
    const std::string symbol = "weft_kernel";
    const Halide::Target machine = halide_target_for({program}, target)
                                       .without_feature(Halide::Target::NoRuntime)
                                       .with_feature(Halide::Target::JIT);
    const Halide::Module module = make_module(program, machine, symbol, pass);
    const auto code = std::make_shared<const hl::JITModule>(module, module.get_function_by_name(symbol),
                                                            std::vector{runtime_symbols()});
    return Kernel(program.op, reinterpret_cast<weft_kernel_function>(code->main_function()), code);
  });
}

Kernel jit(const Operator& op, const Schedule& schedule, const Target& target) {
  return jit(lower(op, schedule), target);
}

Kernel jit(const Operator& op, const Target& target) { return jit(op, generic_schedule(op, target), target); }

}  // namespace weft
