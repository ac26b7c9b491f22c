// Makes the operator and the schedule that `--op`, `--attr` and `--schedule` ask for.

#include "flags/operator_flags.h"

#include <algorithm>
#include <set>

#include "flags/parsing.h"
#include "weft/dsl/compose.h"
#include "weft/dsl/gradient.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/files.h"

namespace weft::cli {
namespace {

using Types = std::map<std::string, SymbolicType>;

Schedule read_schedule(const std::filesystem::path& path) {
  const std::string json = read_file(path);
  try {
    return Schedule::from_json(json);
  } catch (const Error& error) {
    fail("'{}': {}", path.string(), error.what());
  }
}

const Tensor& input_named(const Operator& op, const std::string& name) {
  std::vector<std::string> names;
  for (const Tensor& tensor : op.inputs()) {
    if (tensor.name() == name) return tensor;
    names.push_back(tensor.name());
  }
  fail("operator '{}' takes no input '{}'; it takes {}.{}", op.name(), name, quoted_list(names),
       suggestion(name, names));
}

// An operator declares the element types of these inputs itself. A shape that names no type comes as f32.
Operator with_shapes(const Operator& op, const Types& given) {
  std::vector<Dim> declared;
  std::vector<Dim> extents;
  std::string origins;
  std::set<std::string> read;
  for (const auto& [name, type] : given) {
    const Tensor& tensor = input_named(op, name);
    for (size_t axis = 0; axis < std::min(tensor.rank(), type.rank()); ++axis) {
      declared.push_back(tensor.dim(axis));
      extents.push_back(type.shape[axis]);
    }
    for (const Dim& size : sizes_bound_by(declared)) {
      if (read.insert(size->name).second)
        origins += fmt::format("; '{}' is read from '{}'", size->name, name);
    }
  }
  ir::Substitution sizes = bind_sizes(declared, extents);
  // A size that only gets another name keeps its range and divisor.
  ir::Substitution traits;
  for (const auto& [size, value] : sizes) {
    if (value->op == Op::size && size->traits != SizeTraits())
      traits.emplace(value, Dim(value->name, size->traits));
  }
  for (auto& each : sizes) each.second = ir::substitute(each.second, traits);
  Operator sized = sizes.empty() ? op : with_sizes(op, sizes);
  for (const auto& [name, type] : given) {
    const std::string wanted = to_string(input_named(sized, name).shape());
    if (wanted != to_string(type.shape)) {
      fail("operator '{}' wants the input '{}' in the shape {}, but was given {}{}", op.name(), name, wanted,
           to_string(type.shape), origins);
    }
    if (const DType declared = input_named(op, name).dtype(); type.dtype != f32 && type.dtype != declared) {
      fail("operator '{}' wants the input '{}' as {}, but was given {}", op.name(), name, to_string(declared),
           to_string(type.dtype));
    }
  }
  return sized;
}

Operator with_likely_sizes(const Operator& op, const std::map<std::string, int64_t>& likely) {
  ir::Substitution sizes;
  for (const auto& [name, value] : likely) {
    const auto size = std::ranges::find(op.sizes(), name);
    if (size == op.sizes().end()) {
      fail("operator '{}' has no open size '{}'.{} Its open sizes are {}", op.name(), name,
           suggestion(name, op.sizes()), quoted_list(op.sizes()));
    }
    SizeTraits traits = op.size_dims()[size - op.sizes().begin()]->traits;
    traits.likely = static_cast<int32_t>(value);
    sizes.emplace(Dim(name), Dim(name, traits, SourceLocation()));
  }
  return sizes.empty() ? op : with_sizes(op, sizes);
}

}  // namespace

std::map<std::string, int64_t> OperatorFlags::likely_sizes() const { return parse_sizes(sizes_); }

Flags OperatorFlags::flags() {
  return {
      {"--op", "NAME", "One operator in place of a model; --shape x=8x8:i64 also gives a type", &name_},
      {"--attr", "KEY=VALUE", "An attribute of that operator, or a parameter of its function", &attributes_},
      {"--gradient", "INPUT", "That operator's gradient for this input, in its place", &gradients_},
      {"--size", "NAME=128", "Leave a named size open, and plan and run for this value", &sizes_}};
}

Flag OperatorFlags::schedule_flag() {
  return {"--schedule", "NAME|FILE.json", "That operator's schedule: one for all targets, or one for each",
          &schedules_};
}

const std::string& OperatorFlags::name_unless(const std::string& model) const {
  if (model.empty() == name_.empty()) throw UsageError("give a model or --op, and not both");
  if (!model.empty() && !(attributes_.empty() && schedules_.empty() && gradients_.empty()))
    throw UsageError("--attr, --schedule and --gradient go with --op");
  return name_;
}

Operator OperatorFlags::make(const Extensions& extensions, const Types& inputs) const {
  const OperatorEntry& entry = extensions.operators.at(name_);
  const Attributes attributes = parse_attributes(attributes_);
  Types deciding;
  Types others = inputs;
  for (const std::string& name : entry.inputs) {
    if (attributes.has(name))
      fail("'{}' is an input of '{}', so give its shape with --shape, or SHAPES in CMake", name, name_);
    deciding.insert(others.extract(name));
  }
  // The registry then names a misspelled input, and not only the one that is missing for it.
  if (deciding.size() < entry.inputs.size()) deciding = inputs;
  const Operator op = with_likely_sizes(
      with_shapes(extensions.operators.make(name_, deciding, attributes), others), likely_sizes());
  return gradients_.empty() ? op : gradient(op, gradients_, {}, SourceLocation());
}

std::optional<Schedule> OperatorFlags::schedule(const Operator& op, const Settings& settings, size_t position,
                                                size_t targets) const {
  if (schedules_.size() > 1 && schedules_.size() != targets) {
    throw UsageError(fmt::format("give one schedule, or one for each target, but not {} for {}",
                                 schedules_.size(), targets));
  }
  std::vector<std::string> choices = {"default"};
  const std::string wanted = schedules_.empty() ? choices[0] : schedules_[position % schedules_.size()];
  if (wanted == choices[0]) return std::nullopt;
  if (wanted.ends_with(".json")) return read_schedule(wanted);
  for (const auto& [key, scheduler] : settings.extensions.schedules) {
    if (key.first != name_ || key.second == choices[0]) continue;
    if (key.second == wanted) return scheduler(op, settings.options.target);
    choices.push_back(key.second);
  }
  if (wanted == choices.emplace_back("planner")) return generic_schedule(op, settings.options.target);
  fail("operator '{}' has no schedule '{}'.{} Give a .json file or one of {}.", name_, wanted,
       suggestion(wanted, choices), quoted_list(choices));
}

}  // namespace weft::cli
