// Infers the region of a stage that a body accesses, and allocates and indexes a buffer for it.

#include "lowering/region.h"

#include <algorithm>

#include "directives/table.h"
#include "weft/dsl/external.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/sizes.h"

namespace weft {
namespace {

constexpr int most_bound_nodes = 300;

bool fits(const Expr& tree, int& nodes_left) {
  return --nodes_left >= 0 &&
         std::ranges::all_of(tree->args, [&](const Expr& arg) { return fits(arg, nodes_left); });
}

bool is_useful(const Expr& bound) {
  const auto is_huge = [](const Expr& node) { return std::abs(node->integer) > largest_real_bound; };
  return bound.defined() && !ir::contains(bound, is_huge);
}

Expr real_bound(int64_t bound) {
  return bound >= -largest_real_bound && bound <= largest_real_bound ? ir::integer(bound) : Expr();
}

// A branch for the last iteration alone has constant indices. They must not widen the bounds of every
// iteration.
bool is_covered(const Expr& end, const Expr& other, Op widening, const Facts& branch) {
  return other->op == Op::constant && end->op != Op::constant &&
         branch.proves(widening == Op::min ? end <= other : other <= end);
}

class BoundsFinder {
 public:
  BoundsFinder(const Facts& outer, AccessKind access, const std::function<bool(const Tensor&)>& matches)
      : outer_(outer), access_(access), matches_(matches) {}

  Stmt search(const Stmt& statement, const Facts& facts) {
    if (statement.as<stmt::Prefetch>() != nullptr) return statement;
    const auto* store = statement.as<stmt::Store>();
    if (access_ == AccessKind::write && store != nullptr && matches_(store->tensor))
      include(store->indices, facts);
    const auto on_expr = [&](const Expr& expr) {
      if (access_ == AccessKind::write) return expr;
      ir::visit(expr, [&](const Expr& node) {
        if (node->op == Op::load && matches_(node->tensor)) include(node->args, facts);
      });
      return expr;
    };
    return ir::map_parts(statement, facts, on_expr,
                         [this](const Stmt& inner, const Facts& known) { return search(inner, known); });
  }

  std::optional<std::vector<Interval>> bounds;

 private:
  // A quotient by a named size, as the line of a pixel in a block of lines, often has a constant bound. Its
  // symbolic one differs in each piece of a tail, and their union grows until it is given up.
  [[nodiscard]] Interval bounds_of(const Expr& index, Facts facts) const {
    const Expr with_counters = ir::rewrite(index, [&](const Expr& node) {
      if (node->op != Op::divide || !node->is_index || node->args[1].as_integer() || is_made_of_sizes(node))
        return node;
      const Expr high = facts.bounds(node, outer_).high;
      if (!high.defined() || !is_made_of_sizes(high) || !facts.proves(node >= 0)) return node;
      const std::optional<int64_t> most =
          facts.at_most(node, std::min(likely_extent(high), largest_rounded_extent));
      if (!most) return node;
      Expr counter = ir::index_variable("quotient");
      facts = facts.with_loop(counter, ir::integer(0), ir::integer(*most + 1));
      return counter;
    });
    return facts.bounds(with_counters, outer_);
  }

  void include(const std::vector<Expr>& indices, const Facts& facts) {
    const bool is_first = !bounds;
    if (is_first) bounds.emplace(indices.size());
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const Interval found = bounds_of(indices[axis], facts);
      const auto widen = [&](Expr& end, const Expr& other, Op op) {
        if (is_first) {
          end = other;
        } else if (!other.defined() || !end.defined()) {
          end = Expr();
        } else if (!ir::same(end, other) && !is_covered(end, other, op, facts)) {
          end = outer_.simplify(ir::make(op, i32, {end, other}));
        }
        // Through a chain of stages with clamped indices, an exact bound doubles in size with each.
        if (int budget = most_bound_nodes; end.defined() && !fits(end, budget))
          end = real_bound(op == Op::min ? outer_.range(end).low : outer_.range(end).high);
      };
      const auto useful = [&](const Expr& bound, int64_t Range::* end) {
        return is_useful(bound) ? bound : real_bound(facts.range(indices[axis]).*end);
      };
      widen((*bounds)[axis].low, useful(found.low, &Range::low), Op::min);
      widen((*bounds)[axis].high, useful(found.high, &Range::high), Op::max);
    }
  }

  const Facts& outer_;
  AccessKind access_;
  const std::function<bool(const Tensor&)>& matches_;
};

Tensor buffer_for(const ScheduledStage& stage, const Tensor& result, const Region& region) {
  std::vector<Expr> shape;
  int64_t count = 1;
  for (const size_t axis : stage.storage_order) {
    const auto multiple = stage.storage_multiples.find(axis);
    const Expr& capacity = region[axis].capacity;
    shape.push_back(multiple == stage.storage_multiples.end()
                        ? capacity
                        : ceil_div(capacity, multiple->second) * multiple->second);
    count = std::min(count * shape.back().as_integer().value_or(1), max_elements + 1);
    if (stage.in_registers && !shape.back().as_integer()) {
      refuse(*stage.in_registers,
             "the extent of '{}' along '{}' has no constant bound here; compute it in an inner loop",
             stage.name(), stage.stage.axes[axis].name());
    }
  }
  if (count > max_elements) {
    fail_at(stage.stage.where, "the buffer of '{}' is too large: it may hold at most {} elements",
            result.name(), max_elements);
  }
  if (const int64_t bytes = count * size_in_bytes(result.dtype());
      stage.in_registers && bytes > most_register_bytes) {
    refuse(*stage.in_registers, "'{}' needs {} bytes here, and the limit is {}; compute it in an inner loop",
           stage.name(), bytes, most_register_bytes);
  }
  return ir::storage(result.name(), result.dtype(), shape, stage.stage.where);
}

}  // namespace

