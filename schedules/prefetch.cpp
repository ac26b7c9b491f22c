#include "directives.h"
#include "loop_body.h"
#include "region.h"

namespace weft {

Stmt prefetch_for(const Stmt& body, const Facts& facts, const Expr& counter, const Directive& directive) {
  constexpr int cache_line = 64;
  constexpr int most_unrolled = 8;
  Tensor tensor;
  const auto box = accessed_box(body, facts, Access::read, [&](const Tensor& each) {
    const bool matches = each.stage()->kind != StageKind::storage && each.name() == directive.names[1];
    if (matches) tensor = each;
    return matches;
  });
  if (!box) return {};

  const auto later = [&](const Expr& index) {
    return counter->op == Op::variable ? ir::substitute(index, {{counter, counter + directive.numbers[0]}}) : index;
  };
  std::vector<Expr> indices;
  std::vector<stmt::For> loops;
  for (const Interval& interval : *box) {
    if (!interval.low.defined() || !interval.high.defined()) {
      refuse(directive, "there is no telling in advance which part of '{}' a round reads", tensor.name());
    }
    const int step = indices.size() + 1 == box->size() ? cache_line / size_in_bytes(tensor.dtype()) : 1;
    const Expr count = facts.simplify((interval.high - interval.low) / step + 1);
    const Expr line = ir::index_variable(fmt::format("{}.line{}", tensor.name(), indices.size()));
    const bool is_single = count.as_integer() == 1;
    const bool is_short = count.as_integer().value_or(most_unrolled + 1) <= most_unrolled;
    indices.push_back(is_single ? later(interval.low) : later(interval.low) + line * step);
    if (!is_single) loops.push_back({line, ir::integer(0), count, is_short ? LoopKind::unrolled : LoopKind::serial});
  }
  Stmt result = stmt::Prefetch{tensor, indices};
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    loop->body = result;
    result = *loop;
  }
  return result;
}

}  // namespace weft
