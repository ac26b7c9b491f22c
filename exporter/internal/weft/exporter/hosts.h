#pragma once
// What PyTorch and ONNX Runtime are told about an operator.

#include "weft/dsl/operator.h"

namespace weft {

/// The signature that `torch.library` takes, without a name. An output that updates an input is not returned.
std::string torch_schema(const Operator& op);

/// JSON for python/weft/_registration.py: the ONNX node, and each output's type and shape in terms of the
/// inputs' extents.
std::string host_description(const Operator& op);

}  // namespace weft
