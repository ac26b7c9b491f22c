// Turns on Halide's Zen 4 feature for kernels that need VNNI, if their code stays valid on Intel.

#include "intrinsics/vnni.h"

#include <algorithm>
#include <array>

#include "intrinsics/tensorized.h"
#include "weft/dsl/intrinsic.h"

namespace weft {
namespace {

bool needs_vnni(const Stmt& statement) {
  bool found = false;
  ir::visit(statement, [&](const Stmt& part) {
    const auto* loop = part.as<stmt::For>();
    if (loop == nullptr) return;
    const auto is_vnni = [&](const Intrinsic& each) {
      return each.runs_on(InstructionSet::avx512_vnni) && !each.runs_on(InstructionSet::avx512) &&
             may_become(*loop, each);
    };
    found |=
        (loop->intrinsic && is_vnni(*loop->intrinsic)) || std::ranges::any_of(Intrinsic::builtin(), is_vnni);
  });
  return found;
}

bool uses_sse4a(const LoopProgram& program, const Halide::Target& machine) {
  const std::string assembly = with_halide(program.op, [&] {
    return compile_module(make_module(program, machine, "trial"), Halide::OutputFileType::assembly);
  });
  return std::ranges::any_of(std::array{"\textrq", "\tinsertq", "\tmovntss", "\tmovntsd"},
                             [&](const char* name) { return assembly.find(name) != std::string::npos; });
}

}  // namespace

// Halide allows VNNI only as part of a Zen 4, where LLVM may also shuffle bytes with SSE4A, which Intel
// lacks. Zen 4's other extras need types or intrinsics that Weft never emits. So the code is generated once
// on trial, and goes without VNNI if it has such an instruction.
Halide::Target halide_target_for(const std::vector<LoopProgram>& programs, const Target& target) {
  const Halide::Target plain = halide_target(target);
  if (target.instructions != InstructionSet::avx512_vnni ||
      std::ranges::none_of(programs, needs_vnni, &LoopProgram::body)) {
    return plain;
  }
  const Halide::Target zen4 = plain.with_feature(Halide::Target::AVX512_Zen4);
  const auto is_unsafe = [&](const LoopProgram& program) { return uses_sse4a(program, zen4); };
  return std::ranges::any_of(programs, is_unsafe) ? plain : zen4;
}

}  // namespace weft
