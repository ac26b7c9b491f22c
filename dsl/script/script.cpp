// The arrays, variables, loops and branches of a script: checks their use and tells the `Recorder`.

#include "weft/dsl/script.h"

#include "language/conversion.h"
#include "script/recorder.h"
#include "weft/dsl/printer.h"
#include "weft/dsl/stage_parts.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

// Literals and index expressions adapt, as they do beside any operand.
Expr stored_value(const Tensor& storage, const Operand& value) {
  const Expr& given = require_defined(value.expr, value.where);
  const DType type = storage.dtype();
  if (given->is_literal && (!is_float(given.dtype()) || is_float(type))) return constant(type, value);
  if (given.dtype() == type) return given;
  if (given->is_index && given.dtype() == i32 && (type == i64 || is_float(type))) return cast(type, value);
  fail_at(value.where, "'{}' holds {}, but is given {}; cast() the value", storage.name(), to_string(type),
          to_string(given.dtype()));
}

Expr checked_condition(const Operand& condition) {
  const DType type = require_defined(condition.expr, condition.where).dtype();
  if (type != boolean)
    fail_at(condition.where, "a condition must be a bool, not {}; compare it", to_string(type));
  return condition.expr;
}

Expr checked_bound(const std::string& loop, const Operand& bound) {
  const Expr& given = require_defined(bound.expr, bound.where);
  if (is_integer(given.dtype())) {
    if (given.as_integer()) return constant(i32, bound);
    if (given.dtype() == i32) return given;
    if (size_in_bytes(given.dtype()) < size_in_bytes(i32)) return cast(i32, bound);
  }
  fail_at(bound.where, "loop '{}' counts in i32, but is given {}; cast() it", loop, to_string(given.dtype()));
}

Tensor make_storage(std::string name, DType dtype, const std::vector<Dim>& shape,
                    const SourceLocation& where) {
  return ir::storage(std::move(name), dtype, {shape.begin(), shape.end()}, where);
}

// How far `to` lies beyond `from`. Data wraps, so its difference is taken only where it is positive.
Expr distance(const Expr& from, const Expr& to, const SourceLocation& where) {
  if (from.as_integer() == 0) return to;
  const Expr difference = Operand(to, where) - from;
  return difference->is_index ? difference : select(from < to, difference, 0);
}

Expr iteration_count(const Expr& begin, const Expr& end, const Expr& step, const SourceLocation& where) {
  if (step.as_integer() == 1) return distance(begin, end, where);
  return select(step > 0, ceil_div(distance(begin, end, where), step),
                ceil_div(distance(end, begin, where), -step));
}

}  // namespace

Element::Element(std::shared_ptr<Recorder> recorder, const Expr& address)
    : Expr(recorder->read(address)), recorder_(std::move(recorder)), address_(address) {}

SourceLocation Element::address_where() const { return address_->where; }

void Element::operator=(const Operand& value) && {
  const Tensor& storage = address_->tensor;
  recorder_->add({stmt::Store{storage, address_->args, stored_value(storage, value)}, address_->where});
}

Element Array::operator()(const std::vector<Expr>& indices, SourceLocation where) const {
  return {recorder_, storage_(indices, where)};
}

Var::Var(const std::shared_ptr<Recorder>& recorder, std::string name, DType type, const Operand& initial)
    : cell_(recorder, ir::storage(std::move(name), type, {}, initial.where)) {
  recorder->allocate(cell_.storage_);
  *this = initial;
}

Var::Var(const Var& other, SourceLocation where)
    : Var(other.cell_.recorder_, other.cell_.name(), other.dtype(), {other, where}) {}

Expr Var::step(int direction) {
  const Operand before(*this, {});
  *this = Operand(direction > 0 ? before + 1 : before - 1, {});
  cell_.recorder_->note_increment(before.expr);
  return before.expr;
}

