#pragma once

#include <span>

#include "weft/graph/onnx_definition.h"

namespace weft {

/// The functions of a serialized model, which need have no graph.
std::vector<OnnxFunction> read_functions(std::span<const unsigned char> bytes);

}  // namespace weft
