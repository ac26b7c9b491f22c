#pragma once
// Compiles a network to machine code, and runs it.

#include "weft/graph/program.h"

namespace weft {

/// A network as machine code and packed weights. Immutable, cheap to copy, and shared by threads.
class CompiledModel {
 public:
  /// `kernels` are as from `compile_kernels`. The weights get packed here, and the unpacked ones let go.
  CompiledModel(Program program, std::vector<Kernel> kernels, SharedWeights* shared_weights = nullptr);

  /// Each constant that a step reads has its data, and no other has. With a kernel cache, loops may be empty.
  [[nodiscard]] const Program& program() const;
  [[nodiscard]] const std::vector<Kernel>& kernels() const;

  /// One run in a new workspace. To run often, keep a `Workspace`.
  std::vector<Buffer> operator()(const std::vector<Buffer>& inputs) const;

 private:
  friend class Workspace;
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// `optimize`, `lower` and `compile_kernels`. Move the graph in, and its weights are not held twice.
CompiledModel compile(Graph graph, const CompileOptions& options = {});
/// Only `compile_kernels`, for a program that is already lowered.
CompiledModel compile(Program program, const CompileOptions& options = {});

/// When a call began, counted from the start of its run, and how long it took, in seconds.
struct CallTime {
  double start = 0, duration = 0;
  size_t step = 0;  ///< Its position in `Program::steps`.
};

/// The memory and threads with which one thread runs a model. It grows to the largest sizes that it has met,
/// and allocates nothing for those or smaller ones.
class Workspace {
 public:
  /// With as many threads as the model's target has.
  explicit Workspace(const CompiledModel& model);
  Workspace(const CompiledModel& model, int threads);
  Workspace(Workspace&&) noexcept;
  Workspace& operator=(Workspace&&) noexcept;
  ~Workspace();

  /// Reads the inputs in place, after checking them. The outputs are views of the workspace, which the next
  /// run overwrites. An input of half precision takes f32 too, and rounds it.
  const std::vector<Buffer>& run(const std::vector<Buffer>& inputs);

  /// Makes the last run's outputs the caller's own. They are copied, unless they fill most of the workspace's
  /// memory: then they keep that, and the workspace gets it back when they are gone.
  [[nodiscard]] std::vector<Buffer> take_outputs();

  /// Sets all state, as `with_state` declares it, to zeros, empties each cache and starts random numbers
  /// anew. A new workspace starts so.
  void reset_state();
  /// Copies a state in or out. It goes by its input's name, and has that input's order of axes.
  void set_state(const std::string& name, const Buffer& value);
  [[nodiscard]] Buffer state(const std::string& name) const;

  /// What it holds for activations.
  [[nodiscard]] size_t arena_bytes() const;

  /// Runs, and times each `step::Call` in order, as often as branches and loops take it.
  std::vector<CallTime> profile(const std::vector<Buffer>& inputs);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
