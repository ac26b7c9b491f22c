#pragma once
// Compiles an operator into a kernel that this process can call.

#include "weft/dsl/operator.h"
#include "weft/runtime/context.h"
#include "weft/schedules/schedule.h"
#include "weft/schedules/target.h"

namespace weft {

struct LoopProgram;

/// Machine code for one operator. Immutable, cheap to copy, and safe to call from many threads.
class Kernel {
 public:
  /// `code` keeps `function` alive.
  Kernel(Operator op, weft_kernel_function function, std::shared_ptr<const void> code)
      : op_(std::move(op)), function_(function), code_(std::move(code)) {}

  /// Checks the inputs and returns new outputs. Uses a context of the calling thread's, with all cores.
  std::vector<Buffer> operator()(const std::vector<Buffer>& inputs) const;

  /// Checks all buffers and writes `outputs`.
  void run(Context& context, const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const;

  [[nodiscard]] const Operator& op() const { return op_; }
  /// For `Context::run`, which checks nothing.
  [[nodiscard]] weft_kernel_function function() const { return function_; }

 private:
  Operator op_;
  weft_kernel_function function_;
  std::shared_ptr<const void> code_;
};

// Any number of threads may compile at once. A target that this CPU cannot run is refused.
Kernel jit(const Operator& op, const Schedule& schedule, const Target& target = Target::host());
/// With the planner's schedule.
Kernel jit(const Operator& op, const Target& target = Target::host());
Kernel jit(const LoopProgram& program, const Target& target = Target::host());

}  // namespace weft
