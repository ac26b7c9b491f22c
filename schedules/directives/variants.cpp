// Finds the condition of each variant of a schedule, and the sizes that it fixes.

#include "directives/variants.h"

#include "directives/table.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/facts.h"
#include "weft/dsl/interpreter.h"
#include "weft/dsl/sizes.h"

namespace weft {
namespace {

constexpr size_t most_variants = 16;

// A script has no axes, so those of its results, and of the inputs, are named "i0", "i1", ...
std::vector<Axis> axes_named_by(const Operator& op, const Directive& directive) {
  std::vector<std::pair<std::string, std::vector<Axis>>> owners;
  for (const StagePtr& stage : op.stages()) {
    if (stage->kind == StageKind::compute) {
      std::vector<Axis>& axes = owners.emplace_back(stage->name, stage->axes).second;
      axes.insert(axes.end(), stage->reduction_axes.begin(), stage->reduction_axes.end());
    } else {
      for (const TensorSpec& result : stage->results)
        owners.emplace_back(result.name, axes_for(result.shape));
    }
  }
  for (const Tensor& input : op.inputs()) owners.emplace_back(input.name(), axes_for(input.shape()));
  const auto name_of = [](const auto& owner) { return owner.first; };
  const std::vector<Axis>& all =
      owners[position_in(owners, name_of, directive.stage, directive, op.name(), "tensor")].second;
  std::vector<Axis> axes;
  for (const std::string& name : directive.names)
    axes.push_back(all[position_in(all, &Axis::name, name, directive, directive.stage, "axis")]);
  return axes;
}

// Nothing if no call fits.
std::optional<ScheduleVariant> start_of(const Operator& op, const Directive& directive) {
  form_of(directive);
  if (directive.name == "otherwise") return ScheduleVariant{true, op, {}};
  const int least = directive.numbers[0];
  const int most = directive.numbers[1];
  if (least < 0 || most < least) refuse(directive, "no count is from {} to {}", least, most);
  std::vector<Dim> extents;
  // The axes of a reduction are no tensor's, so their product need not fit 32 bits.
  Expr count = 1.0;
  for (const Axis& axis : axes_named_by(op, directive))
    count = count * cast(f64, extents.emplace_back(axis.extent()));
  const Expr condition = count >= least && count <= most;
  const auto is_too_long = [&](const Dim& extent) { return least > 0 && extent.as_integer() > most; };
  if (condition.as_integer() == 0 || std::ranges::any_of(extents, is_too_long)) return std::nullopt;
  if (least != most || (least != 1 && extents.size() > 1)) return ScheduleVariant{condition, op, {}};

  ir::Substitution fixed = bind_sizes(extents, std::vector<Dim>(extents.size(), least));
  for (const auto& [size, value] : fixed) {
    const Expr allowed = condition_on(size);
    if (value.as_integer() < 0 ||
        (allowed.defined() && evaluate(ir::substitute(allowed, fixed))->integer == 0))
      return std::nullopt;
  }
  return ScheduleVariant{condition, fixed.empty() ? op : with_sizes(op, fixed), {}};
}

bool starts_variant(const Directive& directive) {
  return directive.name == "variant" || directive.name == "otherwise";
}

}  // namespace

std::vector<ScheduleVariant> variants_of(const Operator& op, const Schedule& schedule) {
  const std::vector<Directive>& all = schedule.directives();
  auto start = std::ranges::find_if(all, starts_variant);
  const Schedule common({all.begin(), start});
  std::vector<ScheduleVariant> variants;
  const auto is_complete = [&] { return !variants.empty() && variants.back().condition.as_integer() == 1; };
  for (size_t count = 1; start != all.end(); ++count) {
    if (count > most_variants) refuse(*start, "a schedule has at most {} variants", most_variants);
    const auto end = std::find_if(start + 1, all.end(), starts_variant);
    if (start->name == "otherwise" && end != all.end())
      refuse(*end, "it follows otherwise(), which must be last");
    if (std::optional<ScheduleVariant> variant = start_of(op, *start); variant && !is_complete()) {
      variant->schedule = common.then(Schedule({start + 1, end}));
      variants.push_back(*variant);
    }
    start = end;
  }
  if (!is_complete()) variants.push_back({true, op, common});
  return variants;
}

}  // namespace weft
