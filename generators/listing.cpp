#include "weft/generators/listing.h"

#include <sstream>

#include "vnni.h"

namespace weft {

std::string listing(const LoopProgram& program, const Target& target, Listing level) {
  return with_halide(program.op, [&] {
    const Halide::Module module = make_module(program, halide_target_for({program}, target), "weft_kernel");
    if (level == Listing::halide) {
      std::ostringstream text;
      text << module;
      return text.str();
    }
    const auto kind =
        level == Listing::llvm ? Halide::OutputFileType::llvm_assembly : Halide::OutputFileType::assembly;
    return compile_module(module, kind);
  });
}

}  // namespace weft
