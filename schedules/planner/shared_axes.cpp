// Follows each of a host's axes through the loads of a producer.

#include "planner/shared_axes.h"

#include <algorithm>

#include "analysis/loop_space.h"
#include "weft/dsl/stage_parts.h"

namespace weft::planner {
namespace {

// For such an index, a range of the axis gives a range about as long.
bool is_monotonic(const Expr& index) {
  return is_pure_index(index) && !ir::contains(index, [](const Expr& node) {
           if (node->op == Op::multiply) return !node->args[0].as_integer() && !node->args[1].as_integer();
           if (node->op == Op::divide) return !node->args[1].as_integer();
           return !node->args.empty() && node->op != Op::add && node->op != Op::subtract &&
                  node->op != Op::min && node->op != Op::max;
         });
}

std::optional<Follower> through(const Expr& load, const Stage& reader, const Follower& followed) {
  const Axis& axis = reader.axes[followed.axis];
  const auto moves = [&](const Expr& index) { return ir::uses(index, axis); };
  if (std::ranges::count_if(load->args, moves) != 1) return std::nullopt;
  const auto position = static_cast<size_t>(std::ranges::find_if(load->args, moves) - load->args.begin());
  const Expr& index = load->args[position];
  if (ir::same(index, axis))
    return Follower{position, followed.window,
                    followed.is_exact && ir::same(axis.extent(), load->tensor.dim(position))};
  const auto is_other_axis = [&](const Axis& other) {
    return !ir::same(other, axis) && other.extent().as_integer() != 1 && ir::uses(index, other);
  };
  if (!is_monotonic(index) || std::ranges::any_of(reader.axes, is_other_axis)) return std::nullopt;
  Facts facts = Facts()
                    .with_axes(reader.axes)
                    .with_loop(axis, ir::integer(followed.window.low), ir::integer(followed.length()));
  for (const Axis& step : reader.reduction_axes)
    facts = facts.with_loop(step, ir::integer(0), ir::integer(likely_extent(step.extent())));
  return Follower{position, facts.range(with_likely_sizes(index)), false};
}

std::optional<Follower> follower_of(const Draft& draft, const Stage& producer, const Names& readers,
                                    size_t host_axis, const std::map<std::string, Followers>& members) {
  std::optional<Follower> all;
  for (const std::string& name : readers) {
    const auto followed = members.at(name).find(host_axis);
    if (followed == members.at(name).end()) return std::nullopt;
    const Stage& reader = draft.stage(name).stage;
    for (const Expr& load : loads_from(reader, producer.name)) {
      const std::optional<Follower> one = through(load, reader, followed->second);
      if (!one || (all && all->axis != one->axis)) return std::nullopt;
      if (!all) all = one;
      all->window = {std::min(all->window.low, one->window.low),
                     std::max(all->window.high, one->window.high)};
      all->is_exact &= one->is_exact;
    }
  }
  // A wide window would have most of the producer computed again for each block.
  if (all && all->length() > std::max<int64_t>(likely_extent(producer.axes[all->axis].extent()) / 4, 1))
    return std::nullopt;
  return all;
}

}  // namespace

Followers own_axes(const Stage& host) {
  Followers followers;
  for (size_t axis = 0; axis < host.axes.size(); ++axis) {
    const int64_t extent = likely_extent(host.axes[axis].extent());
    if (extent > 1) followers[axis] = {axis, {extent / 2, extent / 2}};
  }
  return followers;
}

Followers followers_of(const Draft& draft, const std::string& producer, const std::string& host,
                       const std::map<std::string, Followers>& members) {
  const ScheduledStage& stage = draft.stage(producer);
  const Names readers = draft.readers(producer);
  Followers followers;
  for (const auto& [axis, own] : members.at(host)) {
    const std::optional<Follower> found =
        readers.empty() ? own : follower_of(draft, stage.stage, readers, axis, members);
    if (!found) continue;
    const bool is_alike =
        found->is_exact && found->axis == axis && axis < stage.stage.axes.size() &&
        ir::same(stage.stage.axes[axis].extent(), draft.stage(host).stage.axes[axis].extent());
    if (is_alike || !stage.is_output) followers[axis] = *found;
  }
  return followers;
}

}  // namespace weft::planner
