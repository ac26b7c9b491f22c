#pragma once
// What kind of work a stage does, read from its expressions and not from any name.

#include "weft/dsl/stage.h"

namespace weft {

enum class Structure : uint8_t {
  map,          ///< Each element comes from one place in each operand.
  stencil,      ///< Neighbouring elements read overlapping windows of an operand.
  gather,       ///< Data gives an index.
  reduction,    ///< Each element reduces elements of its own.
  contraction,  ///< A reduction whose elements share operands, as in a matrix product or a convolution.
  script,
};

/// A contraction may have any reducer, operand expressions, order of axes and batch axes.
Structure structure_of(const Stage& stage);

/// Whether two operands of a reduction each have an axis that the other lacks, so that a tile reuses both.
bool is_matrix_product(const Stage& stage);

/// Whether `op` has one output and a contraction, and no script. A graph joins an epilogue to such an
/// operator.
bool is_contraction(const Operator& op);

}  // namespace weft
