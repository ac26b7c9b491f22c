// Wraps a kernel's body in a function, and splits off its parallel loops as tasks for Weft's pool.

#include "halide/module.h"

#include "bridge/import/imported_pipeline.h"
#include "emit/interleave.h"
#include "emit/stmt_emitter.h"
#include "intrinsics/native_call.h"
#include "weft/runtime/contains.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// Sends parallel loops to the context's pool, not to Halide's global one, and gives each call of the runtime
// its thread. This must run after tasks are split off. Otherwise their closures would capture the thread,
// and every task would use the caller's.
class UseOwnRuntime : public hl::IRMutator {
  using IRMutator::visit;

  Halide::Expr visit(const hl::Call* call) override {
    const std::string name = call->name == "halide_do_par_for" ? "weft_parallel_for" : call->name;
    if (!name.starts_with("weft_")) return call;
    std::vector<Halide::Expr> args = call->args;
    args.insert(args.begin(), hl::Variable::make(Halide::Handle(), thread_parameter));
    return hl::Call::make(call->type, name, args, hl::Call::Extern);
  }
};

}  // namespace

Halide::Target halide_target(const Target& target) {
  // Halide's VNNI feature also allows instructions that only AMD has, so it is left to vnni.cpp.
  constexpr const char* cannon_lake =
      "x86-64-linux-sse41-avx-avx2-f16c-fma-avx512-avx512_skylake-avx512_cannonlake";
  static const std::map<InstructionSet, const char*> names = {
      {InstructionSet::sse41, "x86-64-linux-sse41"},
      {InstructionSet::avx2, "x86-64-linux-sse41-avx-avx2-f16c-fma"},
      {InstructionSet::avx512, "x86-64-linux-sse41-avx-avx2-f16c-fma-avx512-avx512_skylake"},
      {InstructionSet::avx512_vnni, cannon_lake},
      {InstructionSet::avx512_bf16, cannon_lake},
      {InstructionSet::neon, "arm-64-linux"},
      {InstructionSet::neon_dot, "arm-64-linux-arm_dot_prod"},
  };
  return Halide::Target(names.at(target.instructions))
      .with_feature(Halide::Target::StrictFloat)
      .with_feature(Halide::Target::NoRuntime);
}

hl::Stmt kernel_statement(const LoopProgram& program, const Halide::Target& target, const HalidePass& pass) {
  const hl::Stmt emitted = emit_kernel_body(program, target);
  constexpr size_t registers_per_chain = 4;  // About as many vectors as a chain keeps alive.
  const size_t vector_registers =
      target.arch == Halide::Target::ARM || target.has_feature(Halide::Target::AVX512) ? 32 : 16;
  const hl::Stmt body =
      interleave_long_chains(pass ? pass(emitted) : emitted, vector_registers / registers_per_chain);
  return target.has_feature(Halide::Target::StrictFloat) ? body : with_strict_floats(body);
}

std::vector<Halide::Argument> kernel_parameters() {
  std::vector<Halide::Argument> parameters;
  for (const char* name : {thread_parameter, buffers_parameter, sizes_parameter}) {
    parameters.emplace_back(name, Halide::Argument::InputScalar, Halide::Handle(), 0,
                            Halide::ArgumentEstimates());
  }
  return parameters;
}

Halide::Module make_module(const LoopProgram& program, const Halide::Target& target,
                           const std::string& symbol, const HalidePass& pass) {
  std::vector<hl::LoweredFunc> functions;
  const hl::Stmt body =
      hl::lower_parallel_tasks(kernel_statement(program, target, pass), functions, symbol, target);
  functions.emplace_back(symbol, kernel_parameters(), body, Halide::LinkageType::External,
                         Halide::NameMangling::C);

  Halide::Module module(symbol, target);
  module.set_any_strict_float(true);
  for (hl::LoweredFunc& function : functions) {
    function.body = UseOwnRuntime().mutate(function.body);
    module.append(function);
  }
  for (const ImportedPipeline* pipeline : pipelines_called_by(program))
    merge(pipeline->module_for(target), module);
  return module;
}

void merge(const Halide::Module& part, Halide::Module& whole) {
  for (const hl::LoweredFunc& function : part.functions()) {
    if (!contains(whole.functions(), function.name, &hl::LoweredFunc::name)) whole.append(function);
  }
  for (const Halide::Buffer<>& buffer : part.buffers()) {
    if (!contains(whole.buffers(), buffer.name(), &Halide::Buffer<>::name)) whole.append(buffer);
  }
}

}  // namespace weft
