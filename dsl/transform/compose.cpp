// Instantiates, resizes and flattens operators, and joins epilogues to them.

#include "weft/dsl/compose.h"

#include <algorithm>
#include <set>
#include <utility>

#include "weft/dsl/arguments.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/rewriting.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

Stage resized(Stage stage, const ir::Substitution& sizes) {
  if (sizes.empty()) return stage;
  for (TensorSpec& result : stage.results) result.shape = with_sizes(result.shape, sizes);

  ir::Substitution values = sizes;
  for (std::vector<Axis>* axes : {&stage.axes, &stage.reduction_axes}) {
    for (Axis& axis : *axes) {
      const Axis renewed(axis.name(), with_sizes(axis.extent(), sizes), axis->where);
      values.emplace(axis, renewed);
      axis = renewed;
    }
  }
  for (Expr& value : stage.values) value = ir::substitute(value, values);

  if (stage.kind == StageKind::script) {
    std::map<Tensor, Tensor> buffers;
    for (Tensor& buffer : stage.buffers) {
      const std::vector<Dim> shape = with_sizes(buffer.shape(), sizes);
      const Tensor renewed = ir::storage(buffer.name(), buffer.dtype(), {shape.begin(), shape.end()});
      buffers.emplace(buffer, renewed);
      buffer = renewed;
    }
    stage.body = ir::substitute(ir::replace_tensors(stage.body, buffers), sizes);
  }
  return stage;
}

// A size that becomes a constant is no longer checked when the operator is called.
void check_constants(const Operator& op, const ir::Substitution& values) {
  for (const Dim& size : op.size_dims()) {
    const Expr condition = condition_on(size);
    const auto value = values.find(size);
    if (!condition.defined() || value == values.end() || !value->second.as_integer()) continue;
    if (evaluate(ir::substitute(condition, values))->integer == 0) {
      fail_at(op.where(), "operator '{}': the size '{}' must be {}, but is {}", op.name(), size->name,
              to_string(size->traits), value->second->integer);
    }
  }
}

TensorSpec spec_of(const Tensor& tensor) { return tensor.stage()->results[tensor.index()]; }

bool same_shape(const std::vector<Dim>& a, const std::vector<Dim>& b) {
  return std::ranges::equal(
      a, b, [](const Dim& x, const Dim& y) { return ir::same(x, y) || Facts().proves(x == y); });
}

bool is_load_of(const Expr& expr, const Tensor& tensor) {
  return expr->op == Op::load && expr->tensor == tensor;
}

// `op` with its tensors and the axes of its compute stages numbered in order, and with no kind.
Operator without_names(const Operator& op) {
  std::map<Tensor, Tensor> replacements;
  std::vector<Tensor> inputs;
  auto name = [count = 0](const char* prefix) mutable { return prefix + std::to_string(count++); };
  for (const Tensor& old : op.inputs())
    replacements.emplace(old, inputs.emplace_back(input(name("x"), old.dtype(), old.shape())));
  const std::vector<Tensor> outputs = rebuild_stages(op, replacements, [&](Stage stage) {
    for (TensorSpec& result : stage.results) result.name = name("t");
    stage.name = stage.results[0].name;
    ir::Substitution renamed;
    for (std::vector<Axis>* axes : {&stage.axes, &stage.reduction_axes}) {
      for (Axis& axis : *axes) {
        const Axis numbered(name("i"), axis.extent());
        renamed.emplace(std::exchange(axis, numbered), numbered);
      }
    }
    for (Expr& value : stage.values) value = ir::substitute(value, renamed);
    return stage;
  });
  return {"operator", inputs, outputs};
}

std::string unused_name(std::string name, std::set<std::string>& taken) {
  while (!taken.insert(name).second) name += '_';
  return name;
}

}  // namespace

std::vector<Tensor> instantiate(const Operator& op, const std::vector<Tensor>& arguments,
                                const std::string& prefix, SourceLocation where) {
  const std::vector<Tensor>& inputs = op.inputs();
  if (arguments.size() != inputs.size()) {
    fail_at(where, "operator '{}' takes {} inputs, but was given {}", op.name(), inputs.size(),
            arguments.size());
  }
  const auto refuse = [&](size_t i) {
    fail_at(where, "operator '{}' takes {}, but was given {}", op.name(), to_string(spec_of(inputs[i])),
            to_string(spec_of(arguments[i])));
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() != arguments[i].dtype() || inputs[i].rank() != arguments[i].rank()) refuse(i);
  }
  const ir::Substitution sizes = bind_sizes(extents_of(inputs), extents_of(arguments));
  check_constants(op, sizes);
  std::map<Tensor, Tensor> replacements;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!same_shape(with_sizes(inputs[i].shape(), sizes), arguments[i].shape())) refuse(i);
    replacements.emplace(inputs[i], arguments[i]);
  }
  return rebuild_stages(op, std::move(replacements), [&](Stage stage) {
    stage.name.insert(0, prefix);
    stage.hides_gradient |= op.given_gradient() != nullptr;
    for (TensorSpec& result : stage.results) result.name.insert(0, prefix);
    return resized(std::move(stage), sizes);
  });
}

Operator with_sizes(const Operator& op, const ir::Substitution& values) {
  check_constants(op, values);
  std::vector<Tensor> inputs;
  std::map<Tensor, Tensor> replacements;
  for (const Tensor& old : op.inputs()) {
    inputs.push_back(input(old.name(), old.dtype(), with_sizes(old.shape(), values), old.stage()->where));
    replacements.emplace(old, inputs.back());
  }
  const std::vector<Tensor> outputs = rebuild_stages(
      op, std::move(replacements), [&](Stage stage) { return resized(std::move(stage), values); });
  const Operator sized = Operator(op.name(), inputs, outputs, op.where())
                             .with_kind(op.kind(), op.attributes(), op.kind_where())
                             .with_constant_inputs(op.constant_inputs())
                             .with_updates(op.updates());
  return op.given_gradient() == nullptr ? sized
                                        : sized.with_gradient(with_sizes(*op.given_gradient(), values));
}

