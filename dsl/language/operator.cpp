// Orders the stages of a definition, and checks its inputs, outputs, names and sizes.

#include "weft/dsl/operator.h"

#include <algorithm>
#include <set>

#include "weft/dsl/external.h"
#include "weft/dsl/index_checks.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {

struct Operator::Definition {
  std::string name;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  SourceLocation where;
  std::vector<StagePtr> stages;
  std::vector<std::string> sizes;
  std::vector<Dim> size_dims;
  std::vector<stmt::Assert> size_checks;
  std::string kind;
  Attributes attributes;
  SourceLocation kind_where;
  std::vector<std::string> constant_inputs;
  std::map<std::string, std::string> updates;
  std::optional<Operator> gradient;
};

namespace {

template <class... Args>
[[noreturn]] void refuse(const Operator& op, fmt::format_string<Args...> format, Args&&... args) {
  fail_at(op.where(), "operator '{}': {}", op.name(), fmt::format(format, std::forward<Args>(args)...));
}

std::string made_at(const Stage& stage) {
  return stage.where.line() == 0 ? "" : fmt::format(" (made at {})", to_string(stage.where));
}

std::vector<std::string> names_of(const std::vector<Tensor>& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const Tensor& tensor : tensors) names.push_back(tensor.name());
  return names;
}

void check_lists(const Operator& op) {
  if (op.outputs().empty()) refuse(op, "it has no outputs");
  std::set<Tensor> seen;
  for (const Tensor& tensor : op.inputs()) {
    if (!tensor.defined()) refuse(op, "input {} was never given a value", seen.size());
    if (tensor.stage()->kind != StageKind::input) {
      refuse(op, "'{}' is listed as an input, but was not made by input()", tensor.name());
    }
    if (!seen.insert(tensor).second) refuse(op, "input '{}' is listed twice", tensor.name());
  }
  seen.clear();
  for (const Tensor& tensor : op.outputs()) {
    if (!tensor.defined()) refuse(op, "output {} was never given a value", seen.size());
    if (tensor.stage()->kind == StageKind::input) {
      refuse(op, "output '{}' is an input; compute() a copy of it under a name of its own", tensor.name());
    }
    if (tensor.stage()->kind == StageKind::storage) {
      refuse(op, "output '{}' exists only inside its script; use the tensor that script() returns",
             tensor.name());
    }
    if (!seen.insert(tensor).second) refuse(op, "output '{}' is listed twice", tensor.name());
  }
}

void add_stages(const Operator& op, const Tensor& output, const StagePtr& stage, std::set<StagePtr>& seen,
                std::vector<StagePtr>& ordered) {
  if (!seen.insert(stage).second) return;
  if (seen.size() > max_stages) refuse(op, "it has more than {} stages; use a graph", max_stages);
  for (const Tensor& read : tensors_read(*stage)) {
    if (read.stage()->kind != StageKind::input) {
      add_stages(op, output, read.stage(), seen, ordered);
    } else if (!contains(op.inputs(), read)) {
      refuse(op, "output '{}' depends on '{}'{}, which is not among the declared inputs: {}", output.name(),
             read.name(), made_at(*read.stage()), quoted_list(names_of(op.inputs())));
    }
  }
  ordered.push_back(stage);
}

void check_names(const Operator& op) {
  std::map<std::string, const Stage*> owners;
  const auto claim = [&](const std::string& name, const Stage& stage) {
    if (name.empty()) refuse(op, "a tensor{} has no name", made_at(stage));
    const auto [owner, is_new] = owners.try_emplace(name, &stage);
    if (!is_new)
      refuse(op, "two tensors are named '{}': one{} and another{}", name, made_at(*owner->second),
             made_at(stage));
  };
  for (const Tensor& tensor : op.inputs()) claim(tensor.name(), *tensor.stage());
  for (const StagePtr& stage : op.stages()) {
    for (const TensorSpec& result : stage->results) claim(result.name, *stage);
    if (!contains(stage->results, stage->name, &TensorSpec::name)) claim(stage->name, *stage);
  }
}

