#pragma once
// Named sizes: their likely values, and how extents bind them.

#include "weft/dsl/ir.h"

namespace weft {

/// `expr` with each named size at its likely value.
Expr with_likely_sizes(const Expr& expr);
/// The value of an extent at the likely sizes. One that is not constant counts as at least 1.
int64_t likely_extent(const Expr& extent);
Shape likely_shape(const std::vector<Dim>& shape);

/// Whether `expr` is made of constants and named sizes alone, and so has one value throughout a call.
bool is_made_of_sizes(const Expr& expr);

/// The distinct named sizes in `exprs`, in order.
std::vector<Dim> sizes_in(const std::vector<Expr>& exprs);

/// What the range and the divisor of a named size ask of it, in a form that `Facts` does not take for
/// granted. Undefined if they ask nothing.
Expr condition_on(const Dim& size);
/// "from 1 to 512 and a multiple of 8"
std::string to_string(const SizeTraits& traits);

/// The sizes that the `declared` extents bind: first those that are an extent, and then those of which an
/// extent is a multiple plus what is bound already.
std::vector<Dim> sizes_bound_by(const std::vector<Dim>& declared);
/// Their values where the extents are `given`. Whether the extents then match is left to the caller.
ir::Substitution bind_sizes(const std::vector<Dim>& declared, const std::vector<Dim>& given);

/// The extents of all these tensors, one after another.
std::vector<Dim> extents_of(const std::vector<Tensor>& tensors);

/// The extent with `values` in place of those sizes, simplified.
Dim with_sizes(const Dim& extent, const ir::Substitution& values);
std::vector<Dim> with_sizes(std::vector<Dim> shape, const ir::Substitution& values);

}  // namespace weft