Operator with_sizes_of(const Operator& op, const std::vector<Buffer>& inputs) {
  const Binding binding = bind_inputs(op, inputs);
  ir::Substitution sizes;
  for (size_t i = 0; i < binding.sizes.size(); ++i) sizes.emplace(Dim(op.sizes()[i]), Dim(binding.sizes[i]));
  return sizes.empty() ? op : with_sizes(op, sizes);
}

Operator with_numbered_sizes(const Operator& op) {
  ir::Substitution names;
  for (const Dim& size : op.size_dims())
    names.emplace(size, Dim(fmt::format("n{}", names.size()), size->traits));
  return names.empty() ? op : with_sizes(op, names);
}

bool have_one_definition(const Operator& a, const Operator& b) {
  return to_string(without_names(a)) == to_string(without_names(b));
}

bool is_injective(const Operator& op) {
  return op.outputs().size() == 1 && !op.stages().empty() &&
         std::ranges::all_of(op.stages(), [](const StagePtr& stage) {
           return stage->kind == StageKind::compute && !stage->reducer;
         });
}

Operator flatten(const Operator& op) {
  if (!is_injective(op)) fail("operator '{}' is not injective, so it cannot be one stage", op.name());
  if (op.stages().size() == 1) return op;
  const std::vector<Tensor> outputs = rebuild_stages(op, {}, [](Stage stage) {
    // Equal reads share one copy, or each diamond in a chain would double the expression.
    ir::Substitution inlined;
    return rewrite_stage(std::move(stage), [&](const Expr& expr) {
      if (expr->op != Op::load || expr->tensor.stage()->kind != StageKind::compute) return expr;
      Expr& value = inlined[expr];
      if (!value.defined()) value = inline_load(expr);
      return value;
    });
  });
  return Operator(op.name(), op.inputs(), outputs, op.where())
      .with_kind(op.kind(), op.attributes(), op.kind_where())
      .with_updates(op.updates());
}

bool is_elementwise_in(const Operator& op, size_t position) {
  if (!is_injective(op)) return false;
  const Tensor& source = op.inputs().at(position);
  if (!same_shape(source.shape(), op.outputs()[0].shape())) return false;
  const StagePtr stage = flatten(op).outputs()[0].stage();
  const auto own_index = [](const Expr& index, const Axis& axis) {
    return ir::same(index, axis) || (index.as_integer() == 0 && axis.extent().as_integer() == 1);
  };
  return !ir::contains(stage->values[0], [&](const Expr& expr) {
    return is_load_of(expr, source) && !std::ranges::equal(expr->args, stage->axes, own_index);
  });
}

bool takes_epilogue(const Operator& op) {
  const Stage& last = *op.outputs()[0].stage();
  return op.outputs().size() == 1 && last.kind == StageKind::compute && !last.reducer;
}

std::vector<Tensor> side_inputs(const Operator& op, const Operator& epilogue, const std::string& prefix) {
  std::set<std::string> taken;
  for (const Tensor& each : op.inputs()) taken.insert(each.name());
  for (const StagePtr& stage : op.stages()) {
    for (const TensorSpec& each : stage->results) taken.insert(each.name);
  }
  const std::vector<Dim>& first = epilogue.inputs().at(0).shape();
  const std::vector<Dim>& result = op.outputs()[0].shape();
  ir::Substitution sizes = first.size() == result.size() ? bind_sizes(first, result) : ir::Substitution();
  std::set<std::string> size_names(op.sizes().begin(), op.sizes().end());
  for (const Dim& size : epilogue.size_dims()) {
    if (!sizes.contains(size)) sizes[size] = Dim(unused_name("side_size", size_names), size->traits);
  }
  std::vector<Tensor> sides;
  for (const Tensor& side : std::span(epilogue.inputs()).subspan(1))
    sides.push_back(
        input(unused_name(prefix + side.name(), taken), side.dtype(), with_sizes(side.shape(), sizes)));
  return sides;
}

Operator with_epilogue(const Operator& op, const Operator& epilogue, SourceLocation where) {
  const Tensor& result = op.outputs()[0];
  if (!takes_epilogue(op)) {
    fail_at(where, "operator '{}' takes no epilogue: that needs one output, computed with no reduction",
            op.name());
  }
  if (epilogue.inputs().empty() || !is_elementwise_in(epilogue, 0)) {
    fail_at(where, "operator '{}' is no epilogue: it is not elementwise in its first input", epilogue.name());
  }

  std::vector<Tensor> inputs = op.inputs();
  std::vector<Tensor> arguments = {result};
  for (const Tensor& side : side_inputs(op, epilogue)) inputs.push_back(arguments.emplace_back(side));

  const Tensor after = instantiate(flatten(epilogue), arguments, "", where)[0];
  Stage stage = *result.stage();
  const Expr value = inline_load(ir::load(after, {stage.axes.begin(), stage.axes.end()}));
  const Expr own = as_data(stage.values[0]);
  stage.values[0] =
      ir::rewrite(value, [&](const Expr& expr) { return is_load_of(expr, result) ? own : expr; });
  stage.results[0].dtype = after.dtype();
  return {op.name() + "_" + epilogue.name(), inputs, Tensor(std::make_shared<const Stage>(std::move(stage))),
          op.where()};
}

}  // namespace weft
