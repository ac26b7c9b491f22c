#pragma once
// Gives the sizes that a model leaves open their names and likely values.

#include "model/binding.h"

namespace weft {

struct InputSizes {
  std::vector<SymbolicType> types;  ///< One for each argument.
  ir::Substitution values = {};     ///< Of the named sizes, for a converter that has to decide on them.
  bool has_open_elements = false;   ///< Whether small integer inputs may give sizes as the model runs.
};

/// For a model that serves `arguments`, which are bound, and others like them.
InputSizes sizes_like(const ModelInputs& inputs, const std::vector<Argument>& arguments, OpenSizes open);

/// For a model that serves all sizes but those in `shapes`. `arguments` are from `bind_shapes`.
InputSizes sizes_beside(const ModelInputs& inputs, const std::vector<Argument>& arguments,
                        const std::map<std::string, Shape>& shapes,
                        const std::map<std::string, int64_t>& likely);

}  // namespace weft
