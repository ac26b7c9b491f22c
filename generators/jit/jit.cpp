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

std::string code_with(const LoopProgram& program, const Target& target, const HalidePass& pass,
                      bool is_watched) {
  return with_halide(program.op, [&] {
    Halide::Target machine = halide_target_for({program}, target);
    machine.set_feature(Halide::Target::TSAN, is_watched);
    const Halide::Module module = make_module(program, machine, symbol, pass);
    return compile_module(module, Halide::OutputFileType::object);
  });
}

}  // namespace

void require_runnable(const Operator& op, const Target& target) {
  if (!cpu_supports(target.instructions)) {
    fail("operator '{}': this CPU cannot run {} code; the most it has is {}", op.name(), target.name(),
         Target::host().name());
  }
}

std::string kernel_code(const LoopProgram& program, const Target& target) {
  return code_with(program, target, {}, false);
}

std::string external_code_digest(const LoopProgram& program, const Target& target) {
  std::string digests;
  for (const ImportedPipeline* pipeline : pipelines_called_by(program))
    digests += digest_of(pipeline->module_for(halide_target(target)));
  return digests;
}

Kernel load_kernel(const Operator& op, std::string_view code) {
  const std::shared_ptr<const void> function = load_object(code, symbol);
  return {op, reinterpret_cast<weft_kernel_function>(const_cast<void*>(function.get())), function};
}

Kernel jit(const LoopProgram& program, const Target& target) { return jit(program, target, HalidePass()); }

Kernel jit(const LoopProgram& program, const Target& target, const HalidePass& pass) {
  require_runnable(program.op, target);
  return load_kernel(program.op, code_with(program, target, pass, watches_races));
}

Kernel jit(const Operator& op, const Schedule& schedule, const Target& target) {
  return jit(lower(op, schedule), target);
}

Kernel jit(const Operator& op, const Target& target) { return jit(op, generic_schedule(op, target), target); }

}  // namespace weft
