// A graph pass of your own: find a pattern, replace it, and put the pass in the pipeline.
//
// The pass turns 1 / (1 + exp(-x)), spelled out in four nodes, into one sigmoid.

#include <iostream>
#include <stdexcept>

#include "weft/graph/compile.h"
#include "weft/graph/interpret.h"
#include "weft/graph/rewrite.h"
#include "weft/operators/elementwise.h"

using namespace weft;

namespace {

Value unary(const std::string& function, const Value& x) {
  return call(ops::elementwise(function, {x.type()}), {x});
}

bool is_one(const Value& value) {
  const std::optional<Buffer>& data = value.node()->data;
  return data && data->type() == TensorType{f32, {}} && data->values<float>()[0] == 1;
}

// A pass is a function from a graph to a new graph. It cannot change the one that it is given.
Graph find_sigmoids(const Graph& graph, const PassContext& /*context*/) {
  // `unshared` leaves a match alone if something else needs the exponential.
  const Pattern falling = Pattern::call("exp", {Pattern::call("negate", {Pattern::any("x")})}).unshared();
  const Pattern sum = Pattern::commuted("add", Pattern::constant("one").where(is_one), falling);
  return rewrite(graph, {{Pattern::call("reciprocal", {sum}),
                          [](const Match& match) { return unary("sigmoid", match["x"]); }}});
}

void check(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

}  // namespace

int main() {
  const Value x = Value::input("x", {f32, {5}});
  const Value one = Value::constant(Buffer::of<float>({}, {1}));
  const Value falling = unary("exp", unary("negate", x));
  const Value sum = call(ops::elementwise("add", {falling.type(), one.type()}), {falling, one});
  const Graph graph({x}, {{"y", unary("reciprocal", sum)}});
  std::cout << to_string(graph) << "\n";

  // The pass goes in a copy of the list. It must come before layout and fusion, which would hide the four
  // nodes.
  CompileOptions options;
  options.pipeline = options.pipeline.with_before(
      "choose_layout", {"find_sigmoids", 1, "Recognize a spelled-out sigmoid", find_sigmoids});
  // An instrument watches each pass. This one prints the nodes that it removes and adds.
  options.passes.instruments = {diff_passes(std::cout)};
  check(optimize(graph, options).outputs()[0].value.node()->is("sigmoid"), "the pattern was not found");

  // It is controlled like any other pass, by level and by name.
  CompileOptions without = options;
  without.passes = {.disabled = {"find_sigmoids"}};
  check(!optimize(graph, without).outputs()[0].value.node()->is("sigmoid"), "the pass ran though disabled");

  // The interpreter on the graph as written is the reference for any pass.
  options.passes.instruments.clear();
  const Buffer data = Buffer::of<float>({5}, {-20, -1, 0, 1, 20});
  check(!difference(compile(graph, options)({data})[0], interpret(graph, {data})[0], {.relative = 1e-5}),
        "the pass changed the result");
}
