// Turns on Halide's Zen 4 feature for kernels that need VNNI or BF16, if their code stays valid on Intel.

#include "intrinsics/vnni.h"

#include <algorithm>
#include <array>

#include "bridge/import/imported_pipeline.h"
#include "intrinsics/tensorized.h"
#include "weft/dsl/intrinsic.h"
#include "weft/dsl/intrinsic_match.h"
#include "weft/generators/kernel_code.h"

namespace weft {
namespace {

// Whether a loop may become an instruction that `set` has and `lesser` lacks.
bool needs(const std::vector<NamedProgram>& programs, InstructionSet set, InstructionSet lesser) {
  bool found = false;
  const auto look_at = [&](const Stmt& part) {
    const auto* loop = part.as<stmt::For>();
    if (loop == nullptr) return;
    for (const Intrinsic* each : intrinsics_for(*loop)) found |= each->runs_on(set) && !each->runs_on(lesser);
  };
  for (const NamedProgram& each : programs) ir::visit(each.program.body, look_at);
  return found;
}

bool uses_sse4a(const LoopProgram& program, const Halide::Target& machine) {
  const std::string assembly = with_halide(program.op.name(), [&] {
    return compile_module(make_module(program, machine, "trial"), Halide::OutputFileType::assembly);
  });
  return std::ranges::any_of(std::array{"\textrq", "\tinsertq", "\tmovntss", "\tmovntsd"},
                             [&](const char* name) { return assembly.find(name) != std::string::npos; });
}

}  // namespace

bool may_share_module(const LoopProgram& program, const Target& target) {
  using enum InstructionSet;
  return pipelines_called_by(program).empty() &&
         !(includes(target.instructions, avx512_vnni) && needs({{"", program}}, target.instructions, avx512));
}

// Halide allows VNNI only as part of a Zen 4, where LLVM may also shuffle bytes with SSE4A, which Intel
// lacks. Zen 4's other extras come only with intrinsics that a loop names. So the code is generated once
// on trial, and goes without VNNI if it has such an instruction.
Halide::Target halide_target_for(const std::vector<NamedProgram>& programs, const Target& target) {
  Halide::Target plain = halide_target(target);
  // A Halide pipeline keeps its own float rules, so only Weft's statements are then made strict.
  if (std::ranges::any_of(
          programs, [](const NamedProgram& each) { return !pipelines_called_by(each.program).empty(); }))
    plain.set_feature(Halide::Target::StrictFloat, false);
  using enum InstructionSet;
  if (!includes(target.instructions, avx512_vnni) || !needs(programs, target.instructions, avx512) ||
      needs(programs, avx512_bf16, target.instructions)) {
    return plain;
  }
  const Halide::Target zen4 = plain.with_feature(Halide::Target::AVX512_Zen4);
  const auto is_unsafe = [&](const NamedProgram& each) { return uses_sse4a(each.program, zen4); };
  return std::ranges::any_of(programs, is_unsafe) ? plain : zen4;
}

}  // namespace weft
