// Lowers an imported pipeline once for each target, and runs it for the interpreter.

#include "bridge/import/imported_pipeline.h"

#include <sstream>

#include "emit/stmt_emitter.h"
#include "halide/module.h"
#include "jit/object_loader.h"
#include "weft/runtime/digest.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

// Halide prints floats with six digits.
class ExactFloats : public hl::IRVisitor {
 public:
  std::string text;

 private:
  using IRVisitor::visit;
  void visit(const hl::FloatImm* constant) override { text += fmt::format("{:a} ", constant->value); }
};

Halide::Target with_own_floats(const Halide::Target& target) {
  return target.without_feature(Halide::Target::StrictFloat).without_feature(Halide::Target::TSAN);
}

Halide::Target host_target() { return with_own_floats(halide_target(Target::host())); }

}  // namespace

ImportedPipeline::ImportedPipeline(std::string own_name, Lowering lowering)
    : ExternalCode(std::move(own_name), digest_of(lowering(host_target(), "pipeline"))),
      lowering_(std::move(lowering)) {}

Halide::Module ImportedPipeline::module_for(const Halide::Target& target) const {
  const Halide::Target own = with_own_floats(target);
  const std::lock_guard lock(mutex_);
  if (!modules_.contains(own.to_string()))
    modules_.emplace(own.to_string(), lowering_(own, symbol_of(*this)));
  return modules_.at(own.to_string());
}

void ImportedPipeline::run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const {
  if (const std::lock_guard lock(mutex_); !host_code_) {
    Halide::Module module(symbol_of(*this), host_target());
    module.set_any_strict_float(true);
    merge(module_for(host_target()), module);
    module.functions().back().linkage = Halide::LinkageType::External;
    host_code_ = load_object(compile_module(module, Halide::OutputFileType::object), {symbol_of(*this)})[0];
  }
  std::vector<void*> addresses;
  std::vector<int32_t> extents;
  for (const std::vector<Buffer>* buffers : {&inputs, &outputs}) {
    for (const Buffer& buffer : *buffers) {
      addresses.push_back(buffer.data());
      for (const int64_t extent : buffer.shape()) extents.push_back(static_cast<int32_t>(extent));
    }
  }
  Context(1).run(reinterpret_cast<weft_kernel_function>(const_cast<void*>(host_code_.get())),
                 addresses.data(), extents.data());
}

std::vector<const ImportedPipeline*> pipelines_called_by(const LoopProgram& program) {
  std::vector<const ImportedPipeline*> pipelines;
  ir::visit(program.body, [&](const Stmt& each) {
    if (const auto* call = each.as<stmt::Call>())
      pipelines.push_back(&dynamic_cast<const ImportedPipeline&>(*call->code));
  });
  return pipelines;
}

std::string digest_of(const Halide::Module& module) {
  std::ostringstream text;
  text << module;
  ExactFloats floats;
  for (const hl::LoweredFunc& function : module.functions()) function.body.accept(&floats);
  for (const Halide::Buffer<>& buffer : module.buffers())
    text << digest({reinterpret_cast<const char*>(buffer.begin()), buffer.size_in_bytes()});
  return digest(text.str() + floats.text);
}

}  // namespace weft
