#pragma once

#include "weft/graph/options.h"

namespace weft {

/// Runs a graph as it stands, each node in the reference interpreter.
std::vector<Buffer> interpret(const Graph& graph, const std::vector<Buffer>& inputs);

/// Floats match when they differ by at most `absolute`, plus `relative` times the expected element, plus
/// `of_largest` times the largest finite element expected.
struct Tolerance {
  double absolute = 0, relative = 0, of_largest = 0;
};

/// How `actual` differs from `expected`, if it does. NaNs and infinities must match.
std::optional<std::string> difference(const Buffer& actual, const Buffer& expected,
                                      const Tolerance& tolerance);

/// Optimizes and compiles the graph, and gives each node's compiled inputs to the interpreter. Describes the
/// first node whose compiled result differs, if one does.
std::optional<std::string> first_differing_node(const Graph& graph, const std::vector<Buffer>& inputs,
                                                const CompileOptions& options = {},
                                                const Tolerance& tolerance = {.of_largest = 1e-4});

}  // namespace weft
