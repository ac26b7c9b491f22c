// Computes the values of expressions, checking every load and store.

#include "interpreter/evaluator.h"

#include <cmath>

#include "weft/runtime/fail.h"

namespace weft {

void Cells::hold(Buffer complete) {
  buffer = std::move(complete);
  exists = true;
  unwritten.clear();
}

void Cells::allocate(const TensorType& type) {
  if (buffer.type() != type) buffer = Buffer(type);
  exists = true;
  unwritten.assign(buffer.size(), true);
}

Scalar Cells::read(int64_t offset) const {
  return visit_dtype(buffer.dtype(),
                     [&]<class T>(T) { return pack(static_cast<const T*>(buffer.data())[offset]); });
}

void Cells::write(int64_t offset, Scalar value) {
  visit_dtype(buffer.dtype(), [&]<class T>(T) { static_cast<T*>(buffer.data())[offset] = unpack<T>(value); });
  if (!unwritten.empty()) unwritten[offset] = false;
}

Term* Evaluator::resolve(const Expr& expr) {
  if (!expr.defined()) internal_error("an undefined expression");
  const auto [entry, is_new] = terms_.try_emplace(expr.node());
  Term& term = entry->second;
  if (!is_new) return &term;

  term.op = expr->op;
  term.type = expr->dtype;
  term.source = expr;
  for (const Expr& arg : expr->args) term.args.push_back(resolve(arg));
  if (!term.args.empty()) term.arithmetic = arithmetic_on(term.args[0]->type);
  if (term.op == Op::constant) term.bind(value_of_constant(expr));
  if (term.op == Op::size && sizes_.contains(expr->name)) term.bind(sizes_[expr->name]);
  if (term.op == Op::load) term.cells = &cells(expr->tensor);
  return &term;
}

Scalar Evaluator::compute(const Term& term) {
  const std::vector<Term*>& args = term.args;
  switch (term.op) {
    case Op::size:
    case Op::variable:
      fail_at(term.source->where, "'{}' has no value here", term.source->name);
    case Op::load:
      return read(term);
    case Op::checked_index: {
      const Scalar index = value(args[0]);
      const Scalar extent = value(args[1]);
      if (index < 0 || index >= extent) fail_with_values({}, term.source->name, index, extent);
      return index;
    }
    case Op::logical_and:
      return value(args[0]) != 0 ? value(args[1]) : 0;
    case Op::logical_or:
      return value(args[0]) != 0 ? 1 : value(args[1]);
    case Op::select:
      return value(args[value(args[0]) != 0 ? 1 : 2]);
    case Op::fma: {
      const auto fused = [&]<class T>(T) {
        const T a = unpack<T>(value(args[0]));
        const T b = unpack<T>(value(args[1]));
        return pack(std::fma(a, b, unpack<T>(value(args[2]))));
      };
      return term.type == f32 ? fused(0.0F) : fused(0.0);
    }
    case Op::pick: {
      const auto index = static_cast<uint64_t>(value(args[0]));
      return value(index < args.size() - 1 ? args[index + 1] : args.back());
    }
    default: {
      const Scalar first = value(args[0]);
      return term.arithmetic(term.op, term.type, first, args.size() > 1 ? value(args[1]) : 0);
    }
  }
}

Shape Evaluator::indices(const Term& load) {
  Shape result;
  for (Term* index : load.args) result.push_back(value(index));
  return result;
}

int64_t Evaluator::offset(const Term& load) {
  const Shape& shape = load.cells->buffer.shape();
  if (!load.cells->exists) {
    fail_at(load.source->where, "'{}' does not exist here", load.source->tensor.name());
  }
  if (shape.size() != load.args.size()) internal_error("an access with the wrong number of indices");
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Scalar index = value(load.args[axis]);
    if (index < 0 || index >= shape[axis]) {
      fail_at(load.source->where, "index {} is out of range for axis {} of '{}', whose extent is {}", index,
              axis, load.source->tensor.name(), shape[axis]);
    }
    position = (position * shape[axis]) + index;
  }
  return position;
}

Scalar Evaluator::read(const Term& load) {
  const int64_t position = offset(load);
  const Cells& source = *load.cells;
  if (!source.unwritten.empty() && source.unwritten[position]) {
    fail_at(load.source->where, "element {} of '{}' is read before it is written", to_string(indices(load)),
            load.source->tensor.name());
  }
  if (race_watch != nullptr) race_watch->note(load.source, indices(load), false);
  return source.read(position);
}

void Evaluator::store(const Term& load, Scalar value) {
  const int64_t position = offset(load);
  if (race_watch != nullptr) race_watch->note(load.source, indices(load), true);
  load.cells->write(position, value);
}

void fail_with_values(const SourceLocation& where, const std::string& message, int64_t first,
                      int64_t second) {
  std::string text;
  for (std::string_view rest = message; !rest.empty();) {
    if (rest.starts_with("{0}") || rest.starts_with("{1}")) {
      text += std::to_string(rest[1] == '0' ? first : second);
      rest.remove_prefix(3);
    } else {
      text += rest[0];
      rest.remove_prefix(rest.starts_with("{{") ? 2 : 1);
    }
  }
  throw Error(located(where, text));
}

}  // namespace weft
