#pragma once
// Declarative stages, which define each element of a tensor by a formula.

#include <array>

#include "weft/dsl/reduction.h"
#include "weft/dsl/tensor.h"

namespace weft {

/// A tensor whose element at `axes` is `value`.
Tensor compute(std::string name, const Axes& axes, const Expr& value,
               SourceLocation where = SourceLocation::current());
Tensor compute(std::string name, const Axes& axes, const Reduction& value,
               SourceLocation where = SourceLocation::current());

/// One tensor for each part of a tuple reduction. Schedules know the stage by the first name.
std::vector<Tensor> compute_tuple(const std::vector<std::string>& names, const Axes& axes,
                                  const Reduction& value, SourceLocation where = SourceLocation::current());

/// `auto [best, position] = compute({"best", "position"}, i, argmax(x(i, r), r));`
template <size_t N>
// NOLINTNEXTLINE(modernize-avoid-c-arrays): only an array deduces its length from braces.
std::array<Tensor, N> compute(const char* const (&names)[N], const Axes& axes, const Reduction& value,
                              SourceLocation where = SourceLocation::current()) {
  const std::vector<Tensor> results = compute_tuple({names, names + N}, axes, value, where);
  std::array<Tensor, N> tensors;
  for (size_t i = 0; i < N; ++i) tensors[i] = results[i];
  return tensors;
}

}  // namespace weft
