// Adds prefetches of what a later iteration reads to a loop's body.

#include <ranges>

#include "analysis/operands.h"
#include "dependences/accesses.h"
#include "dependences/accumulations.h"
#include "directives/table.h"
#include "lowering/body/loop_body.h"
#include "lowering/region.h"
#include "weft/schedules/register_tile.h"
#include "weft/schedules/vector_access.h"

namespace weft {
namespace {

constexpr int most_unrolled = 8;

// A prefetch of each cache line in the region from `first` with these extents.
Stmt prefetch_region(const Tensor& tensor, std::vector<Expr> first, const std::vector<Expr>& extents) {
  std::vector<stmt::For> loops;
  for (size_t axis = 0; axis < first.size(); ++axis) {
    const int step = axis + 1 == first.size() ? cache_line / size_in_bytes(tensor.dtype()) : 1;
    const Expr count = ceil_div(extents[axis], step);
    if (count.as_integer() == 1) continue;
    const Expr line = ir::index_variable(fmt::format("{}.line{}", tensor.name(), axis));
    const bool is_short = count.as_integer().value_or(most_unrolled + 1) <= most_unrolled;
    first[axis] = first[axis] + line * step;
    loops.push_back({line, ir::integer(0), count, is_short ? LoopKind::unrolled : LoopKind::serial});
  }
  Stmt result = stmt::Prefetch{tensor, first};
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    loop->body = result;
    result = *loop;
  }
  return result;
}

// The one index along `axis` at which `body` reads `tensor`, if data gives it, and can do so ahead of
// `body`.
Expr index_from_data(const Stmt& body, const Tensor& tensor, size_t axis) {
  std::set<Expr, ir::Before> indices;
  scripts::for_each_load(body, [&](const Expr& load, const scripts::Path& path) {
    if (load->tensor != tensor) return;
    Expr index = load->args[axis];
    for (const scripts::Enclosure& around : path | std::views::reverse) {
      if (const auto* let = around.statement.as<stmt::Let>())
        index = ir::substitute(index, {{let->variable, let->value}});
    }
    indices.insert(scripts::without_checks(index));
  });
  const scripts::Variables inside = scripts::bound_in(body);
  const auto is_load = [](const Expr& node) { return node->op == Op::load; };
  const auto is_unknown = [&](const Expr& node) {
    return is_load(node) ? node->tensor.stage()->kind != StageKind::input : inside.contains(node.node());
  };
  const bool fits =
      indices.size() == 1 && !(*indices.begin())->is_index && !ir::contains(*indices.begin(), is_unknown);
  return fits ? *indices.begin() : Expr();
}

// The length of the region, if it is one run of memory of constant length.
std::optional<int64_t> run_length(const Tensor& tensor, const std::vector<Expr>& extents) {
  int64_t length = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const std::optional<int64_t> extent = extents[axis].as_integer();
    if (!extent || (length > 1 && extent != tensor.dim(axis).as_integer())) return std::nullopt;
    length *= *extent;
  }
  return extents.empty() ? std::nullopt : std::optional(length);
}

// A burst of prefetches stalls as the loads would have. So each iteration of each inner loop gets its share
// of the run.
class Spreader {
 public:
  /// A part of the run. Where a loop's extent is not constant, nor is the length of each iteration's part. It
  /// then gets the prefetches for `length`, as far apart as it takes to span `reach`.
  struct Part {
    Expr offset;
    int64_t length;
    Expr reach;
  };

  Spreader(Tensor tensor, std::vector<Expr> first) : tensor_(std::move(tensor)), first_(std::move(first)) {}

  [[nodiscard]] Stmt spread(const Stmt& body, const Part& part, const Facts& facts) const {
    if (has_reading_loop(body, facts)) return descend(body, part, facts);
    std::vector<Expr> first = first_;
    std::vector<Expr> extents(first.size(), ir::integer(1));
    first.back() = first.back() + part.offset;
    extents.back() = ir::integer(part.length);
    return ir::sequence({prefetch_region(tensor_, first, extents), body});
  }

 private:
  // Of a serial loop, or 0.
  static int64_t most_iterations(const stmt::For& loop, const Facts& facts) {
    if (loop.kind != LoopKind::serial) return 0;
    if (const std::optional<int64_t> count = loop.extent.as_integer()) return *count;
    return facts.at_most(loop.extent, largest_rounded_extent).value_or(0);
  }

  [[nodiscard]] bool has_reading_loop(const Stmt& statement, const Facts& facts) const {
    const auto* loop = statement.as<stmt::For>();
    bool found = false;
    if (loop == nullptr) {
      ir::map_parts(statement, facts, std::identity(), [&](const Stmt& inner, const Facts& known) {
        found = found || has_reading_loop(inner, known);
        return inner;
      });
    } else if (most_iterations(*loop, facts) > 0) {
      ir::visit_exprs(loop->body,
                      [&](const Expr& node) { found |= node->op == Op::load && node->tensor == tensor_; });
    }
    return found;
  }

  [[nodiscard]] Stmt descend(const Stmt& statement, const Part& part, const Facts& facts) const {
    if (!has_reading_loop(statement, facts)) return statement;
    const auto* loop = statement.as<stmt::For>();
    return ir::map_parts(statement, facts, std::identity(), [&](const Stmt& inner, const Facts& known) {
      if (loop == nullptr) return descend(inner, part, known);
      const Expr reach = known.simplify((part.reach - 1) / loop->extent + 1);
      // Short calls wait most for memory, so two iterations are to cover the run.
      const int64_t length = parts(part.length, loop->extent.as_integer().value_or(2));
      return spread(inner, {part.offset + loop->counter * reach, length, reach}, known);
    });
  }

  Tensor tensor_;
  std::vector<Expr> first_;
};

}  // namespace

Stmt with_prefetch(const Stmt& body, const Facts& facts, const Expr& counter, const Directive& directive) {
  std::vector<Tensor> declared;
  ir::visit(body, [&](const Stmt& each) {
    if (const auto* allocation = each.as<stmt::Allocate>()) declared.push_back(allocation->tensor);
  });
  Tensor tensor;
  const auto bounds = accessed_bounds(body, facts, AccessKind::read, [&](const Tensor& each) {
    if (!tensor.defined() && each.name() == directive.names[1] && !contains(declared, each)) tensor = each;
    return each == tensor;
  });
  if (!bounds) return body;

  const ir::Substitution later = {{counter, counter + directive.numbers[0]}};
  std::vector<Expr> first;
  std::vector<Expr> extents;
  for (Interval interval : *bounds) {
    if (const Expr index = index_from_data(body, tensor, first.size()); index.defined()) {
      first.push_back(with_loads_in_range(ir::substitute(index, later), facts));
      extents.push_back(ir::integer(1));
      continue;
    }
    if (!interval.low.defined()) interval.low = ir::integer(0);
    if (!interval.high.defined()) interval.high = tensor.dim(first.size()) - 1;
    extents.push_back(facts.simplify(interval.high - interval.low + 1));
    // The last iterations stay inside the tensor, since each request for an unmapped page costs a walk of the
    // page table.
    const Expr last_start = tensor.dim(first.size()) - extents.back();
    const bool moves = ir::uses(interval.low, counter);
    first.push_back(moves ? facts.simplify(max(min(ir::substitute(interval.low, later), last_start), 0))
                          : interval.low);
  }
  if (const auto length = run_length(tensor, extents))
    return Spreader(tensor, first).spread(body, {ir::integer(0), *length, ir::integer(*length)}, facts);
  return ir::sequence({prefetch_region(tensor, first, extents), body});
}

}  // namespace weft