LoopRange LoopRange::with_kind(LoopKind kind) const {
  if (kind_ != LoopKind::serial) {
    fail_at(where_, "loop '{}' can be only one of parallel, vectorized and unrolled; split it in a schedule",
            name_);
  }
  LoopRange loop = *this;
  loop.kind_ = kind;
  return loop;
}

LoopRange LoopRange::parallel() const { return with_kind(LoopKind::parallel); }
LoopRange LoopRange::vectorize() const { return with_kind(LoopKind::vectorized); }
LoopRange LoopRange::unroll() const { return with_kind(LoopKind::unrolled); }

LoopRange LoopRange::in_order() const {
  LoopRange loop = *this;
  loop.keeps_order_ = true;
  return loop;
}

LoopRange::Iteration::Iteration(const LoopRange& loop) : loop_(loop) {
  const bool by_ones = loop.step_.as_integer() == 1;
  first_ = by_ones ? loop.begin_ : ir::integer(0);
  count_ = iteration_count(loop.begin_, loop.end_, loop.step_, loop.where_);
  // The counter is an index expression only if its bounds are. Otherwise it is data, and wraps.
  counter_ = ir::make({.op = Op::variable,
                       .name = loop.name_,
                       .where = loop.where_,
                       .is_index = first_->is_index && count_->is_index});
  value_ =
      by_ones ? counter_ : Operand(Operand(counter_, loop.where_) * loop.step_, loop.where_) + loop.begin_;
  loop.recorder_->open_counted_loop(counter_, first_, count_, loop.where_);
}

LoopRange::Iteration::~Iteration() {
  if (open_) loop_.recorder_->abandon_loop(loop_.where_);
}

void LoopRange::Iteration::operator++() {
  open_ = false;  // Even if this throws.
  open_ = loop_.recorder_->end_loop_body([&](const Stmt& body) {
    return Stmt(stmt::For{counter_, first_, count_, loop_.kind_, body, nullptr, loop_.keeps_order_},
                loop_.where_);
  });
}

Branch Branch::else_when(const Operand& condition, const Statements& body) && {
  recorder_->add_arm(id_, checked_condition(condition), body, condition.where);
  return *this;
}

void Branch::otherwise(const Statements& body, SourceLocation where) && {
  recorder_->add_arm(id_, true, body, where);
}

Script::Script(std::string name, Where where)
    : recorder_(std::make_shared<Recorder>(std::move(name), where)) {}

Script::~Script() { recorder_->discard(); }

Array Script::output(std::string name, DType dtype, const std::vector<Dim>& shape, const Operand& fill,
                     Where where) {
  const Tensor storage = make_storage(std::move(name), dtype, shape, where);
  const Expr value = stored_value(storage, {fill.expr, where});
  if (value->op != Op::constant) {
    fail_at(where, "the fill of output '{}' must be a constant, not {}", storage.name(), to_string(value));
  }
  recorder_->add_output(storage, fill_loops(storage, value, where));
  return {recorder_, storage};
}

Array Script::output(std::string name, const Tensor& initial, Where where) {
  if (!initial.defined()) fail_at(where, "output '{}' starts as a tensor that was never given a value", name);
  const Tensor storage = make_storage(std::move(name), initial.dtype(), initial.shape(), where);
  const auto copy = [&](const std::vector<Expr>& at) {
    return Stmt(stmt::Store{storage, at, ir::load(initial, at, where)}, where);
  };
  recorder_->add_output(storage, fill_loops(storage, {storage.shape().begin(), storage.shape().end()}, copy));
  return {recorder_, storage};
}

Array Script::scratch(std::string name, DType dtype, const std::vector<Dim>& shape, const Operand& fill,
                      Where where) {
  const Tensor storage = make_storage(std::move(name), dtype, shape, where);
  recorder_->allocate(storage);
  recorder_->add(fill_loops(storage, stored_value(storage, {fill.expr, where}), where));
  return {recorder_, storage};
}

Var Script::var(std::string name, const Operand& initial) {
  return var(std::move(name), require_defined(initial.expr, initial.where).dtype(), initial);
}

