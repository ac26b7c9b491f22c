// Runs a graph node by node in the interpreter, and finds where compiled code departs from it.

#include "weft/graph/interpret.h"

#include <algorithm>
#include <map>

#include "weft/dsl/interpreter.h"
#include "weft/graph/analysis.h"
#include "weft/graph/compile.h"
#include "weft/graph/input_check.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using Buffers = std::vector<Buffer>;

class Interpreter {
 public:
  Interpreter(const Graph& graph, const Buffers& inputs) : sizes_(InputCheck(graph).sizes_for(inputs)) {}

  Buffers run(const Graph& graph, const Buffers& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) set(graph.inputs()[i], inputs[i]);
    const ir::Substitution around = sizes_;
    std::vector<Requirement> waiting = all_requirements(graph);
    check(waiting);
    for (const NodePtr& node : graph.nodes()) {
      if (node->kind == NodeKind::input) continue;
      const Buffers results = results_for(node);
      for (size_t i = 0; i < results.size(); ++i) set(Value(node, i), results[i]);
      if (!node->own_sizes.empty()) check(waiting);
    }
    Buffers outputs;
    for (const auto& [name, value, absent_axes] : graph.outputs()) {
      const Shape& shape = known_.at(value).shape();
      const int64_t absent = absent_axes.defined() ? evaluated(absent_axes)->integer : 0;
      outputs.push_back(known_.at(value).clone().reshaped({shape.begin() + absent, shape.end()}));
    }
    sizes_ = around;
    return outputs;
  }

  /// Also gives the dynamic dimensions that are extents of `value` their numbers.
  void set(const Value& value, const Buffer& data) {
    known_.insert_or_assign(value, data);
    for (size_t axis = 0; axis < value.rank(); ++axis) {
      if (value.extents()[axis]->is_from_data) sizes_[value.extents()[axis]] = Dim(data.shape()[axis]);
    }
  }

  Buffers results_for(const NodePtr& node) {
    Buffers inputs;
    for (const Value& input : node->inputs) inputs.push_back(known_.at(input));
    if (node->data) return {*node->data};
    if (node->kind == NodeKind::size)
      return {Buffer(boolean, {evaluated(Value(node).extents()[0])->integer, 0})};
    if (node->kind == NodeKind::counter) return {Buffer::of<int64_t>({}, {counters_[node]++})};
    if (node->kind == NodeKind::loop) return run_loop(*node, inputs);
    if (node->kind == NodeKind::branch)
      return run(node->bodies[inputs[0].values<bool>()[0] ? 0 : 1], {inputs.begin() + 1, inputs.end()});
    try {
      return node->op ? interpret(*node->op, inputs) : Buffers{with_new_size(*node, inputs)};
    } catch (const Error& error) {
      fail("node '{}': {}", node->name, error.what());
    }
  }

 private:
  [[nodiscard]] Expr evaluated(const Expr& expr) const { return evaluate(ir::substitute(expr, sizes_)); }

  void check(std::vector<Requirement>& waiting) const {
    std::erase_if(waiting, [&](const Requirement& each) {
      if (!sizes_in({ir::substitute(each.condition, sizes_)}).empty()) return false;
      if (evaluated(each.condition)->integer == 0) throw Error(each.message);
      return true;
    });
  }

  [[nodiscard]] Buffer with_new_size(const Node& node, const Buffers& inputs) const {
    const Dim& bound = node.results[0].greatest_extents[0];
    int64_t most = is_from_data(bound) ? max_elements : evaluated(bound)->integer;
    if (node.kind == NodeKind::trim) most = inputs[0].shape()[0];
    const int64_t count = element_of(inputs.back(), 0)->integer;
    if (count < 0 || count > most) fail("the dynamic dimension is not between 0 and {}", most);
    if (node.kind == NodeKind::read_size) return {boolean, {count, 0}};
    TensorType type = inputs[0].type();
    type.shape[0] = count;
    return Buffer::borrow(type, inputs[0].data()).clone();
  }

  Buffers run_loop(const Node& node, const Buffers& inputs) {
    const auto carried = static_cast<ptrdiff_t>(node.carried_count);
    Buffers arguments(inputs.begin() + 1, inputs.end());
    std::vector<Buffers> scanned(node.results.size() - carried);
    bool goes_on = inputs[1].values<bool>()[0];
    for (int64_t number = 0; goes_on && number < inputs[0].values<int64_t>()[0]; ++number) {
      if (++loop_rounds_ > max_loop_rounds) {
        fail("node '{}': the loop has not ended, and a run may have at most {} iterations in all", node.name,
             max_loop_rounds);
      }
      arguments[0] = Buffer::of<int64_t>({}, {number});
      const Buffers given = run(node.bodies[0], arguments);
      goes_on = given[0].values<bool>()[0];
      std::copy_n(given.begin() + 1, carried, arguments.begin() + 1);
      for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(given[1 + carried + i]);
    }
    Buffers results(arguments.begin() + 1, arguments.begin() + 1 + carried);
    for (const Buffers& parts : scanned) results.push_back(stacked(node, results.size(), parts));
    return results;
  }

  [[nodiscard]] Buffer stacked(const Node& node, size_t result, const Buffers& parts) const {
    if (parts.empty()) {
      ir::Substitution sizes = sizes_;
      for (const Dim& size : node.own_sizes) sizes[size] = Dim(0);
      return Buffer(
          SymbolicType(node.results[result].dtype, with_sizes(node.results[result].extents, sizes)).fixed());
    }
    Shape shape = parts[0].shape();
    shape.insert(shape.begin(), std::ssize(parts));
    Buffer stack(parts[0].dtype(), shape);
    auto* next = static_cast<std::byte*>(stack.data());
    for (const Buffer& part : parts) {
      if (part.shape() != parts[0].shape())
        fail("node '{}': what it stacks as result {} differs between iterations", node.name, result);
      next = std::copy_n(static_cast<const std::byte*>(part.data()), part.bytes(), next);
    }
    return stack;
  }

  ir::Substitution sizes_;
  std::map<Value, Buffer> known_;
  std::map<NodePtr, int64_t> counters_;
  int64_t loop_rounds_ = 0;
};

