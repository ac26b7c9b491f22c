#pragma once
// Integer products in a graph, for the importer and for the pass that finds them.

#include "weft/graph/graph.h"
#include "weft/operators/conv.h"

namespace weft {

/// Integers with the zero point that broadcasts against them.
struct QuantizedValues {
  Value values, zero;
};

bool is_byte(DType type);
bool has_one_element(const Value& value);

/// `values - zero`, in i32.
Value centered(const QuantizedValues& x, const std::string& name);

// Sums of products in i32. Both sides are bytes of fixed shape, and `x` has a single zero point.
Value integer_convolution(ops::Conv2d conv, const QuantizedValues& x, const QuantizedValues& w,
                          const std::string& name);
Value integer_product(const QuantizedValues& x, const QuantizedValues& w, bool transposed_w,
                      const std::string& name);

/// `ops::requantize`.
Value requantized(const Value& x, const Value& offset, const Value& factor, const Value& zero,
                  const std::string& name);

}  // namespace weft
