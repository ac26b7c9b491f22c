#pragma once
// Machine instructions that take several steps of a sum at once, each defined in the language.

#include "weft/dsl/operator.h"
#include "weft/runtime/cpu.h"

namespace weft {

/// An instruction for `Schedule::tensorize`. Each lane of it holds a run of elements of both operands.
struct Intrinsic {
  /// The instruction at one width.
  struct Instruction {
    InstructionSet needs;
    int lanes;  ///< Of its result.
    std::string llvm_name;
  };

  enum class Form : uint8_t {
    sum,            ///< `sums = f(a, b)`
    total,          ///< `totals = f(totals, a, b)`
    total_of_words  ///< The same, with `a` and `b` typed as the totals are.
  };

  std::string name;
  /// What one lane computes: from two inputs of one constant length, a `sum` over that length.
  Operator definition;
  std::vector<Instruction> instructions;  ///< Narrowest first.
  Form form = Form::sum;

  /// "vpdpbusd", "pmaddubsw", "pmaddwd", "sdot", "udot" and "vdpbf16ps".
  static const std::vector<Intrinsic>& builtin();
  /// The built-in one of that name, or null.
  static const Intrinsic* named(const std::string& name);

  /// The steps of a 32-bit sum that it takes at once.
  [[nodiscard]] int steps() const;
  [[nodiscard]] bool runs_on(InstructionSet instructions) const;
};

}  // namespace weft
