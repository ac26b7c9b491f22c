// Binds an operator's inputs and named sizes to Halide's, and has its stages defined and scheduled.

#include "bridge/export.h"

#include <ranges>
#include <span>
#include <sstream>

#include "bridge/directives.h"
#include "emit/expr_emitter.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/sizes.h"
#include "weft/runtime/contains.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/refusal.h"

namespace weft {
namespace bridge {
namespace {

namespace hl = Halide::Internal;

using Requirements = std::vector<std::pair<Halide::Expr, std::string>>;

std::string extent_name(const std::string& image, int dimension) {
  return fmt::format("{}.extent.{}", image, dimension);
}

int dimension_of(const Tensor& tensor, size_t axis) { return static_cast<int>(tensor.rank() - 1 - axis); }

// Adds the sizes that follow from the extents of those inputs that are images, unless they are there already.
void bind_extents(const Operator& op, Scope& scope) {
  std::vector<Dim> declared;
  std::vector<Dim> given;
  Translator translator({});
  const auto add = [&](const Dim& extent, const Halide::Expr& value) {
    declared.push_back(extent);
    translator.bind(given.emplace_back(fmt::format("given {}", given.size())), value);
  };
  for (const auto& [size, value] : scope.variables) add(size, value);
  for (const Tensor& tensor : op.inputs()) {
    const Halide::Parameter image = image_behind(scope.tensors.at(tensor.name()).func);
    for (size_t axis = 0; axis < tensor.rank() && image.defined(); ++axis) {
      const std::string name = extent_name(image.name(), dimension_of(tensor, axis));
      add(tensor.dim(axis), hl::Variable::make(Halide::Int(32), name, image));
    }
  }
  for (const auto& [size, value] : bind_sizes(declared, given))
    scope.variables.try_emplace(size, translator.value(value));
}

OperatorFuncs funcs_of(const Operator& op, const std::optional<Schedule>& schedule, Scope scope, Names names,
                       const std::string& prefix) {
  // Halide's buffers never overlap, so an output starts from a copy of the input that it updates.
  const Operator apart = op.with_updates({});
  if (schedule) {
    require_counterparts(apart, *schedule);
    static_cast<void>(lower(apart, *schedule));
  }
  const ScheduledStages stages(apart, schedule.value_or(Schedule()));
  OperatorFuncs funcs =
      define_funcs(stages, schedule.has_value(), std::move(scope), std::move(names), prefix);
  if (schedule) apply_directives(stages, funcs);
  return funcs;
}

int estimate_of(const Dim& extent) { return static_cast<int>(std::max<int64_t>(likely_extent(extent), 1)); }

bool mentions_any(const Halide::Expr& expr, std::span<const Halide::ImageParam> images) {
  return std::ranges::any_of(images, [&](const Halide::ImageParam& image) {
    return std::ranges::any_of(std::views::iota(0, image.dimensions()), [&](int dimension) {
      return hl::expr_uses_var(expr, extent_name(image.name(), dimension));
    });
  });
}

// A constraint owns the images that it mentions, so two that mentioned each other would never be freed. An
// extent that depends on one of the `later` images is a requirement of the pipeline instead.
void declare_shape(const Tensor& tensor, Halide::OutputImageParam buffer, Translator& sizes, bool is_exact,
                   std::span<const Halide::ImageParam> later, Requirements& requirements) {
  for (size_t axis = 0; axis < tensor.rank(); ++axis) {
    hl::Dimension dimension = buffer.dim(dimension_of(tensor, axis));
    dimension.set_estimate(0, estimate_of(tensor.dim(axis)));
    if (!is_exact) continue;
    dimension.set_min(0);
    const Halide::Expr extent = sizes.value(tensor.dim(axis));
    if (hl::can_prove(extent == dimension.extent())) continue;
    if (mentions_any(extent, later)) {
      requirements.emplace_back(
          extent == dimension.extent(),
          fmt::format("axis {} of '{}' must be {}", axis, tensor.name(), to_string(tensor.dim(axis))));
    } else {
      dimension.set_extent(extent);
    }
  }
}

Scope scope_of_funcs(const Operator& op, const std::vector<Halide::Func>& inputs, const HalideSizes& sizes,
                     const SourceLocation& where) {
  if (inputs.size() != op.inputs().size())
    fail_at(where, "operator '{}' takes {} inputs, but was given {}", op.name(), op.inputs().size(),
            inputs.size());
  Scope scope;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& tensor = op.inputs()[i];
    const Halide::Func& func = inputs[i];
    if (!func.defined() || func.types() != std::vector{halide_type(tensor.dtype())} ||
        std::cmp_not_equal(func.dimensions(), tensor.rank())) {
      std::ostringstream given;
      for (const Halide::Type& type : func.defined() ? func.types() : std::vector<Halide::Type>())
        given << type << ", ";
      fail_at(where, "operator '{}' takes {}, but the Func '{}' is {}", op.name(),
              to_string(tensor.stage()->results[0]), func.name(),
              func.defined() ? fmt::format("{}with {} dimensions", given.str(), func.dimensions())
                             : "not defined yet");
    }
    scope.tensors[tensor.name()] = {func};
  }
  for (const auto& [name, value] : sizes) {
    const auto size = std::ranges::find(op.sizes(), name);
    if (size == op.sizes().end())
      fail_at(where, "operator '{}' has no size '{}'.{} It has {}", op.name(), name,
              suggestion(name, op.sizes()), quoted_list(op.sizes()));
    if (!value.defined() || value.type() != Halide::Int(32))
      fail_at(where, "the size '{}' must be an int32 Expr", name);
    scope.variables[op.size_dims()[size - op.sizes().begin()]] = value;
  }
  bind_extents(op, scope);
  for (const Dim& size : op.size_dims()) {
    if (!scope.variables.contains(size)) {
      fail_at(where,
              "operator '{0}': a Func has no extents, so give the size '{1}', as in {{{{\"{1}\", width}}}}",
              op.name(), size->name);
    }
    // The definitions take the range and the divisor for granted.
    if (const Expr allowed = condition_on(size); allowed.defined()) {
      Halide::Expr& value = scope.variables.at(size);
      value = Halide::require(Translator(scope).value(allowed), value,
                              fmt::format("the size '{}' must be {}", size->name, to_string(size->traits)));
    }
  }
  return scope;
}

}  // namespace

HalidePipeline exported(const Operator& op, const std::optional<Schedule>& schedule, bool is_for_reading) {
  Names names;
  Scope scope{.is_for_reading = is_for_reading};
  std::vector<Halide::ImageParam> inputs;
  for (const Tensor& tensor : op.inputs()) {
    inputs.emplace_back(halide_type(tensor.dtype()), static_cast<int>(tensor.rank()),
                        names.fresh(tensor.name()));
    scope.tensors[tensor.name()] = {inputs.back()};
  }
  bind_extents(op, scope);
  Translator sizes(scope);
  Requirements requirements;
  for (size_t i = 0; i < inputs.size(); ++i)
    declare_shape(op.inputs()[i], inputs[i], sizes, true, std::span(inputs).subspan(i + 1), requirements);

  OperatorFuncs funcs = funcs_of(op, schedule, scope, names, "");
  for (size_t i = 0; i < funcs.outputs.size(); ++i) {
    const Tensor& tensor = op.outputs()[i];
    declare_shape(tensor, funcs.outputs[i].output_buffer(), sizes, schedule.has_value(), {}, requirements);
    for (size_t axis = 0; axis < tensor.rank(); ++axis)
      funcs.outputs[i].set_estimate(funcs.outputs[i].args()[dimension_of(tensor, axis)], 0,
                                    estimate_of(tensor.dim(axis)));
  }
  Halide::Pipeline pipeline(funcs.outputs);
  for (const auto& [condition, message] : requirements) pipeline.add_requirement(condition, message);
  for (const stmt::Assert& check : op.size_checks())
    pipeline.add_requirement(sizes.value(check.condition), check.message);
  link_kernels(pipeline);
  return {std::move(funcs), inputs, pipeline};
}

}  // namespace bridge

Halide::Func HalideFuncs::func(const std::string& name, SourceLocation where) const {
  if (const auto found = funcs.find(name); found != funcs.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(funcs.size());
  for (const auto& each : funcs) names.push_back(each.first);
  fail_at(where, "there is no stage '{}'.{} There are {}", name, suggestion(name, names), quoted_list(names));
}

HalidePipeline to_halide(const Operator& op) { return bridge::exported(op, std::nullopt); }

HalidePipeline to_halide(const Operator& op, const Schedule& schedule) {
  return bridge::exported(op, schedule);
}

HalideFuncs to_halide(const Operator& op, const std::vector<Halide::Func>& inputs, const HalideSizes& sizes,
                      SourceLocation where) {
  return bridge::funcs_of(op, std::nullopt, bridge::scope_of_funcs(op, inputs, sizes, where), {},
                          op.name() + "_");
}

HalideFuncs to_halide(const Operator& op, const Schedule& schedule, const std::vector<Halide::Func>& inputs,
                      const HalideSizes& sizes, SourceLocation where) {
  return bridge::funcs_of(op, schedule, bridge::scope_of_funcs(op, inputs, sizes, where), {},
                          op.name() + "_");
}

}  // namespace weft
