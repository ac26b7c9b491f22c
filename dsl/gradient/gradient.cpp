// Takes adjoints from an operator's outputs to its inputs, and gives the result its names.

#include "weft/dsl/gradient.h"

#include <algorithm>
#include <ranges>

#include "gradient/adjoints.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/external.h"
#include "weft/dsl/sizes.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using namespace derive;
using NameList = std::vector<std::string>;

// Reading a result back costs about as much as this many steps of a reduction.
constexpr int64_t steps_worth_saving = 16;

std::vector<Tensor> tensors_named(const NameList& names, const std::vector<Tensor>& choices,
                                  const Operator& op, const char* role, const SourceLocation& where) {
  NameList known;
  for (const Tensor& tensor : choices) known.push_back(tensor.name());
  std::vector<Tensor> tensors;
  for (const std::string& name : names) {
    if (!contains(known, name))
      fail_at(where, "operator '{}' has no {} '{}'.{} It has {}", op.name(), role, name,
              suggestion(name, known), quoted_list(known));
    if (contains(tensors, name, &Tensor::name)) fail_at(where, "'{}' is listed twice", name);
    tensors.push_back(choices[std::ranges::find(known, name) - known.begin()]);
  }
  return tensors;
}

std::vector<Tensor> with_floats(std::vector<Tensor> tensors) {
  std::erase_if(tensors, [](const Tensor& tensor) { return !is_float(tensor.dtype()); });
  return tensors;
}

std::vector<Tensor> results_in(const Operator& op) {
  std::vector<Tensor> all;
  for (const StagePtr& stage : op.stages()) std::ranges::copy(results_of(stage), std::back_inserter(all));
  return all;
}

Activity activity_in(const Operator& op, const std::vector<Tensor>& sources) {
  Activity activity;
  for (const Tensor& source : sources) activity.add_input(source);
  for (const StagePtr& stage : op.stages()) {
    std::vector<Expr> values = stage->values;
    if (is_external(*stage) || stage->hides_gradient) {
      for (const Tensor& read : tensors_read(*stage)) values.push_back(ir::load(read, {}));
    }
    activity.follow(stage->body);
    for (const Tensor& result : results_of(stage)) {
      for (const Expr& value : values) activity.assign(result, value);
      if (stage->kind == StageKind::script)
        activity.assign(result, ir::load(stage->buffers[result.index()], {}));
    }
  }
  return activity;
}

/// A gradient in terms of the forward operator's own tensors.
class Derivation {
 public:
  Derivation(const Operator& op, const NameList& wrt, const SourceLocation& where) : op_(op), where_(where) {
    sources_ = wrt.empty() ? with_floats(op.inputs())
                           : tensors_named(wrt, with_floats(op.inputs()), op, "input of floats", where);
    if (sources_.empty() || with_floats(op.outputs()).empty())
      fail_at(where, "operator '{}' has no gradient, since it has no {} of floats", op.name(),
              sources_.empty() ? "input" : "output");
    for (const Tensor& input : op.inputs()) names_.unused(input.name());
    for (const StagePtr& stage : op.stages()) {
      for (const TensorSpec& result : stage->results) names_.unused(result.name);
      if (!contains(stage->results, stage->name, &TensorSpec::name)) names_.unused(stage->name);
    }
    for (const Tensor& output : with_floats(op.outputs()))
      seeds_.push_back(input(names_.unused("d_" + output.name()), output.dtype(), output.shape(), where));
    op.given_gradient() == nullptr ? derive() : take_given(*op.given_gradient());
  }

  [[nodiscard]] const std::vector<Tensor>& results() const { return results_; }

  [[nodiscard]] Operator finished(const std::vector<Tensor>& saved) const {
    Names names;
    std::vector<Tensor> inputs = op_.inputs();
    for (const Tensor& each : inputs) names.unused(each.name());
    std::map<Tensor, Tensor> replacements;
    const auto add_input = [&](const Tensor& old, const std::string& name) {
      replacements[old] = inputs.emplace_back(input(names.unused(name), old.dtype(), old.shape(), where_));
    };
    for (const Tensor& each : saved) add_input(each, each.name());
    for (size_t i = 0; i < seeds_.size(); ++i)
      add_input(seeds_[i], "d_" + with_floats(op_.outputs())[i].name());
    std::map<std::string, std::string> renamed;
    for (size_t i = 0; i < results_.size(); ++i)
      renamed[results_[i].name()] = names.unused("d_" + sources_[i].name());

    std::vector<Tensor> drafted = op_.inputs();
    drafted.insert(drafted.end(), seeds_.begin(), seeds_.end());
    const auto rename = [&](std::string& name) {
      if (!renamed.contains(name)) renamed[name] = names.unused(name);
      name = renamed.at(name);
    };
    const std::vector<Tensor> outputs =
        rebuild_stages(Operator(op_.name(), drafted, results_, where_), replacements, [&](Stage stage) {
          rename(stage.name);
          for (TensorSpec& result : stage.results) rename(result.name);
          return stage;
        });
    return {op_.name() + "_gradient", inputs, outputs, where_};
  }

