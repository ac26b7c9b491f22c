// Makes a stage of a call, and reaches the tensors that calls are given.

#include "weft/dsl/external.h"

#include "weft/dsl/stage_parts.h"

namespace weft {

std::vector<Tensor> external_stage(std::string name, std::shared_ptr<const ExternalCode> code,
                                   std::vector<Tensor> inputs, const std::vector<TensorSpec>& outputs,
                                   const SourceLocation& where) {
  Stage stage{.kind = StageKind::script, .name = std::move(name), .results = outputs, .where = where};
  for (const auto& [output, dtype, shape] : outputs)
    stage.buffers.push_back(ir::storage(output, dtype, {shape.begin(), shape.end()}, where));
  stage.body = {stmt::Call{std::move(code), std::move(inputs), stage.buffers}, where};
  return results_of(std::make_shared<const Stage>(with_depth(std::move(stage))));
}

Stmt rewrite_operands(const Stmt& statement, const std::function<Tensor(const Tensor&)>& rule) {
  return ir::rewrite(statement, [&](const Stmt& each) {
    if (each.as<stmt::Call>() == nullptr) return each;
    stmt::Call call = *each.as<stmt::Call>();
    for (std::vector<Tensor>* tensors : {&call.inputs, &call.outputs}) {
      for (Tensor& tensor : *tensors) tensor = rule(tensor);
    }
    return Stmt(std::move(call), each->where);
  });
}

}  // namespace weft
