// Turns a graph into a program: a flat list of steps, with loops for each kernel and a place for each value.

#include <algorithm>
#include <set>

#include "execution/parallel.h"
#include "planning/memory_plan.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/input_check.h"
#include "weft/graph/planning.h"
#include "weft/graph/running_passes.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"
#include "weft/schedules/lower.h"

namespace weft {
namespace {

bool has_elements(const Node& node) {
  return std::ranges::any_of(node.results, [](const Node::Result& result) {
    return volume(result.greatest_extents).as_integer() != 0;
  });
}

Expr bytes_of(const Value& value) {
  Expr bytes = static_cast<double>(size_in_bytes(value.dtype()));
  for (const Dim& extent : value.greatest_extents()) bytes = bytes * cast(f64, extent);
  return bytes;
}

size_t likely_bytes(const Value& value) { return likely_elements(value) * size_in_bytes(value.dtype()); }

bool has_room_for(const Value& owner, const Value& other) {
  return size_in_bytes(owner.dtype()) >= size_in_bytes(other.dtype()) &&
         Facts().proves(volume(owner.greatest_extents()) >= volume(other.greatest_extents()));
}

// The result whose memory `value` shares.
Value owner_of(Value value) {
  while (is_alias(*value.node()) || value.node()->is("append")) value = Value(value.node()->inputs[0]);
  return value;
}

// Turns a planned graph into steps. Until `finish`, a place in the arena holds the index of a lifetime.
class Emitter {
 public:
  Emitter(const PlannedGraph& planned, const Target& target)
      : planned_(planned), program_(signature_of(planned.graph)) {
    program_.target = target;
    for (const Output& output : planned.graph.outputs()) {
      const Node* owner = output.value.node().get();
      while (is_alias(*owner)) owner = owner->inputs[0].node().get();
      returned_.insert(owner);
      ++reads_left_[owner_of(output.value)];
    }
    find_state();
    for (const NodePtr& node : planned.graph.nodes()) {
      for (const Value& input : node->inputs) ++reads_left_[owner_of(input)];
    }
    for (const NodePtr& node : planned.graph.nodes()) {
      emit(node);
      for (const Value& input : node->inputs) --reads_left_[owner_of(input)];
    }
  }

  Program finish() && {
    for (const Output& output : planned_.graph.outputs()) {
      const Place place = read(output.value);
      program_.outputs.push_back({output.name,
                                  {output.value.dtype(), output.value.extents()},
                                  output.value.greatest_extents(),
                                  place.position,
                                  place.space == Place::Space::input});
    }
    const MemoryPlan plan = plan_memory(lifetimes_);
    const std::vector<size_t> positions = add_activations(plan);
    const auto settle = [&](Place& place) {
      if (place.space == Place::Space::arena) place.position = positions[place.position];
    };
    for (Step& each : program_.steps) {
      if (auto* call = std::get_if<step::Call>(&each)) std::ranges::for_each(call->buffers, settle);
      if (auto* dimension = std::get_if<step::ReadDimension>(&each)) settle(dimension->place);
    }
    for (ProgramOutput& output : program_.outputs)
      output.activation = output.is_in_state ? 0 : positions[output.activation];
    program_.arena_bytes = plan.bytes;
    program_.live_bytes = plan.live_bytes;
    return std::move(program_);
  }

 private:
  // Notes the results that can be made in a state's own memory.
  void find_state() {
    const std::vector<Output>& outputs = planned_.graph.outputs();
    const std::vector<Value>& inputs = planned_.graph.inputs();
    for (size_t back = 1; back <= program_.state_count(); ++back) {
      const Value result = owner_of(outputs[outputs.size() - back].value);
      const auto is_it = [&](const Output& output) { return owner_of(output.value) == result; };
      if (std::ranges::count_if(outputs, is_it) == 1) next_states_.emplace(result, inputs.size() - back);
    }
    for (const NodePtr& node : planned_.graph.nodes()) {
      if (!node->is("append")) continue;
      const auto input = static_cast<size_t>(std::ranges::find(inputs, node->inputs[0]) - inputs.begin());
      places_[node->inputs[1]] = {Place::Space::input, input, bytes_of(node->inputs[0])};
    }
  }

  // Gives the position of each lifetime's activation.
  std::vector<size_t> add_activations(const MemoryPlan& plan) {
    std::vector<size_t> positions(lifetimes_.size());
    const auto add = [&](size_t lifetime, Activation activation) {
      positions[lifetime] = program_.activations.size();
      program_.activations.push_back(std::move(activation));
    };
    if (std::ranges::all_of(owners_, [](const Value& each) { return bytes_of(each)->op == Op::constant; })) {
      for (size_t i = 0; i < owners_.size(); ++i) add(i, {bytes_of(owners_[i]), plan.offsets[i]});
      return positions;
    }
    for (const auto& [lifetime, below] : stacking_of(lifetimes_, plan)) {
      if (lifetime) {
        add(*lifetime, {bytes_of(owners_[*lifetime]), 0, below});
      } else {
        program_.activations.push_back({0.0, 0, below});
      }
    }
    return positions;
  }

