#pragma once
// The parts of fast Fourier transforms. A last axis of 2 holds a complex number, and one of 1 a real.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"

namespace weft::ops {

/// The real (0) or imaginary (1) part of exp(2 pi i * `steps` / `whole`), in f64, for integers of i64.
/// Quarter turns are exact.
Expr root_of_unity(const Expr& steps, const Expr& whole, const Expr& part);

/// "y", (rows, `length`, 2), is each row of "x", (rows, any, 1 or 2), times "factors", (`count`, 2). Past the
/// end of either it is 0. A last input binds `length`, if the others do not.
Operator complex_product(const SymbolicType& x, const Dim& count, const Dim& length);

/// The transform of each row of "x", (rows, n, 2), for any n that is a power of two. "roots", (n, 2), has the
/// powers of the first root of unity in the transform's direction.
Operator power_of_two_transform(const SymbolicType& x);

}  // namespace weft::ops
