// Proves how the accesses of an unrolled loop move.

#include "emit/unrolled_loop.h"

#include <algorithm>

#include "weft/dsl/rewriting.h"

namespace weft {

Expr UnrolledLoop::in_iteration(const Expr& expr, int iteration) const {
  return ir::substitute(expr, {{loop.counter, ir::integer(iteration)}});
}

bool UnrolledLoop::has_step(const Expr& load, const Expr& counter, int step) const {
  const auto is_index = [](const Expr& index) { return index->is_index; };
  if (symbols.buffers.at(load->tensor).lanes > 1 || !std::ranges::all_of(load->args, is_index)) return false;
  const Expr offset = flat_offset(load);
  const Expr moved =
      ir::make(Op::subtract, i32, {offset, ir::substitute(offset, {{counter, ir::integer(0)}})});
  return at.facts.with_loop(loop.counter, loop.begin, loop.extent).proves(moved == counter * step);
}

}  // namespace weft
