#pragma once
// Chooses how each call of a graph is computed.

#include <map>

#include "weft/graph/program.h"

namespace weft {

/// How one call is to be computed.
struct Choice {
  Operator logical;
  Schedule schedule;
  double flops = 0;
};

/// A graph in which each call is a kernel or an alias: operators are as their plans have them, and packers
/// are calls of their own.
struct PlannedGraph {
  Graph graph;
  std::map<NodePtr, Choice> choices;  ///< For each call that is no alias or append.
};

/// What a recipe is asked to plan for a call: an anchor without its epilogue, or else the whole kernel.
Operator logical_operator(const Node& node);

PlannedGraph plan_kernels(const Graph& graph, const CompileOptions& options);

/// As `lower`, but makes no loops if the kernel cache may save that. `compile_kernels` takes either form.
Program lower_for_jit(const Graph& graph, const CompileOptions& options);

/// The kernel's loops, which are made here if `lower_for_jit` left them out.
LoopProgram loops_of(const ProgramKernel& kernel);

}  // namespace weft
