// Lowers branches and loops to jumps. Their results live in slots, which trade memory with those of a body.

#include <algorithm>

#include "ir/node.h"
#include "planning/emitter.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

bool is_same(const Place& a, const Place& b) { return a.space == b.space && a.position == b.position; }

std::vector<Value> outputs_of(const Graph& body) {
  std::vector<Value> values;
  for (const Output& output : body.outputs()) values.push_back(output.value);
  return values;
}

bool is_own(const Node& node, const Dim& extent) {
  return std::ranges::any_of(node.own_sizes, [&](const Dim& size) { return ir::same(size, extent); });
}

// Gives the sizes that `node` makes for its first results the extents of `values`.
step::SetDimensions sizes_of(const Node& node, std::span<const Value> values) {
  step::SetDimensions step;
  for (size_t i = 0; i < values.size(); ++i) {
    for (size_t axis = 0; axis < values[i].rank(); ++axis) {
      if (!is_own(node, node.results[i].extents[axis])) continue;
      step.sizes.push_back(node.results[i].extents[axis]);
      step.values.push_back(values[i].extents()[axis]);
    }
  }
  return step;
}

}  // namespace

Dim Emitter::read_number(const Value& value, const std::optional<Dim>& into) {
  // No name of a user's has a line break.
  const Dim size = into.value_or(data_size(fmt::format("\nstep {}", program_.steps.size())));
  add(step::ReadDimension{size->name, places_.at(value), value.dtype()});
  return size;
}

size_t Emitter::add_jump(const Node& node, const Expr& unless, size_t target) {
  add(step::Jump{node.name, unless, target});
  return program_.steps.size() - 1;
}

void Emitter::land_here(size_t jump) {
  std::get<step::Jump>(program_.steps[jump]).target = program_.steps.size();
}

Place Emitter::copy_of(const Value& value) {
  const Place slot = reserve(value);
  add(step::Copy{places_.at(value), slot, bytes_of(value)});
  return slot;
}

void Emitter::emit_body(const Graph& body, const Node& node, size_t own_inputs) {
  const std::span captures = std::span(body.inputs()).subspan(own_inputs);
  auto outer = node.inputs.end() - std::ssize(captures);
  for (const Value& capture : captures) {
    places_[capture] = places_.at(*outer++);
    // Others may need it still, the next iteration among them.
    ++reads_left_[capture];
  }
  const std::set<Expr, ir::Before> around = known_sizes_;
  if (node.kind == NodeKind::loop) known_sizes_.insert(node.own_sizes.begin(), node.own_sizes.end());
  ++depth_;
  emit_nodes(body);
  --depth_;
  known_sizes_ = around;
}

void Emitter::hand_over(const std::vector<Value>& values, const std::vector<Place>& targets,
                        size_t first_own) {
  // All copies come first, since one may read a slot that is about to be given away.
  std::vector<Place> sources;
  for (size_t i = 0; i < values.size(); ++i) {
    const Place& place = places_.at(values[i]);
    const auto is_it = [&](const Place& other) { return is_same(other, place); };
    const bool is_free = place.space == Place::Space::slot && place.position >= first_own &&
                         std::ranges::none_of(sources, is_it);
    sources.push_back(is_free || is_it(targets[i]) ? place : copy_of(values[i]));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (!is_same(sources[i], targets[i])) add(step::Swap{sources[i], targets[i]});
  }
}

void Emitter::emit_branch(const NodePtr& node) {
  std::vector<Place> results;
  for (const Value& result : results_of(node)) results.push_back(places_[result] = storage_.in_slot(result));
  const auto emit_arm = [&](const Graph& body) {
    const std::vector<Value> values = outputs_of(body);
    for (const Value& value : values) handed_over_.insert(owner_of(value));
    emit_body(body, *node, 0);
    hand_over(values, results, results.back().position + 1);
    add(sizes_of(*node, values));
  };
  const size_t to_second = add_jump(*node, read_number(node->inputs[0]));
  emit_arm(node->bodies[0]);
  const size_t to_end = add_jump(*node, false);
  land_here(to_second);
  emit_arm(node->bodies[1]);
  land_here(to_end);
}

void Emitter::emit_scan(const Value& element, const Value& stack, const Dim& number) {
  const Node& node = *stack.node();
  step::SetDimensions sizes;
  for (size_t axis = 0; axis < element.rank(); ++axis) {
    const Dim& size = stack.extents()[axis + 1];
    if (!is_own(node, size)) continue;
    add(step::Require{
        number == 0 || size == element.extents()[axis],
        fmt::format("node '{}': axis {} of what it stacks as result {} differs between iterations", node.name,
                    axis, stack.index())});
    sizes.sizes.push_back(size);
    sizes.values.push_back(element.extents()[axis]);
  }
  if (!sizes.sizes.empty()) add(sizes);
  const Expr bytes = bytes_of(element), so_far = bytes * cast(f64, number);
  add(step::Require{so_far + bytes <= static_cast<double>(max_elements * size_in_bytes(stack.dtype())),
                    fmt::format("node '{}': result {} would have more than {} elements", node.name,
                                stack.index(), max_elements)});
  const Place& slot = places_.at(stack);
  add(step::Reserve{node.name, slot, so_far + bytes, true});
  add(step::Copy{places_.at(element), {slot.space, slot.position, so_far}, bytes});
}

void Emitter::emit_loop(const NodePtr& node) {
  const Graph& body = node->bodies[0];
  const size_t count = node->carried_count;
  const std::span initial = std::span(node->inputs).subspan(2, count);
  const std::vector<Value> given = outputs_of(body);
  const std::vector<Value> next(given.begin() + 1, given.begin() + 1 + static_cast<ptrdiff_t>(count));
  const Values results = results_of(node);

  const Dim trips = read_number(node->inputs[0]), goes_on = read_number(node->inputs[1]);
  add(step::SetDimensions{node->own_sizes, std::vector<Expr>(node->own_sizes.size(), 0)});
  add(sizes_of(*node, initial));
  std::vector<Place> slots;
  for (size_t i = 0; i < count; ++i) {
    places_[body.inputs()[i + 1]] = places_[results[i]] = slots.emplace_back(copy_of(initial[i]));
    handed_over_.insert(owner_of(next[i]));
  }
  for (size_t i = count; i < results.size(); ++i) {
    places_[results[i]] = slots.emplace_back(storage_.in_slot(results[i]));
    add(step::Reserve{node->name, slots.back(), 0.0});
  }

  const Dim& number = node->own_sizes[sizes_of(*node, initial).sizes.size()];
  const size_t start = add_jump(*node, goes_on != 0 && number < trips);
  add(step::Write{places_[body.inputs()[0]] = storage_.in_arena(body.inputs()[0]), number});
  emit_body(body, *node, 1 + count);
  read_number(given[0], goes_on);
  for (size_t i = count; i < results.size(); ++i) emit_scan(given[i + 1], results[i], number);
  hand_over(next, slots, slots.back().position + 1);
  step::SetDimensions sizes = sizes_of(*node, next);
  sizes.sizes.push_back(number);
  sizes.values.push_back(number + 1);
  add(sizes);
  // The next iteration needs all of these again.
  for (const Value& capture : std::span(node->inputs).subspan(2 + count)) read(capture);
  for (const Value& result : results) read(result);
  add_jump(*node, false, start);
  land_here(start);
}

}  // namespace weft
