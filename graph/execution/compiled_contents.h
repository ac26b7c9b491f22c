#pragma once
// What a compiled model holds for all of its workspaces.

#include "weft/graph/compile.h"
#include "weft/graph/executable_tables.h"

namespace weft {

struct CompiledModel::Contents {
  Contents(Program lowered, std::vector<Kernel> code);

  Program program;
  std::vector<Kernel> kernels;
  std::vector<weft_kernel_function> functions;
  ExecutableTables tables;
  weft_executable executable;  ///< Each constant is a block of its own.
};

}  // namespace weft
