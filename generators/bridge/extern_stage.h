#pragma once
// Extern stages that run Weft's kernels. Each calls `weft_extern_stage` with a key, by which this process
// knows the kernel. `link_kernels` puts the kernel in place of the call; without it, the call compiles the
// kernel.

#include "bridge/expressions.h"
#include "weft/dsl/stage.h"
#include "weft/schedules/schedule.h"

namespace weft::bridge {

/// Defines `func` as `stage`, which reads `inputs` in the order of `tensors_read`. `op` is the operator that
/// has the stage. Gives a source for each result.
std::vector<Source> define_extern_stage(Halide::Func func, const Stage& stage,
                                        const std::optional<Schedule>& schedule, const Operator& op,
                                        const std::vector<Halide::ExternFuncArgument>& inputs,
                                        Translator& sizes);

/// The statement that does the work of `call`, if that is such a stage's. Else an undefined one.
Halide::Internal::Stmt in_place_of(const Halide::Internal::Call& call);

}  // namespace weft::bridge
