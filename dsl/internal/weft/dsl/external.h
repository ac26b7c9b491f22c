#pragma once
// Stages whose code comes from elsewhere. Each is a script whose whole body is one `stmt::Call`.

#include "weft/dsl/stage.h"

namespace weft {

struct ExternalCode {
  ExternalCode(std::string own_name, std::string own_digest)
      : name(std::move(own_name)), digest(std::move(own_digest)) {}
  virtual ~ExternalCode() = default;

  /// For the interpreter. The buffers have the declared types.
  virtual void run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const = 0;

  std::string name;
  std::string digest;  ///< Differs between any two that could give different results.
};

std::vector<Tensor> external_stage(std::string name, std::shared_ptr<const ExternalCode> code,
                                   std::vector<Tensor> inputs, const std::vector<TensorSpec>& outputs,
                                   const SourceLocation& where);

inline bool is_external(const Stage& stage) { return stage.body.as<stmt::Call>() != nullptr; }

/// `statement` with the inputs and outputs of each call in it put through `rule`.
Stmt rewrite_operands(const Stmt& statement, const std::function<Tensor(const Tensor&)>& rule);

}  // namespace weft
