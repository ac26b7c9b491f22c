// Gives each value a place and each call a step, and checks requirements as soon as their sizes are known.

#include "planning/emitter.h"

#include <algorithm>

#include <utility>
#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/input_check.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

bool has_elements(const Node& node) {
  return std::ranges::any_of(node.results, [](const Node::Result& result) {
    return volume(result.greatest_extents).as_integer() != 0;
  });
}

}  // namespace

Emitter::Emitter(const PlannedGraph& planned, const Target& target)
    : planned_(planned), program_(signature_of(planned.graph)), storage_(program_) {
  program_.target = target;
  for (const Output& output : planned.graph.outputs()) returned_.insert(owner_of(output.value).node().get());
  find_state();
  emit_nodes(planned.graph);
}

Program Emitter::finish() && {
  for (const auto& [name, value, absent_axes] : planned_.graph.outputs()) {
    program_.outputs.push_back(
        {name, {value.dtype(), value.extents()}, value.greatest_extents(), read(value), absent_axes});
  }
  storage_.settle();
  return std::move(program_);
}

// The result whose memory `value` shares.
Value Emitter::owner_of(Value value) {
  while (is_alias(*value.node()) || value.node()->is("append")) value = Value(value.node()->inputs[0]);
  return value;
}

// Notes the results that can be made in a state's own memory.
void Emitter::find_state() {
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

void Emitter::emit_nodes(const Graph& graph) {
  for (const Output& output : graph.outputs()) ++reads_left_[owner_of(output.value)];
  for (const NodePtr& node : graph.nodes()) {
    for (const Value& input : node->inputs) ++reads_left_[owner_of(input)];
  }
  // Each waits for one dynamic dimension at a time. One that is never set belonged to work that is gone.
  std::map<Expr, std::vector<Requirement>, ir::Before> waiting;
  const auto require = [&](const Requirement& each) {
    const std::vector<Dim> sizes = sizes_in({each.condition});
    const auto unknown = std::ranges::find_if(
        sizes, [&](const Dim& size) { return size->is_from_data && !known_sizes_.contains(size); });
    if (unknown != sizes.end()) {
      waiting[*unknown].push_back(each);
    } else if (depth_ > 0 || is_from_data(each.condition)) {
      add(each);
    }
  };
  std::ranges::for_each(all_requirements(graph), require);
  for (const NodePtr& node : graph.nodes()) {
    emit(node);
    for (const Value& input : node->inputs) --reads_left_[owner_of(input)];
    known_sizes_.insert(node->own_sizes.begin(), node->own_sizes.end());
    for (const Dim& size : node->own_sizes) std::ranges::for_each(std::exchange(waiting[size], {}), require);
  }
}

void Emitter::emit(const NodePtr& node) {
  const Value value(node);
  // Bodies share what is known at load.
  if (node->is_parameter || (node->known_at_load && places_.contains(value))) return;
  switch (node->kind) {
    case NodeKind::input:
      places_[value] = {Place::Space::input, inputs_seen_++};
      return;
    case NodeKind::constant:
      places_[value] = new_constant({node->data->type(), node->data});
      return;
    case NodeKind::size:
      places_[value] = storage_.in_arena(value);
      return;
    case NodeKind::counter:
      places_[value] = storage_.in_arena(value);
      return add(step::Write{places_[value]});
    case NodeKind::trim:
      places_[value] = places_.at(node->inputs[0]);
      return emit_size(node, node->inputs[1], node->inputs[0].extents()[0]);
    case NodeKind::read_size: {
      places_[value] = storage_.in_arena(value);
      const Dim& most = value.greatest_extents()[0];
      return emit_size(node, node->inputs[0], is_from_data(most) ? Dim(max_elements) : most);
    }
    case NodeKind::branch:
      return emit_branch(node);
    case NodeKind::loop:
      return emit_loop(node);
    case NodeKind::call:
      break;
  }
  if (node->is("append")) return emit_append(node);
  if (!is_alias(*node)) return emit_call(node);
  places_[value] = places_.at(node->inputs[0]);
}

void Emitter::emit_size(const NodePtr& node, const Value& count, const Dim& most) {
  const Dim size = read_number(count, node->own_sizes[0]);
  add(step::Require{
      size >= 0 && size <= most,
      fmt::format("node '{}': the dynamic dimension is not between 0 and {}", node->name, to_string(most))});
}

// A state has its room, and its rows in place, already. What a loop carries has not.
void Emitter::emit_append(const NodePtr& node) {
  const Value &past = node->inputs[0], &rows = node->inputs[1];
  const Place place = places_[Value(node)] = places_.at(past);
  if (depth_ == 0) return;
  if (place.space != Place::Space::slot) internal_error("a loop appends to a value that it does not carry");
  add(step::Reserve{node->name, place, bytes_of(Value(node)), true});
  add(step::Copy{places_.at(rows), {place.space, place.position, bytes_of(past)}, bytes_of(rows)});
}

void Emitter::emit_call(const NodePtr& node) {
  const bool at_load = node->known_at_load && !returned_.contains(node.get());
  const Choice& choice = planned_.choices.at(node);
  step::Call call{.name = node->name, .sizes = node->sizes};
  if (std::ranges::none_of(node->sizes, is_from_data)) call.flops = choice.flops;
  call.signature = listed(node->inputs, type_text) + " -> " + listed(results_of(node), type_text);
  for (const Value& input : node->inputs) {
    call.buffers.push_back(places_.at(input));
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
    add(std::move(call));
  }
}

bool Emitter::may_overwrite(const Value& input, const Value& result) const {
  const Place& place = places_.at(input);
  if (reads_left_.at(owner_of(input)) != 1) return false;
  if (place.space == Place::Space::arena || place.space == Place::Space::slot) return true;
  const auto state = next_states_.find(result);
  return place.space == Place::Space::input && state != next_states_.end() && state->second == place.position;
}

size_t Emitter::kernel_for(const Operator& op, const Choice& choice) {
  const auto [known, is_new] =
      kernels_.try_emplace(to_string(op) + to_string(choice.schedule), kernels_.size());
  if (is_new) {
    program_.kernels.push_back({fmt::format("k{}_{}", known->second, op.name()), choice.logical,
                                choice.schedule, LoopProgram{op, {}, {}}});
  }
  return known->second;
}

Place Emitter::new_constant(ProgramConstant constant) {
  program_.constants.push_back(std::move(constant));
  return {Place::Space::constant, program_.constants.size() - 1};
}

// The arena is laid out before any body has checked its sizes, so it takes only what is constant of those.
Place Emitter::new_temporary(const Value& value) {
  const Expr bytes = bytes_of(value);
  const bool is_foreseen = depth_ == 0 ? !is_from_data(bytes) : bytes->op == Op::constant;
  return is_foreseen && !handed_over_.contains(value) ? storage_.in_arena(value) : reserve(value);
}

Place Emitter::reserve(const Value& value) {
  const Place slot = storage_.in_slot(value);
  add(step::Reserve{value.node()->name, slot, bytes_of(value)});
  return slot;
}

void Emitter::add(Step step) {
  for (const Place* place : places_in(step)) storage_.use(*place);
  program_.steps.push_back(std::move(step));
}

}  // namespace weft
