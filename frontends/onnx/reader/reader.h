#pragma once
// Reads a model from files that stay open, and the definitions of ONNX's own operators, which are built in.

#include "reader/model_files.h"
#include "weft/graph/onnx_definition.h"

namespace weft {

OnnxDefinition read_onnx(ModelFiles& files);

/// What ONNX defines, as tools/onnx_functions.py stored it. The functions are the bodies of its operators.
/// The graph has a node for each version of each operator, named by that version, with an attribute of each
/// name and type that it takes. Both are sorted by operator and then by version.
const OnnxDefinition& onnx_standard();

}  // namespace weft
