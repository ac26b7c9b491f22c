#pragma once
// A Halide pipeline as code that a kernel calls.

#include <Halide.h>

#include <mutex>

#include "weft/dsl/external.h"
#include "weft/dsl/loop_program.h"

namespace weft {

class ImportedPipeline : public ExternalCode {
 public:
  /// Gives the pipeline's functions for a target, with the entry under the given name. Throws `Error`.
  using Lowering = std::function<Halide::Module(const Halide::Target& target, const std::string& symbol)>;

  ImportedPipeline(std::string own_name, Lowering lowering);

  /// Its entry is `symbol_of(*this)`. It calls only kernel_abi.h, the C library and the user's own functions.
  [[nodiscard]] Halide::Module module_for(const Halide::Target& target) const;

  void run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const override;

 private:
  Lowering lowering_;
  mutable std::recursive_mutex mutex_;
  mutable std::map<std::string, Halide::Module> modules_;
  mutable std::shared_ptr<const void> host_code_;
};

std::vector<const ImportedPipeline*> pipelines_called_by(const LoopProgram& program);

std::string digest_of(const Halide::Module& module);

}  // namespace weft
