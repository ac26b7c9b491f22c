// Moves a transpose from before an operator or a reshape to after it.

#include <algorithm>
#include <set>

#include "passes/layout/sinking.h"
#include "weft/dsl/stage.h"
#include "weft/graph/analysis.h"
#include "weft/graph/building.h"
#include "weft/graph/sizes.h"

namespace weft {
namespace {

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const std::vector<int64_t>& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int64_t position : order) result.push_back(items[position]);
  return result;
}

// The tensors of `rank` that some stage reads with one axis in the place of another.
std::set<Tensor> read_across_axes(const Operator& op, size_t rank) {
  std::set<Tensor> crossed;
  for (const StagePtr& stage : op.stages()) {
    const auto note = [&](const Expr& load) {
      if (load->op != Op::load || load->args.size() != rank) return;
      for (size_t place = 0; place < rank; ++place) {
        for (size_t axis = 0; axis < rank; ++axis) {
          if (axis != place && ir::uses(load->args[place], stage->axes[axis])) crossed.insert(load->tensor);
        }
      }
    };
    for (const Expr& value : stage->values) ir::visit(value, note);
  }
  return crossed;
}

// The operator with every stage, and the inputs in `moved`, stored with their axes in `order`. That is valid
// for any operator. It loses its kind, since its attributes speak of the old axes.
Operator stored_in_order(const Operator& op, const std::set<Tensor>& moved,
                         const std::vector<int64_t>& order) {
  TensorList inputs;
  std::map<Tensor, Tensor> replacements;
  std::set<Tensor> unmoved;
  for (const Tensor& old : op.inputs()) {
    const bool moves = moved.contains(old);
    inputs.push_back(moves ? input(old.name(), old.dtype(), permuted(old.shape(), order)) : old);
    if (moves) {
      replacements.emplace(old, inputs.back());
    } else {
      unmoved.insert(old);
    }
  }
  const std::vector<Tensor> outputs = rebuild_stages(op, replacements, [&](Stage stage) {
    stage.axes = permuted(stage.axes, order);
    for (TensorSpec& result : stage.results) result.shape = permuted(result.shape, order);
    return rewrite_stage(std::move(stage), [&](const Expr& expr) {
      if (expr->op != Op::load || unmoved.contains(expr->tensor)) return expr;
      return ir::with_args(expr, permuted(expr->args, order));
    });
  });
  return {op.name(), inputs, outputs, op.where()};
}

bool moves_data(const Value& value) { return value.node()->is("transpose") && !is_alias(*value.node()); }

// The transpose among the inputs that is most worth getting past.
const Node* leading_transpose(const Node& node, size_t rank) {
  const Node* found = nullptr;
  for (const Value& input : node.inputs) {
    if (!input.node()->is("transpose") || input.node()->known_at_load || input.rank() != rank) continue;
    if (moves_data(input)) return input.node().get();
    if (found == nullptr) found = input.node().get();
  }
  return found;
}

// Axes of a transpose's result that lie side by side in its input too, and what a reshape makes of them.
struct Run {
  int64_t source_axis = 0;
  Dim elements = 1;
  std::vector<int64_t> new_axes = {};
  std::vector<int64_t> source_axes = {};
};

bool is_one(const Dim& extent) { return extent.as_integer() == 1; }

std::vector<Run> runs_of(const std::vector<Dim>& source, const std::vector<int64_t>& order) {
  std::vector<Run> runs;
  int64_t follower = -1;
  for (const int64_t axis : order) {
    if (is_one(source[axis])) continue;
    if (axis != follower) runs.push_back({axis});
    runs.back().elements = volume({runs.back().elements, source[axis]});
    runs.back().source_axes.push_back(axis);
    follower = axis + 1;
    while (follower < std::ssize(source) && is_one(source[follower])) ++follower;
  }
  return runs;
}

