#pragma once
// Decides whether a kernel may use AVX-512's byte dot products.

#include "halide/module.h"

namespace weft {

/// `halide_target`, with VNNI switched on if `target` has it and these programs can safely use it.
Halide::Target halide_target_for(const std::vector<NamedProgram>& programs, const Target& target);

}  // namespace weft
