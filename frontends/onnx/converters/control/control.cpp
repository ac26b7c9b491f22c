// Converts If, Loop and Scan.

#include <algorithm>

#include "converters/control/stepping.h"
#include "converters/converters.h"
#include "import/importer.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"

namespace weft::onnx_import {
namespace {

Values if_node(Call c) {
  const Value condition = scalar(c, c.input(0));
  if (condition.dtype() != boolean) fail("its condition must be a bool, but is {}", type_text(c.input(0)));
  const auto arm = [&](bool holds) { return c.subgraph(holds ? "then_branch" : "else_branch", {}); };
  const std::optional<Expr> on_shapes = c.condition_on_shapes(condition);
  if (on_shapes && on_shapes->as_integer()) return arm(on_shapes->as_integer() != 0);
  // With open sizes, a branch may fail only for the want of a constant, which `Session` can give it.
  const OnnxImport& import = c.scope().import();
  const auto both = [&] {
    return choose(
        c, condition, [&] { return arm(true); }, [&] { return arm(false); }, !import.has_open_sizes);
  };
  if (!on_shapes) return both();
  // Where the inputs' shapes pick a rank, what follows is likely to work at that rank alone.
  try {
    const Values results = both();
    if (std::ranges::none_of(results, [&](const Value& each) { return import.compounds.contains(each); }))
      return results;
  } catch (const Error&) {
    return arm(c.holds(*on_shapes));
  }
  return arm(c.holds(*on_shapes));
}

Values loop_node(Call c) {
  Values initial;
  for (size_t i = 2; i < c.node().inputs.size(); ++i) initial.push_back(c.input(i));
  const Value yes = number(boolean, 1);
  const bool is_counted = c.has_input(0) && !c.has_input(1);
  const LoopBounds bounds = {c.has_input(0) ? c.input(0) : Value(), c.has_input(1) ? c.input(1) : Value()};
  const auto declared = [&](size_t input, const Value& value) {
    const auto body = c.node().attributes.graphs.find("body");
    const bool is_vector = body != c.node().attributes.graphs.end() && body->second->inputs.size() > input &&
                           body->second->inputs[input].shape.value_or(std::vector<OnnxExtent>()).size() == 1;
    return is_vector ? unsqueeze(c, value, {0}) : value;
  };
  return repeat(c, bounds, initial, [&](const Value& iteration, Values inputs) {
    inputs.insert(inputs.begin(), {declared(0, iteration), declared(1, yes)});
    Values results = c.subgraph("body", inputs);
    if (is_counted && !results.empty()) results[0] = yes;
    return results;
  });
}

// One number for each of `count` inputs or outputs.
std::vector<int64_t> for_each_scanned(Call c, const char* name, size_t count) {
  std::vector<int64_t> values = c.attributes().integers(name, std::vector<int64_t>(count));
  if (values.size() != count) fail("'{}' needs {} numbers, but has {}", name, count, values.size());
  return values;
}

Values scan_of(Call c, const Values& inputs, const char* directions_name) {
  const int64_t count = required_integer(c, "num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    fail("it cannot scan {} of its {} inputs", count, inputs.size());
  const Values states = std::vector(inputs.begin(), inputs.end() - count);
  const std::vector<int64_t> axes = for_each_scanned(c, "scan_input_axes", count);
  const std::vector<int64_t> directions = for_each_scanned(c, directions_name, count);
  Values scanned;
  for (const Value& x : std::span(inputs).last(count))
    scanned.push_back(moved_axis(c, x, resolve_axis(axes[scanned.size()], x.rank()), 0));
  const Dim length = scanned[0].extents()[0];
  for (const Value& x : scanned)
    c.require(x.extents()[0] == length, "the inputs that it scans differ in length");

  Values results = repeat_for(c, length, states, [&](const Value& iteration, Values given) {
    for (size_t i = 0; i < scanned.size(); ++i)
      given.push_back(step_of(c, scanned[i], iteration, directions[i] != 0));
    return c.subgraph("body", given);
  });
  const std::span stacks = std::span(results).subspan(states.size());
  const std::vector<int64_t> output_axes = for_each_scanned(c, "scan_output_axes", stacks.size());
  const std::vector<int64_t> output_directions = for_each_scanned(c, "scan_output_directions", stacks.size());
  for (size_t i = 0; i < stacks.size(); ++i) {
    stacks[i] = moved_axis(c, output_directions[i] != 0 ? reversed(c, stacks[i], 0) : stacks[i], 0,
                           resolve_axis(output_axes[i], stacks[i].rank()));
  }
  return results;
}

// In opset 8, each input has a batch, and the first has the lengths.
Values scan_node(Call c) {
  if (c.opset() > 8) return scan_of(c, c.inputs(), "scan_input_directions");
  if (c.has_input(0))
    fail("lengths for each item of a batch are not supported; convert the model to opset 9");
  if (c.input(1).rank() == 0) fail("its inputs need a batch, unlike {}", type_text(c.input(1)));
  return repeat_for(c, c.input(1).extents()[0], {}, [&](const Value& item, const Values&) {
    Values inputs;
    for (size_t i = 1; i < c.node().inputs.size(); ++i) inputs.push_back(gather(c, c.input(i), item));
    return scan_of(c, inputs, "directions");
  });
}

}  // namespace

Family control_family() { return {{"If", if_node}, {"Loop", loop_node}, {"Scan", scan_node}}; }

}  // namespace weft::onnx_import
