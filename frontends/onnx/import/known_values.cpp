// Evaluates parts of a graph during import: to numbers, or to expressions of dynamic dimensions.

#include "import/known_values.h"

#include <algorithm>
#include <cmath>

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
constexpr uint32_t deepest_data = 12;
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

/// Evaluates what it can of the expressions at one point, and each shared part once.
class Point {
 public:
  Point(const ir::Substitution& at, const Elements& tensors) : at_(at), tensors_(tensors) {}

  /// Undefined if it reads at a position that is not a constant.
  Expr value_of(const Expr& expr) {
    if (const auto found = known_.find(expr.node()); found != known_.end()) return found->second;
    return known_[expr.node()] = evaluated(expr);
  }

 private:
  Expr evaluated(const Expr& expr);

  const ir::Substitution& at_;
  const Elements& tensors_;
  std::map<const ExprNode*, Expr> known_;
};

Expr Point::evaluated(const Expr& expr) {
  if (expr->op == Op::variable) return at_.at(expr);
  std::vector<Expr> args;
  for (const Expr& arg : expr->args) {
    args.push_back(value_of(arg));
    if (!args.back().defined()) return {};
    if (expr->op == Op::select && args[0].as_integer())
      return value_of(expr->args[args[0].as_integer() != 0 ? 1 : 2]);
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
  return tensors_.at(expr->tensor)[flat];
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
        for (const Expr& value : stage->values) next.push_back(Point(at, tensors).value_of(value));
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

std::optional<Buffer> as_buffer(const Value& value, const std::vector<Expr>& elements) {
  if (std::ranges::any_of(elements, [](const Expr& each) { return each->op != Op::constant; })) {
    return std::nullopt;
  }
  Buffer buffer(value.bound());
  visit_dtype(value.dtype(), [&]<class T>(T) {
    std::ranges::transform(elements, buffer.values<T>().begin(), [](const Expr& each) {
      return is_float(each.dtype()) ? static_cast<T>(each->real) : static_cast<T>(each->integer);
    });
  });
  return buffer;
}

bool is_short(const Value& value) {
  return value.type().is_fixed() && likely_elements(value) <= int64_t{max_operands};
}

bool has_data(const Expr& element) {
  return ir::contains(element, [](const Expr& node) { return node->op == Op::load; });
}

bool is_followed(const Node& node) {
  return node.op && !node.known_at_load && node.sizes.empty() && node.equalities.empty() &&
         std::ranges::all_of(node.inputs, is_short) && is_declarative(*node.op) &&
         arithmetic(node) <= most_symbolic_work;
}

// The integer that a float is sure to be.
Expr whole_number(const Expr& real, std::vector<Expr>& conditions) {
  const bool is_whole = real->op == Op::constant ? real->real == std::trunc(real->real)
                                                 : real->op == Op::cast && !is_float(real->args[0].dtype());
  return is_whole ? as_size_arithmetic(ir::make(Op::cast, i64, {real}), conditions) : Expr();
}

}  // namespace

Buffer KnownValues::constant(const Value& value) {
  const std::vector<NodePtr> nodes =
      ancestors({value}, [&](const NodePtr& node) { return computed_.contains(Value(node)); });
  // An extent that is constant may have been picked from a shape in which others are not.
  const auto varies = [](const NodePtr& node) {
    return std::ranges::any_of(results_of(node), [](const Value& each) { return !each.type().is_fixed(); });
  };
  if (!value.node()->known_at_load && is_short(value)) {
    if (const std::optional<Buffer> known = as_buffer(value, elements(value))) return *known;
  }
  for (const NodePtr& node : nodes) {
    if (varies(node) && std::ranges::none_of(node->results[0].extents, is_from_data))
      fail("'{}' must be known to compile, but depends on a size that is left open", value.node()->name);
    if (node->is_parameter || (!node->op && !node->data && node->kind != NodeKind::input) ||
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

std::vector<Expr> KnownValues::as_data(const Value& value) {
  const int64_t count = element_count(value.bound().shape);
  const Tensor data = input(fmt::format("data{}", loaded_.size()), value.dtype(), {count});
  loaded_.emplace(data, value);
  std::vector<Expr> loads;
  loads.reserve(count);
  for (int64_t i = 0; i < count; ++i) loads.push_back(ir::load(data, {ir::integer(i)}));
  return loads;
}

const std::vector<Expr>& KnownValues::elements(const Value& value) {
  const auto is_leaf = [&](const NodePtr& node) {
    return elements_.contains(Value(node)) || !is_followed(*node);
  };
  for (const NodePtr& node : ancestors({value}, is_leaf)) follow(node);
  if (const auto found = elements_.find(value); found != elements_.end()) return found->second;
  const Node& node = *value.node();
  std::vector<Expr> all;
  if (node.known_at_load) {
    all = elements_of(constant(value));
  } else if (node.is("shape_of")) {
    note_sizes_of(node.inputs[0]);
    for (const Dim& extent : node.inputs[0].extents()) all.push_back(cast(i64, extent));
  } else {
    all = as_data(value);
  }
  return elements_[value] = std::move(all);
}

void KnownValues::follow(const NodePtr& node) {
  Elements tensors;
  for (size_t i = 0; i < node->inputs.size(); ++i) tensors[node->op->inputs()[i]] = elements(node->inputs[i]);
  // Arithmetic on data serves only to tell that two elements are the same, so it is not followed far.
  const auto is_long = [](const Expr& element) { return element->depth > deepest_data && has_data(element); };
  const auto is_much_data = [](const auto& each) {
    return each.second.size() > 2 * max_rank && std::ranges::any_of(each.second, has_data);
  };
  const bool is_known = std::ranges::none_of(tensors, is_much_data) && run_symbolically(*node->op, tensors);
  for (const Value& result : results_of(node)) {
    std::vector<Expr> all = as_data(result);
    for (size_t i = 0; is_known && i < all.size(); ++i) {
      if (const Expr& element = tensors.at(node->op->outputs()[result.index()])[i]; !is_long(element))
        all[i] = element;
    }
    elements_[result] = std::move(all);
  }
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
  std::vector<Expr>& elements = elements_[input];
  for (int64_t i = 0; i < element_count(input.bound().shape); ++i) {
    const Dim size = size_from(input, i);
    element_sizes_.insert(size);
    elements.push_back(input.dtype() == i32 ? Expr(size) : cast(i64, size));
    if (!numbers.empty()) values.emplace(size, Dim(numbers[i]->integer));
  }
}

Expr KnownValues::as_size(const Expr& element, std::vector<Expr>& conditions) {
  std::set<Value> inputs;
  const Expr given = ir::rewrite(element, [&](const Expr& node) {
    const auto offered = node->op == Op::load ? offered_.find(loaded_.at(node->tensor)) : offered_.end();
    if (offered == offered_.end() || !may_give_sizes(offered->first)) return node;
    inputs.insert(offered->first);
    return element_of(offered->second, node->args[0]->integer);
  });
  if (has_data(given)) return {};
  const Expr known = sizes_in({given}).empty() ? evaluate(given) : given;
  std::vector<Expr> needed;
  const Expr size = is_float(known.dtype()) ? whole_number(known, needed) : as_size_arithmetic(known, needed);
  if (!size.defined()) return {};
  fixed_.insert(inputs.begin(), inputs.end());
  conditions.insert(conditions.end(), needed.begin(), needed.end());
  return Facts().simplify(size);
}

std::optional<Expr> KnownValues::condition_on_shapes(const Value& value) {
  const Expr& element = elements(value).at(0);
  std::vector<Expr> conditions;
  const Expr condition = has_data(element) ? Expr() : as_size_arithmetic(element, conditions);
  if (!condition.defined() || !conditions.empty()) return std::nullopt;
  if (Facts().proves(condition) || Facts().proves(!condition)) return Facts().proves(condition);
  const auto is_data = [&](const Expr& node) { return node->is_from_data || element_sizes_.contains(node); };
  return ir::contains(condition, is_data) ? std::nullopt : std::optional(condition);
}

void KnownValues::note_sizes_of(const Value& value) {
  for (const Dim& size : sizes_in({value.extents().begin(), value.extents().end()})) {
    for (const Value& source : size_sources(size, {value})) sources_[size] = source;
  }
}

std::vector<Value> KnownValues::sources_of(const Expr& expr) const {
  std::vector<Value> all;
  for (const Dim& size : sizes_in({expr})) {
    if (sources_.contains(size)) all.push_back(sources_.at(size));
  }
  return all;
}

}  // namespace weft
