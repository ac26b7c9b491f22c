#pragma once
// The whole graph: where its time goes, and the calls that can be cut out of it.

#include "task.h"

namespace weft::tuner {

/// Seconds for each round of a race.
using Rounds = std::vector<double>;

struct Profile {
  Rounds total;
  std::map<std::string, Rounds> by_key;  ///< The sum over the calls of each logical operator.
};

/// Runs the models in turns, for about `seconds` and at least a few rounds.
std::vector<Profile> profile(const std::vector<CompiledModel>& models, const std::vector<Buffer>& inputs,
                             double seconds);

/// The calls of one logical operator.
struct Family {
  Operator logical;
  std::string key;
  TunedKernel summary;
  NodePtr example;
};

/// Those of constant shape that run at every run of `model`, which is `graph` compiled.
std::vector<Family> families_of(const Graph& graph, const CompiledModel& model,
                                const CompileOptions& options);

/// A sample of each family's example.
std::vector<Sample> take_samples(const Graph& graph, const std::vector<Buffer>& inputs,
                                 const std::vector<Family>& families,
                                 const std::function<CompiledModel(const Graph&)>& compile);

}  // namespace weft::tuner
