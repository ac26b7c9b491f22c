#pragma once
// What the text and HTML views of a program's kernels share.

#include "weft/graph/show.h"

namespace weft {

std::string kernel_text(const Program& program, size_t kernel, KernelView view);

/// For each kernel, its calls: those at load, and then those of a run.
std::vector<std::vector<const step::Call*>> calls_by_kernel(const Program& program);

}  // namespace weft
