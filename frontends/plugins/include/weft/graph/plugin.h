#pragma once
// Extends Weft from a shared library, with operators, converters, recipes and passes.

#include <filesystem>

#include "weft/graph/onnx_converter.h"
#include "weft/graph/options.h"
#include "weft/schedules/registration.h"

namespace weft {

/// All that a plugin can add to or replace. It starts as Weft's own.
struct Extensions {
  OperatorRegistry operators = OperatorRegistry::builtin();
  OnnxConverters converters = OnnxConverters::builtin();
  RecipeBook recipes = RecipeBook::builtin();
  Pipeline pipeline = Pipeline::builtin();
  std::vector<LoopPass> loop_passes = {};
  /// From `WEFT_OPERATOR`, by the operator's name and their own.
  std::map<std::pair<std::string, std::string>, Scheduler> schedules = {};

  /// Default options, with these recipes and passes.
  [[nodiscard]] CompileOptions options() const;
};

/// `extensions` as the plugin changes them. The library stays loaded. Refuses one that was built against
/// another version of Weft.
[[nodiscard]] Extensions load_plugin(const std::filesystem::path& library, Extensions extensions = {});

}  // namespace weft

/// Begins a plugin's one entry point: `WEFT_PLUGIN(weft) { weft.recipes = weft.recipes.with(...); }`
#define WEFT_PLUGIN(extensions) \
  extern "C" [[gnu::visibility("default")]] void weft_plugin_extend(::weft::Extensions& extensions)
