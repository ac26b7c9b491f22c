// Slides a window over a producer, and cuts an output into the parts that another stage's iterations take.

#include "lowering/placed_stages.h"

#include <algorithm>

#include "directives/table.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

// Whether everything that is placed with `stage` reads it along `axis` just at the host's `own`.
bool goes_along(const ScheduledStages& stages, const ScheduledStage& stage, size_t axis,
                const ScheduledStage& host, size_t own) {
  if (&stage == &host) return axis == own;
  if (stage.whole_axes.contains(axis) || !ir::same(stage.results[0].dim(axis), host.stage.axes[own].extent()))
    return false;
  return std::ranges::all_of(stages.all, [&](const ScheduledStage& reader) {
    if (!reader.reads(stage)) return true;
    if (&reader != &host && !reader.compute_site.is(stage.compute_site)) return false;
    const std::vector<Axis>& axes = reader.stage.axes;
    const std::vector<Expr> loads = loads_from(reader.stage, stage.name());
    const auto index = std::ranges::find(axes, loads.at(0)->args[axis].node(), &Expr::node);
    const auto has_that_index = [&](const Expr& load) { return ir::same(load->args[axis], *index); };
    if (index == axes.end() || !std::ranges::all_of(loads, has_that_index)) return false;
    const auto position = static_cast<size_t>(index - axes.begin());
    return reader.is_output && &reader != &host ? position == own
                                                : goes_along(stages, reader, position, host, own);
  });
}

}  // namespace

Region with_host_spans(Region region, const ScheduledStages& stages, const ScheduledStage& stage,
                       const ScheduledStage& host, const NestPoint& at) {
  const Facts& facts = at.around.facts;
  for (size_t axis = 0; axis < region.size() && host.compute_site.is_root(); ++axis) {
    for (size_t own = 0; own < host.stage.axes.size() && !region[axis].extent.as_integer(); ++own) {
      const auto range = at.values.range_ahead(host.stage.axes[own].name());
      if (!range || !goes_along(stages, stage, axis, host, own)) continue;
      const Expr extent = facts.simplify(range->second);
      const std::optional<int64_t> most = facts.at_most(extent, largest_rounded_extent);
      region[axis] = {facts.simplify(range->first), extent, most ? ir::integer(*most) : extent};
      break;
    }
  }
  return region;
}

// That helps where the region moves forward along just one axis.
Region not_yet_computed(Region region, const NestPoint& at) {
  const auto moves = [&](const Span& span) {
    return ir::uses(span.begin, at.counter) || ir::uses(span.extent, at.counter);
  };
  if (std::ranges::count_if(region, moves) != 1) return region;
  Span& span = *std::ranges::find_if(region, moves);
  const Facts& facts = at.around.facts;
  const auto before = [&](const Expr& value) {
    return ir::substitute(value, {{at.counter, at.counter - 1}});
  };
  const std::function<bool(const Expr&)> never_falls = [&](const Expr& value) {
    const bool is_clamped = value->op == Op::min || value->op == Op::max;
    return facts.proves(before(value) <= value) ||
           (is_clamped && std::ranges::all_of(value->args, never_falls));
  };
  if (!never_falls(span.begin)) return region;
  const Expr end = span.begin + span.extent;
  const Expr done = select(at.counter == 0, 0, clamp(before(end) - span.begin, 0, span.extent));
  span = {facts.simplify(span.begin + done), facts.simplify(span.extent - done), span.capacity};
  return region;
}

Region shared_region(const ScheduledStages& stages, const ScheduledStage& output, const ScheduledStage& host,
                     const NestPoint& at, const Stmt& body) {
  const Directive& directive = output.compute_site.directive;
  const Facts& facts = at.around.facts;
  const auto read =
      accessed_bounds(body, facts, AccessKind::read, [&](const Tensor& each) { return output.makes(each); });
  Region region = whole_region(output.results[0]);
  for (size_t axis = 0; axis < host.stage.axes.size(); ++axis) {
    const Axis& own = host.stage.axes[axis];
    if (!at.values.has_entered(own.name()) || own.extent().as_integer() == 1) continue;
    if (axis >= region.size() || !Facts().proves(own.extent() == region[axis].extent)) {
      refuse(directive,
             "'{}' is an output, so the loop must cover all of it, but its axis {} is not as long as '{}' of "
             "'{}'",
             output.name(), axis, own.name(), host.name());
    }
    const auto range = at.values.range_ahead(own.name());
    if (!range) {
      refuse(directive,
             "'{}' is an output, and an iteration of that loop is no range along '{}'; use an outer loop",
             output.name(), own.name());
    }
    const Expr begin = facts.simplify(range->first);
    const Expr extent = facts.simplify(range->second);
    region[axis] = {begin, extent, extent};
    if (!read || goes_along(stages, output, axis, host, axis)) continue;
    const auto& [low, high] = (*read)[axis];
    if (!low.defined() || !high.defined() || !facts.proves(begin <= low) ||
        !(facts.proves(high < begin + extent) ||
          facts.proves(min(high, own.extent() - 1) < begin + extent))) {
      refuse(
          directive,
          "'{}' is an output, so each iteration computes its own part of it, but '{}' reads other parts too",
          output.name(), host.name());
    }
  }
  return region;
}

}  // namespace weft
