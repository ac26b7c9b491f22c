#pragma once
// Whether the terms of a sum are those of an intrinsic's definition.

#include <array>
#include <optional>

#include "weft/dsl/intrinsic.h"

namespace weft {

/// Why the definition of `intrinsic` is not of the form that `tensorize` takes. Empty if it is.
std::string flaw_in(const Intrinsic& intrinsic);

/// The term of the definition's sum.
Expr term_of(const Intrinsic& intrinsic);

/// What stands for the definition's two inputs in `term`, if the instruction is exact for all their values.
std::optional<std::array<Expr, 2>> match_term(const Intrinsic& intrinsic, const Expr& term);

/// For an intrinsic that sums in i16: how many of its results can be added up without overflow.
int64_t narrow_sums_that_fit(const Intrinsic& intrinsic, const Expr& term);

bool includes(InstructionSet wider, InstructionSet narrower);

}  // namespace weft
