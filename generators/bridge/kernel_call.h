#pragma once
// A Weft kernel as the body of a Halide extern stage.

#include <Halide.h>

#include "weft/dsl/operator.h"
#include "weft/schedules/schedule.h"
#include "weft/schedules/target.h"

namespace weft::bridge {

/// One stage, as an operator of its own.
struct ExternKernel {
  Operator op;  ///< Its first inputs stand only for the named sizes, one each, and are never read.
  std::optional<Schedule> schedule;  ///< Nothing for the planner's.

  /// Halide gives all results of a stage one shape. Where they differ, each is a row as long as the longest.
  [[nodiscard]] bool has_flat_outputs() const;
};

/// Answers a bounds query, or runs the kernel. It copies a buffer that is strided, or holds another region
/// than the whole tensor. `buffers` are the `halide_buffer_t` of the inputs that are read, and of the
/// outputs. `sizes` is the address of the named sizes.
Halide::Internal::Stmt kernel_call(const ExternKernel& kernel, const Target& target,
                                   const Halide::Expr& sizes, const std::vector<Halide::Expr>& buffers);

}  // namespace weft::bridge
