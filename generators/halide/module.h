#pragma once
// Packages a kernel for Halide's back end, and compiles it.

#include <Halide.h>

#include "weft/dsl/loop_program.h"
#include "weft/generators/halide_pass.h"
#include "weft/generators/object_code.h"
#include "weft/runtime/fail.h"
#include "weft/schedules/target.h"

namespace weft {

Halide::Target halide_target(const Target& target);

/// The kernel's body, ready for its parallel loops to be split off.
Halide::Internal::Stmt kernel_statement(const LoopProgram& program, const Halide::Target& target,
                                        const HalidePass& pass = {});

/// The parameters of a `weft_kernel_function`.
std::vector<Halide::Argument> kernel_parameters();

/// A module with the function `symbol`, a `weft_kernel_function`. It calls only kernel_abi.h and the C
/// library.
Halide::Module make_module(const LoopProgram& program, const Halide::Target& target,
                           const std::string& symbol, const HalidePass& pass = {});

/// Adds the functions and constants of `part` that `whole` lacks.
void merge(const Halide::Module& part, Halide::Module& whole);

/// One of the files that Halide can make of `module`.
std::string compile_module(const Halide::Module& module, Halide::OutputFileType kind);

/// An object file with a function for each program.
std::string compile_together(const std::vector<NamedProgram>& programs, const Halide::Target& machine,
                             const HalidePass& pass = {});

/// Runs `action`. Whatever Halide objects to, we should have refused or avoided earlier.
template <class Action>
auto with_halide(const std::string& operator_name, const Action& action) {
  try {
    return action();
  } catch (const Halide::Error& error) {
    internal_error(fmt::format("code generation for '{}' failed: {}", operator_name, error.what()));
  }
}

}  // namespace weft