// Merges a run with the next, for a new axis that spans both. A transpose must then put them side by side.
void join_next(std::vector<Run>& runs, size_t position) {
  Run& run = runs[position];
  const Run& next = runs.at(position + 1);
  run.source_axis = std::max(run.source_axis, next.source_axis);
  run.elements = volume({run.elements, next.elements});
  run.source_axes.insert(run.source_axes.end(), next.source_axes.begin(), next.source_axes.end());
  runs.erase(runs.begin() + static_cast<ptrdiff_t>(position) + 1);
}

}  // namespace

std::optional<Values> sink_transpose(const Node& node) {
  const Operator& op = *node.op;
  const size_t rank = op.outputs()[0].rank();
  const Node* transpose = leading_transpose(node, rank);
  if (transpose == nullptr || !is_declarative(op) ||
      std::ranges::any_of(op.stages(), [&](const StagePtr& stage) { return stage->axes.size() != rank; })) {
    return std::nullopt;
  }
  const std::vector<int64_t> order = order_of(*transpose);
  const std::set<Tensor> crossed = read_across_axes(op, rank);
  if (std::ranges::any_of(crossed,
                          [](const Tensor& tensor) { return tensor.stage()->kind != StageKind::input; })) {
    return std::nullopt;
  }

  std::vector<Value> inputs = node.inputs;
  std::set<Tensor> moved;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (crossed.contains(op.inputs()[i]) && inputs[i].node().get() == transpose) return std::nullopt;
    if (inputs[i].rank() != rank || crossed.contains(op.inputs()[i])) continue;
    inputs[i] = transposed(inputs[i], inverse(order), node.name);
    if (moves_data(inputs[i]) && !inputs[i].node()->known_at_load) return std::nullopt;
    moved.insert(op.inputs()[i]);
  }
  Values results = call(stored_in_order(op, moved, inverse(order)), inputs, node.name);
  for (Value& result : results) result = transposed(result, order, transpose->name);
  return results;
}

std::optional<Values> sink_transpose_through_reshape(const Node& reshape) {
  const Node& transpose = *reshape.inputs[0].node();
  const std::vector<Dim>& shape = reshape.results[0].extents;
  if (!transpose.is("transpose") || !has_sizes_of(reshape.inputs[0], shape) ||
      volume(shape).as_integer() == 0 || !ir::same(volume(shape), volume(reshape.inputs[0].extents()))) {
    return std::nullopt;
  }
  const Value& source = transpose.inputs[0];
  std::vector<Run> runs = runs_of(source.extents(), order_of(transpose));
  if (runs.size() < 2) return reshaped(source, shape, reshape.name);

  std::vector<int64_t> stored;  // The new axes, in the order that memory has them.
  size_t current = 0;
  bool joined = false;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (is_one(shape[axis]) && runs[0].new_axes.empty()) {
      stored.push_back(axis);
      continue;
    }
    if (!is_one(shape[axis]) && is_one(runs[current].elements)) ++current;
    std::optional<Dim> rest;
    while (current < runs.size() && !(rest = exact_quotient(runs[current].elements, shape[axis])) &&
           current + 1 < runs.size()) {
      join_next(runs, current);
      joined = true;
    }
    if (!rest) return std::nullopt;
    runs[current].elements = *rest;
    runs[current].new_axes.push_back(axis);
  }
  const int64_t innermost = runs.back().source_axis;
  std::ranges::sort(runs, {}, &Run::source_axis);
  // Joining costs a copy, which pays only if it keeps another axis innermost, as in a shuffle of channels.
  if (joined && runs.back().source_axis == innermost) return std::nullopt;

  std::vector<int64_t> order;
  for (int64_t axis = 0; axis < static_cast<int64_t>(source.rank()); ++axis) {
    if (is_one(source.extents()[axis])) order.push_back(axis);
  }
  for (const Run& run : runs) {
    order.insert(order.end(), run.source_axes.begin(), run.source_axes.end());
    stored.insert(stored.end(), run.new_axes.begin(), run.new_axes.end());
  }
  const Value in_order = joined ? transposed(source, order, transpose.name) : source;
  return transposed(reshaped(in_order, permuted(shape, stored), reshape.name), inverse(stored),
                    transpose.name);
}

}  // namespace weft