Span span_within(const Interval& wanted, const Dim& whole, const Facts& facts) {
  const Expr low = wanted.low.defined() ? wanted.low : ir::integer(0);
  const Expr high = wanted.high.defined() ? wanted.high : whole - 1;
  const Expr begin = facts.simplify(max(low, 0));
  const Expr extent = facts.simplify(max(min(high, whole - 1) - begin + 1, 0));
  std::optional<int64_t> most;
  for (const Expr& bound : {extent, high - low + 1, Expr(whole)}) {
    if (const auto found =
            facts.at_most(bound, most.value_or(whole.as_integer().value_or(largest_rounded_extent))))
      most = found;
  }
  if (!most) return {begin, extent, extent};
  return {begin, facts.simplify(min(extent, *most)), ir::integer(*most)};
}

Region whole_region(const Tensor& tensor) {
  Region region;
  for (const Dim& extent : tensor.shape()) region.push_back({ir::integer(0), extent, extent});
  return region;
}

std::optional<std::vector<Interval>> accessed_bounds(const Stmt& body, const Facts& facts, AccessKind access,
                                                     const std::function<bool(const Tensor&)>& matches) {
  BoundsFinder finder(facts, access, matches);
  finder.search(body, facts);
  return finder.bounds;
}

std::optional<Region> accessed_region(const Stmt& body, const Facts& facts, AccessKind access,
                                      const ScheduledStage& stage) {
  const auto bounds =
      accessed_bounds(body, facts, access, [&](const Tensor& tensor) { return stage.makes(tensor); });
  if (!bounds) return std::nullopt;
  Region region = whole_region(stage.results[0]);
  for (size_t axis = 0; axis < region.size(); ++axis) {
    if (!stage.whole_axes.contains(axis))
      region[axis] = span_within((*bounds)[axis], stage.results[0].dim(axis), facts);
  }
  return region;
}

Region folded(const ScheduledStage& stage, Region stored, const std::vector<Region>& needed) {
  // The innermost axis stays whole, since a vector must not wrap; and so do registers, which need constant
  // indices.
  for (size_t i = 0; i + 1 < stage.storage_order.size() && !stage.in_registers; ++i) {
    const size_t axis = stage.storage_order[i];
    int64_t window = 1;
    for (const Region& each : needed)
      window = std::max(window, each[axis].capacity.as_integer().value_or(max_elements));
    Span& span = stored[axis];
    // An axis is folded only if that at least halves it.
    if (2 * window > span.capacity.as_integer().value_or(max_elements)) continue;
    span.capacity = ir::integer(window);
    span.wraps = true;
  }
  return stored;
}

Stmt allocate(const ScheduledStage& stage, const Region& region, const Stmt& body,
              const std::map<std::string, Tensor>& given) {
  const bool is_script = stage.stage.kind == StageKind::script;
  std::vector<Tensor> buffers;
  for (const Tensor& result : stage.results) {
    if (given.contains(result.name())) {
      buffers.push_back(given.at(result.name()));
    } else {
      buffers.push_back(is_script ? stage.stage.buffers[result.index()] : buffer_for(stage, result, region));
    }
  }
  std::map<Tensor, Tensor> written_by_script;
  for (size_t i = 0; i < stage.stage.buffers.size(); ++i)
    written_by_script[stage.stage.buffers[i]] = buffers[i];

  Stmt result = ir::rewrite_exprs(is_script ? ir::replace_tensors(body, written_by_script) : body,
                                  [&](const Expr& node) {
                                    if (node->op != Op::load || !stage.makes(node->tensor)) return node;
                                    std::vector<Expr> indices = node->args;
                                    for (size_t i = 0; i < stage.storage_order.size(); ++i) {
                                      const size_t axis = stage.storage_order[i];
                                      const Span& span = region[axis];
                                      indices[i] = node->args[axis];
                                      if (span.wraps) {
                                        indices[i] = indices[i] % span.capacity;
                                      } else if (span.begin.as_integer() != 0) {
                                        indices[i] = indices[i] - span.begin;
                                      }
                                    }
                                    return ir::load(buffers[node->tensor.index()], indices, node->where);
                                  });
  result = rewrite_operands(
      result, [&](const Tensor& each) { return stage.makes(each) ? buffers[each.index()] : each; });
  for (auto buffer = buffers.rbegin(); buffer != buffers.rend(); ++buffer) {
    if (given.contains(buffer->name())) continue;
    result = stmt::Allocate{*buffer, stage.in_registers ? Memory::registers : Memory::automatic, result};
  }
  return result;
}

}  // namespace weft
