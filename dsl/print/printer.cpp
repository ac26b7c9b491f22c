// Writes operators, loop programs and statements as indented lines.

#include "weft/dsl/printer.h"

#include "print/expr_printer.h"
#include "weft/dsl/external.h"
#include "weft/dsl/loop_program.h"
#include "weft/dsl/sizes.h"
#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {
namespace {

const char* loop_prefix(LoopKind kind) {
  // clang-format off
  switch (kind) {
    case LoopKind::unrolled: return "unrolled ";
    case LoopKind::vectorized: return "vectorized ";
    case LoopKind::parallel: return "parallel ";
    case LoopKind::serial: break;
  }
  // clang-format on
  return "";
}

const char* memory_suffix(Memory memory) { return memory == Memory::registers ? " in registers" : ""; }

std::string type_text(DType dtype, const std::vector<Dim>& shape, ExprPrinter& exprs) {
  return fmt::format("{}[{}]", to_string(dtype), exprs.print(std::vector<Expr>(shape.begin(), shape.end())));
}

// Names are given out in the order of the calls to `exprs_`. C++ leaves the order of arguments open, so
// those calls are kept in separate statements.
class Printer {
 public:
  std::string take() { return std::move(text_); }

  void print(const Stmt& statement) {
    if (!statement.defined()) return;
    where_ = statement->where;
    std::visit([&](const auto& kind) { print(kind); }, statement->kind);
  }

  void print(const Operator& op) {
    heading("operator", op, op.outputs());
    ++depth_;
    if (!op.kind().empty()) {
      const std::string attributes = to_string(op.attributes());
      line("kind {}{}{}", printed_name(op.kind()), attributes.empty() ? "" : " ", attributes);
    }
    for (const StagePtr& stage : op.stages()) {
      if (stage->kind == StageKind::compute) {
        print_compute(stage);
      } else {
        print_script(stage);
      }
    }
    --depth_;
  }

  void print(const LoopProgram& program) {
    heading("kernel", program.op, program.outputs);
    indented(program.body);
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += std::string(2 * depth_, ' ') + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  void indented(const Stmt& body) {
    const size_t before = text_.size();
    ++depth_;
    print(body);
    if (text_.size() == before) line("pass");
    --depth_;
  }

  std::string declarations(const std::vector<Tensor>& tensors) {
    std::vector<std::string> parts;
    for (const Tensor& tensor : tensors) {
      const std::string type = type_text(tensor.dtype(), tensor.shape(), exprs_);
      parts.push_back(exprs_.name_of(tensor) + ": " + type);
    }
    return listed(parts);
  }

  std::string ranges(const std::vector<Axis>& axes) {
    std::vector<std::string> parts;
    for (const Axis& axis : axes) {
      const std::string extent = exprs_.print(axis.extent());
      parts.push_back(exprs_.name_of(axis) + " < " + extent);
    }
    return listed(parts);
  }

  void heading(const char* keyword, const Operator& op, const std::vector<Tensor>& outputs) {
    const std::string inputs = declarations(op.inputs());
    line("{} {}({}) -> ({}):", keyword, printed_name(op.name()), inputs, declarations(outputs));
    // A likely value changes no result, and is left out so that a tuned plan is found without it.
    for (const Dim& size : op.size_dims()) {
      if (condition_on(size).defined()) line("  {} is {}", exprs_.print(size), to_string(size->traits));
    }
    for (const auto& [output, input] : op.updates())
      line("  {} updates {}", printed_name(output), printed_name(input));
  }

  void print_compute(const StagePtr& stage) {
    std::vector<std::string> names;
    for (size_t i = 0; i < stage->results.size(); ++i) names.push_back(exprs_.name_of(Tensor(stage, i)));
    const std::string axes = ranges(stage->axes);
    const std::string reduction_axes = ranges(stage->reduction_axes);
    const std::string values = exprs_.print(stage->values);
    if (const std::optional<Reducer>& reducer = stage->reducer) {
      line("{}[{}] = {}({} for {})", listed(names), axes, printed_name(reducer->name()), values,
           reduction_axes.empty() ? "()" : reduction_axes);
      print_reducer(*reducer, stage->values);
    } else {
      line("{}[{}] = {}", listed(names), axes, values);
    }
    for (const Axis& axis : stage->axes) exprs_.release(axis);
    for (const Axis& axis : stage->reduction_axes) exprs_.release(axis);
  }

  // The start and the step are printed too, since different reducers may share a name.
  void print_reducer(const Reducer& reducer, const std::vector<Expr>& values) {
    std::vector<Expr> so_far;
    std::vector<Expr> next;
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string suffix = values.size() == 1 ? "" : std::to_string(i);
      so_far.push_back(ir::variable("so_far" + suffix, reducer.start()[i].dtype()));
      next.push_back(ir::variable("next" + suffix, values[i].dtype()));
    }
    const std::string start = exprs_.print(reducer.start());
    line("  from {} by {} in {} order", start, exprs_.print(reducer.step(so_far, next)),
         reducer.order() == Order::any ? "any" : "fixed");
    for (const Expr& variable : so_far) exprs_.release(variable);
    for (const Expr& variable : next) exprs_.release(variable);
  }