void check_sizes_are_bound(const Operator& op, const Stage& stage) {
  const auto check = [&](const Expr& node) {
    if (node->op != Op::size) return;
    const auto bound = std::ranges::find(op.sizes(), node->name);
    if (bound == op.sizes().end()) {
      refuse(op, "'{}' uses the size '{}', which is no input's extent; the inputs bind {}", stage.name,
             node->name, quoted_list(op.sizes()));
    }
    if (op.size_dims()[bound - op.sizes().begin()]->traits != node->traits) {
      refuse(op, "the size '{}' has other traits in '{}' than where it is bound; use one Dim throughout",
             node->name, stage.name);
    }
  };
  for (const TensorSpec& result : stage.results) {
    for (const Dim& extent : result.shape) ir::visit(extent, check);
  }
  for (const Axis& axis : stage.reduction_axes) ir::visit(axis.extent(), check);
  for (const Expr& value : stage.values) ir::visit(value, check);
  ir::visit_exprs(stage.body, check);
}

bool matches(const TensorSpec& a, const TensorSpec& b) {
  return a.name == b.name && a.dtype == b.dtype &&
         std::ranges::equal(a.shape, b.shape,
                            [](const Dim& x, const Dim& y) { return Facts().proves(x == y); });
}

}  // namespace

Operator::Operator(std::string name, TensorList inputs, TensorList outputs, SourceLocation where) {
  const auto definition =
      std::make_shared<Definition>(Definition{std::move(name), std::move(inputs), std::move(outputs), where});
  definition_ = definition;
  check_lists(*this);
  std::set<StagePtr> seen;
  for (const Tensor& output : definition->outputs)
    add_stages(*this, output, output.stage(), seen, definition->stages);
  check_names(*this);
  definition->size_dims = sizes_bound_by(extents_of(definition->inputs));
  for (const Dim& size : definition->size_dims) definition->sizes.push_back(size->name);
  for (const Tensor& tensor : definition->inputs) check_sizes_are_bound(*this, *tensor.stage());
  for (const StagePtr& stage : definition->stages) check_sizes_are_bound(*this, *stage);
  definition->size_checks = ir::size_checks(*this);
  for (const StagePtr& stage : definition->stages) ir::refuse_stray_indices(*stage);
}

Operator::Operator(std::string name, TensorList inputs, TensorList outputs,
                   const std::vector<TensorSpec>& declared, SourceLocation where)
    : Operator(std::move(name), std::move(inputs), std::move(outputs), where) {
  const std::vector<Tensor>& actual = definition_->outputs;
  if (actual.size() != declared.size()) {
    std::vector<std::string> declared_names;
    declared_names.reserve(declared.size());
    for (const TensorSpec& spec : declared) declared_names.push_back(spec.name);
    refuse(*this, "it declares {} outputs ({}), but has {} ({})", declared.size(),
           quoted_list(declared_names), actual.size(), quoted_list(names_of(actual)));
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const TensorSpec& spec = actual[i].stage()->results[actual[i].index()];
    if (!matches(spec, declared[i])) {
      refuse(*this, "output {} is declared as {}, but is {}{}", i, to_string(declared[i]), to_string(spec),
             made_at(*actual[i].stage()));
    }
  }
}

Operator Operator::with_kind(std::string kind, Attributes attributes, SourceLocation where) const {
  Definition definition = *definition_;
  definition.kind = std::move(kind);
  definition.attributes = std::move(attributes);
  definition.kind_where = where;
  Operator result = *this;
  result.definition_ = std::make_shared<const Definition>(std::move(definition));
  return result;
}

Operator Operator::with_constant_inputs(std::vector<std::string> names, SourceLocation where) const {
  for (const std::string& name : names) {
    if (contains(inputs(), name, &Tensor::name)) continue;
    fail_at(where, "operator '{}' has no input '{}'. It has {}", this->name(), name,
            quoted_list(names_of(inputs())));
  }
  Definition definition = *definition_;
  definition.constant_inputs = std::move(names);
  Operator result = *this;
  result.definition_ = std::make_shared<const Definition>(std::move(definition));
  return result;
}

