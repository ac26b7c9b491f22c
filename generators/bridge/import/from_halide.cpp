// Checks a pipeline against its declaration, and gives it the entry of a kernel.

#include <sstream>

#include "bridge/import/imported_pipeline.h"
#include "bridge/import/own_runtime.h"
#include "emit/expr_emitter.h"
#include "emit/stmt_emitter.h"
#include "halide/module.h"
#include "weft/dsl/printer.h"
#include "weft/generators/halide.h"
#include "weft/runtime/contains.h"

namespace weft {
namespace {

namespace hl = Halide::Internal;

using PipelineFor = std::function<Halide::Pipeline(const Halide::Target&)>;

struct Declaration {
  std::string subject;  ///< Starts each message.
  std::vector<TensorSpec> inputs, outputs;
};

std::vector<std::string> names_of(const std::vector<TensorSpec>& specs) {
  std::vector<std::string> names;
  names.reserve(specs.size());
  for (const TensorSpec& spec : specs) names.push_back(spec.name);
  return names;
}

// Without the number that Halide adds to a name which is taken.
std::string written_name(const std::string& name) { return name.substr(0, name.find('$')); }

void check_type(const Declaration& declared, const char* role, const TensorSpec& spec,
                const Halide::Type& type, int rank) {
  if (halide_type(spec.dtype) == type && std::cmp_equal(spec.shape.size(), rank)) return;
  std::ostringstream actual;
  actual << type;
  fail("{}: the {} is declared as {}, but in Halide it is {} with {} dimensions", declared.subject, role,
       to_string(spec), actual.str(), rank);
}

void check_outputs(const Declaration& declared, const Halide::Pipeline& pipeline) {
  std::vector<std::string> names;
  std::vector<Halide::OutputImageParam> buffers;
  for (const Halide::Func& func : pipeline.outputs()) {
    for (const Halide::OutputImageParam& buffer : func.output_buffers()) {
      names.push_back(written_name(func.name()));
      buffers.push_back(buffer);
    }
  }
  if (buffers.size() != declared.outputs.size()) {
    fail("{}: it declares {} outputs ({}), but has {} ({})", declared.subject, declared.outputs.size(),
         quoted_list(names_of(declared.outputs)), buffers.size(), quoted_list(names));
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    const TensorSpec& spec = declared.outputs[i];
    if (spec.name != names[i] && contains(names, spec.name))
      fail("{}: output {} is declared as '{}', but the order in Halide is {}", declared.subject, i, spec.name,
           quoted_list(names));
    check_type(declared, "output", spec, buffers[i].type(), buffers[i].dimensions());
  }
}

// The position of the declared input for each argument.
std::vector<size_t> match_inputs(const Declaration& declared,
                                 const std::vector<Halide::Argument>& arguments) {
  const std::vector<std::string> names = names_of(declared.inputs);
  std::vector<size_t> positions;
  for (const Halide::Argument& argument : arguments) {
    const auto found = std::ranges::find(names, argument.name);
    if (found == names.end()) {
      fail("{}: it reads '{}', which is not among the declared inputs: {}", declared.subject, argument.name,
           quoted_list(names));
    }
    positions.push_back(found - names.begin());
    check_type(declared, "input", declared.inputs[positions.back()], argument.type, argument.dimensions);
  }
  return positions;
}

// Describes each of a kernel's buffers to Halide, and calls `function` unless no output has elements.
hl::Stmt entry_body(const Declaration& declared, const std::string& function,
                    const std::vector<Halide::Argument>& arguments, const std::vector<size_t>& positions) {
  std::vector<hl::BufferBuilder> buffers;
  size_t extents_before = 0;
  Halide::Expr has_work = hl::const_false();
  for (const std::vector<TensorSpec>* specs : {&declared.inputs, &declared.outputs}) {
    for (const TensorSpec& spec : *specs) {
      const Halide::Expr address = parameter_element(buffers_parameter, Halide::UInt(64), buffers.size());
      hl::BufferBuilder& buffer = buffers.emplace_back();
      buffer.host = Halide::reinterpret(Halide::Handle(), address);
      buffer.type = halide_type(spec.dtype);
      buffer.dimensions = static_cast<int>(spec.shape.size());
      Halide::Expr count = 1;
      for (size_t axis = spec.shape.size(); axis-- > 0;) {
        buffer.extents.push_back(parameter_element(sizes_parameter, Halide::Int(32), extents_before + axis));
        buffer.strides.push_back(count);
        count *= buffer.extents.back();
      }
      extents_before += spec.shape.size();
      if (specs == &declared.outputs) has_work = has_work || count > 0;
    }
  }
  std::vector<Halide::Expr> args = {hl::Variable::make(Halide::Handle(), thread_parameter)};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const hl::BufferBuilder& buffer = buffers[positions[i]];
    const Halide::Expr element =
        parameter_element("scalar", stored_type(declared.inputs[positions[i]].dtype), 0);
    args.push_back(arguments[i].is_buffer()
                       ? buffer.build()
                       : hl::Let::make("scalar", buffer.host, Halide::cast(buffer.type, element)));
  }
  for (size_t i = declared.inputs.size(); i < buffers.size(); ++i) args.push_back(buffers[i].build());
  const Halide::Expr status = hl::Variable::make(Halide::Int(32), "status");
  const Halide::Expr call = hl::Call::make(Halide::Int(32), function, args, hl::Call::Extern);
  return hl::IfThenElse::make(has_work,
                              hl::LetStmt::make("status", call, hl::AssertStmt::make(status == 0, status)));
}

Halide::Module lowered(const Declaration& declared, Halide::Pipeline pipeline, const Halide::Target& target,
                       const std::string& symbol) {
  check_outputs(declared, pipeline);
  std::vector<Halide::Argument> arguments = pipeline.infer_arguments();
  const std::vector<size_t> positions = match_inputs(declared, arguments);
  const std::string body = symbol + "_body";
  const Halide::Module plain = pipeline.compile_to_module(
      arguments, body,
      target.with_feature(Halide::Target::UserContext).with_feature(Halide::Target::NoBoundsQuery),
      Halide::LinkageType::Internal);
  Halide::Module module(symbol, target);
  // Another pipeline in the same library may have a constant of the same name.
  std::map<std::string, Halide::Expr> constants;
  for (const Halide::Buffer<>& buffer : plain.buffers()) {
    Halide::Buffer<> own = buffer.copy();
    own.set_name(fmt::format("{}_constant{}", symbol, constants.size()));
    constants[buffer.name() + ".buffer"] =
        hl::Variable::make(Halide::type_of<halide_buffer_t*>(), own.name() + ".buffer");
    module.append(own);
  }
  for (hl::LoweredFunc function : plain.functions()) {
    function.body = on_own_runtime(hl::substitute(constants, function.body), declared.subject);
    module.append(function);
  }
  module.append(hl::LoweredFunc(symbol, kernel_parameters(), entry_body(declared, body, arguments, positions),
                                Halide::LinkageType::Internal, Halide::NameMangling::C));
  return module;
}

// Later changes to the schedule do not reach the copy.
Halide::Pipeline copy_of(Halide::Pipeline pipeline) {
  std::vector<hl::Function> outputs;
  for (const Halide::Func& func : pipeline.outputs()) outputs.push_back(func.function());
  const std::vector<hl::Function> copies = hl::deep_copy(outputs, hl::build_environment(outputs)).first;
  Halide::Pipeline copy(std::vector<Halide::Func>(copies.begin(), copies.end()), pipeline.requirements());
  // The original owns its passes.
  for (const Halide::CustomLoweringPass& each : pipeline.custom_lowering_passes())
    copy.add_custom_lowering_pass(each.pass, [pipeline] {});
  return copy;
}

Operator imported(std::string name, PipelineFor pipeline_for, const std::vector<TensorSpec>& inputs,
                  const std::vector<TensorSpec>& outputs, const SourceLocation& where) {
  const Declaration declared = {located(where, fmt::format("Halide pipeline '{}'", name)), inputs, outputs};
  const auto lowering = [declared, pipeline_for = std::move(pipeline_for)](const Halide::Target& target,
                                                                           const std::string& symbol) {
    try {
      return lowered(declared, pipeline_for(target), target, symbol);
    } catch (const Halide::Error& error) {
      const std::string_view message = error.what();
      fail("{}: {}", declared.subject, message.substr(0, message.find_last_not_of('\n') + 1));
    }
  };
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (const TensorSpec& spec : inputs) tensors.push_back(input(spec.name, spec.dtype, spec.shape, where));
  const auto code = std::make_shared<const ImportedPipeline>(name, lowering);
  const std::vector<Tensor> results = external_stage(outputs.at(0).name, code, tensors, outputs, where);
  return {std::move(name), tensors, results, where};
}

}  // namespace

