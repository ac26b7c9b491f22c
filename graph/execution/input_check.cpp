// Lists what a graph asks of its inputs, and holds given inputs against that.

#include "weft/graph/input_check.h"

#include <algorithm>

#include "weft/dsl/printer.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

std::string wanted_inputs(const Program& program, size_t count) {
  std::vector<std::string> wanted;
  for (const ProgramInput& input : std::span(program.inputs).first(count))
    wanted.push_back(input.name + ": " + to_string(input.type));
  return quoted_list(wanted);
}

/// Starts a run. Gives the position of the first input that is not of the type that it has to be.
template <class Inputs, class TypeOf>
std::optional<size_t> first_misfit(Executor& executor, const weft_executable& executable,
                                   const Program& program, const Inputs& inputs, const TypeOf& type_of,
                                   KeptState* state = nullptr, std::span<void*> blocks = {}) {
  executor.start(executable);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = std::invoke(type_of, inputs[i]);
    if (type.dtype != program.inputs[i].type.dtype || type.shape.size() != program.inputs[i].type.rank())
      return i;
    executor.add_input(type.shape);
  }
  if (state != nullptr) state->add_inputs(executor, blocks.subspan(inputs.size()));
  std::span<const int64_t> extents = executor.values(executable.input_extents);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = std::invoke(type_of, inputs[i]).shape;
    if (!std::ranges::equal(shape, extents.first(shape.size()))) return i;
    extents = extents.subspan(shape.size());
  }
  return std::nullopt;
}

}  // namespace

size_t Program::state_count() const {
  return std::ranges::count_if(inputs,
                               [](const ProgramInput& input) { return input.state_axis.has_value(); });
}

Program signature_of(const Graph& graph) {
  Program program;
  std::vector<Dim> extents;
  for (const Value& input : graph.inputs()) {
    program.inputs.push_back(
        {input.node()->name, {input.dtype(), input.extents()}, input.node()->state_axis});
    std::ranges::copy(input.extents(), std::back_inserter(extents));
  }
  std::vector<Dim> sizes = sizes_bound_by(extents);
  for (const auto& [size, input, position] : element_sizes(graph)) {
    program.checks.emplace_back(step::ReadDimension{
        size->name, {Place::Space::input, input}, graph.inputs()[input].dtype(), position});
    sizes.push_back(size);
  }
  for (const Dim& size : sizes) {
    const Expr traits = condition_on(size);
    program.checks.emplace_back(step::Require{
        traits.defined() ? traits : size >= 0 && size <= max_elements,
        fmt::format("the size '{}' must be {}", size->name,
                    traits.defined() ? to_string(size->traits) : fmt::format("from 0 to {}", max_elements))});
  }
  for (const Requirement& each : all_requirements(graph)) {
    if (!is_from_data(each.condition)) program.checks.emplace_back(each);
  }
  return program;
}

void start_run(Executor& executor, const weft_executable& executable, const Program& program,
               const std::vector<Buffer>& inputs, std::span<void*> blocks, KeptState* state) {
  const size_t count = program.inputs.size() - (state != nullptr ? executable.state_count : 0);
  if (inputs.size() != count)
    fail("the model was given {} inputs, but takes {}", inputs.size(), wanted_inputs(program, count));
  if (const auto i = first_misfit(executor, executable, program, inputs, &Buffer::type, state, blocks)) {
    std::string others;
    for (size_t k = 0; k < *i && !program.inputs[*i].type.is_fixed(); ++k) {
      if (!program.inputs[k].type.is_fixed())
        others += fmt::format(", and '{}' is {}", program.inputs[k].name, to_string(inputs[k].type()));
    }
    fail("input '{}' is {}{}, but the model takes {}", program.inputs[*i].name, to_string(inputs[*i].type()),
         others, wanted_inputs(program, count));
  }
  std::ranges::transform(inputs, blocks.begin(), &Buffer::data);
  if (const weft_step* failed = executor.check(blocks)) throw Error(executor.refusal(*failed));
}

InputCheck::InputCheck(const Graph& graph) : signature_(signature_of(graph)), tables_(signature_, {}) {}

bool InputCheck::accepts(const std::vector<TensorType>& types, const std::vector<void*>& data) const {
  Executor executor;
  const weft_executable executable = tables_.view(nullptr);
  if (types.size() != signature_.inputs.size() ||
      first_misfit(executor, executable, signature_, types, std::identity())) {
    return false;
  }
  const auto lacks_data = [&](const weft_place& place) { return data[place.block] == nullptr; };
  return std::ranges::any_of(tables_.places, lacks_data) || executor.check(data) == nullptr;
}

ir::Substitution InputCheck::sizes_for(const std::vector<Buffer>& inputs) const {
  Executor executor;
  const weft_executable executable = tables_.view(nullptr);
  std::vector<void*> blocks(inputs.size());
  start_run(executor, executable, signature_, inputs, blocks);
  const std::span<const int64_t> values = executor.values(executable.named_sizes);
  ir::Substitution sizes;
  for (size_t i = 0; i < values.size(); ++i) sizes.emplace(Dim(tables_.size_names[i]), Dim(values[i]));
  return sizes;
}

}  // namespace weft
