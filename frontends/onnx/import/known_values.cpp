// Evaluates parts of a graph during import: to numbers, or to expressions of dynamic dimensions.

#include "import/known_values.h"

#include <algorithm>

#include "import/size_arithmetic.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/stage.h"
#include "weft/generators/jit.h"
#include "weft/graph/analysis.h"
#include "weft/graph/sizes.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// An input with more elements is data, and compiling for each of its values would never end.
constexpr int64_t most_elements_fixed = 256;
// The most `arithmetic` that import spends on one node: on expressions, and on numbers.
constexpr double most_symbolic_work = 1024;
constexpr double most_known_work = 16.0 * max_known_elements;

using Elements = std::map<Tensor, std::vector<Expr>>;

// Calls `visitor` with each assignment of `axes`, added to `at`, in row-major order.
void for_each_point(std::span<const Axis> axes, ir::Substitution& at, const std::function<void()>& visitor) {
  if (axes.empty()) return visitor();
  for (int64_t i = 0; i < axes[0].extent().as_integer(); ++i) {
    at[axes[0]] = ir::integer(i);
    for_each_point(axes.subspan(1), at, visitor);
  }
}

// Undefined if it reads at a position that is not a constant.
Expr partly_evaluated(const Expr& expr, const ir::Substitution& at, const Elements& tensors) {
  if (expr->op == Op::variable) return at.at(expr);
  std::vector<Expr> args;
  for (const Expr& arg : expr->args) {
    args.push_back(partly_evaluated(arg, at, tensors));
    if (!args.back().defined()) return {};
    if (expr->op == Op::select && args[0].as_integer()) {
      return partly_evaluated(expr->args[args[0].as_integer() != 0 ? 1 : 2], at, tensors);
    }
  }
  const bool all_known = std::ranges::all_of(args, [](const Expr& arg) { return arg->op == Op::constant; });
  if (expr->op != Op::load)
    return all_known && !args.empty() ? evaluate(ir::with_args(expr, args)) : ir::with_args(expr, args);
  int64_t flat = 0;
  for (size_t i = 0; i < args.size(); ++i) {
    const int64_t extent = *expr->tensor.dim(i).as_integer();
    if (!all_known || args[i]->integer < 0 || args[i]->integer >= extent) return {};
    flat = flat * extent + args[i]->integer;
  }
  return tensors.at(expr->tensor)[flat];
}

// Runs a declarative operator of constant shapes on elements that are expressions.
bool run_symbolically(const Operator& op, Elements& tensors) {
  bool complete = true;
  for (const StagePtr& stage : op.stages()) {
    ir::Substitution at;
    for (const Tensor& result : results_of(stage)) tensors[result] = {};
    for_each_point(stage->axes, at, [&] {
      std::vector<Expr> so_far = stage->reducer ? stage->reducer->start() : std::vector<Expr>();
      for_each_point(stage->reduction_axes, at, [&] {
        std::vector<Expr> next;
        for (const Expr& value : stage->values) next.push_back(partly_evaluated(value, at, tensors));
        complete = complete && std::ranges::all_of(next, &Expr::defined);
        if (complete) so_far = stage->reducer ? stage->reducer->step(so_far, next) : next;
      });
      for (size_t i = 0; i < so_far.size(); ++i) tensors[Tensor(stage, i)].push_back(so_far[i]);
    });
    if (!complete) return false;
  }
  return true;
}

std::vector<Expr> elements_of(const Buffer& buffer) {
  std::vector<Expr> elements;
  elements.reserve(buffer.size());
  for (size_t i = 0; i < buffer.size(); ++i) elements.push_back(element_of(buffer, i));
  return elements;
}

std::optional<Buffer> as_buffer(const Value& value, const std::optional<std::vector<Expr>>& elements) {
  if (!elements ||
      std::ranges::any_of(*elements, [](const Expr& each) { return each->op != Op::constant; })) {
    return std::nullopt;
  }
  Buffer buffer(value.bound());
  visit_dtype(value.dtype(), [&]<class T>(T) {
    std::ranges::transform(*elements, buffer.values<T>().begin(), [](const Expr& each) {
      return is_float(each.dtype()) ? static_cast<T>(each->real) : static_cast<T>(each->integer);
    });
  });
  return buffer;
}

}  // namespace

Buffer KnownValues::constant(const Value& value) {
  const std::vector<NodePtr> nodes =
      ancestors({value}, [&](const NodePtr& node) { return computed_.contains(Value(node)); });
  // An extent that is constant may have been picked from a shape in which others are not.
  const auto varies = [](const NodePtr& node) {
    return std::ranges::any_of(results_of(node), [](const Value& each) { return !each.type().is_fixed(); });
  };
  if (std::ranges::any_of(nodes, varies)) {
    if (const std::optional<Buffer> known = as_buffer(value, symbolic(value))) return *known;
  }
  for (const NodePtr& node : nodes) {
    if (varies(node) && std::ranges::none_of(node->results[0].extents, is_from_data))
      fail("'{}' must be known to compile, but depends on a size that is left open", value.node()->name);
    if (node->kind == NodeKind::trim ||
        (node->kind == NodeKind::input && likely_elements(Value(node)) > most_elements_fixed)) {
      fail("'{}' must be known to compile, but depends on data", value.node()->name);
    }
    if (node->kind == NodeKind::input && !offered_.contains(Value(node))) {
      fail("the elements of the input '{}' must be known to compile, not only its shape", node->name);
    }
    const auto is_large = [](const Value& result) { return likely_elements(result) > max_known_elements; };
    if (node->op &&
        (std::ranges::any_of(results_of(node), is_large) || arithmetic(*node) > most_known_work)) {
      fail(
          "'{}' must be known to compile, but comes from '{}', which is too large to compute then: "
          "the limit is {} elements",
          value.node()->name, node->name, max_known_elements);
    }
  }
  for (const NodePtr& node : nodes) {
    std::vector<Buffer> buffers;
    for (const Value& input : node->inputs) buffers.push_back(computed_.at(input));
    if (node->op) {
      const std::optional<std::vector<Buffer>> small = interpret_if_small(*node, buffers);
      buffers = small ? *small : jit(*node->op)(buffers);
    } else if (node->data) {
      buffers = {*node->data};
    } else {
      buffers = {offered_.at(Value(node))};
      fixed_.insert(Value(node));
    }
    for (size_t i = 0; i < buffers.size(); ++i) computed_.emplace(Value(node, i), buffers[i]);
  }
  return computed_.at(value);
}

