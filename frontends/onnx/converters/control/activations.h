#pragma once
// The activation functions that a recurrent node lists.

#include "converters/converters.h"

namespace weft::onnx_import {

using Activation = std::function<Expr(const Expr&)>;

/// As many for each of the `directions` as there are `defaults`.
std::vector<Activation> activations_of(Call c, const std::vector<std::string>& defaults, int64_t directions);

}  // namespace weft::onnx_import
