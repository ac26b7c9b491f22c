// Derives knobs for an operator that has no recipe, starting with where each stage is computed.

#include <algorithm>
#include <ranges>

#include "derived.h"
#include "weft/dsl/stage_parts.h"
#include "weft/tuner/derived_recipe.h"

namespace weft {
namespace {

using namespace tuner;

enum Placement : uint8_t { at_root, in_blocks, inlined };

class Placements {
 public:
  Placements(const Operator& op, Knobs& knobs) {
    for (const StagePtr& stage : op.stages() | std::views::reverse) place(op, stage, knobs);
  }

  std::map<StagePtr, Placement> of;
  std::map<StagePtr, Guests> guests;
  /// The stages at the root inside whose loops each stage's work is done.
  std::map<StagePtr, std::set<StagePtr>> hosts;

 private:
  void place(const Operator& op, const StagePtr& stage, Knobs& knobs) {
    std::set<StagePtr> around;
    int reads = 0;
    for (const StagePtr& reader : op.stages()) {
      if (std::ranges::count(tensors_read(*reader), stage, &Tensor::stage) == 0) continue;
      around.insert(hosts[reader].begin(), hosts[reader].end());
      reads += static_cast<int>(loads_from(*reader, stage->name).size()) * (reader->reducer ? 2 : 1);
    }
    const auto is_script = [](const StagePtr& each) { return each->kind == StageKind::script; };
    std::vector<int> choices = {at_root};
    if (!is_script(stage) && std::ranges::none_of(around, is_script) &&
        std::ranges::count(op.outputs(), stage, &Tensor::stage) == 0) {
      if (around.size() == 1 && !(*around.begin())->axes.empty()) choices.push_back(in_blocks);
      if (!stage->reducer) choices.push_back(inlined);
    }
    const int usual = choices.back() == inlined && reads > 1 ? choices[choices.size() - 2] : choices.back();
    of[stage] = static_cast<Placement>(
        choices.size() == 1 ? at_root : knobs.choose(stage->name + ".place", choices, usual));
    hosts[stage] = of[stage] == at_root ? std::set{stage} : around;
    if (of[stage] != in_blocks || !stage->reducer) return;
    const auto long_axes = [](const Stage& each) {
      return std::ranges::count_if(each.axes,
                                   [](const Axis& axis) { return axis.extent().as_integer() != 1; });
    };
    const StagePtr& host = *around.begin();
    const Guests kind = long_axes(*stage) < long_axes(*host) ? Guests::row_totals : Guests::products;
    guests[host] = std::max(guests[host], kind);
  }
};

Schedule derived_schedule(const Operator& op, const std::map<std::string, ScriptSpace>& scripts,
                          const Target& target, Knobs& knobs) {
  Placements placements(op, knobs);
  std::set<std::string> whole;
  for (const Tensor& input : op.inputs()) whole.insert(input.name());
  for (const auto& [stage, placement] : placements.of) {
    if (placement != at_root) continue;
    for (const TensorSpec& result : stage->results) whole.insert(result.name);
  }

  Schedule schedule;
  std::map<StagePtr, std::optional<BlockLoops>> blocks;
  for (const StagePtr& stage : op.stages() | std::views::reverse) {
    if (stage->kind == StageKind::script) {
      schedule = schedule.then(scripts.at(stage->name).choose(knobs));
    } else if (placements.of[stage] == inlined) {
      schedule = schedule.compute_inline(stage->name);
    } else {
      const std::optional<BlockLoops> host =
          placements.of[stage] == in_blocks ? blocks[*placements.hosts[stage].begin()] : std::nullopt;
      const StageChoice choice =
          choose_compute_loops(*stage, host, placements.guests[stage], whole, target, knobs);
      blocks[stage] = choice.blocks;
      schedule = schedule.then(choice.schedule);
      if (host) schedule = schedule.compute_at(stage->name, host->stage, host->inner);
    }
  }
  return schedule;
}

}  // namespace

Recipe derived_recipe(const Operator& op, const Target& target) {
  std::map<std::string, ScriptSpace> scripts;
  for (const StagePtr& stage : op.stages()) {
    if (stage->kind == StageKind::script) scripts.try_emplace(stage->name, op, *stage, target);
  }
  return [scripts](const Operator& asked, const Target& machine, Knobs& knobs) {
    return Plan{asked, derived_schedule(asked, scripts, machine, knobs)};
  };
}

}  // namespace weft