  void emit(const NodePtr& node) {
    if (node->kind == NodeKind::input) {
      places_[Value(node)] = {Place::Space::input, inputs_seen_++};
    } else if (node->kind == NodeKind::size) {
      places_[Value(node)] = new_temporary(Value(node));
    } else if (node->data) {
      places_[Value(node)] = new_constant({node->data->type(), node->data});
    } else if (node->kind == NodeKind::trim) {
      places_[Value(node)] = places_.at(node->inputs[0]);
      program_.steps.emplace_back(step::ReadDimension{node->name, read(node->inputs[1])});
      const Dim dimension(node->name);
      const Dim& room = node->inputs[0].extents()[0];
      program_.steps.emplace_back(
          step::Require{dimension >= 0 && dimension <= room,
                        fmt::format("node '{}': the dynamic dimension is not between 0 and {}", node->name,
                                    to_string(room))});
    } else {
      for (const Requirement& each : requirements_of(*node)) {
        if (is_from_data(each.condition)) program_.steps.emplace_back(each);
      }
      if (is_alias(*node) || node->is("append")) {
        places_[Value(node)] = places_.at(node->inputs[0]);
      } else {
        emit_call(node);
      }
    }
  }

  void emit_call(const NodePtr& node) {
    const bool at_load = node->known_at_load && !returned_.contains(node.get());
    const Choice& choice = planned_.choices.at(node);
    step::Call call{.name = node->name, .sizes = node->sizes, .flops = choice.flops};
    call.signature = listed(node->inputs, type_text) + " -> " + listed(results_of(node), type_text);
    for (const Value& input : node->inputs) {
      call.buffers.push_back(read(input));
      call.bytes += likely_bytes(input);
    }
    std::map<std::string, std::string> updates = node->op->updates();
    for (size_t i = 0; i < node->results.size(); ++i) {
      const Value result(node, i);
      const std::optional<size_t> input = node->op->input_updated_by(i);
      if (!at_load && input && may_overwrite(node->inputs[*input], result)) {
        places_[result] = places_.at(node->inputs[*input]);
      } else if (!places_.contains(result)) {
        places_[result] = at_load ? new_constant({result.bound(), std::nullopt}) : new_temporary(result);
        // A compute then needs no copy to start from.
        if (const Tensor& output = node->op->outputs()[i]; output.stage()->kind == StageKind::compute)
          updates.erase(output.name());
      }
      call.buffers.push_back(places_[result]);
      call.bytes += likely_bytes(result);
    }
    if (!has_elements(*node)) return;
    call.kernel = kernel_for(node->op->with_updates(updates), choice);
    if (at_load) {
      program_.setup.push_back(std::move(call));
    } else {
      program_.steps.emplace_back(std::move(call));
    }
  }

  [[nodiscard]] bool may_overwrite(const Value& input, const Value& result) const {
    const Place& place = places_.at(input);
    if (reads_left_.at(owner_of(input)) != 1) return false;
    if (place.space == Place::Space::arena) return has_room_for(owners_[place.position], result);
    const auto state = next_states_.find(result);
    return place.space == Place::Space::input && state != next_states_.end() &&
           state->second == place.position;
  }

  size_t kernel_for(const Operator& op, const Choice& choice) {
    const auto [known, is_new] =
        kernels_.try_emplace(to_string(op) + to_string(choice.schedule), kernels_.size());
    if (is_new) {
      program_.kernels.push_back({fmt::format("k{}_{}", known->second, op.name()), choice.logical,
                                  choice.schedule, LoopProgram{op, {}, {}}});
    }
    return known->second;
  }

  Place new_constant(ProgramConstant constant) {
    program_.constants.push_back(std::move(constant));
    return {Place::Space::constant, program_.constants.size() - 1};
  }

  Place new_temporary(const Value& value) {
    owners_.push_back(value);
    lifetimes_.push_back({likely_bytes(value), program_.steps.size(), program_.steps.size()});
    return {Place::Space::arena, lifetimes_.size() - 1};
  }

  // The place of a value that the next step reads.
  Place read(const Value& value) {
    const Place place = places_.at(value);
    if (place.space == Place::Space::arena) lifetimes_[place.position].last = program_.steps.size();
    return place;
  }

  const PlannedGraph& planned_;
  Program program_;
  std::set<const Node*> returned_;
  std::map<Value, Place> places_;
  std::map<Value, size_t> next_states_;  ///< The input that each becomes.
  std::map<Value, size_t> reads_left_;   ///< By the nodes that are yet to be emitted, and by the caller.
  std::vector<Lifetime> lifetimes_;
  std::vector<Value> owners_;  ///< Of each lifetime.
  size_t inputs_seen_ = 0;
  std::map<std::string, size_t> kernels_;
};

}  // namespace

Program lower(const Graph& graph, const CompileOptions& options) {
  const PlannedGraph planned = plan_kernels(graph, options);
  Program program = Emitter(planned, options.target).finish();
  for_each_in_parallel(program.kernels.size(), [&](size_t i) {
    ProgramKernel& kernel = program.kernels[i];
    try {
      kernel.loops = lower(kernel.loops.op, kernel.schedule);
    } catch (const Error& error) {
      fail("kernel '{}': {}", kernel.name, error.what());
    }
  });
  for (ProgramKernel& kernel : program.kernels)
    kernel.loops = after_loop_passes(kernel.loops, kernel.name, options);
  return program;
}

}  // namespace weft
