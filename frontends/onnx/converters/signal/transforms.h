#pragma once
// Fast Fourier transforms of any length.

#include "converters/converters.h"

namespace weft::onnx_import {

enum class Turning : int8_t { forward = -1, backward = 1 };

/// The first `bins` of the transform of each row of `x`, (rows, n, 1 or 2), as (rows, bins, 2). It is not
/// scaled.
Value transformed(Call c, const Value& x, const Dim& bins, Turning turning);

}  // namespace weft::onnx_import
