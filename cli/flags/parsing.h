#pragma once
// The values of flags. Each function throws `UsageError`, naming the flag.

#include "command.h"
#include "weft/dsl/attributes.h"
#include "weft/operators/symbolic_type.h"

namespace weft::cli {

/// "1x3x224x224". Nothing at all is rank 0.
Shape parse_shape(const std::string& flag, const std::string& text);

/// "x=1x128" or "x=1x128:i64" for each input. The type is f32 if none is given.
std::map<std::string, TensorType> parse_shapes(const std::vector<std::string>& texts);

/// The same, where a word is a named size: "x=rows,8". Commas then part the sizes, since a word may hold an
/// x.
std::map<std::string, SymbolicType> parse_symbolic_shapes(const std::vector<std::string>& texts);

/// "strides=2,2", "epsilon=1e-5" or "layout=nhwc" for each.
Attributes parse_attributes(const std::vector<std::string>& texts);

/// Reads "NAME=128".
std::map<std::string, int64_t> parse_sizes(const std::vector<std::string>& texts);

}  // namespace weft::cli
