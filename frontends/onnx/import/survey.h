#pragma once
// The checks on a whole model that come before conversion.

#include "weft/graph/onnx_converter.h"

namespace weft {

/// Looks over a model before any of it is converted. Refuses one that is past a limit or whose functions call
/// themselves, and names all unsupported operators at once.
void survey(const OnnxDefinition& definition, const OnnxConverters& converters);

}  // namespace weft
