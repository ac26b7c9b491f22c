// Derives the conditions on named sizes under which extents are valid and indices fit 32 bits.

#include <algorithm>
#include <set>

#include "weft/dsl/index_checks.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/sizes.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft::ir {
namespace {

// Arithmetic on sizes, redone in a type in which it cannot overflow.
Expr widen(const Expr& sizes) {
  return rewrite(sizes, [](const Expr& node) {
    if (node.dtype() != i32) return node;
    if (node->args.empty()) return cast(f64, node);
    const Expr wide = make(node->op, f64, node->args);
    return node->op == Op::divide ? floor(wide) : wide;
  });
}

bool can_overflow(const Expr& node, const Facts& facts) {
  if (!node->is_index || (node->op != Op::add && node->op != Op::subtract && node->op != Op::multiply))
    return false;
  const Range range = facts.range(node);
  return range.low < INT32_MIN || range.high > INT32_MAX;
}

class SizeChecks {
 public:
  explicit SizeChecks(const Operator& op) : op_(op) {}

  void add_size(const Dim& size) {
    const auto is_it = [&](const Dim& extent) { return same(extent, size); };
    if (std::ranges::none_of(extents_of(op_.inputs()), is_it))
      require(widen(size) >= 0, op_.where(), fmt::format("the size '{}' would be negative", size->name));
    if (const Expr condition = condition_on(size); condition.defined()) {
      require(condition, op_.where(),
              fmt::format("the size '{}' must be {}", size->name, to_string(size->traits)));
    }
  }

  void add_tensor(const TensorSpec& spec, const SourceLocation& where, bool is_held_whole = true) {
    if (spec.shape.size() > max_rank) {
      fail_at(where, "operator '{}': a tensor has at most {} axes, but '{}' has {}", op_.name(), max_rank,
              spec.name, spec.shape.size());
    }
    Expr count = real(1, f64);
    for (const Dim& extent : spec.shape) {
      if (extent->op != Op::size && extent->op != Op::constant) {
        require(widen(extent) >= 0, where, fmt::format("{} would have a negative extent", to_string(spec)));
      }
      count = count * max(widen(extent), 1);
    }
    if (is_held_whole)
      require(
          count <= max_elements, where,
          fmt::format("{} is too large: a tensor holds at most {} elements", to_string(spec), max_elements));
    for (const Dim& extent : spec.shape) add_extent(extent, where);
  }

  // Intermediate values must fit too, since the caller and the kernel need not wrap them alike.
  void add_extent(const Dim& extent, const SourceLocation& where) {
    visit(extent, [&](const Expr& node) {
      if (!can_overflow(node, Facts())) return;
      require(abs(widen(node)) <= INT32_MAX, where,
              fmt::format("in the extent {}, {} overflows 32 bits", to_string(extent), to_string(node)));
    });
  }

  void add_arithmetic(const Expr& expr, const Facts& facts) {
    visit(expr, [&](const Expr& node) {
      if (!can_overflow(node, facts)) return;
      const Interval bounds = facts.bounds(node, Facts());
      const std::string message = fmt::format(
          "{} can overflow 32-bit index arithmetic; cast() an operand to i64, or to i32 if it should wrap",
          to_string(node));
      if (bounds.high.defined()) require(widen(bounds.high) <= INT32_MAX, node->where, message);
      if (bounds.low.defined()) require(widen(bounds.low) >= INT32_MIN, node->where, message);
    });
  }

  std::vector<stmt::Assert> take() { return std::move(checks_); }

 private:
  void require(const Expr& condition, const SourceLocation& where, const std::string& problem) {
    const std::string message = located(where, fmt::format("operator '{}': {}", op_.name(), problem));
    if (!contains(condition, [](const Expr& node) { return node->op == Op::size; })) {
      if (evaluate(condition)->integer == 0) throw Error(message);
    } else if (seen_.insert(condition).second) {
      checks_.push_back({.condition = condition, .message = message});
    }
  }

  const Operator& op_;
  std::set<Expr, Before> seen_;
  std::vector<stmt::Assert> checks_;
};

}  // namespace

std::vector<stmt::Assert> size_checks(const Operator& op) {
  SizeChecks checks(op);
  for (const Dim& size : op.size_dims()) checks.add_size(size);
  for (const Tensor& tensor : op.inputs())
    checks.add_tensor(tensor.stage()->results[0], tensor.stage()->where);
  for (const StagePtr& stage : op.stages()) {
    // A schedule may hold an inner stage a part at a time, and that part is checked where it is allocated.
    const bool is_held_whole =
        stage->kind != StageKind::compute || weft::contains(op.outputs(), stage, &Tensor::stage);
    for (const TensorSpec& result : stage->results) checks.add_tensor(result, stage->where, is_held_whole);
    ir::visit(stage->body, [&](const Stmt& statement) {
      const auto* allocation = statement.as<stmt::Allocate>();
      if (allocation != nullptr && allocation->tensor.rank() > 0)
        checks.add_tensor(allocation->tensor.stage()->results[0], statement->where);
    });
    for (const Axis& axis : stage->reduction_axes) checks.add_extent(axis.extent(), stage->where);
    const Facts inside = Facts().with_axes(stage->axes).with_axes(stage->reduction_axes);
    for (const Expr& value : stage->values) checks.add_arithmetic(value, inside);
    rewrite_with_facts(stage->body, Facts(), [&](const Expr& expr, const Facts& facts) {
      checks.add_arithmetic(expr, facts);
      return expr;
    });
  }
  return checks.take();
}

}  // namespace weft::ir
