// Compares a gradient with finite differences along a random direction, with every float widened to f64.

#include <algorithm>
#include <cmath>
#include <random>

#include "gradient/statements.h"
#include "weft/dsl/arguments.h"
#include "weft/dsl/external.h"
#include "weft/dsl/gradient.h"
#include "weft/dsl/interpreter.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

DType widened(DType type) { return is_float(type) ? f64 : type; }

class Widener {
 public:
  Operator operator()(const Operator& op) {
    std::vector<Tensor> inputs, outputs;
    for (const Tensor& old : op.inputs())
      tensors_[old] = inputs.emplace_back(input(old.name(), widened(old.dtype()), old.shape()));
    for (const StagePtr& old : op.stages()) {
      if (is_external(*old))
        fail_at(old->where, "'{}' comes from Halide, and so cannot be run in f64", old->name);
      const auto stage = std::make_shared<const Stage>(of(*old));
      for (const Tensor& result : results_of(old)) tensors_[result] = Tensor(stage, result.index());
    }
    for (const Tensor& old : op.outputs()) outputs.push_back(tensors_.at(old));
    return {op.name(), inputs, outputs, op.where()};
  }

 private:
  Stage of(Stage stage) {
    for (TensorSpec& result : stage.results) result.dtype = widened(result.dtype);
    for (Expr& value : stage.values) value = of(value);
    for (Tensor& buffer : stage.buffers) buffer = of(buffer);
    stage.body = of(stage.body);
    if (stage.reducer) stage.reducer = of(*stage.reducer);
    return stage;
  }

  Reducer of(const Reducer& reducer) {
    Reducer::Tuple start, so_far, next;
    for (const Expr& value : reducer.start()) {
      start.push_back(of(value));
      so_far.push_back(ir::variable("so_far", value.dtype()));
      next.push_back(ir::variable("next", value.dtype()));
    }
    return {reducer.name(), start, [&](const Reducer::Tuple& a, const Reducer::Tuple& b) {
              for (size_t i = 0; i < a.size(); ++i) variables_.insert({{so_far[i], a[i]}, {next[i], b[i]}});
              Reducer::Tuple step = reducer.step(so_far, next);
              for (Expr& value : step) value = of(value);
              return step;
            }};
  }

  Tensor of(const Tensor& tensor) {
    if (!tensors_.contains(tensor))
      tensors_[tensor] = derive::storage_like(tensor, tensor.name(), widened(tensor.dtype()));
    return tensors_.at(tensor);
  }

  Stmt of(const Stmt& statement) {
    if (const auto* let = statement.as<stmt::Let>()) {
      const Expr variable =
          is_float(let->variable.dtype()) ? ir::variable(let->variable->name, f64) : let->variable;
      variables_[let->variable] = variable;
      return {stmt::Let{variable, of(let->value), of(let->body)}, statement->where};
    }
    if (const auto* allocation = statement.as<stmt::Allocate>())
      return {stmt::Allocate{of(allocation->tensor), Memory::automatic, of(allocation->body)},
              statement->where};
    return ir::map_parts(
        statement, [&](const Expr& expr) { return of(expr); }, [&](const Stmt& inner) { return of(inner); });
  }

  Expr of(const Expr& expr) {
    std::map<const ExprNode*, Expr> done;
    ir::visit(expr, [&](const Expr& old) {
      ExprNode node = *old.node();
      for (Expr& arg : node.args) arg = done.at(arg.node());
      if (node.op == Op::load) node.tensor = of(node.tensor);
      if (node.op == Op::reinterpret) {
        // Bits keep their width.
        node.args[0] = cast(old->args[0].dtype(), node.args[0]);
        done[old.node()] = cast(widened(old.dtype()), ir::make(node));
      } else if (node.op == Op::variable || node.op == Op::size) {
        done[old.node()] = variables_.contains(old) ? variables_.at(old) : old;
      } else {
        node.dtype = widened(node.dtype);
        done[old.node()] = ir::make(node);
      }
    });
    return done.at(expr.node());
  }

  std::map<Tensor, Tensor> tensors_;
  ir::Substitution variables_;
};

Buffer widened(const Buffer& buffer) {
  if (!is_float(buffer.dtype())) return buffer;
  Buffer wide(f64, buffer.shape());
  visit_dtype(buffer.dtype(), [&]<class T>(T) {
    std::ranges::transform(buffer.values<T>(), wide.values<double>().begin(),
                           [](T value) { return static_cast<double>(value); });
  });
  return wide;
}

