// Turns lifetimes into activations of the arena, and into slots.

#include "planning/storage.h"

#include <algorithm>

#include "weft/graph/sizes.h"

namespace weft {

Expr bytes_of(const Value& value) {
  if (volume(value.extents()).as_integer() == 0) return 0.0;
  Expr bytes = static_cast<double>(size_in_bytes(value.dtype()));
  for (const Dim& extent : value.extents()) bytes = bytes * cast(f64, extent);
  return bytes;
}

size_t likely_bytes(const Value& value) { return likely_elements(value) * size_in_bytes(value.dtype()); }

std::vector<Place*> places_in(Step& step) {
  std::vector<Place*> places;
  if (auto* call = std::get_if<step::Call>(&step)) {
    for (Place& place : call->buffers) places.push_back(&place);
  }
  if (auto* read = std::get_if<step::ReadDimension>(&step)) return {&read->place};
  if (auto* write = std::get_if<step::Write>(&step)) return {&write->place};
  if (auto* reserve = std::get_if<step::Reserve>(&step)) return {&reserve->slot};
  if (auto* copy = std::get_if<step::Copy>(&step)) return {&copy->from, &copy->to};
  if (auto* swap = std::get_if<step::Swap>(&step)) return {&swap->a, &swap->b};
  return places;
}

Place Storage::in_arena(const Value& value) {
  bytes_.push_back(bytes_of(value));
  in_arena_.push_back({likely_bytes(value), program_.steps.size(), program_.steps.size()});
  return {Place::Space::arena, in_arena_.size() - 1};
}

Place Storage::in_slot(const Value& value) {
  in_slots_.push_back({likely_bytes(value), program_.steps.size(), program_.steps.size()});
  return {Place::Space::slot, in_slots_.size() - 1};
}

Place Storage::use(const Place& place) {
  if (place.space == Place::Space::arena) in_arena_[place.position].last = program_.steps.size();
  if (place.space == Place::Space::slot) in_slots_[place.position].last = program_.steps.size();
  return place;
}

// Gives the position of each lifetime's activation.
std::vector<size_t> Storage::add_activations(const MemoryPlan& plan) {
  std::vector<size_t> positions(in_arena_.size());
  const auto add = [&](size_t lifetime, Activation activation) {
    positions[lifetime] = program_.activations.size();
    program_.activations.push_back(std::move(activation));
  };
  if (std::ranges::all_of(bytes_, [](const Expr& each) { return each->op == Op::constant; })) {
    for (size_t i = 0; i < bytes_.size(); ++i) add(i, {bytes_[i], plan.offsets[i]});
    return positions;
  }
  for (const auto& [lifetime, below] : stacking_of(in_arena_, plan)) {
    if (lifetime) {
      add(*lifetime, {bytes_[*lifetime], 0, below});
    } else {
      program_.activations.push_back({0.0, 0, below});
    }
  }
  return positions;
}

void Storage::settle() {
  const MemoryPlan plan = plan_memory(in_arena_);
  const std::vector<size_t> activations = add_activations(plan);
  const std::vector<size_t> slots = plan_slots(in_slots_);
  const auto settle = [&](Place& place) {
    if (place.space == Place::Space::arena) place.position = activations[place.position];
    if (place.space == Place::Space::slot) place.position = slots[place.position];
  };
  for (Step& each : program_.steps) {
    for (Place* place : places_in(each)) settle(*place);
  }
  for (ProgramOutput& output : program_.outputs) settle(output.place);
  program_.slot_count = slots.empty() ? 0 : std::ranges::max(slots) + 1;
  program_.arena_bytes = plan.bytes;
  program_.live_bytes = plan.live_bytes;
}

}  // namespace weft
