#pragma once
// The diagram on a program's HTML page.

#include "weft/graph/program.h"

namespace weft {

/// An SVG element: the calls of a run from top to bottom, each a link to "#k" and its kernel's number.
std::string draw_calls(const Program& program);

}  // namespace weft
