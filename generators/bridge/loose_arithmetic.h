#pragma once
// Weft's float operations in the terms that Halide can differentiate.

#include <Halide.h>

#include "weft/dsl/ir.h"

namespace weft::bridge {

/// Right for finite values of ordinary size. Only gradients ever compute it.
Halide::Expr loose_operation(Op op, const Halide::Type& type, const std::vector<Halide::Expr>& args);

}  // namespace weft::bridge
