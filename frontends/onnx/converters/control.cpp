// Converts If and Loop. A graph has no control flow, so branches are inlined and loops unrolled.

#include <algorithm>

#include "converters/converters.h"
#include "weft/dsl/ir.h"
#include "weft/operators/movement.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

bool holds(Call c, const Value& condition) { return c.constant(scalar(c, condition)).values<bool>()[0]; }

// All of `x` if `condition` holds, and otherwise none of its first axis.
Value only_if(Call c, const Value& condition, const Value& x) {
  const Value length = scalar(c, slice_axis(c, c.apply(ops::shape_of(x.type()), {x}), 0, 0, 1));
  return c.trim(x, convert(c, map(c, "where", {condition, length, number(i64, 0)}), i32));
}

Value either(Call c, const Value& condition, const Value& a, const Value& b) {
  if (std::ranges::equal(a.extents(), b.extents(), ir::same)) return map(c, "where", {condition, a, b});
  if (a.rank() != b.rank())
    fail("its condition depends on data, but its branches give {} and {}", type_text(a), type_text(b));
  return concat(c, {only_if(c, condition, a), only_if(c, map(c, "logical_not", {condition}), b)}, 0);
}

// A condition that depends on data has both branches computed.
Values branch(Call c) {
  const Value condition = scalar(c, c.input(0));
  if (condition.node()->known_at_load)
    return c.subgraph(holds(c, condition) ? "then_branch" : "else_branch", {});
  if (const std::optional<Expr> on_shapes = c.condition_on_shapes(condition))
    return c.subgraph(c.holds(*on_shapes) ? "then_branch" : "else_branch", {});
  Values results = c.subgraph("then_branch", {});
  const Values others = c.subgraph("else_branch", {});
  if (results.size() != others.size())
    fail("its branches give {} and {} outputs", results.size(), others.size());
  for (size_t i = 0; i < results.size(); ++i) results[i] = either(c, condition, results[i], others[i]);
  return results;
}

// Unrolled, so the number of iterations must be known.
Values loop(Call c) {
  const int64_t iterations = c.has_input(0) ? one_integer(c, 0) : INT64_MAX;
  const auto refuse_iterations = [] {
    fail("loops are unrolled, and this one has over {} iterations", max_loop_rounds);
  };
  if (!c.has_input(1) && iterations > max_loop_rounds) refuse_iterations();
  Value condition = c.has_input(1) ? c.input(1) : number(boolean, 1);
  Values carried;
  for (size_t i = 2; i < c.node().inputs.size(); ++i) carried.push_back(c.input(i));
  const size_t output_count = std::max(c.node().outputs.size(), carried.size());
  std::vector<std::vector<Value>> scanned(output_count - carried.size());
  for (int64_t iteration = 0; iteration < iterations && (!c.has_input(1) || holds(c, condition));
       ++iteration) {
    if (iteration == max_loop_rounds) refuse_iterations();
    std::vector<Value> inputs = {number(i64, static_cast<double>(iteration)), condition};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Values results = c.subgraph("body", inputs);
    if (results.size() <= output_count)
      fail("its body gives {} outputs, but needs {}", results.size(), output_count + 1);
    auto next = results.begin();
    condition = *next++;
    for (Value& value : carried) value = *next++;
    for (std::vector<Value>& parts : scanned) parts.push_back(unsqueeze(c, *next++, {0}));
  }
  for (const std::vector<Value>& parts : scanned) {
    if (parts.empty()) fail("a loop of no iterations gives its scan outputs no shape");
    carried.push_back(concat(c, parts, 0));
  }
  return carried;
}

}  // namespace

Family control_family() { return {{"If", branch}, {"Loop", loop}}; }

}  // namespace weft::onnx_import
