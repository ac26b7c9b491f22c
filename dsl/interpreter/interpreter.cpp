// Runs the stages of an operator in order, or the loops that it was lowered to.

#include "weft/dsl/interpreter.h"

#include <algorithm>
#include <utility>

#include "interpreter/statement_runner.h"
#include "weft/dsl/arguments.h"
#include "weft/dsl/loop_program.h"
#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// Counts through every position of some axes, the last one fastest.
class Odometer {
 public:
  Odometer(const std::vector<Axis>& axes, Evaluator& evaluator) {
    for (const Axis& axis : axes) {
      counters_.push_back(evaluator.resolve(axis));
      extents_.push_back(evaluator.value(evaluator.resolve(axis.extent())));
    }
  }

  /// Both say whether there is such a position.
  bool start() {
    for (Term* counter : counters_) counter->bind(0);
    return std::ranges::all_of(extents_, [](int64_t extent) { return extent > 0; });
  }
  bool step() {
    for (size_t axis = counters_.size(); axis-- > 0;) {
      if (++counters_[axis]->value < extents_[axis]) return true;
      counters_[axis]->value = 0;
    }
    return false;
  }

 private:
  std::vector<Term*> counters_;
  Shape extents_;
};

std::vector<Term*> resolve_all(const std::vector<Expr>& exprs, Evaluator& evaluator) {
  std::vector<Term*> terms;
  terms.reserve(exprs.size());
  for (const Expr& expr : exprs) terms.push_back(evaluator.resolve(expr));
  return terms;
}

std::vector<Expr> step_of(const Stage& stage, const std::vector<Expr>& so_far) {
  std::vector<Expr> step = stage.reducer->step(so_far, stage.values);
  for (size_t part = 0; part < step.size() && stage.is_ragged; ++part)
    step[part] =
        ir::make(Op::select, step[part].dtype(), {stage.values[part]->args[0], step[part], so_far[part]});
  return step;
}

// A stage with no reducer starts at its values and takes no steps.
void run_compute(const StagePtr& stage, Evaluator& evaluator) {
  std::vector<Cells*> results;
  std::vector<Expr> so_far;
  for (size_t part = 0; part < stage->results.size(); ++part) {
    const Tensor result(stage, part);
    results.push_back(&evaluator.cells(result));
    results.back()->hold(Buffer(current_type(result, evaluator)));
    so_far.push_back(ir::variable("so_far", result.dtype()));
  }
  const std::optional<Reducer>& reducer = stage->reducer;
  const std::vector<Term*> totals = resolve_all(so_far, evaluator);
  const std::vector<Term*> start = resolve_all(reducer ? reducer->start() : stage->values, evaluator);
  const std::vector<Term*> step = resolve_all(reducer ? step_of(*stage, so_far) : so_far, evaluator);

  std::vector<Scalar> next(totals.size());
  const auto assign_together = [&](const std::vector<Term*>& values) {
    evaluator.advance();
    for (size_t part = 0; part < totals.size(); ++part) next[part] = evaluator.value(values[part]);
    for (size_t part = 0; part < totals.size(); ++part) totals[part]->bind(next[part]);
  };

  Odometer elements(stage->axes, evaluator);
  Odometer reduction(stage->reduction_axes, evaluator);
  int64_t offset = 0;
  for (bool element = elements.start(); element; element = elements.step(), ++offset) {
    assign_together(start);
    for (bool more = reducer && reduction.start(); more; more = reduction.step()) assign_together(step);
    for (size_t part = 0; part < totals.size(); ++part) results[part]->write(offset, totals[part]->value);
  }
}

// Runs `body`, which must write all of `buffers`, and returns them.
std::vector<Buffer> run_statements(const Stmt& body, const std::vector<Tensor>& buffers,
                                   Evaluator& evaluator) {
  for (const Tensor& buffer : buffers) {
    if (Cells& cells = evaluator.cells(buffer); !cells.exists)
      cells.allocate(current_type(buffer, evaluator));
  }
  execute(body, evaluator);

  std::vector<Buffer> results;
  for (const Tensor& buffer : buffers) {
    const Cells cells = std::exchange(evaluator.cells(buffer), {});
    const auto gap = std::find(cells.unwritten.begin(), cells.unwritten.end(), true);
    if (gap != cells.unwritten.end()) {
      fail("element {} of '{}' is never written", gap - cells.unwritten.begin(), buffer.name());
    }
    results.push_back(cells.buffer);
  }
  return results;
}

void bind_call(const Operator& op, const std::vector<Buffer>& inputs, Evaluator& evaluator) {
  const Binding binding = bind_inputs(op, inputs);
  for (size_t i = 0; i < binding.sizes.size(); ++i) evaluator.bind_size(op.sizes()[i], binding.sizes[i]);
  for (size_t i = 0; i < inputs.size(); ++i) evaluator.cells(op.inputs()[i]).hold(inputs[i]);
}

std::vector<Buffer> run_program(const LoopProgram& program, const std::vector<Buffer>& inputs,
                                Evaluator& evaluator) {
  bind_call(program.op, inputs, evaluator);
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    if (const auto input = program.op.input_updated_by(i))
      evaluator.cells(program.outputs[i]).hold(inputs[*input].clone());
  }
  return run_statements(program.body, program.outputs, evaluator);
}

}  // namespace

std::vector<Buffer> interpret(const Operator& op, const std::vector<Buffer>& inputs) {
  Evaluator evaluator;
  bind_call(op, inputs, evaluator);
  for (const StagePtr& stage : op.stages()) {
    if (stage->kind == StageKind::compute) {
      run_compute(stage, evaluator);
      continue;
    }
    const std::vector<Buffer> results = run_statements(stage->body, stage->buffers, evaluator);
    for (size_t i = 0; i < results.size(); ++i) evaluator.cells(Tensor(stage, i)).hold(results[i]);
  }

  // Copies, since an output may also be an input or another output.
  std::vector<Buffer> outputs;
  for (const Tensor& output : op.outputs()) outputs.push_back(evaluator.cells(output).buffer.clone());
  return outputs;
}

std::vector<Buffer> interpret(const LoopProgram& program, const std::vector<Buffer>& inputs) {
  Evaluator evaluator;
  return run_program(program, inputs, evaluator);
}

void check_independence(const LoopProgram& program, const std::vector<Buffer>& inputs) {
  RaceWatch watch;
  Evaluator evaluator;
  evaluator.race_watch = &watch;
  run_program(program, inputs, evaluator);
}

Expr evaluate(const Expr& expr) {
  Evaluator evaluator;
  return constant_of(evaluator.value(evaluator.resolve(expr)), expr.dtype());
}

}  // namespace weft
