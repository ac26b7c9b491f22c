// Estimates the arithmetic of a call.

#include <algorithm>

#include "weft/dsl/facts.h"
#include "weft/dsl/stage.h"
#include "weft/dsl/stage_parts.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"

namespace weft {
namespace {

// The share of a reduction's steps that pass `test`, if it is a stride or a diagonal. Edges are not counted.
double share_past(const Expr& test) {
  if (test->args.size() != 2 || !is_pure_index(test)) return 1;
  for (const Expr& side : test->args) {
    if (test->op == Op::equal && side->op == Op::modulo)
      return 1 / std::max(1.0, static_cast<double>(side->args[1].as_integer().value_or(1)));
  }
  const auto has_axis = [](const Expr& side) {
    return ir::contains(side, [](const Expr& node) { return node->op == Op::variable; });
  };
  return (test->op == Op::less || test->op == Op::less_equal) && std::ranges::all_of(test->args, has_axis)
             ? 0.5
             : 1;
}

// Each counter is taken at its middle, which gives a triangle its half. A loop that data steers counts
// nothing.
double multiply_adds(const Stmt& statement, ir::Substitution known) {
  const auto value_of = [&](const Expr& expr) { return Facts().simplify(ir::substitute(expr, known)); };
  const auto note = [&](const Expr& variable, const Expr& value) {
    if (const Expr found = value_of(value); found.as_integer()) known[variable] = found;
  };
  double count = 1;
  if (const auto* loop = statement.as<stmt::For>()) {
    const Expr extent = value_of(loop->extent);
    if (extent.as_integer().value_or(0) <= 0) return 0;
    count = static_cast<double>(extent->integer);
    note(loop->counter, ir::make(Op::add, i32, {loop->begin, ir::integer(extent->integer / 2)}));
  } else if (const auto* let = statement.as<stmt::Let>(); let != nullptr && let->value.dtype() == i32) {
    note(let->variable, let->value);
  } else if (const auto* store = statement.as<stmt::Store>()) {
    return store->value->op == Op::add && store->value->args[1]->op == Op::multiply ? 1 : 0;
  }
  double inside = 0;
  ir::map_parts(statement, std::identity(), [&](const Stmt& inner) {
    const double own = multiply_adds(inner, known);
    inside = statement.as<stmt::If>() != nullptr ? std::max(inside, own) : inside + own;
    return inner;
  });
  return count * inside;
}

double operations(const Node& node, bool only_useful) {
  ir::Substitution sizes;
  for (size_t i = 0; i < node.sizes.size(); ++i)
    sizes.emplace(node.op->size_dims()[i], Dim(likely_extent(node.sizes[i])));
  double total = 0;
  if (!is_declarative(*node.op)) {
    for (const Value& input : node.inputs) total += static_cast<double>(likely_elements(input));
    for (const Node::Result& result : node.results)
      total += static_cast<double>(likely_extent(volume(result.extents)));
    double products = 0;
    for (const StagePtr& stage : node.op->stages())
      products += only_useful && stage->body.defined() ? multiply_adds(stage->body, sizes) : 0;
    return std::max(total, 2 * products);
  }
  double products = 0;
  for (const StagePtr& stage : node.op->stages()) {
    const GuardedTerms guarded =
        only_useful && stage->reducer ? guarded_terms(*stage) : GuardedTerms{{}, stage->values};
    double steps = 1;
    for (const Expr& test : guarded.tests) steps *= share_past(test);
    for (const Axis& axis : all_axes(*stage))
      steps *= static_cast<double>(Facts().range(ir::substitute(axis.extent(), sizes)).high);
    total += steps;
    if (stage->reducer && guarded.terms[0]->op == Op::multiply) products += steps;
  }
  // Where multiply-adds dominate, only they count. Published FLOP counts omit padding and epilogues too.
  return 2 * products > total ? 2 * products : total;
}

}  // namespace

double arithmetic(const Node& node) { return operations(node, false); }
double useful_arithmetic(const Node& node) { return operations(node, true); }

}  // namespace weft