Operator from_halide(std::string name, const Halide::Pipeline& pipeline,
                     const std::vector<TensorSpec>& inputs, const std::vector<TensorSpec>& outputs,
                     SourceLocation where) {
  if (!pipeline.defined()) fail_at(where, "Halide pipeline '{}' has no outputs", name);
  for (const Halide::Func& func : pipeline.outputs()) {
    if (!func.defined())
      fail_at(where, "Halide pipeline '{}': its output '{}' is never defined", name, func.name());
  }
  // Each lowering takes a copy of its own, since a `Pipeline` keeps the last module that it made.
  return imported(
      std::move(name), [kept = copy_of(pipeline)](const Halide::Target&) { return copy_of(kept); }, inputs,
      outputs, where);
}

Operator from_halide(std::string name, hl::GeneratorFactory generator, const std::vector<TensorSpec>& inputs,
                     const std::vector<TensorSpec>& outputs, Halide::GeneratorParamsMap params,
                     SourceLocation where) {
  const auto build = [generator = std::move(generator),
                      params = std::move(params)](const Halide::Target& target) {
    const hl::AbstractGeneratorPtr instance = generator(Halide::GeneratorContext(target));
    instance->set_generatorparam_values(params);
    return instance->build_pipeline();
  };
  return imported(std::move(name), build, inputs, outputs, where);
}

}  // namespace weft
