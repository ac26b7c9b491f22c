#pragma once
// The `Func`s that stand for an operator's stages.

#include "bridge/expressions.h"
#include "bridge/names.h"
#include "weft/generators/halide.h"
#include "weft/schedules/scheduled_stage.h"

namespace weft::bridge {

struct StageFuncs {
  Halide::Func func;
  /// Where the reduction keeps its totals apart from its results: the `Func` that has the update.
  Halide::Func totals;
  std::map<std::string, Halide::VarOrRVar> axes;
  Names names;  ///< Of its `Var`s.
  bool is_extern = false;
};

struct OperatorFuncs : HalideFuncs {
  std::map<std::string, StageFuncs> stages;
  Scope scope;
};

/// `scope` has the inputs and the named sizes. The names of `Func`s come from `names`, and start with
/// `prefix`.
OperatorFuncs define_funcs(const ScheduledStages& stages, bool is_scheduled, Scope scope, Names names,
                           const std::string& prefix);

/// The `ImageParam` that `func` only reads, or an undefined one.
Halide::Parameter image_behind(const Halide::Func& func);

}  // namespace weft::bridge
