#pragma once
// A graph after lowering and before any machine code: plain data.

#include <variant>

#include "weft/graph/options.h"

namespace weft {

/// Where a tensor is while a program runs.
struct Place {
  /// A slot is memory of its own, for what has a size that only the run finds out.
  enum class Space : uint8_t { input, constant, arena, slot };

  Space space = Space::arena;
  size_t position = 0;  ///< Which input, constant, activation or slot.
  Expr offset = {};     ///< If defined, the bytes into a state's input or a slot, as an f64.
};

/// The loops that one or more calls share.
struct ProgramKernel {
  std::string name;   ///< Unique in the program, and made of the names of its operators.
  Operator logical;   ///< What a recipe was asked to plan.
  Schedule schedule;  ///< Of `loops.op`.
  LoopProgram loops;
};

// In steps and outputs, a named size is one that the inputs' extents bind, or that an earlier
// step has set.
namespace step {

struct Call {
  std::string name;  ///< Those of the model's nodes that it computes.
  size_t kernel = 0;
  std::vector<Place> buffers;  ///< Inputs and then outputs.
  std::vector<Expr> sizes;
  std::string signature;  ///< "f32[1, 8], f32[8, 4] -> f32[1, 4]"
  double flops = 0;       ///< Of the logical operator, whatever the plan saves. 0 if data decides them.
  size_t bytes = 0;       ///< Of all its buffers.
};

/// Gives the size `name` the value of an element at `place`, which holds i32, i64 or bool.
struct ReadDimension {
  std::string name;
  Place place;
  DType dtype = i32;
  size_t element = 0;
};

using Require = Requirement;

/// Gives each of the sizes its value, all at once.
struct SetDimensions {
  std::vector<Dim> sizes;
  std::vector<Expr> values;
};

/// Stores an i64: `size` or, if that is undefined, how often a workspace has taken this step before.
struct Write {
  Place place;
  Expr size = {};
};

/// Goes on at another position in `Program::steps`, unless a condition holds.
struct Jump {
  std::string name;  ///< Of the branch or loop.
  Expr unless;
  size_t target = 0;
};

/// Gives a slot room.
struct Reserve {
  std::string name;  ///< Of the node that needs it.
  Place slot;
  Expr bytes;
  bool keeps_contents = false;
};

struct Copy {
  Place from, to;
  Expr bytes;
};

/// Two slots trade their memory.
struct Swap {
  Place a, b;
};

}  // namespace step

using Step = std::variant<step::Call, step::ReadDimension, step::Require, step::SetDimensions, step::Write,
                          step::Jump, step::Reserve, step::Copy, step::Swap>;

/// The places that a step names, in order.
std::vector<Place*> places_in(Step& step);

struct ProgramInput {
  std::string name;
  SymbolicType type;
  std::optional<size_t> state_axis = {};  ///< As in `Node`.
};

struct ProgramOutput {
  std::string name;
  SymbolicType type;
  std::vector<Dim> greatest_extents;
  Place place;            ///< Two outputs may have the same. A state may be made in its own input.
  Expr absent_axes = {};  ///< As in `Output`.
};

/// A stretch of the arena. It starts at `offset`, or past the ends of those `below` it if that is further.
struct Activation {
  Expr bytes;  ///< An f64, in terms of the sizes that the inputs give.
  size_t offset = 0;
  std::vector<size_t> below = {};  ///< Each comes before this one in the list.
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
  std::vector<step::Call> setup;        ///< Runs once, on constants alone. This is where weights get packed.
  std::vector<Activation> activations;  ///< Each starts at a multiple of 64.
  std::vector<Step> checks;             ///< Start each run, and need only its inputs.
  std::vector<Step> steps;              ///< The rest of the run.
  size_t slot_count = 0;
  // These two, which leave out the slots, and the work of each call are for the likely sizes.
  size_t arena_bytes = 0;
  size_t live_bytes = 0;  ///< The largest set of activations that is needed at once.

  /// So many of the last inputs and outputs are kept by a workspace.
  [[nodiscard]] size_t state_count() const;
};

/// Runs the graph passes that the options choose.
Graph optimize(const Graph& graph, const CompileOptions& options = {});

/// Plans, schedules and places a graph as it stands. Compiles nothing and touches no weights.
Program lower(const Graph& graph, const CompileOptions& options = {});

/// Machine code for `Program::kernels`, made on all cores.
std::vector<Kernel> compile_kernels(const Program& program, const CompileOptions& options = {});

}  // namespace weft
