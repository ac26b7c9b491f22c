// Puts a kernel between Halide's buffers, and on Halide's threads, heap and errors.

#include "bridge/kernel_call.h"

#include <ranges>

#include "bridge/expressions.h"
#include "emit/expr_emitter.h"
#include "emit/stmt_emitter.h"
#include "halide/module.h"
#include "weft/schedules/lower.h"
#include "weft/schedules/recipe.h"

namespace weft::bridge {
namespace {

namespace hl = Halide::Internal;

Halide::Expr call(Halide::Type result, const std::string& name, const std::vector<Halide::Expr>& args) {
  return hl::Call::make(result, name, args, hl::Call::Extern);
}

Halide::Expr failure(const std::string& message, const std::vector<Halide::Expr>& values = {}) {
  return hl::requirement_failed_error(hl::const_false(), message_parts(message, values));
}

class OnHalidesRuntime : public hl::IRMutator {
  using IRMutator::visit;

  Halide::Expr visit(const hl::Call* each) override {
    if (each->name == "weft_scratch_pop") return 0;
    if (each->name != "weft_kernel_fail") return IRMutator::visit(each);
    return failure(each->args[0].as<hl::StringImm>()->value, {each->args[1], each->args[2]});
  }

  hl::Stmt visit(const hl::LetStmt* let) override {
    const auto* push = let->value.as<hl::Call>();
    if (push == nullptr || push->name != "weft_scratch_push") return IRMutator::visit(let);
    constexpr int line = 64;
    const Halide::Expr lines = Halide::cast<int32_t>(Halide::min(push->args[0] / line + 1, INT32_MAX));
    return hl::Allocate::make(let->name, Halide::UInt(8), Halide::MemoryType::Heap, {line, lines},
                              hl::const_true(), mutate(let->body));
  }
};

/// One of the stage's buffers, and the whole dense tensor that the kernel takes in its place.
class Operand {
 public:
  Operand(const Tensor& tensor, bool is_flat, Translator& sizes, size_t position)
      : tensor_(tensor), name_(fmt::format("weft.operand{}", position)) {
    dense_.type = halide_type(tensor.dtype());
    for (const Dim& extent : tensor.shape() | std::views::reverse) {
      dense_.strides.push_back(count_);
      dense_.extents.push_back(sizes.value(max(extent, 0)));
      count_ *= dense_.extents.back();
    }
    if (is_flat) {
      dense_.strides = {1};
      dense_.extents = {count_};
    }
    dense_.dimensions = static_cast<int>(dense_.extents.size());
    dense_.host = hl::Variable::make(Halide::Handle(), name_ + ".copy");
    is_flat_ = is_flat;
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Halide::Expr& count() const { return count_; }
  [[nodiscard]] Halide::Expr buffer() const {
    return hl::Variable::make(Halide::type_of<halide_buffer_t*>(), name_);
  }

  [[nodiscard]] Halide::Expr address() const {
    const auto number = [](const Halide::Expr& pointer) { return Halide::reinterpret<uint64_t>(pointer); };
    return Halide::select(fits(), number(call(Halide::Handle(), hl::Call::buffer_get_host, {buffer()})),
                          number(dense_.host));
  }

  [[nodiscard]] hl::Stmt ask_for(const std::vector<Halide::Expr>& extents) const {
    std::vector<hl::Stmt> statements = {hl::Evaluate::make(0)};
    for (int i = 0; i < dense_.dimensions; ++i)
      statements.push_back(hl::Evaluate::make(
          call(buffer().type(), hl::Call::buffer_set_bounds, {buffer(), i, 0, extents[i]})));
    return hl::Block::make(statements);
  }
  [[nodiscard]] hl::Stmt ask_for_all() const { return ask_for(dense_.extents); }

  [[nodiscard]] hl::Stmt require_inside() const {
    Halide::Expr is_inside = hl::const_true();
    Halide::Expr is_empty = hl::const_false();
    for (int i = 0; i < dense_.dimensions && !is_flat_; ++i) {
      const Halide::Expr first = field(hl::Call::buffer_get_min, i);
      const Halide::Expr extent = field(hl::Call::buffer_get_extent, i);
      is_inside = is_inside && first >= 0 && first + extent <= dense_.extents[i];
      is_empty = is_empty || extent <= 0;
    }
    return hl::AssertStmt::make(
        is_inside || is_empty,
        failure(ir::escape_message(fmt::format(
            "the pipeline asks for elements of '{}' that are outside its shape", tensor_.name()))));
  }

  [[nodiscard]] hl::Stmt copy_in() const { return copy(buffer(), dense_.build()); }
  [[nodiscard]] hl::Stmt copy_out() const { return copy(dense_.build(), buffer()); }

  [[nodiscard]] hl::Stmt with_room(const hl::Stmt& body) const {
    return hl::Allocate::make(name_ + ".copy", stored_type(tensor_.dtype()), Halide::MemoryType::Heap,
                              {Halide::max(count_, 1)}, !fits(), body);
  }

 private:
  [[nodiscard]] Halide::Expr field(const char* getter, int dimension) const {
    return call(Halide::Int(32), getter, {buffer(), dimension});
  }

  // A row is Halide's own, and as long as the bounds query asked.
  [[nodiscard]] Halide::Expr fits() const {
    Halide::Expr all = hl::const_true();
    for (int i = 0; i < dense_.dimensions && !is_flat_; ++i) {
      all = all && field(hl::Call::buffer_get_min, i) == 0 &&
            field(hl::Call::buffer_get_extent, i) == dense_.extents[i] &&
            field(hl::Call::buffer_get_stride, i) == dense_.strides[i];
    }
    return all;
  }

  [[nodiscard]] hl::Stmt copy(const Halide::Expr& from, const Halide::Expr& to) const {
    const Halide::Expr status = hl::Variable::make(Halide::Int(32), "weft.status");
    const Halide::Expr on_host = hl::make_zero(Halide::type_of<halide_device_interface_t*>());
    return hl::IfThenElse::make(
        !fits() && count_ > 0,
        hl::LetStmt::make("weft.status", call(Halide::Int(32), "halide_buffer_copy", {from, on_host, to}),
                          hl::AssertStmt::make(status == 0, status)));
  }

  Tensor tensor_;
  std::string name_;
  hl::BufferBuilder dense_;
  Halide::Expr count_ = 1;
  bool is_flat_;
};

hl::Stmt kernel_body(const ExternKernel& kernel, const Target& target) {
  const LoopProgram program =
      lower(kernel.op, kernel.schedule ? *kernel.schedule : generic_schedule(kernel.op, target));
  const Halide::Target machine = halide_target(target).without_feature(Halide::Target::StrictFloat);
  return OnHalidesRuntime().mutate(kernel_statement(program, machine));
}

}  // namespace

bool ExternKernel::has_flat_outputs() const {
  return !std::ranges::all_of(op.outputs(), [&](const Tensor& each) {
    return std::ranges::equal(each.shape(), op.outputs()[0].shape(), ir::same);
  });
}

hl::Stmt kernel_call(const ExternKernel& kernel, const Target& target, const Halide::Expr& sizes,
                     const std::vector<Halide::Expr>& buffers) {
  const Operator& op = kernel.op;
  Translator translator({});
  for (size_t i = 0; i < op.sizes().size(); ++i)
    translator.bind(op.size_dims()[i], parameter_element(sizes_parameter, Halide::Int(32), i));
  std::vector<Operand> operands;
  for (const Tensor& tensor : op.inputs() | std::views::drop(op.sizes().size()))
    operands.emplace_back(tensor, false, translator, operands.size());
  const size_t inputs = operands.size();
  Halide::Expr longest = 1;
  for (const Tensor& tensor : op.outputs())
    longest = Halide::max(
        longest,
        operands.emplace_back(tensor, kernel.has_flat_outputs(), translator, operands.size()).count());

  std::vector<hl::Stmt> query = {hl::Evaluate::make(0)};
  std::vector<hl::Stmt> before;
  std::vector<hl::Stmt> after;
  std::vector<Halide::Expr> addresses(op.sizes().size(), hl::make_zero(Halide::UInt(64)));
  for (size_t i = 0; i < operands.size(); ++i) {
    addresses.push_back(operands[i].address());
    if (i < inputs) {
      query.push_back(operands[i].ask_for_all());
      before.push_back(operands[i].copy_in());
    } else {
      if (kernel.has_flat_outputs()) query.push_back(operands[i].ask_for({longest}));
      before.push_back(operands[i].require_inside());
      after.push_back(operands[i].copy_out());
    }
  }
  // Halide's own queries are known by name, and need no copy of the kernel.
  const auto* last = buffers.back().as<hl::Variable>();
  const bool may_run = last == nullptr || last->name.find(".bounds_query") == std::string::npos;
  const hl::Stmt body = may_run ? kernel_body(kernel, target) : hl::Evaluate::make(0);
  hl::Stmt run = hl::Block::make({hl::Block::make(before),
                                  hl::LetStmt::make(buffers_parameter, array_of(addresses), body),
                                  hl::Block::make(after)});
  for (const Operand& operand : operands) run = operand.with_room(run);
  const Halide::Expr is_query =
      call(Halide::Bool(), hl::Call::buffer_is_bounds_query, {operands.back().buffer()});
  hl::Stmt whole =
      hl::LetStmt::make(sizes_parameter, sizes, hl::IfThenElse::make(is_query, hl::Block::make(query), run));
  for (size_t i = 0; i < operands.size(); ++i)
    whole = hl::LetStmt::make(operands[i].name(), buffers[i], whole);
  return whole;
}

}  // namespace weft::bridge
