// Generates the headers, C source, objects and weights file of a library for a model.

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "c_text.h"
#include "executable_text.h"
#include "weft/aot/library.h"

#include "weft/exporter/library.h"
#include "weft/generators/object_code.h"
#include "weft/graph/constants.h"
#include "weft/runtime/allocate.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using aot::Function;
using aot::Interface;
using aot::Parameter;

// Each constant starts on a cache line.
constexpr size_t weights_alignment = 64;

/// Gathers the constants of all variants in the order that runs read them. Equal ones are stored once.
class WeightsFile {
 public:
  /// The constant's offset among the weights.
  size_t add(const Buffer& constant) {
    const std::string_view data(static_cast<const char*>(constant.data()), constant.bytes());
    const uint64_t hash = XXH3_64bits(data.data(), data.size());
    const auto known = offsets_.find(hash);
    if (known != offsets_.end() && weights().substr(known->second, data.size()) == data) return known->second;
    const size_t offset = offsets_[hash] = weights().size();
    bytes_ += data;
    bytes_.resize(round_up(bytes_.size(), weights_alignment));
    return offset;
  }

  [[nodiscard]] weft_weights_header header() const {
    weft_weights_header header{
        {}, WEFT_WEIGHTS_VERSION, weights().size(), XXH3_64bits(weights().data(), weights().size())};
    std::memcpy(header.magic, WEFT_WEIGHTS_MAGIC, sizeof(header.magic));
    return header;
  }

  std::string finish(const weft_weights_header& header) && {
    std::memcpy(bytes_.data(), &header, sizeof(header));
    return std::move(bytes_);
  }

 private:
  [[nodiscard]] std::string_view weights() const {
    return std::string_view(bytes_).substr(WEFT_WEIGHTS_START);
  }

  std::string bytes_ = std::string(WEFT_WEIGHTS_START, '\0');
  std::map<uint64_t, size_t> offsets_;
};

/// Packing runs here, so for a target that this CPU lacks its loops are compiled for this CPU.
std::vector<Buffer> packed_constants(Program program) {
  const Target target = cpu_supports(program.target.instructions) ? program.target : Target::host();
  std::map<size_t, Kernel> kernels;
  return compute_constants(program, [&](size_t index) {
    if (!kernels.contains(index)) kernels.emplace(index, jit(program.kernels[index].loops, target));
    return kernels.at(index);
  });
}

/// What a library holds for one target.
struct VariantCode {
  std::string definitions;
  std::string entry;  ///< A `weft_model_variant`.
  std::vector<NamedProgram> kernels;
};

VariantCode variant_code(const Program& program, const std::string& prefix, WeightsFile& weights) {
  const std::vector<Buffer> constants = packed_constants(program);
  const ExecutableTables tables(
      program, [&](size_t constant) { return std::pair(size_t{0}, weights.add(constants[constant])); });

  // The kernels that pack weights have done their work, and are left out.
  VariantCode code;
  std::vector<std::string> symbols(program.kernels.size(), "NULL");
  for (const weft_step& step : tables.steps) {
    if (step.kind != WEFT_STEP_CALL || symbols[step.operand] != "NULL") continue;
    symbols[step.operand] = fmt::format("{}k{}", prefix, step.operand);
    code.kernels.push_back({symbols[step.operand], program.kernels[step.operand].loops});
    code.definitions += aot::kernel_declaration(symbols[step.operand]);
  }
  const aot::ExecutableText run = aot::executable_text(tables, symbols, prefix);
  code.definitions += run.definitions;
  code.entry = fmt::format("{{{}, {}}}", aot::target_entry(program.target), run.initializer);
  return code;
}

std::string definitions(const Interface& interface, const Function& load, const Function& map,
                        const Function& run, const Function& infer) {
  return fmt::format(R"(
{} {{
  return weft_model_load_v4(&library, weights_path, model);
}}

{} {{
  return weft_model_map_v4(&library, weights_path, model);
}}

{} {{
{}  return weft_model_run_v4(&library, workspace, tensors);
}}

{} {{
{}  return weft_model_infer_v4(&library, tensors, {});
}}

const char* {}_target(void) {{ return weft_model_target_v4(&library); }}
)",
                     interface.prototype(load), interface.prototype(map), interface.prototype(run),
                     interface.tensor_list(run), interface.prototype(infer), interface.tensor_list(infer),
                     interface.output_list(), interface.name());
}

}  // namespace

GeneratedFiles generate_model_library(const std::string& name, std::vector<ModelVariant> variants) {
  aot::sort_best_first(variants, [](const ModelVariant& variant) { return variant.program.target; });
  std::vector<Parameter> parameters;
  const auto add_parameter = [&](const std::string& tensor, const SymbolicType& type, bool is_output) {
    parameters.push_back({tensor, type.dtype, type.shape.size(), to_string(type), is_output});
  };
  const Program& any = variants[0].program;
  std::string states;
  for (size_t i = 0; i < any.inputs.size(); ++i) {
    const ProgramInput& input = any.inputs[i];
    if (!input.state_axis) {
      add_parameter(input.name, input.type, false);
    } else if (input.type.rank() > WEFT_MAX_RANK) {
      fail("'{}' has rank {}, and the C interface takes at most {}", input.name, input.type.rank(),
           WEFT_MAX_RANK);
    } else {
      states += fmt::format("\n * State {} is {}.", i - parameters.size(), aot::c_string(input.name));
    }
  }
  for (const ProgramOutput& output : std::span(any.outputs).first(any.outputs.size() - any.state_count()))
    add_parameter(output.name, {output.type.dtype, output.greatest_extents}, true);
  const Interface interface(name, parameters);
  const Function load{"load",
                      fmt::format("Reads and checks {}.weights, which was written with this library.", name),
                      {{"const char*", "weights_path", "const char*", ""},
                       {"weft_model**", "model", "weft::aot::Model&", ".out()"}},
                      {}};
  Function map = load;
  map.suffix = "map";
  map.comment =
      "The same, but processes share the file's pages. Nothing may write into the file while it is in use.";
  const Function run{
      "run",
      "An output whose shape depends on data has its bound above; weft_workspace_output gives its shape.\n"
      " * If infer gives it an extent of -1, it has no bound: pass null, and it stays in the workspace." +
          states,
      {{"weft_workspace*", "workspace", "const weft::aot::Workspace&", ".get()"}},
      interface.parameters()};
  const Function infer = interface.infer_function("Reads only the elements that give sizes.");

  GeneratedFiles files;
  WeightsFile weights;
  std::string source = interface.source_start();
  std::string entries;
  for (const auto& [label, program] : variants) {
    const VariantCode code = variant_code(program, aot::symbol_prefix(name, program.target), weights);
    source += "\n" + code.definitions;
    entries += "    " + code.entry + ",\n";
    files[fmt::format("{}.{}.o", name, label)] = object_code(code.kernels, program.target);
  }
  const weft_weights_header header = weights.header();
  source += fmt::format("\nstatic const weft_model_variant variants[] = {{\n{}}};\n", entries);
  source +=
      fmt::format("\nstatic const weft_model_library library = {{\n    {}, {}u, {:#x}u, {}, variants}};\n",
                  interface.signature(), header.bytes, header.checksum, variants.size());
  files[name + ".c"] = source + definitions(interface, load, map, run, infer);
  files[name + ".h"] = interface.c_header({load, map, run, infer});
  files[name + ".hpp"] = interface.cpp_header({load, map, run, infer});
  files[name + ".weights"] = std::move(weights).finish(header);
  return files;
}

}  // namespace weft
