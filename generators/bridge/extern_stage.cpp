// Registers the kernels of extern stages, and runs them for pipelines that have not linked them.

#include "bridge/extern_stage.h"

#include <cstdarg>
#include <mutex>
#include <ranges>

#include "bridge/kernel_call.h"
#include "bridge/names.h"
#include "emit/expr_emitter.h"
#include "emit/stmt_emitter.h"
#include "halide/module.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/digest.h"
#include "weft/schedules/lower.h"

namespace weft::bridge {
namespace {

namespace hl = Halide::Internal;

// A call's arguments are the key, the instruction set, the JIT's context, the sizes and then this many
// buffers. LLVM allows a function only one signature, so null pointers come first where a stage has fewer.
constexpr const char* function_name = "weft_extern_stage";
constexpr size_t leading_arguments = 4;
constexpr size_t buffer_slots = 32;
constexpr int no_instruction_set = -1;
constexpr int compiled_in_process = 1 << 8;

using Entry = int(Halide::JITUserContext* context, void* const* buffers, const int32_t* sizes);

/// Compiled pipelines keep only the key, so a kernel stays for as long as the process. Equal ones share an
/// entry.
class Registry {
 public:
  static Registry& of_process() {
    static auto* const registry = new Registry;  // Halide's JIT may be gone before a static one is destroyed.
    return *registry;
  }

  std::string add(const ExternKernel& kernel) {
    std::string key = digest(to_string(kernel.op) + (kernel.schedule ? kernel.schedule->to_json() : ""));
    const std::lock_guard lock(mutex_);
    kernels_.try_emplace(key, kernel);
    return key;
  }

  const ExternKernel& find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = kernels_.find(key);
    if (found == kernels_.end())
      fail(
          "an extern stage runs a kernel that this process does not know; call weft::to_halide on its "
          "operator first");
    return found->second;
  }

  Entry* entry(const std::string& key, const std::function<hl::JITModule()>& compile) {
    const std::lock_guard lock(compiling_);
    if (!compiled_.contains(key)) compiled_.emplace(key, compile());
    return reinterpret_cast<Entry*>(compiled_.at(key).main_function());
  }

 private:
  std::mutex mutex_, compiling_;
  std::map<std::string, ExternKernel> kernels_;
  std::map<std::string, hl::JITModule> compiled_;
};

size_t buffer_count(const ExternKernel& kernel) {
  return kernel.op.inputs().size() - kernel.op.sizes().size() + kernel.op.outputs().size();
}

// Halide settles this when it lowers the pipeline, and only then is the kernel planned.
Halide::Expr target_code() {
  using Halide::Target;
  using Halide::target_has_feature;
  const auto code = [](InstructionSet instructions) { return static_cast<int>(instructions); };
  const Halide::Expr has_avx512 =
      target_has_feature(Target::AVX512_Skylake) || target_has_feature(Target::AVX512_Cannonlake) ||
      target_has_feature(Target::AVX512_Zen4) || target_has_feature(Target::AVX512_Zen5) ||
      target_has_feature(Target::AVX512_SapphireRapids);
  const Halide::Expr x86 = Halide::select(
      has_avx512, code(InstructionSet::avx512), target_has_feature(Target::AVX2), code(InstructionSet::avx2),
      target_has_feature(Target::SSE41) || target_has_feature(Target::AVX), code(InstructionSet::sse41),
      no_instruction_set);
  const Halide::Expr arm = Halide::select(target_has_feature(Target::ARMDotProd),
                                          code(InstructionSet::neon_dot), code(InstructionSet::neon));
  const Halide::Expr instructions =
      Halide::select(Halide::target_bits() != 64, no_instruction_set, Halide::target_arch_is(Target::X86),
                     x86, Halide::target_arch_is(Target::ARM), arm, no_instruction_set);
  return second_of(strictness_mark(),
                   instructions | Halide::select(target_has_feature(Target::JIT), compiled_in_process, 0));
}

Target target_of(int64_t code, const ExternKernel& kernel) {
  if (code == no_instruction_set)
    fail("the kernel of '{}' needs x86-64 with at least sse41, or 64-bit ARM, which the Halide target is not",
         kernel.op.name());
  Target target = Target::host();
  target.instructions = static_cast<InstructionSet>(code % compiled_in_process);
  constexpr int typical_threads = 4;
  return code >= compiled_in_process ? target : Target::parse(target.name()).with_threads(typical_threads);
}

Operator alone(const Stage& stage, const Operator& op) {
  std::vector<Tensor> inputs;
  // No tensor of the stage's own has a line break in its name by chance.
  for (const Dim& size : op.size_dims()) inputs.push_back(input("size\n" + size->name, u8, {size}));
  std::map<std::string, Tensor> by_name;
  for (const Tensor& read : tensors_read(stage))
    by_name[read.name()] = inputs.emplace_back(input(read.name(), read.dtype(), read.shape()));
  const Stage own = rewrite_stage(stage, [&](const Expr& node) {
    if (node->op != Op::load || node->tensor.stage()->kind == StageKind::storage) return node;
    return ir::load(by_name.at(node->tensor.name()), node->args, node->where);
  });
  return {stage.name, inputs, results_of(std::make_shared<const Stage>(own)), stage.where};
}

std::vector<Halide::Var> dimensions_for(size_t rank) {
  std::vector<Halide::Var> vars;
  for (size_t axis = rank; axis-- > 0;) vars.emplace_back(fmt::format("i{}", axis));
  return vars;
}

// A result that its stage holds as a row.
Source shaped(const Source& row, const TensorSpec& result, Translator& sizes) {
  const std::vector<Halide::Var> vars = dimensions_for(result.shape.size());
  Halide::Expr offset = 0;
  Halide::Expr count = 1;
  for (size_t i = 0; i < vars.size(); ++i) {
    offset += vars[i] * count;
    count *= sizes.value(result.shape[vars.size() - 1 - i]);
  }
  Halide::Func view(Names().fresh(result.name));
  view(vars) = row.at({hl::simplify(Halide::max(Halide::min(offset, count - 1), 0))});
  return {view};
}

hl::JITModule compiled(const ExternKernel& kernel, int code) {
  std::vector<Halide::Expr> buffers;
  for (size_t i = 0; i < buffer_count(kernel); ++i)
    buffers.push_back(
        Halide::reinterpret<halide_buffer_t*>(parameter_element(buffers_parameter, Halide::UInt(64), i)));
  const Target target = target_of(code, kernel);
  const Halide::Target machine = halide_target(target)
                                     .without_feature(Halide::Target::NoRuntime)
                                     .with_feature(Halide::Target::JIT)
                                     .with_feature(Halide::Target::UserContext);
  const hl::Stmt call =
      kernel_call(kernel, target, hl::Variable::make(Halide::Handle(), sizes_parameter), buffers);
  std::vector<hl::LoweredFunc> functions;
  const hl::Stmt body = hl::lower_parallel_tasks(call, functions, "kernel", machine);
  functions.emplace_back("kernel", kernel_parameters(), body, Halide::LinkageType::ExternalPlusArgv,
                         Halide::NameMangling::C);
  Halide::Module module("kernel", machine);
  module.set_any_strict_float(true);
  for (const hl::LoweredFunc& function : functions) module.append(function);
  return {module, functions.back()};
}

}  // namespace