Var Script::var(std::string name, DType type, const Operand& initial) {
  return {recorder_, std::move(name), type, initial};
}

Expr Script::let(std::string name, const Operand& value) {
  // An index expression costs nothing to repeat, and proofs need to see it.
  const Expr& given = require_defined(value.expr, value.where);
  if (given->is_index || given->op == Op::constant || given->op == Op::variable) return given;
  return recorder_->let(std::move(name), given, value.where);
}

std::vector<Expr> Script::reduce(const Reduction& reduction) {
  return record_reduction(*recorder_, reduction);
}

LoopRange Script::range(std::string name, const Operand& end) {
  return range(std::move(name), {0, end.where}, end);
}

LoopRange Script::range(std::string name, const Operand& begin, const Operand& end, const Operand& step) {
  LoopRange loop;
  loop.recorder_ = recorder_;
  loop.where_ = end.where;
  loop.begin_ = let(name + ".begin", {checked_bound(name, begin), end.where});
  loop.end_ = let(name + ".end", {checked_bound(name, end), end.where});
  loop.step_ = let(name + ".step", {checked_bound(name, step), end.where});
  if (loop.step_.as_integer() == 0) fail_at(end.where, "loop '{}' has a step of 0", name);
  require({loop.step_ != 0, end.where}, ir::escape_message(fmt::format("loop '{}' has a step of 0", name)));
  loop.name_ = std::move(name);
  return loop;
}

void Script::loop_while(const std::function<Expr()>& condition, const Statements& body, Where where) {
  recorder_->open(Recorder::Block::loop, where);
  do {
    break_if({!checked_condition({condition(), where}), where});
    body();
  } while (recorder_->end_loop_body(
      [&](const Stmt& iterations) { return Stmt(stmt::Repeat{iterations}, where); }));
}

Branch Script::when(const Operand& condition, const Statements& body) {
  return Branch(recorder_, recorder_->add_branch(condition.where)).else_when(condition, body);
}

void Script::break_loop(Where where) { recorder_->jump({stmt::Break{}, where}, "break out of"); }
void Script::continue_loop(Where where) { recorder_->jump({stmt::Continue{}, where}, "continue"); }

void Script::break_if(const Operand& condition) {
  when(condition, [&] { break_loop(condition.where); });
}

void Script::continue_if(const Operand& condition) {
  when(condition, [&] { continue_loop(condition.where); });
}

void Script::stop(Where where) { recorder_->stop(where); }

void Script::require(const Operand& condition, const std::string& message, const std::vector<Expr>& values) {
  const SourceLocation& where = condition.where;
  constexpr size_t slots = 2;  // "{0}" and "{1}"
  if (values.size() > slots) fail_at(where, "require() can show two values, not {}", values.size());
  for (const Expr& value : values) {
    const DType type = require_defined(value, where).dtype();
    if (!is_integer(type)) fail_at(where, "require() can show integers, not {}", to_string(type));
  }
  for (size_t missing = values.size(); missing < slots; ++missing) {
    const std::string slot = fmt::format("{{{}}}", missing);
    for (size_t at = message.find(slot); at != std::string::npos; at = message.find(slot, at + 1)) {
      if (at == 0 || message[at - 1] != '{')
        fail_at(where, "the message has {}, but no value is given for it", slot);
    }
  }
  if (checked_condition(condition).as_integer() == 1) return;
  recorder_->add(
      {stmt::Assert{condition.expr, ir::escape_message(located(where, "")) + message, values}, where});
}

void Script::begin_call() { recorder_->open(Recorder::Block::routine); }
void Script::end_call() { recorder_->close_call(); }

std::vector<Tensor> Script::finish(const std::vector<Array>& returned) {
  std::vector<Tensor> buffers;
  buffers.reserve(returned.size());
  for (const Array& array : returned) buffers.push_back(array.storage_);
  return results_of(std::make_shared<const Stage>(recorder_->finish(buffers)));
}

}  // namespace weft
