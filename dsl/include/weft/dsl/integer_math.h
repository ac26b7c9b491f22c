#pragma once
// Integer arithmetic that does not wrap. All of it is made of the operations in <weft/dsl/expr.h>.

#include "weft/dsl/expr.h"

namespace weft {

/// The same integer in a type of twice the size. Refuses 64 bits, as do all the functions that widen.
Expr widen(const Operand& x);

// The exact result, in a type of twice the size. The operands have one size, and a literal adapts. The result
// is unsigned only for the sum or product of two unsigned operands.
Expr widening_add(const Operand& a, const Operand& b);
Expr widening_sub(const Operand& a, const Operand& b);
Expr widening_mul(const Operand& a, const Operand& b);

/// The value of the integer `type` that is nearest to `x`. A float is first cut toward zero, and NaN gives 0.
Expr saturating_cast(DType type, const Operand& x);

// The nearest value in the type of both operands.
Expr saturating_add(const Operand& a, const Operand& b);
Expr saturating_sub(const Operand& a, const Operand& b);

/// `x` over 2 to the power `count`, with halves rounded up. `count` is from 0 to below the type's width.
Expr rounding_shift_right(const Operand& x, const Operand& count);
/// The mean of `a` and `b`, with halves rounded up.
Expr rounding_halving_add(const Operand& a, const Operand& b);
/// A product in fixed point: `rounding_shift_right` of the exact product, saturated to the operands' type.
Expr rounding_mul_shift_right(const Operand& a, const Operand& b, const Operand& count);

/// The float `x` rounded with halves to even, plus `zero_point`, saturated to the type of `zero_point`, which
/// has 8 or 16 bits. NaN gives the lowest value.
Expr round_and_saturate(const Operand& x, const Operand& zero_point);

}  // namespace weft
