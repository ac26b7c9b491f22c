#pragma once

#include <string>

#include "weft/schedules/target.h"

namespace weft {

struct LoopProgram;

enum class Listing : uint8_t { halide, llvm, assembly };

/// The code generated for `program`, as text. The target need not be one that this CPU runs.
std::string listing(const LoopProgram& program, const Target& target, Listing level);

}  // namespace weft
