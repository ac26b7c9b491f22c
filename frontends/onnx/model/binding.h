#pragma once
// The steps of `OnnxModel::bind`.

#include "weft/graph/onnx.h"

namespace weft {

using ModelInputs = std::vector<OnnxModel::Input>;
using NamedArguments = std::map<std::string, Argument>;

/// Gives each argument the name of its input.
NamedArguments named_arguments(const ModelInputs& inputs, std::vector<Argument> arguments);

NamedArguments with_shapes(const ModelInputs& inputs, NamedArguments arguments,
                           const std::map<std::string, Shape>& shapes, const Warn& warn);

std::vector<Argument> bind_arguments(const ModelInputs& inputs, const NamedArguments& arguments,
                                     const Warn& warn);

}  // namespace weft
