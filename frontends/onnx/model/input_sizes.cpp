// Turns a model's symbolic dimensions into named sizes.

#include "model/input_sizes.h"

#include <algorithm>
#include <utility>

#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// A plan for a short text or a small image would serve the larger ones badly, while the reverse costs little.
constexpr int64_t least_likely_length = 128;
constexpr int64_t least_likely_side = 224;

/// An axis of an argument that the model leaves open.
struct OpenAxis {
  size_t argument = 0, axis = 0;
  std::string name;
  int64_t extent = 0;
  int64_t least_likely = 1;
};

std::vector<OpenAxis> open_axes(const ModelInputs& inputs, const std::vector<Argument>& arguments) {
  std::vector<OpenAxis> all;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape& shape = arguments[i].type.shape;
    const auto is_it = [&](const OnnxModel::Input& input) { return input.type.name == arguments[i].name; };
    const std::vector<OnnxExtent> declared =
        std::ranges::find_if(inputs, is_it)->type.shape.value_or(std::vector<OnnxExtent>(shape.size(), ""));
    const auto count =
        std::ranges::count_if(declared, [](const OnnxExtent& each) { return each.index() == 1; });
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto* name = std::get_if<std::string>(&declared[axis]);
      if (name == nullptr) continue;
      // Exporters give these to unrelated axes.
      const bool is_anonymous = name->empty() || *name == "?" || *name == "None" || *name == "-1";
      const bool is_batch = axis == 0 && (shape.size() > 2 || count > 1);
      const bool is_side =
          count > 1 && shape.size() == 4 && declared.at(axis == 1 ? 2 : axis ^ 1).index() == 1;
      OpenAxis& open = all.emplace_back(OpenAxis{
          i, axis, is_anonymous ? fmt::format("{}.{}", arguments[i].name, axis) : *name, shape[axis]});
      if (!is_batch) open.least_likely = is_side ? least_likely_side : least_likely_length;
      // With no declared shape, nothing tells a length from a count of channels.
      if (std::cmp_equal(count, shape.size()) && shape.size() > 2) open.least_likely = 1;
    }
  }
  return all;
}

InputSizes with_named(const std::vector<Argument>& arguments, const std::vector<OpenAxis>& axes) {
  InputSizes sizes{.has_open_elements = true};
  for (const Argument& argument : arguments) sizes.types.emplace_back(argument.type);
  std::map<std::string, Dim> named;
  for (const OpenAxis& open : axes) {
    const SizeTraits traits = {.likely = static_cast<int32_t>(std::max(open.extent, open.least_likely))};
    const Dim& size = named.try_emplace(open.name, open.name, traits).first->second;
    sizes.types[open.argument].shape[open.axis] = size;
    sizes.values.emplace(size, Dim(open.extent));
  }
  return sizes;
}

}  // namespace

InputSizes sizes_like(const ModelInputs& inputs, const std::vector<Argument>& arguments, OpenSizes open) {
  std::vector<OpenAxis> axes =
      open == OpenSizes::none ? std::vector<OpenAxis>() : open_axes(inputs, arguments);
  if (open == OpenSizes::above_one)
    std::erase_if(axes, [](const OpenAxis& each) { return each.extent <= 1; });
  // No runtime holds a model to the names, so axes of one name that differ now are other sizes.
  std::map<std::string, int64_t> extents;
  for (OpenAxis& each : axes) {
    while (extents.try_emplace(each.name, each.extent).first->second != each.extent) each.name += '\'';
  }
  InputSizes sizes = with_named(arguments, axes);
  sizes.has_open_elements = open != OpenSizes::none;
  return sizes;
}

InputSizes sizes_beside(const ModelInputs& inputs, const std::vector<Argument>& arguments,
                        const std::map<std::string, Shape>& shapes,
                        const std::map<std::string, int64_t>& likely) {
  std::vector<OpenAxis> axes = open_axes(inputs, arguments);
  std::set<std::string> fixed;
  for (const OpenAxis& each : axes) {
    if (shapes.contains(arguments[each.argument].name)) fixed.insert(each.name);
  }
  std::erase_if(axes, [&](const OpenAxis& each) { return fixed.contains(each.name); });
  std::vector<std::string> names;
  for (OpenAxis& each : axes) {
    if (!contains(names, each.name)) names.push_back(each.name);
    const auto given = likely.find(each.name);
    each.extent = given == likely.end() ? each.least_likely : given->second;
    each.least_likely = 1;
  }
  for (const auto& [name, value] : likely) {
    if (!contains(names, name))
      fail("no size '{}' is open.{} The open sizes are {}", name, suggestion(name, names),
           quoted_list(names));
    if (value < 1 || value > max_elements) fail("the size '{}' is not likely to be {}", name, value);
  }
  return with_named(arguments, axes);
}

}  // namespace weft
