#pragma once
// How branches and loops are put together and taken apart.
//
//         Inputs                                  Inputs of a body            Outputs of a body
// branch  condition, captures                     captures                    results
// loop    trips, condition, initial, captures     number, carried, captures   goes_on, carried, scanned

#include "weft/graph/control.h"

namespace weft {

/// Nodes that are made from now on have a greater serial.
uint64_t latest_serial();

/// What a body gives, in terms of the values around it.
struct Sketch {
  Values results;  ///< A branch that cannot run has none, and a requirement that is false.
  std::vector<Requirement> requirements = {};
};

struct ControlNames {
  std::string node;
  std::string sizes;  ///< Starts the names of its dynamic dimensions.
  SourceLocation where = {};
};

/// Nodes with a serial above `mark` go into the bodies.
Values branch_of(const Value& condition, uint64_t mark, const Sketch& then, const Sketch& otherwise,
                 const ControlNames& names);

/// `body` gives its results in the order of a body's outputs.
Values loop_of(const LoopBounds& bounds, const Values& initial,
               const std::function<Sketch(const Value& number, const Values& carried)>& body,
               const ControlNames& names);

/// `node` with each of its bodies changed. They must keep their signatures.
NodePtr with_bodies(const NodePtr& node, const std::function<Graph(const Graph&)>& change);

/// The nodes of `graph`, and those of its bodies at any depth.
std::vector<NodePtr> nodes_with_bodies(const Graph& graph);

}  // namespace weft
