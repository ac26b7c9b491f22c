// Generates the headers, C source and objects of a library for one operator.

#include <fmt/format.h>

#include "c_text.h"
#include "executable_text.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage.h"
#include "weft/exporter/hosts.h"
#include "weft/exporter/library.h"
#include "weft/generators/listing.h"
#include "weft/generators/object_code.h"
#include "weft/graph/building.h"
#include "weft/graph/running_passes.h"
#include "weft/operators/symbolic_type.h"
#include "weft/runtime/fail.h"
#include "weft/schedules/lower.h"

namespace weft {
namespace {

using aot::Function;
using aot::Interface;
using aot::Parameter;

std::vector<Tensor> parameter_tensors(const Operator& op) {
  std::vector<Tensor> tensors = op.inputs();
  tensors.insert(tensors.end(), op.outputs().begin(), op.outputs().end());
  return tensors;
}

Interface make_interface(const std::string& name, const Operator& op,
                         const std::vector<KernelVariant>& variants) {
  std::vector<Parameter> parameters;
  for (const Tensor& tensor : parameter_tensors(op)) {
    const size_t position = parameters.size();
    const bool packed =
        std::ranges::any_of(variants, [&](const auto& each) { return each.plan.packers.contains(position); });
    parameters.push_back({tensor.name(), tensor.dtype(), tensor.rank(),
                          to_string(SymbolicType(tensor.dtype(), tensor.shape())),
                          position >= op.inputs().size(),
                          packed ? std::optional(tensor.type().shape) : std::nullopt});
    if (parameters.back().is_output)
      parameters.back().updates = op.input_updated_by(position - op.inputs().size());
  }
  return {name, parameters};
}

struct Functions {
  Function infer, run, pack, run_packed;

  [[nodiscard]] bool packs() const { return !pack.tensors.empty(); }
  [[nodiscard]] std::vector<Function> all() const {
    return packs() ? std::vector{run, infer, pack, run_packed} : std::vector{run, infer};
  }
};

Functions functions_of(const Interface& interface) {
  const Function::Other context{"weft_context*", "context", "const weft::aot::Context&", ".get()"};
  Functions functions{interface.infer_function("Reads no elements."),
                      {"run",
                       "A null context stands for one of the calling thread's, with all cores.",
                       {context},
                       interface.parameters()},
                      {"pack",
                       "Packs the weights once, which running otherwise does on every call.",
                       {context},
                       {},
                       {{"weft_packed**", "packed", "weft::aot::Packed&", ".out()"}}},
                      {"run_packed",
                       "Runs with weights that were packed before.",
                       {context, {"const weft_packed*", "packed", "const weft::aot::Packed&", ".get()"}},
                       {}}};
  for (const Parameter& parameter : interface.parameters()) {
    (parameter.packed_shape ? functions.pack : functions.run_packed).tensors.push_back(parameter);
  }
  return functions;
}

std::string definitions(const Interface& interface, const Functions& functions) {
  const auto define = [&](const Function& function, const std::string& rest) {
    return fmt::format("\n{} {{\n{}  {};\n}}\n", interface.prototype(function),
                       interface.tensor_list(function), rest);
  };
  std::string text = define(functions.run, "return weft_kernel_run_v4(&library, context, tensors)") +
                     define(functions.infer, "return weft_kernel_infer_v4(&library, tensors, " +
                                                 interface.output_list() + ")");
  if (functions.packs()) {
    text +=
        define(functions.pack, "return weft_kernel_pack_v4(&library, context, tensors, packed)") +
        define(functions.run_packed, "return weft_kernel_run_packed_v4(&library, context, packed, tensors)");
  }
  return text + fmt::format("\nconst char* {}_target(void) {{ return weft_kernel_target_v4(&library); }}\n",
                            interface.name());
}

struct LoweredVariant {
  std::vector<NamedProgram> programs;  ///< The kernel itself comes first.
  std::string entry;                   ///< An initializer for a `weft_kernel_variant`.
};

LoweredVariant lower_variant(const std::string& name, const Operator& op, const KernelVariant& variant) {
  const std::string prefix = aot::symbol_prefix(name, variant.options.target);
  const Plan& plan = variant.plan;
  if (plan.op.sizes() != op.sizes()) fail("the plan for '{}' does not keep its named sizes", op.name());
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    if (plan.op.input_updated_by(i) != op.input_updated_by(i))
      fail("the plan for '{}' does not update the same inputs in place", op.name());
  }
  const auto loops_of = [&](const Plan& each) {
    return after_loop_passes(lower(each.op, each.schedule), each.op.name(), variant.options);
  };
  LoweredVariant lowered{{{prefix + "main", loops_of(plan)}}, ""};
  std::vector<std::string> packers(std::max<size_t>(op.inputs().size(), 1), "{NULL, 0}");
  for (const auto& [position, packer] : plan.packers) {
    const std::string symbol = fmt::format("{}pack{}", prefix, position);
    lowered.programs.push_back(
        {symbol, loops_of(RecipeBook::builtin().plan(packer, variant.options.target))});
    packers.at(position) = fmt::format("{{{}, {}}}", symbol, packer.outputs()[0].type().bytes());
  }
  lowered.entry = fmt::format("    {{{0}, {1}main, (const weft_packer[]){{{2}}}}},\n",
                              aot::target_entry(variant.options.target), prefix, fmt::join(packers, ", "));
  return lowered;
}

}  // namespace

GeneratedFiles generate_kernel_library(const std::string& name, const Operator& op,
                                       std::vector<KernelVariant> variants) {
  aot::sort_best_first(variants, [](const KernelVariant& variant) { return variant.options.target; });
  const Interface interface = make_interface(name, op, variants);
  const Functions functions = functions_of(interface);

  GeneratedFiles files;
  const aot::ExecutableText shapes = aot::executable_text(ExecutableTables(op), {}, "shape_");
  std::string source = interface.source_start() + shapes.definitions + "\n";
  std::string entries;
  for (const KernelVariant& variant : variants) {
    const LoweredVariant lowered = lower_variant(name, op, variant);
    for (const NamedProgram& program : lowered.programs) source += aot::kernel_declaration(program.symbol);
    entries += lowered.entry;
    const std::string stem = name + "." + variant.label;
    files[stem + ".o"] = object_code(lowered.programs, variant.options.target);
    files[stem + ".loops"] = to_string(lowered.programs[0].program);
    files[stem + ".s"] =
        listing(lowered.programs[0].program, {}, variant.options.target, KernelView::assembly);
  }
  source += fmt::format("\nstatic const weft_kernel_variant variants[] = {{\n{}}};\n", entries);
  source += fmt::format("\nstatic const weft_kernel_library library = {{\n    {}, {}, {}, variants}};\n",
                        interface.signature(), shapes.initializer, variants.size());
  source += fmt::format(
      "\n/* For the libraries that PyTorch and ONNX Runtime load. */\n"
      "const weft_hosted_kernel weft_hosted_{} = {{&library, {}, {}, {}, {}}};\n",
      name, aot::c_string(op.name()), aot::c_string(onnx_domain_of(op.name())),
      aot::c_string(torch_schema(op)), aot::c_string(host_description(op)));
  files[name + ".c"] = source + definitions(interface, functions);
  files[name + ".h"] = interface.c_header(functions.all());
  files[name + ".hpp"] = interface.cpp_header(functions.all());
  return files;
}

}  // namespace weft
