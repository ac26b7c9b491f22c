#pragma once
// Libraries that a program links without the compiler. docs/aot-kernels.md and docs/aot-models.md describe
// what they offer. Of a library's variants, the best that a CPU can run is chosen there.

#include <map>

#include "weft/graph/program.h"
#include "weft/schedules/recipe.h"

namespace weft {

/// Contents by file name.
using GeneratedFiles = std::map<std::string, std::string>;

struct KernelVariant {
  std::string label;  ///< Names this variant's files.
  CompileOptions options;
  Plan plan;
};

/// NAME.h, NAME.hpp and NAME.c; and for each variant NAME.LABEL.o, with NAME.LABEL.loops and NAME.LABEL.s to
/// read. Every plan computes `op`.
GeneratedFiles generate_kernel_library(const std::string& name, const Operator& op,
                                       std::vector<KernelVariant> variants);

struct ModelVariant {
  std::string label;
  Program program;
};

/// NAME.h, NAME.hpp, NAME.c and NAME.weights, and for each variant NAME.LABEL.o. Every program is of one
/// graph.
GeneratedFiles generate_model_library(const std::string& name, std::vector<ModelVariant> variants);

/// `text` with an underscore for each byte that a C identifier cannot have.
std::string c_identifier(std::string_view text);

}  // namespace weft