 private:
  void derive() {
    const Activity activity = activity_in(op_, sources_);
    Adjoints adjoints(activity, names_);
    for (size_t i = 0; i < seeds_.size(); ++i)
      adjoints.add_whole(with_floats(op_.outputs())[i], seeds_[i], false);
    for (const StagePtr& stage : op_.stages() | std::views::reverse) {
      Seeds seeds;
      for (const Tensor& result : results_of(stage))
        seeds.push_back(activity.is_active(result) ? adjoints.total(result) : std::nullopt);
      if (std::ranges::none_of(seeds, &std::optional<Adjoint>::has_value)) continue;
      if (is_external(*stage) || stage->hides_gradient) {
        fail_at(
            stage->where, "'{}' comes from {}; attach a gradient to the whole of '{}' with with_gradient",
            stage->name,
            stage->hides_gradient ? "an operator that has its own gradient" : "Halide, and has no gradient",
            op_.name());
      }
      stage->kind == StageKind::script ? derive_script(*stage, seeds, adjoints)
                                       : derive_compute(stage, seeds, adjoints);
    }
    for (const Tensor& source : sources_) {
      const std::optional<Adjoint> total = adjoints.total(source);
      add_result(source, total ? total->tensor : Tensor());
    }
  }

  // An output is a stage of its own, in the source's type. An undefined `total` is 0.
  void add_result(const Tensor& source, const Tensor& total) {
    if (total.defined() && total.dtype() == source.dtype() && total.stage()->kind != StageKind::input &&
        !contains(results_, total))
      return results_.push_back(total);
    const std::vector<Axis> axes = axes_for(source.shape());
    results_.push_back(compute(names_.unused("d_" + source.name()), axes,
                               cast(source.dtype(), total.defined() ? total(axes) : Expr(0.0)), where_));
  }

  void take_given(const Operator& backward) {
    std::map<std::string, Tensor> offered;
    for (size_t i = 0; i < seeds_.size(); ++i)
      offered["d_" + with_floats(op_.outputs())[i].name()] = seeds_[i];
    for (const std::vector<Tensor>& tensors : {op_.inputs(), op_.outputs()}) {
      for (const Tensor& tensor : tensors) offered[tensor.name()] = tensor;
    }
    std::vector<Tensor> arguments;
    for (const Tensor& input : backward.inputs()) arguments.push_back(offered.at(input.name()));
    const std::string prefix = names_.unused(backward.name()) + ".";
    const std::vector<Tensor> given = instantiate(backward, arguments, prefix, where_);
    for (const Tensor& source : sources_) {
      const auto found = std::ranges::find(given, prefix + "d_" + source.name(), &Tensor::name);
      if (found == given.end())
        fail_at(where_, "the gradient that '{}' was given has no output 'd_{}'", op_.name(), source.name());
      add_result(source, *found);
    }
  }

  const Operator& op_;
  SourceLocation where_;
  Names names_;
  std::vector<Tensor> sources_, seeds_, results_;
};

bool is_costly(const Stage& stage) {
  double steps = 1;
  for (const Axis& axis : stage.reduction_axes) steps *= static_cast<double>(likely_extent(axis.extent()));
  return stage.kind == StageKind::script || steps >= steps_worth_saving;
}

}  // namespace

Operator gradient(const Operator& op, const NameList& wrt, const NameList& saved, SourceLocation where) {
  return Derivation(op, wrt, where)
      .finished(tensors_named(saved, results_in(op), op, "stage with the result", where));
}

NameList worth_saving(const Operator& op, const NameList& wrt, SourceLocation where) {
  const std::vector<Tensor> forward = results_in(op);
  std::set<Tensor> reached, chosen;
  const std::function<void(const Tensor&)> reach = [&](const Tensor& tensor) {
    if (!reached.insert(tensor).second) return;
    if (contains(op.outputs(), tensor) || (contains(forward, tensor) && is_costly(*tensor.stage()))) {
      chosen.insert(tensor);
    } else {
      std::ranges::for_each(tensors_read(*tensor.stage()), reach);
    }
  };
  const Derivation derivation(op, wrt, where);
  std::ranges::for_each(derivation.results(), reach);
  NameList names;
  for (const Tensor& tensor : forward) {
    if (chosen.contains(tensor)) names.push_back(tensor.name());
  }
  return names;
}

Operator with_saved(const Operator& op, const NameList& saved, SourceLocation where) {
  std::vector<Tensor> outputs = op.outputs();
  for (const Tensor& tensor : tensors_named(saved, results_in(op), op, "stage with the result", where)) {
    if (!contains(outputs, tensor)) outputs.push_back(tensor);
  }
  return Operator(op.name(), op.inputs(), outputs, where)
      .with_constant_inputs(op.constant_inputs())
      .with_updates(op.updates());
}

}  // namespace weft
