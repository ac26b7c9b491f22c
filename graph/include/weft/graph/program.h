#pragma once
// A graph after lowering and before any machine code: plain data.

#include <variant>

#include "weft/graph/options.h"

namespace weft {

/// Where a tensor is while a program runs.
struct Place {
  enum class Space : uint8_t { input, constant, arena };

  Space space = Space::arena;
  size_t position = 0;  ///< Which input or constant, or the offset in the arena in bytes.
};

/// The loops that one or more calls share.
struct ProgramKernel {
  std::string name;   ///< Unique in the program, and made of the names of its operators.
  Operator logical;   ///< What a recipe was asked to plan.
  Schedule schedule;  ///< Of `loops.op`.
  LoopProgram loops;
};

// In steps and outputs, a named size is a dynamic dimension that an earlier `ReadDimension` has read.
namespace step {

struct Call {
  std::string name;  ///< Those of the model's nodes that it computes.
  size_t kernel = 0;
  std::vector<Place> buffers;  ///< Inputs and then outputs.
  std::vector<Expr> sizes;
  std::string signature;  ///< "f32[1, 8], f32[8, 4] -> f32[1, 4]"
  double flops = 0;       ///< Of the logical operator, whatever the plan saves.
  size_t bytes = 0;       ///< Of all its buffers.
};

/// Gives the size `name` the value of the i32 at `place`.
struct ReadDimension {
  std::string name;
  Place place;
};

/// Fails the run with `message` unless `condition`, which is on sizes alone, holds.
struct Require {
  Expr condition;
  std::string message;
};

}  // namespace step

using Step = std::variant<step::Call, step::ReadDimension, step::Require>;

struct ProgramInput {
  std::string name;
  TensorType type;
};

struct ProgramOutput {
  std::string name;
  TensorType bound;  ///< Its type, with each extent at its greatest.
  std::vector<Dim> extents;
  size_t offset = 0;  ///< In the arena. Two outputs may have the same.
};

struct ProgramConstant {
  TensorType type;
  std::optional<Buffer> data;  ///< Absent if a setup call computes it.
};

struct Program {
  Target target;
  std::vector<ProgramInput> inputs;
  std::vector<ProgramOutput> outputs;
  std::vector<ProgramKernel> kernels;
  std::vector<ProgramConstant> constants;
  std::vector<step::Call> setup;  ///< Runs once, on constants alone. This is where weights get packed.
  std::vector<Step> steps;        ///< One run.
  size_t arena_bytes = 0;         ///< Every offset is a multiple of 64.
  size_t live_bytes = 0;          ///< The largest set of activations that is needed at once.
};

/// Runs the graph passes that the options choose.
Graph optimize(const Graph& graph, const CompileOptions& options = {});

/// Plans, schedules and places a graph as it stands. Compiles nothing and touches no weights.
Program lower(const Graph& graph, const CompileOptions& options = {});

/// Machine code for `Program::kernels`, made on all cores.
std::vector<Kernel> compile_kernels(const Program& program, const CompileOptions& options = {});

}  // namespace weft
