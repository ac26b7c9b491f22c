// Builds a loop, with separate code for the short last iteration of each split. So with constant sizes every
// extent is a constant, and nothing is computed twice or out of range.

#include "lowering/loop_builder.h"

#include <bit>

#include "directives/table.h"
#include "lowering/tail_pieces.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/sizes.h"

namespace weft {
namespace {

using BodyBuilder = std::function<Stmt(const NestPoint&)>;

void check_size(const Loop& loop, LoopKind kind, const Expr& extent, Surroundings& around) {
  if (kind == LoopKind::vectorized && extent->integer > max_vector_lanes) {
    refuse(loop.kind_directive,
           "'{}' has {} iterations, and a vector has at most {} lanes; split the loop first", loop.name,
           extent->integer, max_vector_lanes);
  }
  if (kind != LoopKind::unrolled) return;
  around.unrolled_copies *= extent->integer;
  if (around.unrolled_copies > max_body_copies) {
    refuse(loop.kind_directive, "that makes {} copies of the body, and the limit is {}; split the loop first",
           around.unrolled_copies, max_body_copies);
  }
}

// A long block of a size that is not constant gains little from knowing its length, and a second copy of all
// that is in it would double the time to compile. A stage placed there needs the length, to size its buffer.
bool is_long_open_block(const NestPoint& at, const LoopRelation& split) {
  constexpr int least_block = 12;
  const Expr whole = at.around.facts.simplify(at.values.extent(split.from[0]));
  const Loop first = at.values.loops_of(split.to[1]).front();
  return at.around.cuts_tails && !at.around.hosts_stages && split.factor >= least_block &&
         !sizes_in({whole}).empty() && !first.is_reduction &&
         (first.kind == LoopKind::serial || first.kind == LoopKind::parallel);
}

// The body, under the tests that the newest counter has made possible.
Stmt through_tails(NestPoint at, const BodyBuilder& body) {
  const std::optional<LoopValues::TailTest> test = at.values.next_test();
  if (!test) return body(at);
  const Expr condition = at.around.facts.simplify(test->condition);
  const std::optional<int64_t> known = condition.as_integer();

  if (!known && test->split != nullptr && is_long_open_block(at, *test->split)) {
    at.values = at.values.in_any_iteration(*test->split);
    at.around.in_block_of_any_length = true;
    return through_tails(at, body);
  }

  Stmt full;
  if (known != 0) {
    NestPoint inside = at.assuming(condition);
    if (test->split != nullptr) inside.values = at.values.in_full_iteration(*test->split);
    // Under `counter < limit`, the iteration before passed the test too.
    const bool held_before =
        known || (ir::same(condition->args[0], at.counter) && !ir::uses(condition->args.back(), at.counter));
    inside.follows_like_iteration &= held_before;
    full = through_tails(inside, body);
  }
  Stmt last;
  if (known != 1 && test->split != nullptr) {
    NestPoint inside = at.assuming(!condition);
    inside.values = at.values.in_last_iteration(*test->split);
    inside.follows_like_iteration = false;
    const auto rest = [&](const NestPoint& each) { return through_tails(each, body); };
    const bool is_constant =
        at.around.facts.simplify(inside.values.extent(test->split->to[1])).as_integer().has_value();
    if (!is_constant && may_cut_tail(inside, *test->split)) {
      last = tail_in_pieces(inside, *test->split, rest);
    } else {
      inside.around.in_rare_tail |= !is_constant;
      last = rest(inside);
    }
  }
  if (known) return *known != 0 ? full : last;
  return stmt::If{condition, full, last};
}

Stmt loop_over(const Loop& loop, const Expr& extent, LoopKind kind, NestPoint at, const BodyBuilder& body) {
  if (at.around.facts.range(extent).high <= 0) return {};
  check_size(loop, kind, extent, at.around);
  const bool runs_once = extent.as_integer() == 1;
  const bool is_elided = runs_once && !at.around.keeps_single_iterations;
  at.counter = is_elided ? ir::integer(0) : ir::index_variable(loop.name);
  at.follows_like_iteration = !runs_once;
  if (!is_elided) at.around.facts = at.around.facts.with_loop(at.counter, ir::integer(0), extent);
  at.values.set(loop.name, at.counter);
  Stmt inside = through_tails(at, body);
  if (is_elided || !inside.defined()) return inside;
  return stmt::For{at.counter, ir::integer(0), extent, runs_once ? LoopKind::serial : kind,
                   inside,     loop.intrinsic};
}

}  // namespace

NestPoint NestPoint::assuming(const Expr& condition) const {
  NestPoint result = *this;
  result.around.facts = around.facts.assuming(condition);
  return result;
}

Stmt build_loop(const Loop& loop, const NestPoint& at, const BodyBuilder& body) {
  const Expr extent = at.around.facts.simplify(at.values.extent(loop.name));
  const bool needs_constant_extent = loop.kind == LoopKind::vectorized || loop.kind == LoopKind::unrolled;
  if (!needs_constant_extent || extent.as_integer()) return loop_over(loop, extent, loop.kind, at, body);
  const bool may_mask = at.around.masks_tails && loop.kind == LoopKind::vectorized;
  if (at.around.in_rare_tail && !may_mask) return loop_over(loop, extent, LoopKind::serial, at, body);
  const std::optional<int64_t> most = at.around.facts.at_most(extent, max_vector_lanes);
  if (most && may_mask) {
    const auto lanes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(*most)));
    return loop_over(loop, ir::integer(lanes), loop.kind, at, [&](const NestPoint& inside) {
      const Expr runs = inside.counter < extent;
      return stmt::If{runs, body(inside.assuming(runs))};
    });
  }
  if (at.around.in_rare_tail || (!most && at.around.in_block_of_any_length))
    return loop_over(loop, extent, LoopKind::serial, at, body);
  if (!most) {
    refuse(loop.kind_directive, "the extent of '{}' is {}, which is not a constant; split the loop first",
           loop.name, to_string(extent));
  }
  const Expr is_full = extent >= *most;
  return stmt::If{is_full, loop_over(loop, ir::integer(*most), loop.kind, at.assuming(is_full), body),
                  loop_over(loop, extent, LoopKind::serial, at.assuming(!is_full), body)};
}

}  // namespace weft