/// The outputs under random weights, as one number.
class Objective {
 public:
  Objective(const Operator& op, const std::vector<Buffer>& given) : op_(Widener()(op)) {
    for (const Buffer& input : given) inputs.push_back(widened(input));
    for (const Buffer& output : interpret(op_, inputs)) {
      if (!is_float(output.dtype())) continue;
      outputs_.push_back(output);
      const std::span<double> own = weights.emplace_back(random_like(output)).values<double>();
      // An infinity or a NaN has no differences.
      for (size_t i = 0; i < own.size(); ++i) own[i] = std::isfinite(output.values<double>()[i]) ? own[i] : 0;
    }
  }

  Buffer random_like(const Buffer& model) {
    Buffer numbers(f64, model.shape());
    // None is so small that a fault in its element would hide.
    for (double& value : numbers.values<double>())
      value = std::uniform_real_distribution(0.5, 1.5)(random_) * (random_() % 2 == 0 ? 1 : -1);
    return numbers;
  }

  struct Slope {
    double value = 0, noise = 0;
  };

  /// Over a step along the elements from `first` to `last` of `direction`.
  [[nodiscard]] Slope slope(size_t position, std::span<const double> direction, size_t first, size_t last,
                            double step) const {
    std::vector<Buffer> moved = inputs;
    moved[position] = moved[position].clone();
    for (size_t i = first; i < last; ++i) moved[position].values<double>()[i] += step * direction[i];
    Slope found;
    size_t next = 0;
    for (const Buffer& output : interpret(op_, moved)) {
      if (!is_float(output.dtype())) continue;
      for (size_t i = 0; i < output.size(); ++i) {
        const double after = output.values<double>()[i], before = outputs_[next].values<double>()[i];
        if (!std::isfinite(before)) continue;
        found.value += weights[next].values<double>()[i] * (after - before) / step;
        found.noise = std::hypot(found.noise, before * 1e-14 / step);
      }
      ++next;
    }
    return found;
  }

  std::vector<Buffer> inputs, weights;

 private:
  Operator op_;
  std::vector<Buffer> outputs_;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a check must give the same answer each time.
  std::mt19937 random_{1};
};

struct Comparison {
  double derived, measured;
  bool agrees;
};

Comparison compare(const Objective& objective, size_t position, const Buffer& adjoint,
                   const Buffer& direction, size_t first, size_t last, double step = 1e-6) {
  constexpr double tolerance = 1e-5;
  double derived = 0, size = 0;
  for (size_t i = first; i < last; ++i) {
    const double term = adjoint.values<double>()[i] * direction.values<double>()[i];
    derived += term;
    size = std::hypot(size, term);
  }
  const auto ahead = objective.slope(position, direction.values<double>(), first, last, step);
  const auto behind = objective.slope(position, direction.values<double>(), first, last, -step);
  const double measured = (ahead.value + behind.value) / 2;
  // At a kink the two differ, and anything between them is right.
  return {
      derived, measured,
      std::abs(derived - measured) <= tolerance * size + ahead.noise + std::abs(ahead.value - behind.value)};
}

}  // namespace

void check_gradient(const Operator& op, const std::vector<Buffer>& inputs,
                    const std::vector<std::string>& wrt, SourceLocation where) {
  bind_inputs(op, inputs);
  const Operator backward = Widener()(gradient(op, wrt, {}, where));
  Objective objective(op, inputs);
  std::vector<Buffer> arguments = objective.inputs;
  arguments.insert(arguments.end(), objective.weights.begin(), objective.weights.end());
  const std::vector<Buffer> adjoints = interpret(backward, arguments);
  size_t floats_before = 0;
  for (size_t position = 0; position < inputs.size(); ++position) {
    const std::string& name = op.inputs()[position].name();
    if (wrt.empty() ? !is_float(inputs[position].dtype()) : !contains(wrt, name)) continue;
    const Buffer& adjoint =
        adjoints[wrt.empty() ? floats_before++ : std::ranges::find(wrt, name) - wrt.begin()];
    const Buffer direction = objective.random_like(adjoint);
    size_t first = 0, last = adjoint.size();
    // A short step can be lost beside a large value on the way.
    const auto is_right = [&](size_t from, size_t to) {
      return compare(objective, position, adjoint, direction, from, to).agrees ||
             compare(objective, position, adjoint, direction, from, to, 1e-4).agrees;
    };
    if (is_right(first, last)) continue;
    while (last - first > 1) {
      const size_t middle = (first + last) / 2;
      (is_right(first, middle) ? first : last) = middle;
    }
    const Comparison found = compare(objective, position, adjoint, direction, first, last);
    const double unit = direction.size() == 0 ? 1 : direction.values<double>()[first];
    fail_at(where,
            "the gradient of '{}' is {:.8g} for element {} of '{}', but finite differences give {:.8g}",
            op.name(), found.derived / unit, first, name, found.measured / unit);
  }
}

}  // namespace weft
