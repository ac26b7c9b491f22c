#pragma once
// Checks a run's inputs against a graph's named sizes and requirements, before any kernel runs.

#include "weft/graph/executable_tables.h"
#include "weft/runtime/executor.h"
#include "weft/runtime/kept_state.h"

namespace weft {

/// The inputs and the checks of the program for `graph`, and nothing else.
Program signature_of(const Graph& graph);

/// Starts a run of `executable`, which is that of `program`, and refuses inputs that it does not take.
/// `blocks` gets their addresses. With `state`, `inputs` lacks those that it holds.
void start_run(Executor& executor, const weft_executable& executable, const Program& program,
               const std::vector<Buffer>& inputs, std::span<void*> blocks, KeptState* state = nullptr);

/// What a graph asks of its inputs. Threads may share it.
class InputCheck {
 public:
  explicit InputCheck(const Graph& graph);

  /// `data` has the elements of each input. Where a size comes from one that is null, it may be any.
  [[nodiscard]] bool accepts(const std::vector<TensorType>& types, const std::vector<void*>& data) const;
  /// The values of the named sizes. Refuses inputs that the graph does not take.
  [[nodiscard]] ir::Substitution sizes_for(const std::vector<Buffer>& inputs) const;

 private:
  Program signature_;
  ExecutableTables tables_;
};

}  // namespace weft