bool is_computed(const Node& node) {
  return node.kind != NodeKind::input && node.kind != NodeKind::size && !node.data;
}

}  // namespace

std::vector<Buffer> interpret(const Graph& graph, const std::vector<Buffer>& inputs) {
  return Interpreter(graph, inputs).run(graph, inputs);
}

std::optional<std::string> first_differing_node(const Graph& graph, const std::vector<Buffer>& inputs,
                                                const CompileOptions& options, const Tolerance& tolerance) {
  const Graph optimized = optimize(graph, options);
  std::vector<Output> every_result;
  for (const NodePtr& node : optimized.nodes()) {
    if (!is_computed(*node)) continue;
    for (const Value& result : results_of(node)) every_result.push_back({node->name, result});
  }
  const Program program =
      lower(Graph(optimized.inputs(), every_result).with_requirements(optimized.requirements()), options);
  const std::vector<Buffer> compiled = compile(program, options)(inputs);

  Interpreter interpreter(optimized, inputs);
  for (size_t i = 0; i < inputs.size(); ++i) interpreter.set(optimized.inputs()[i], inputs[i]);
  auto next = compiled.begin();
  for (const NodePtr& node : optimized.nodes()) {
    if (node->kind == NodeKind::input) continue;
    const Buffers expected = interpreter.results_for(node);
    for (size_t i = 0; i < expected.size(); ++i) {
      const Buffer& actual = is_computed(*node) ? *next++ : expected[i];
      interpreter.set(Value(node, i), actual);
      if (const auto how = is_computed(*node) ? difference(actual, expected[i], tolerance) : std::nullopt) {
        return fmt::format("output {} of node '{}' differs from the interpreter's: {}", i, node->name, *how);
      }
    }
  }
  return std::nullopt;
}

}  // namespace weft
