#pragma once
// Outputs that a workspace keeps as the next run's inputs.

#include "weft/graph/graph.h"

namespace weft {

/// The names of an output and of the input that it becomes. One `*` in each stands for the same text, so that
/// {"present.*", "past_key_values.*"} names all the caches of a language model.
struct StatePair {
  std::string output, input;
};

/// `graph`, for a workspace that keeps these. Its runs then neither take those inputs nor give those outputs.
/// Where an output is its input with more rows after it, by `concat` or `write_rows`, only the new rows are
/// written.
[[nodiscard]] Graph with_state(const Graph& graph, const std::vector<StatePair>& pairs);

}  // namespace weft
