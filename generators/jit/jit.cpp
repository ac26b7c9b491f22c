// Lowers an operator, compiles it to object code, and loads that into this process.

#include "weft/generators/jit.h"

#include "bridge/import/imported_pipeline.h"
#include "intrinsics/vnni.h"
#include "jit/object_loader.h"
#include "weft/generators/kernel_code.h"
#include "weft/generators/object_code.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft {
namespace {

constexpr const char* symbol = "weft_kernel";

// A build with ThreadSanitizer has it watch the kernels too. GCC and Clang tell of it differently.
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
constexpr bool watches_races = true;
#else
constexpr bool watches_races = false;
#endif

std::string code_with(const std::vector<NamedProgram>& programs, const Target& target,
                      const HalidePass& pass) {
  Halide::Target machine = halide_target_for(programs, target);
  machine.set_feature(Halide::Target::TSAN, watches_races);
  return compile_together(programs, machine, pass);
}

}  // namespace

void require_runnable(const Operator& op, const Target& target) {
  if (!cpu_supports(target.instructions)) {
    fail("operator '{}': this CPU cannot run {} code; the most it has is {}", op.name(), target.name(),
         Target::host().name());
  }
}

std::string kernel_code(const std::vector<NamedProgram>& programs, const Target& target) {
  return code_with(programs, target, {});
}

std::string kernel_code(const LoopProgram& program, const Target& target) {
  return code_with({{symbol, program}}, target, {});
}

std::string external_code_digest(const LoopProgram& program, const Target& target) {
  std::string digests;
  for (const ImportedPipeline* pipeline : pipelines_called_by(program))
    digests += digest_of(pipeline->module_for(halide_target(target)));
  return digests;
}

std::vector<Kernel> load_kernels(const std::vector<Operator>& ops, const std::vector<std::string>& symbols,
                                 std::string_view code) {
  std::vector<Kernel> kernels;
  for (const std::shared_ptr<const void>& function : load_object(code, symbols)) {
    kernels.emplace_back(ops.at(kernels.size()),
                         reinterpret_cast<weft_kernel_function>(const_cast<void*>(function.get())), function);
  }
  return kernels;
}

Kernel load_kernel(const Operator& op, std::string_view code) {
  return load_kernels({op}, {symbol}, code)[0];
}

Kernel jit(const LoopProgram& program, const Target& target) { return jit(program, target, HalidePass()); }

Kernel jit(const LoopProgram& program, const Target& target, const HalidePass& pass) {
  require_runnable(program.op, target);
  return load_kernel(program.op, code_with({{symbol, program}}, target, pass));
}

Kernel jit(const Operator& op, const Schedule& schedule, const Target& target) {
  return jit(lower(op, schedule), target);
}

Kernel jit(const Operator& op, const Target& target) { return jit(op, generic_schedule(op, target), target); }

}  // namespace weft
