// Lists the built-in recipes, and holds what they share.

#include "recipes.h"

#include <algorithm>
#include <cmath>

#include "integer/recipe.h"
#include "weft/dsl/stage.h"
#include "weft/operators/registry.h"

namespace weft {

const RecipeBook& RecipeBook::builtin() {
  static const RecipeBook book = [] {
    const std::vector<std::pair<std::string, Recipe>> all = {
        {"attention", recipes::attention},
        {"block_dense", recipes::block_dense},
        {"conv2d", recipes::conv2d},
        {"expanded_depthwise", recipes::expanded_depthwise},
        {"integer_dense", recipes::integer_dense},
        {"integer_conv2d", recipes::integer_conv2d}};
    RecipeBook checked;
    for (const auto& [kind, recipe] : all) {
      // A recipe reads only the attributes, so it must not get an operator with another definition.
      const auto if_true_to_kind = [recipe = recipe](const Operator& op, const Target& target, Knobs& knobs) {
        return is_true_to_its_kind(op) ? recipe(op, target, knobs) : std::nullopt;
      };
      checked = kind == "expanded_depthwise" ? checked.with(kind, if_true_to_kind, {"conv2d"})
                                             : checked.with(kind, if_true_to_kind);
    }
    return checked;
  }();
  return book;
}

namespace recipes {

double with_streaming(double cycles, int64_t weight_bytes) {
  constexpr double bytes_a_cycle = 5;
  // Prefetching hides most of whichever is shorter.
  return std::hypot(cycles, static_cast<double>(weight_bytes) / bytes_a_cycle);
}

bool has_vnni(const Target& target) {
  return !is_arm(target.instructions) && target.instructions >= InstructionSet::avx512_vnni;
}

std::string byte_intrinsic(const Target& target) {
  if (is_arm(target.instructions)) return "sdot";
  return has_vnni(target) ? "vpdpbusd" : "pmaddubsw";
}

bool is_empty(const Operator& op) {
  return std::ranges::any_of(op.inputs(),
                             [](const Tensor& tensor) { return volume(tensor.shape()).as_integer() == 0; });
}

Shape likely_result(const ops::Conv2d& conv) { return likely_shape(conv.result_nhwc()); }

int even_pixels(const Dim& width, int most) {
  const std::optional<int64_t> known = width.as_integer();
  return known ? static_cast<int>(parts(*known, parts(*known, most))) : most;
}

int64_t tiled_count(const std::vector<Dim>& extents) { return tiled_extent(volume(extents)); }

bool has_stage(const Operator& op, const std::string& name) {
  return std::ranges::any_of(op.stages(), [&](const StagePtr& stage) { return stage->name == name; });
}

Plan packed_plan(const ops::PackedVariant& variant, Schedule schedule) {
  return {variant.op, std::move(schedule), {{1, variant.pack_weights}}};
}

}  // namespace recipes
}  // namespace weft