std::vector<Source> define_extern_stage(Halide::Func func, const Stage& stage,
                                        const std::optional<Schedule>& schedule, const Operator& op,
                                        const std::vector<Halide::ExternFuncArgument>& inputs,
                                        Translator& sizes) {
  const ExternKernel kernel = {alone(stage, op), schedule};
  if (buffer_count(kernel) > buffer_slots)
    fail_at(stage.where, "'{}' has {} inputs and outputs, and an extern stage has at most {}", stage.name,
            buffer_count(kernel), buffer_slots);
  std::vector<Halide::Expr> values;
  for (const Dim& size : op.size_dims()) values.push_back(sizes.value(size));
  const Halide::Expr null = hl::make_zero(Halide::Handle());
  const Halide::Expr context = Halide::reinterpret(
      Halide::Handle(),
      Halide::select(Halide::target_has_feature(Halide::Target::JIT),
                     Halide::reinterpret<uint64_t>(hl::Variable::make(Halide::Handle(), thread_parameter)),
                     Halide::Expr(uint64_t{0})));
  std::vector<Halide::ExternFuncArgument> args = {Halide::Expr(Registry::of_process().add(kernel)),
                                                  target_code(), context, array_of(values)};
  args.insert(args.end(), buffer_slots - buffer_count(kernel), null);
  args.insert(args.end(), inputs.begin(), inputs.end());
  std::vector<Halide::Type> types;
  for (const TensorSpec& result : stage.results) types.push_back(halide_type(result.dtype));
  func.define_extern(function_name, args, types,
                     dimensions_for(kernel.has_flat_outputs() ? 1 : stage.results[0].shape.size()),
                     Halide::NameMangling::C);
  // The kernel computes all of its outputs each time.
  func.compute_root();
  std::vector<Source> sources;
  for (const TensorSpec& result : stage.results) {
    const Source whole = {func, static_cast<int>(sources.size())};
    sources.push_back(kernel.has_flat_outputs() ? shaped(whole, result, sizes) : whole);
  }
  return sources;
}

hl::Stmt in_place_of(const hl::Call& call) {
  if (call.name != function_name) return {};
  const ExternKernel& kernel = Registry::of_process().find(call.args[0].as<hl::StringImm>()->value);
  const Halide::Expr code = call.args[1].as<hl::Call>()->args[1];
  return kernel_call(kernel, target_of(hl::as_const_int(code).value(), kernel),
                     call.args[leading_arguments - 1],
                     {call.args.end() - static_cast<std::ptrdiff_t>(buffer_count(kernel)), call.args.end()});
}

}  // namespace weft::bridge

// On x86-64 and 64-bit ARM under Linux, pointers are passed to a variadic function as to any other.
// NOLINTNEXTLINE(cert-dcl50-cpp)
extern "C" int weft_extern_stage(const char* key, int code, Halide::JITUserContext* context,
                                 const int32_t* sizes, ...) {
  using namespace weft::bridge;
  std::array<void*, buffer_slots> buffers = {};
  va_list rest;
  va_start(rest, sizes);
  for (void*& buffer : buffers) buffer = va_arg(rest, void*);
  va_end(rest);
  // No exception may pass through Halide's code.
  const auto report = [&](const char* message) {
    if (context != nullptr) context->handlers.custom_error(context, message);
    return int{halide_error_code_generic_error};
  };
  try {
    Registry& registry = Registry::of_process();
    const ExternKernel& kernel = registry.find(key);
    Entry* const entry =
        registry.entry(fmt::format("{} {}", key, code), [&] { return compiled(kernel, code); });
    return entry(context, &buffers[buffer_slots - buffer_count(kernel)], sizes);
  } catch (const std::exception& error) {
    return report(error.what());
  } catch (const Halide::Error& error) {
    return report(error.what());
  }
}
