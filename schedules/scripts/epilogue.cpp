// Computes a stage at the end of a script's loop, from the slice that the iteration has finished.

#include "scripts/epilogue.h"

#include <ranges>

#include "directives/table.h"
#include "scripts/fills.h"
#include "scripts/loop_names.h"
#include "weft/dsl/stage_parts.h"

namespace weft::scripts {
namespace {

// `body` and `fill` with a scratch array of the slice's shape in place of `buffer`.
Stmt with_slice_as_scratch(const Stmt& body, const Stmt& fill, const Tensor& buffer,
                           const std::vector<CoveringLoop>& loops) {
  const auto in_slice = [&](const auto& items) {
    std::vector<Expr> kept;
    for (size_t axis = 0; axis < items.size(); ++axis) {
      if (!contains(loops, axis, &CoveringLoop::axis)) kept.push_back(items[axis]);
    }
    return kept;
  };
  const Tensor slice =
      ir::storage(buffer.name(), buffer.dtype(), in_slice(buffer.shape()), buffer.stage()->where);
  return stmt::Allocate{
      slice, Memory::automatic,
      ir::rewrite_exprs(ir::sequence({fill_of_slice(fill, loops), body}), [&](const Expr& node) {
        return node->op == Op::load && node->tensor == buffer
                   ? ir::load(slice, in_slice(node->args), node->where)
                   : node;
      })};
}

// The loops that write the slice of `result` that goes with one iteration of `loops`.
Stmt slice_loops(const ScheduledStage& reader, const Tensor& result, const Stage& script,
                 const std::vector<CoveringLoop>& loops) {
  const std::vector<Axis>& axes = reader.stage.axes;
  std::vector<Expr> indices(axes.size());
  ir::Substitution position;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const auto covering = std::ranges::find(loops, axis, &CoveringLoop::axis);
    indices[axis] = position[axes[axis]] = covering != loops.end()
                                               ? covering->counter
                                               : ir::make({.op = Op::variable,
                                                           .name = reader.name() + "." + axes[axis].name(),
                                                           .where = reader.stage.where,
                                                           .is_index = true});
  }
  const Expr value = ir::rewrite(ir::substitute(reader.stage.values[0], position), [&](const Expr& node) {
    const bool is_own = node->op == Op::load && node->tensor.stage()->name == script.name;
    return is_own ? ir::load(script.buffers[node->tensor.index()], indices, node->where) : node;
  });
  Stmt nest(stmt::Store{result, indices, value}, reader.stage.where);
  for (size_t axis = axes.size(); axis-- > 0;) {
    if (!contains(loops, axis, &CoveringLoop::axis))
      nest = Stmt(stmt::For{indices[axis], ir::integer(0), axes[axis].extent(), LoopKind::serial, nest},
                  reader.stage.where);
  }
  return nest;
}

}  // namespace

std::variant<std::vector<std::string>, std::string> loops_to_append_to(const ScheduledStages& stages,
                                                                       const ScheduledStage& script,
                                                                       const ScheduledStage& reader) {
  const std::vector<Expr> loads = loads_from(reader.stage, script.name());
  const auto is_own_index = [](const Expr& index, const Axis& axis) {
    return ir::same(index, axis) || (index.as_integer() == 0 && axis.extent().as_integer() == 1);
  };
  if (reader.stage.reducer || loads.size() != 1 ||
      !std::ranges::equal(loads[0]->args, reader.stage.axes, is_own_index) ||
      !std::ranges::equal(loads[0]->tensor.shape(), reader.results[0].shape(), ir::same))
    return fmt::format(
        "'{}' comes after the script, so it must be elementwise in one of the script's outputs",
        reader.name());
  for (const ScheduledStage& other : stages.all) {
    if (&other > &script && &other < &reader && reader.reads(other))
      return fmt::format("'{}' also reads '{}', which is computed after the script", reader.name(),
                         other.name());
    if (other.compute_site.consumer == reader.name() || (&other == &reader && !reader.directives.empty()))
      return fmt::format("'{}' is scheduled already; its loops become the script's, so schedule them there",
                         reader.name());
  }
  const Tensor& buffer = script.stage.buffers[loads[0]->tensor.index()];
  Stmt body = script.stage.body;
  take_fill(body, buffer);
  const auto names = distinct_names(body);
  std::vector<std::string> loops;
  for (const CoveringLoop& loop : covering_loops(body, buffer)) loops.push_back(names.at(loop.counter));
  if (!loops.empty()) return loops;
  return fmt::format("no loop of '{}' finishes one slice of '{}' in each iteration", script.name(),
                     buffer.name());
}

void append_to_script(ScheduledStages& stages, const Directive& directive) {
  substitute_inlined(stages);
  const size_t position = stages.position(directive.stage, directive);
  const ScheduledStage reader = stages.all[position];
  ScheduledStage& script = stages.all[stages.position(directive.names[0], directive)];
  const auto found = loops_to_append_to(stages, script, stages.all[position]);
  if (const auto* reason = std::get_if<std::string>(&found)) refuse(directive, "{}", *reason);
  const auto& names = std::get<std::vector<std::string>>(found);
  const auto site = std::ranges::find_if(names, [&](const std::string& name) {
    return name == directive.names[1] || name.substr(0, name.rfind('#')) == directive.names[1];
  });
  if (site == names.end())
    refuse(directive, "'{}' can follow only loops that finish a slice in each iteration: {}", reader.name(),
           quoted_list(names));
  stages.all.erase(stages.all.begin() + static_cast<std::ptrdiff_t>(position));

  Stage stage = script.stage;
  const auto source = static_cast<std::ptrdiff_t>(loads_from(reader.stage, script.name())[0]->tensor.index());
  const Tensor buffer = stage.buffers[source];
  Stmt without_fill = stage.body;
  const Stmt fill = take_fill(without_fill, buffer);
  std::vector<CoveringLoop> loops = covering_loops(without_fill, buffer);
  loops.resize(site - names.begin() + 1);
  const bool keeps_source = !fill.defined() || stages.is_needed(stage.results[source].name);
  const Tensor result = ir::storage(reader.name(), reader.results[0].dtype(),
                                    {buffer.shape().begin(), buffer.shape().end()}, reader.stage.where);
  stage.body = ir::rewrite(keeps_source ? stage.body : without_fill, [&](const Stmt& statement) {
    const auto* loop = statement.as<stmt::For>();
    if (loop == nullptr || !ir::same(loop->counter, loops.back().counter)) return statement;
    stmt::For longer = *loop;
    longer.body = ir::sequence({loop->body, slice_loops(reader, result, script.stage, loops)});
    if (!keeps_source) longer.body = with_slice_as_scratch(longer.body, fill, buffer, loops);
    return Stmt(longer, statement->where);
  });
  if (!keeps_source) {
    stage.buffers.erase(stage.buffers.begin() + source);
    stage.results.erase(stage.results.begin() + source);
  }
  stage.buffers.push_back(result);
  stage.results.push_back(reader.stage.results[0]);
  ScheduledStage joined(stage, script.is_output || reader.is_output);
  joined.directives = script.directives;
  script = std::move(joined);
  stages.point_reads_at(std::vector(script.results));
}

}  // namespace weft::scripts
