// Caches kernels by their loops, and compiles new ones in a child process when there is a deadline.

#include "compiler.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "child.h"
#include "weft/dsl/printer.h"
#include "weft/generators/kernel_code.h"

namespace weft::tuner {
namespace {

/// Machine code by the text of its loops, in CBOR. It ends at the first kernel that is refused.
std::string code_of_all(const Program& program) {
  std::mutex mutex;
  nlohmann::json codes = nlohmann::json::object();
  CompileOptions options;
  options.compile_kernel = [&](const LoopProgram& loops, const Target& target) {
    const std::string code = kernel_code(loops, target);
    const std::scoped_lock lock(mutex);
    codes[to_string(loops)] = code;
    return load_kernel(loops.op, code);
  };
  try {
    compile_kernels(program, options);
  } catch (const std::exception&) {
    // The parent tries what is missing, and so meets the same error.
  }
  std::string bytes;
  nlohmann::json::to_cbor(codes, bytes);
  return bytes;
}

}  // namespace

CompiledModel Compiler::compile(Program program) {
  CompileOptions options;
  options.compile_kernel = [&](const LoopProgram& loops, const Target& target) {
    const std::string text = to_string(loops);
    {
      const std::scoped_lock lock(mutex_);
      if (const auto found = kernels_.find(text); found != kernels_.end()) return found->second;
    }
    const Kernel kernel = jit(loops, target);
    const std::scoped_lock lock(mutex_);
    return kernels_.try_emplace(text, kernel).first->second;
  };
  return weft::compile(std::move(program), options);
}

std::optional<CompiledModel> Compiler::compile_within(Program program, double seconds) {
  Program missing = program;
  std::erase_if(missing.kernels,
                [&](const ProgramKernel& each) { return kernels_.contains(to_string(each.loops)); });
  if (missing.kernels.empty() || std::isinf(seconds)) return compile(std::move(program));

  const ChildResult child = run_in_child([&] { return code_of_all(missing); }, seconds);
  if (child.end == ChildResult::End::stopped) return std::nullopt;
  if (child.end == ChildResult::End::returned) {
    const nlohmann::json codes = nlohmann::json::from_cbor(child.text);
    for (const ProgramKernel& each : missing.kernels) {
      const std::string text = to_string(each.loops);
      if (codes.contains(text))
        kernels_.try_emplace(text, load_kernel(each.loops.op, codes[text].get<std::string>()));
    }
  }
  return compile(std::move(program));
}

}  // namespace weft::tuner
