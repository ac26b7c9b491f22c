// Profiles a whole graph, groups its calls by logical operator, and cuts out a sample of each group.

#include "network.h"

#include <algorithm>
#include <ranges>

#include "weft/graph/planning.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/listed.h"

namespace weft::tuner {
namespace {

constexpr size_t fewest_rounds = 5, most_rounds = 20000;
// Each time starts from this, so that no ratio divides by 0.
constexpr double least_seconds = 1e-9;
// More weights than this are unlikely to stay in the last-level cache.
constexpr size_t most_cached_weights = size_t{16} << 20;

/// Each call, with the key of its logical operator, by its position among the steps.
using KeyedCalls = std::map<size_t, std::pair<step::Call, std::string>>;

KeyedCalls keyed_calls(const Program& program) {
  std::vector<std::string> keys;
  keys.reserve(program.kernels.size());
  for (const ProgramKernel& kernel : program.kernels)
    keys.push_back(tuning_key(kernel.logical, program.target));
  KeyedCalls calls;
  for (size_t i = 0; i < program.steps.size(); ++i) {
    if (const auto* call = std::get_if<step::Call>(&program.steps[i]))
      calls.try_emplace(i, *call, keys[call->kernel]);
  }
  return calls;
}

// A kernel's time would then depend on the data.
bool has_dynamic_dimension(const Node& node) { return std::ranges::any_of(node.sizes, is_from_data); }

}  // namespace

std::vector<Profile> profile(const std::vector<CompiledModel>& models, const std::vector<Buffer>& inputs,
                             double seconds) {
  std::vector<Workspace> workspaces(models.begin(), models.end());
  std::vector<KeyedCalls> calls;
  calls.reserve(models.size());
  for (const CompiledModel& model : models) calls.push_back(keyed_calls(model.program()));

  std::vector<Profile> profiles(models.size());
  const Stopwatch watch;
  for (size_t round = 0; round < fewest_rounds || (watch.seconds() < seconds && round < most_rounds);
       ++round) {
    for (size_t side = 0; side < models.size(); ++side) {
      rest(models[side].program().target);
      workspaces[side].run(inputs);
      const std::vector<CallTime> times = workspaces[side].profile(inputs);
      double& total = profiles[side].total.emplace_back(least_seconds);
      for (const CallTime& time : times) {
        Rounds& rounds = profiles[side].by_key[calls[side].at(time.step).second];
        rounds.resize(round + 1, least_seconds);
        rounds.back() += time.duration;
        total += time.duration;
      }
    }
  }
  return profiles;
}

std::vector<Family> families_of(const Graph& graph, const CompiledModel& model,
                                const CompileOptions& options) {
  const auto calls = keyed_calls(model.program());
  std::vector<Family> families;
  for (const NodePtr& node : graph.nodes()) {
    if (!node->op || node->known_at_load || has_dynamic_dimension(*node)) continue;
    Family family{.logical = logical_operator(*node), .example = node};
    family.key = tuning_key(family.logical, options.target);
    if (contains(families, family.key, &Family::key)) continue;
    for (const auto& [call, key] : calls | std::views::values) {
      if (key != family.key) continue;
      ++family.summary.calls;
      family.summary.flops += call.flops;
    }
    family.summary.name = family.logical.name();
    family.summary.signature = listed(family.logical.inputs(), [](const Tensor& input) {
      return to_string(SymbolicType(input.dtype(), input.shape()));
    });
    if (family.summary.calls > 0) families.push_back(std::move(family));
  }
  return families;
}

// Real activations, since made-up ones could fail an index check, or take another path through a script.
std::vector<Sample> take_samples(const Graph& graph, const std::vector<Buffer>& inputs,
                                 const std::vector<Family>& families,
                                 const std::function<CompiledModel(const Graph&)>& compile) {
  std::map<Value, Buffer> data;
  for (size_t i = 0; i < inputs.size(); ++i) data[graph.inputs()[i]] = inputs[i];
  std::vector<Output> wanted;
  for (const Family& family : families) {
    for (const Value& input : family.example->inputs) {
      if (!input.node()->known_at_load && data.try_emplace(input).second)
        wanted.push_back({std::to_string(wanted.size()), input});
    }
  }
  if (!wanted.empty()) {
    const std::vector<Buffer> values =
        compile(Graph(graph.inputs(), wanted).with_requirements(graph.requirements()))(inputs);
    for (size_t i = 0; i < wanted.size(); ++i) data[wanted[i].value] = values[i];
  }
  size_t weight_bytes = 0;
  for (const NodePtr& node : graph.nodes()) weight_bytes += node->data ? node->data->bytes() : 0;

  std::vector<Sample> samples;
  for (const Family& family : families) {
    std::vector<Value> operands = family.example->inputs;
    std::vector<Value> own_inputs;
    std::vector<Buffer> own_data;
    for (Value& operand : operands) {
      if (operand.node()->known_at_load) continue;
      own_data.push_back(data.at(operand));
      operand = own_inputs.emplace_back(Value::input(std::to_string(own_inputs.size()), operand.type()));
    }
    std::vector<Output> outputs;
    for (const Value& result : results_of(with_inputs(family.example, operands))) {
      outputs.push_back({std::to_string(outputs.size()), result});
    }
    samples.push_back({Graph(own_inputs, outputs), own_data, weight_bytes > most_cached_weights});
  }
  return samples;
}

}  // namespace weft::tuner