std::optional<std::vector<Expr>> KnownValues::symbolic(const Value& value) {
  const auto is_leaf = [&](const NodePtr& node) {
    return symbolic_.contains(Value(node)) || node->known_at_load || node->is("shape_of");
  };
  const auto elements = [&](const Value& known) -> const std::vector<Expr>& {
    const auto [place, is_new] = symbolic_.try_emplace(known);
    if (is_new && known.node()->known_at_load) place->second = elements_of(constant(known));
    if (is_new && !known.node()->known_at_load) {
      const Value& measured = known.node()->inputs[0];
      for (const Dim& extent : measured.extents()) {
        // An operator gets a dynamic dimension only from a value that has it, and so by its name there.
        place->second.push_back(cast(i64, is_from_data(extent) ? named(extent) : extent));
        if (is_from_data(extent)) sized_.emplace(named(extent)->name, measured);
      }
    }
    return place->second;
  };
  const std::vector<NodePtr> nodes = ancestors({value}, is_leaf);
  const auto is_long = [](const Value& input) { return likely_elements(input) > int64_t{max_operands}; };
  for (const NodePtr& node : nodes) {
    if (std::ranges::any_of(node->inputs, is_long) || !node->op || !node->sizes.empty() ||
        !node->equalities.empty() || !is_declarative(*node->op) || arithmetic(*node) > most_symbolic_work) {
      return std::nullopt;
    }
  }
  for (const NodePtr& node : nodes) {
    Elements tensors;
    for (size_t i = 0; i < node->inputs.size(); ++i)
      tensors[node->op->inputs()[i]] = elements(node->inputs[i]);
    if (!run_symbolically(*node->op, tensors)) return std::nullopt;
    for (size_t i = 0; i < node->results.size(); ++i)
      symbolic_[Value(node, i)] = tensors.at(node->op->outputs()[i]);
  }
  return elements(value);
}

void KnownValues::open_elements(const Value& input, ir::Substitution& values) {
  if (!may_give_sizes(input)) return;
  const auto offered = offered_.find(input);
  const std::vector<Expr> numbers =
      offered == offered_.end() ? std::vector<Expr>() : elements_of(offered->second);
  // The greatest i32 stands for "to the end".
  if (std::ranges::any_of(
          numbers, [](const Expr& each) { return each->integer < 0 || each->integer >= max_elements; }))
    return;
  std::vector<Expr>& elements = symbolic_[input];
  for (int64_t i = 0; i < element_count(input.bound().shape); ++i) {
    const Dim size = size_from(input, i);
    element_sizes_.insert(size);
    elements.push_back(input.dtype() == i32 ? Expr(size) : cast(i64, size));
    if (!numbers.empty()) values.emplace(size, Dim(numbers[i]->integer));
  }
}

std::vector<Expr> KnownValues::sizes(const Value& value, std::vector<Expr>& conditions) {
  if (is_float(value.dtype()))
    fail("'{}' must hold integers, but is {}", value.node()->name, type_text(value));
  std::optional<std::vector<Expr>> elements = symbolic(value);
  if (!elements) elements = elements_of(constant(value));
  for (Expr& element : *elements) {
    element = as_size_arithmetic(element, conditions);
    if (!element.defined() || std::ranges::any_of(conditions, is_from_data)) {
      fail("'{}' is a size that depends on data through more than 32-bit integer arithmetic",
           value.node()->name);
    }
    element = Facts().simplify(element);
  }
  return *elements;
}

std::optional<Expr> KnownValues::condition_on_shapes(const Value& value) {
  const std::optional<std::vector<Expr>> elements = symbolic(value);
  std::vector<Expr> conditions;
  const Expr condition = elements ? as_size_arithmetic(elements->at(0), conditions) : Expr();
  const auto is_data = [&](const Expr& node) { return node->is_from_data || element_sizes_.contains(node); };
  if (!condition.defined() || !conditions.empty() || ir::contains(condition, is_data)) return std::nullopt;
  return condition;
}

Value KnownValues::carrier(const std::string& size) const {
  const auto found = sized_.find(size);
  if (found == sized_.end()) fail("no value has the size '{}'", size);
  const SymbolicType type = found->second.type();
  const Tensor empty = compute("y", axes_for({Dim(size), Dim(0)}), Expr(false));
  return call(Operator("size", input("x", type.dtype, type.shape), empty), {found->second}, size);
}

}  // namespace weft
