#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "c_text.h"
#include "size_text.h"
#include "weft/aot/library.h"
#include "weft/dsl/ir.h"
#include "weft/dsl/stmt.h"
#include "weft/exporter/library.h"
#include "weft/generators/object_code.h"
#include "weft/graph/constants.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

using aot::Function;
using aot::Interface;
using aot::Parameter;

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
    bytes_.resize((bytes_.size() + 63) / 64 * 64);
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
std::vector<Buffer> packed_constants(const Program& program) {
  const Target target = cpu_supports(program.target.instructions) ? program.target : Target::host();
  std::map<size_t, Kernel> kernels;
  return compute_constants(program, [&](size_t index) {
    if (!kernels.contains(index)) kernels.emplace(index, jit(program.kernels[index].loops, target));
    return kernels.at(index);
  });
}

/// Writes a program's steps as the C function that `weft_model_variant` describes.
class RunWriter {
 public:
  RunWriter(const Program& program, std::string prefix, WeightsFile& weights)
      : program_(program),
        prefix_(std::move(prefix)),
        weights_(weights),
        constants_(packed_constants(program)) {
    for (const Step& each : program.steps) std::visit([&](const auto& kind) { write(kind); }, each);
    write_outputs();
  }

  [[nodiscard]] std::vector<NamedProgram> kernels() const {
    std::vector<NamedProgram> programs;
    for (const auto& [index, symbol] : symbols_) programs.push_back({symbol, program_.kernels[index].loops});
    return programs;
  }

  [[nodiscard]] std::string source() const {
    std::string text = "\n";
    for (const auto& kernel : symbols_) text += aot::kernel_declaration(kernel.second);
    const size_t parameters = program_.inputs.size() + program_.outputs.size();
    return text + fmt::format(R"(
static int32_t {}run(weft_thread* thread, void* const* buffers, const int32_t* unused) {{
  char* const weights = (char*)buffers[{}];
  char* const arena = (char*)buffers[{}];
  int64_t* const extents = (int64_t*)buffers[{}];
  int32_t sizes[{}] = {{0}};
  (void)thread, (void)unused, (void)weights, (void)extents, (void)sizes;
{}  return 0;
}}
)",
                              prefix_, parameters, parameters + 1, parameters + 2, counts_.size() + 1, body_);
  }

 private:
  std::string address(const Place& place) {
    if (place.space == Place::Space::input) return fmt::format("buffers[{}]", place.position);
    if (place.space == Place::Space::arena) return fmt::format("arena + {}", place.position);
    return fmt::format("weights + {}", weights_.add(constants_[place.position]));
  }

  void write(const step::Call& call) {
    const std::string& symbol = symbols_[call.kernel] = fmt::format("{}k{}", prefix_, call.kernel);
    std::vector<std::string> buffers;
    for (const Place& place : call.buffers) buffers.push_back(address(place));
    std::vector<std::string> sizes;
    for (const Expr& size : call.sizes) sizes.push_back("(int32_t)" + aot::size_text(size, counts_));
    body_ +=
        fmt::format("  /* {} */\n  if ({}(thread, (void* const[]){{{}}}, {})) return 1;\n",
                    aot::c_string(call.name), symbol, fmt::join(buffers, ", "),
                    sizes.empty() ? "NULL" : fmt::format("(const int32_t[]){{{}}}", fmt::join(sizes, ", ")));
  }

  void write(const step::ReadCount& count) {
    body_ +=
        fmt::format("  memcpy(&sizes[{}], {}, sizeof(int32_t));\n", counts_.size(), address(count.place));
    counts_.push_back(count.name);
  }

  void write(const step::Require& check) {
    body_ += fmt::format("  if (!{}) return weft_kernel_fail(thread, {}, 0, 0);\n",
                         aot::size_text(check.condition, counts_),
                         aot::c_string(ir::escape_message(check.message)));
  }

  void write_outputs() {
    size_t extent = 0;
    for (const ProgramInput& input : program_.inputs) extent += input.type.shape.size();
    size_t parameter = program_.inputs.size();
    for (const ProgramOutput& output : program_.outputs) {
      std::string bytes = fmt::format("(size_t){}", size_in_bytes(output.bound.dtype));
      for (const Dim& dim : output.extents) {
        body_ += fmt::format("  extents[{}] = {};\n", extent, aot::size_text(dim, counts_));
        bytes += fmt::format(" * (size_t)extents[{}]", extent++);
      }
      if (output.bound.bytes() > 0)
        body_ += fmt::format("  memcpy(buffers[{}], arena + {}, {});\n", parameter, output.offset, bytes);
      ++parameter;
    }
  }

  const Program& program_;
  std::string prefix_;
  WeightsFile& weights_;
  std::vector<Buffer> constants_;
  std::map<size_t, std::string> symbols_;
  std::vector<std::string> counts_;
  std::string body_;
};

std::string definitions(const Interface& interface, const Function& load, const Function& map,
                        const Function& run) {
  return fmt::format(R"(
{} {{
  return weft_model_load_v1(&library, weights_path, model);
}}

{} {{
  return weft_model_map_v1(&library, weights_path, model);
}}

{} {{
{}  return weft_model_run_v1(&library, workspace, tensors);
}}

const char* {}_target(void) {{ return weft_model_target_v1(&library); }}
)",
                     interface.prototype(load), interface.prototype(map), interface.prototype(run),
                     interface.tensor_list(run), interface.name());
}

}  // namespace

GeneratedFiles generate_model_library(const std::string& name, std::vector<ModelVariant> variants) {
  aot::sort_best_first(variants, [](const ModelVariant& variant) { return variant.program.target; });
  std::vector<Parameter> parameters;
  Shape extents;
  const auto add_parameter = [&](const std::string& tensor, const TensorType& type, bool is_output) {
    parameters.push_back({tensor, type.dtype, type.shape.size(), to_string(type), is_output});
    extents.insert(extents.end(), type.shape.begin(), type.shape.end());
  };
  for (const ProgramInput& input : variants[0].program.inputs) add_parameter(input.name, input.type, false);
  for (const ProgramOutput& output : variants[0].program.outputs)
    add_parameter(output.name, output.bound, true);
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
      "An output whose shape depends on data has its bound above; weft_workspace_output gives its shape.",
      {{"weft_workspace*", "workspace", "const weft::aot::Workspace&", ".get()"}},
      interface.parameters()};

  GeneratedFiles files;
  WeightsFile weights;
  std::string source = interface.source_start();
  std::string entries;
  for (const auto& [label, program] : variants) {
    const std::string prefix = aot::symbol_prefix(name, program.target);
    const RunWriter writer(program, prefix, weights);
    source += writer.source();
    entries += fmt::format("    {{{}, {}run, {}}},\n", aot::target_entry(program.target), prefix,
                           program.arena_bytes);
    files[fmt::format("{}.{}.o", name, label)] = object_code(writer.kernels(), program.target);
  }
  const weft_weights_header header = weights.header();
  source += fmt::format("\nstatic const weft_model_variant variants[] = {{\n{}}};\n", entries);
  source += fmt::format(
      "\nstatic const weft_model_library library = {{\n    {}, {}, {}u, {:#x}u, {}, variants}};\n",
      interface.signature(), aot::shape_text(extents), header.bytes, header.checksum, variants.size());
  files[name + ".c"] = source + definitions(interface, load, map, run);
  files[name + ".h"] = interface.c_header({load, map, run});
  files[name + ".hpp"] = interface.cpp_header({load, map, run});
  files[name + ".weights"] = std::move(weights).finish(header);
  return files;
}

}  // namespace weft
