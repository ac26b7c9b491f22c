#pragma once
// Maximum, sum and mean over a sliding window.

#include "weft/dsl/operator.h"
#include "weft/operators/symbolic_type.h"
#include "weft/operators/window.h"

namespace weft::ops {

/// Pooling over any number of spatial axes, of the input "x" into the output "y".
struct Pool {
  SymbolicType image;
  Shape kernel;  ///< The window's extent along each spatial axis.
  Window window = {};
  Layout layout = Layout::nchw;
  bool round_up = false;  ///< A last window may overhang, if it starts before the padding does.

  /// The parameters of an operator that one of the functions below made.
  static Pool of(const Operator& op);
};

/// Kind "max_pool".
Operator max_pool(const Pool& pool);

/// Kind "max_pool_positions": where in the flattened image each maximum is, as i64. Channels come first, and
/// the spatial axes are flattened last to first if `column_major`.
Operator max_pool_positions(const Pool& pool, bool column_major = false);

/// Kind "sum_pool". Padding counts as 0.
Operator sum_pool(const Pool& pool);

/// Kind "average_pool".
Operator average_pool(const Pool& pool, bool count_padding = false);

}  // namespace weft::ops