Operator Operator::with_updates(std::map<std::string, std::string> inputs_by_output,
                                SourceLocation where) const {
  const auto find = [&](const std::vector<Tensor>& tensors, const char* role, const std::string& wanted) {
    const auto found = std::ranges::find(tensors, wanted, &Tensor::name);
    if (found == tensors.end())
      fail_at(where, "operator '{}' has no {} '{}'. It has {}", name(), role, wanted,
              quoted_list(names_of(tensors)));
    return found->stage()->results[found->index()];
  };
  std::set<std::string> updated;
  for (const auto& [output_name, input_name] : inputs_by_output) {
    const TensorSpec after = find(outputs(), "output", output_name);
    const TensorSpec before = find(inputs(), "input", input_name);
    if (!matches(after, {after.name, before.dtype, before.shape})) {
      fail_at(where, "operator '{}': {} cannot update {}, since their types or shapes differ", name(),
              to_string(after), to_string(before));
    }
    if (std::ranges::any_of(stages(), [](const StagePtr& stage) { return is_external(*stage); })) {
      fail_at(
          where,
          "operator '{}': '{}' cannot update '{}', since Weft cannot tell when a Halide pipeline reads it",
          name(), output_name, input_name);
    }
    if (!updated.insert(input_name).second)
      fail_at(where, "operator '{}': two outputs update '{}'", name(), input_name);
  }
  Definition definition = *definition_;
  definition.updates = std::move(inputs_by_output);
  Operator result = *this;
  result.definition_ = std::make_shared<const Definition>(std::move(definition));
  return result;
}

Operator Operator::with_gradient(const Operator& backward, SourceLocation where) const {
  using Specs = std::vector<TensorSpec>;
  Specs takes, gives;
  for (const Tensor& input : inputs()) {
    takes.push_back({input.name(), input.dtype(), input.shape()});
    if (is_float(input.dtype())) gives.push_back({"d_" + input.name(), input.dtype(), input.shape()});
  }
  for (const Tensor& output : outputs()) {
    takes.push_back({output.name(), output.dtype(), output.shape()});
    if (is_float(output.dtype())) takes.push_back({"d_" + output.name(), output.dtype(), output.shape()});
  }
  const auto check = [&](const std::vector<Tensor>& tensors, const Specs& choices, const char* verb) {
    for (const Tensor& tensor : tensors) {
      const TensorSpec& own = tensor.stage()->results[tensor.index()];
      if (std::ranges::any_of(choices, [&](const TensorSpec& each) { return matches(own, each); })) continue;
      fail_at(where, "the gradient of '{}' {} {}, which is none of: {}", name(), verb, to_string(own),
              listed(choices, [](const TensorSpec& each) { return to_string(each); }));
    }
  };
  check(backward.inputs(), takes, "takes");
  check(backward.outputs(), gives, "gives");
  Definition definition = *definition_;
  definition.gradient = backward;
  Operator result = *this;
  result.definition_ = std::make_shared<const Definition>(std::move(definition));
  return result;
}

const Operator* Operator::given_gradient() const {
  return definition_->gradient ? &*definition_->gradient : nullptr;
}

std::optional<size_t> Operator::input_updated_by(size_t output) const {
  const auto found = updates().find(outputs().at(output).name());
  if (found == updates().end()) return std::nullopt;
  return std::ranges::find(inputs(), found->second, &Tensor::name) - inputs().begin();
}

const std::map<std::string, std::string>& Operator::updates() const { return definition_->updates; }
const std::vector<std::string>& Operator::constant_inputs() const { return definition_->constant_inputs; }
const std::string& Operator::name() const { return definition_->name; }
const std::string& Operator::kind() const { return definition_->kind; }
const SourceLocation& Operator::kind_where() const { return definition_->kind_where; }
const Attributes& Operator::attributes() const { return definition_->attributes; }
const std::vector<Tensor>& Operator::inputs() const { return definition_->inputs; }
const std::vector<Tensor>& Operator::outputs() const { return definition_->outputs; }
const std::vector<StagePtr>& Operator::stages() const { return definition_->stages; }
const std::vector<std::string>& Operator::sizes() const { return definition_->sizes; }
const std::vector<Dim>& Operator::size_dims() const { return definition_->size_dims; }
const std::vector<stmt::Assert>& Operator::size_checks() const { return definition_->size_checks; }
const SourceLocation& Operator::where() const { return definition_->where; }

}  // namespace weft