  void print_script(const StagePtr& stage) {
    // Each buffer stands under the name of the result that it becomes.
    std::vector<Tensor> results;
    std::map<Tensor, Tensor> renamed;
    for (size_t i = 0; i < stage->buffers.size(); ++i) {
      results.emplace_back(stage, i);
      renamed[stage->buffers[i]] = results.back();
    }
    line("script {} -> ({}):", printed_name(stage->name), declarations(results));
    indented(ir::replace_tensors(stage->body, renamed));
  }

  void print(const stmt::For& loop) {
    const std::string begin = exprs_.print(loop.begin);
    const std::string extent = exprs_.print(loop.extent);
    line("{}for {} in {}range({}){}:", loop_prefix(loop.kind), exprs_.name_of(loop.counter),
         begin == "0" ? "" : "(" + begin + ") + ", extent, loop.keeps_order ? " in order" : "");
    indented(loop.body);
    exprs_.release(loop.counter);
  }

  void print(const stmt::Repeat& loop) {
    line("while true:");
    indented(loop.body);
  }

  void print(const stmt::Break& /*jump*/) { line("break"); }
  void print(const stmt::Continue& /*jump*/) { line("continue"); }

  void print(const stmt::If& branch, const char* keyword = "if") {
    line("{} {}:", keyword, exprs_.print(branch.condition));
    indented(branch.then);
    if (const auto* chained = branch.otherwise.as<stmt::If>()) {
      print(*chained, "elif");
    } else if (branch.otherwise.defined()) {
      line("else:");
      indented(branch.otherwise);
    }
  }

  void print(const stmt::Let& let) {
    const std::string value = exprs_.print(let.value);
    line("let {} = {}", exprs_.name_of(let.variable), value);
    print(let.body);
    exprs_.release(let.variable);
  }

  void print(const stmt::Store& store) {
    const std::string target = exprs_.print(ir::load(store.tensor, store.indices));
    line("{} = {}", target, exprs_.print(store.value));
  }

  void print(const stmt::Allocate& allocation) {
    line("allocate {}{}", declarations({allocation.tensor}), memory_suffix(allocation.memory));
    print(allocation.body);
    exprs_.release(allocation.tensor);
  }

  void print(const stmt::Assert& check) {
    const std::string condition = exprs_.print(check.condition);
    // Moving a definition to another line must not change its text.
    const std::string place = ir::escape_message(located(where_, ""));
    const std::string message = check.message.substr(check.message.starts_with(place) ? place.size() : 0);
    line("assert {}, {}{}{}", condition, in_quotes(message), check.values.empty() ? "" : ", ",
         exprs_.print(check.values));
  }

  void print(const stmt::Prefetch& hint) {
    line("prefetch {}", exprs_.print(ir::load(hint.tensor, hint.indices)));
  }

  void print(const stmt::Call& call) {
    const auto names = [&](const std::vector<Tensor>& tensors) {
      return listed(tensors, [&](const Tensor& tensor) { return exprs_.name_of(tensor); });
    };
    const std::string outputs = names(call.outputs);
    line("{} = call {}({})  # {}", outputs, printed_name(call.code->name), names(call.inputs),
         call.code->digest);
  }

  void print(const stmt::Block& block) {
    for (const Stmt& statement : block.statements) print(statement);
  }

  ExprPrinter exprs_;
  std::string text_;
  size_t depth_ = 0;
  SourceLocation where_;
};

template <class Value>
std::string printed(const Value& value) {
  Printer printer;
  printer.print(value);
  return printer.take();
}

}  // namespace

std::string to_string(const Expr& expr) { return ExprPrinter().print(expr); }

std::string to_string(const TensorSpec& spec) {
  ExprPrinter exprs;
  return printed_name(spec.name) + ": " + type_text(spec.dtype, spec.shape, exprs);
}

std::string to_string(const Stmt& statement) { return printed(statement); }
std::string to_string(const Operator& op) { return printed(op); }
std::string to_string(const LoopProgram& program) { return printed(program); }

}  // namespace weft
