// Sizes an accumulator from the loops inside it, and reduces the lanes of a vectorized reduction by halves.

#include "lowering/totals.h"

#include <algorithm>

#include "directives/table.h"
#include "lowering/region.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage_parts.h"

namespace weft {
namespace {

Stmt for_lanes(int64_t lanes, const std::function<Stmt(const Expr&)>& body) {
  if (lanes == 1) return body(ir::integer(0));
  const Expr lane = ir::index_variable("lane");
  return stmt::For{lane, ir::integer(0), ir::integer(lanes), LoopKind::vectorized, body(lane)};
}

std::vector<Tensor> buffers_for(const Reducer& reducer, const std::string& name,
                                const std::vector<Expr>& shape) {
  std::vector<Tensor> buffers;
  for (const Expr& start : reducer.start()) {
    const std::string number = buffers.empty() ? "" : std::to_string(buffers.size());
    buffers.push_back(ir::storage(name + number, start.dtype(), shape));
  }
  return buffers;
}

std::vector<Expr> loads_at(const std::vector<Tensor>& buffers, const std::vector<Expr>& indices) {
  std::vector<Expr> loads;
  loads.reserve(buffers.size());
  for (const Tensor& buffer : buffers) loads.push_back(ir::load(buffer, indices));
  return loads;
}

Stmt with_buffers(const std::vector<Tensor>& buffers, Memory memory, Stmt body) {
  for (auto buffer = buffers.rbegin(); buffer != buffers.rend(); ++buffer)
    body = stmt::Allocate{*buffer, memory, body};
  return body;
}

}  // namespace

Stmt store_together(const std::vector<Expr>& targets, const std::vector<Expr>& values,
                    const SourceLocation& where) {
  if (targets.size() == 1) return {stmt::Store{targets[0]->tensor, targets[0]->args, values[0]}, where};
  std::vector<Expr> parts;
  std::vector<Stmt> writes;
  for (const Expr& target : targets) {
    parts.push_back(ir::variable(target->tensor.name() + ".next", target.dtype()));
    writes.emplace_back(stmt::Store{target->tensor, target->args, parts.back()}, where);
  }
  Stmt result = ir::sequence(writes);
  for (size_t i = values.size(); i-- > 0;) result = stmt::Let{parts[i], values[i], result};
  return result;
}

bool has_neutral_start(const Reducer& reducer) {
  static const std::map<Op, Expr (*)(DType)> neutral = {
      {Op::add, [](DType type) { return constant(type, 0); }},
      {Op::multiply, [](DType type) { return constant(type, 1); }},
      {Op::min, highest},
      {Op::max, lowest}};
  Reducer::Tuple so_far;
  for (const Expr& start : reducer.start()) so_far.push_back(ir::variable("so_far", start.dtype()));
  const Reducer::Tuple step = reducer.step(so_far, reducer.start());
  for (size_t i = 0; i < step.size(); ++i) {
    const auto operation = neutral.find(step[i]->op);
    if (operation == neutral.end() || !ir::same(step[i]->args[0], so_far[i]) ||
        !ir::same(step[i]->args[1], operation->second(step[i].dtype()))) {
      return false;
    }
  }
  return true;
}

Expr differs_from_start(const Reducer& reducer, const std::vector<Expr>& totals) {
  if (has_neutral_start(reducer)) return {};
  Expr differs = totals[0] != reducer.start()[0];
  for (size_t i = 1; i < totals.size(); ++i) differs = differs || totals[i] != reducer.start()[i];
  return differs;
}

std::vector<Expr> merged(const Reducer& reducer, const std::vector<Expr>& a, const std::vector<Expr>& b) {
  std::vector<Expr> totals = reduction_step(reducer, a, b);
  const Expr counts = differs_from_start(reducer, b);
  for (size_t i = 0; i < totals.size() && counts.defined(); ++i)
    totals[i] = ir::make(Op::select, a[i].dtype(), {counts, totals[i], a[i]});
  return totals;
}

Stmt reduce_lanes(const Reducer& reducer, const std::string& name,
                  const std::function<std::vector<Expr>(const Expr&)>& in_lane, int64_t lanes,
                  const TotalsUse& use) {
  if (lanes == 1) return use(in_lane(ir::integer(0)));
  const int64_t kept = (lanes + 1) / 2;
  const std::vector<Tensor> halves =
      buffers_for(reducer, fmt::format("{}.lanes{}_", name, kept), {ir::integer(kept)});
  const auto in_half = [&](const Expr& lane) { return loads_at(halves, {lane}); };
  const Stmt pairs = for_lanes(lanes - kept, [&](const Expr& lane) {
    return store_together(in_half(lane), merged(reducer, in_lane(lane), in_lane(lane + ir::integer(kept))),
                          {});
  });
  const Expr middle = ir::integer(kept - 1);
  const Stmt odd_one = lanes % 2 == 0 ? Stmt() : store_together(in_half(middle), in_lane(middle), {});
  return with_buffers(halves, Memory::registers,
                      ir::sequence({pairs, odd_one, reduce_lanes(reducer, name, in_half, kept, use)}));
}

Accumulator::Accumulator(const ScheduledStage& stage, size_t depth, const NestPoint& at)
    : stage_(stage.stage), outside_(at.values) {
  const Facts& facts = at.around.facts;
  const auto capacity = [&](const Loop& loop) {
    const Expr extent = facts.simplify(at.values.extent(loop.name));
    const std::optional<int64_t> most = facts.at_most(extent, largest_rounded_extent);
    return most ? ir::integer(std::max<int64_t>(*most, 1)) : extent;
  };
  std::vector<const Loop*> indexing;
  bool is_innermost = true;
  for (size_t i = depth; i < stage.loops.size(); ++i) {
    const Loop& loop = stage.loops[i];
    is_innermost &= i == depth || !loop.is_accumulated;
    if (!loop.is_reduction || (loop.kind == LoopKind::vectorized && is_innermost)) indexing.push_back(&loop);
  }
  std::ranges::stable_partition(indexing,
                                [](const Loop* loop) { return loop->kind != LoopKind::vectorized; });

  std::vector<Expr> shape;
  int64_t count = 1;
  for (const Loop* loop : indexing) {
    const std::optional<int64_t> extent = shape.emplace_back(capacity(*loop)).as_integer();
    count = std::min(count * extent.value_or(most_register_bytes), max_elements);
    if ((loop->kind == LoopKind::serial || loop->kind == LoopKind::parallel) && extent != 1)
      memory_ = Memory::automatic;
    if (!loop->is_reduction) {
      loops_.push_back(loop->name);
    } else if (extent && *extent <= max_vector_lanes) {
      lane_loop_ = loop->name;
      lanes_ = *extent;
    } else {
      refuse(loop->kind_directive,
             "the extent of '{}' is {}, and a vector has a constant number of lanes, at most {}; "
             "split the loop first",
             loop->name, to_string(shape.back()), max_vector_lanes);
    }
  }
  if (count * size_in_bytes(f64) > most_register_bytes) memory_ = Memory::automatic;
  buffers_ = buffers_for(*stage_.reducer, stage_.name + ".total", shape);
}

Accumulator Accumulator::copy_in_memory() const {
  Accumulator copy = *this;
  const std::vector<Dim>& shape = buffers_[0].shape();
  copy.buffers_ = buffers_for(*stage_.reducer, stage_.name + ".kept", {shape.begin(), shape.end()});
  copy.memory_ = Memory::automatic;
  return copy;
}

std::vector<Expr> Accumulator::elements(const NestPoint& at, const Expr& lane) const {
  std::vector<Expr> indices;
  indices.reserve(loops_.size() + 1);
  for (const std::string& loop : loops_) indices.push_back(at.values.uncut_value(loop, outside_));
  if (has_lanes()) indices.push_back(lane);
  return loads_at(buffers_, indices);
}

std::vector<Expr> Accumulator::totals(const NestPoint& at) const {
  return elements(at, has_lanes() ? at.values.value(lane_loop_) : Expr());
}

Stmt Accumulator::fill(const NestPoint& at, const std::vector<Expr>& values) const {
  return for_lanes(
      lanes_, [&](const Expr& lane) { return store_together(elements(at, lane), values, stage_.where); });
}

Stmt Accumulator::empty(const NestPoint& at, const TotalsUse& use) const {
  return reduce_lanes(
      *stage_.reducer, stage_.name, [&](const Expr& lane) { return elements(at, lane); }, lanes_, use);
}

Stmt Accumulator::allocated(Stmt body) const { return with_buffers(buffers_, memory_, std::move(body)); }

}  // namespace weft
