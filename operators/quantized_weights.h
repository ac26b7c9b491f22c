#pragma once

#include "weft/operators/quantized.h"

namespace weft::ops {

/// What a stored weight counts as.
Expr weight_value(const Expr& stored, IntegerWeights weights);

}  // namespace weft::ops
