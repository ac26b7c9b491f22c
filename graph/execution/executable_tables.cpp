// Turns a `Program`, or an operator's shapes, into the executor's tables.

#include "weft/graph/executable_tables.h"

#include <algorithm>
#include <array>

#include "weft/runtime/fail.h"

namespace weft {
namespace {

template <class Table>
int32_t end_of(const Table& table) {
  return static_cast<int32_t>(table.size());
}

}  // namespace

ExecutableTables::ExecutableTables(const Program& program,
                                   const std::function<weft_place(const Place&)>& locate) {
  const auto add_places = [&](const std::vector<Place>& added) {
    const weft_range range = {end_of(places), end_of(added)};
    std::ranges::transform(added, std::back_inserter(places), locate);
    return range;
  };
  for (const Step& each : program.steps) {
    if (const auto* call = std::get_if<step::Call>(&each)) {
      steps.push_back({WEFT_STEP_CALL, static_cast<int32_t>(call->kernel), add_places(call->buffers),
                       add_sizes(call->sizes), texts_.emplace_back(call->name).c_str()});
    } else if (const auto* read = std::get_if<step::ReadDimension>(&each)) {
      steps.push_back({WEFT_STEP_READ_DIMENSION, end_of(dimensions), add_places({read->place}), {}, ""});
      dimensions.push_back(read->name);
    } else {
      const auto& check = std::get<step::Require>(each);
      add_requirement(check.condition, check.message);
    }
  }
  std::vector<Expr> all;
  for (const ProgramOutput& output : program.outputs)
    all.insert(all.end(), output.extents.begin(), output.extents.end());
  extents = add_sizes(all);
}

ExecutableTables::ExecutableTables(const Operator& op) : dimensions(op.sizes()) {
  for (const stmt::Assert& check : op.size_checks()) add_requirement(check.condition, check.message);
  std::vector<Expr> all;
  for (const auto* parameters : {&op.inputs(), &op.outputs()}) {
    for (const Tensor& tensor : *parameters)
      all.insert(all.end(), tensor.shape().begin(), tensor.shape().end());
  }
  extents = add_sizes(all);
}

weft_executable ExecutableTables::view(const weft_kernel_function* kernels) const {
  return {steps.data(), kernels,       places.data(),      terms.data(),
          sizes.data(), end_of(steps), end_of(dimensions), extents};
}

void ExecutableTables::add_requirement(const Expr& condition, const std::string& message) {
  steps.push_back({WEFT_STEP_REQUIRE, term_for(condition), {}, {}, texts_.emplace_back(message).c_str()});
}

weft_range ExecutableTables::add_sizes(const std::vector<Expr>& values) {
  const weft_range range = {end_of(sizes), end_of(values)};
  for (const Expr& value : values) sizes.push_back(term_for(value));
  return range;
}

int32_t ExecutableTables::add_term(weft_size_operation operation, int32_t a, int32_t b, int32_t c) {
  terms.push_back({operation, {a, b, c}, 0});
  return end_of(terms) - 1;
}

int32_t ExecutableTables::add_constant(double value) {
  terms.push_back({WEFT_SIZE_CONSTANT, {}, value});
  return end_of(terms) - 1;
}

int32_t ExecutableTables::term_for(const Expr& size) {
  if (const auto known = known_terms_.find(size); known != known_terms_.end()) return known->second;
  const int32_t term = encode(size);
  known_terms_.emplace(size, term);
  return term;
}

int32_t ExecutableTables::encode(const Expr& size) {
  const bool is_whole = !is_float(size.dtype());
  if (size->op == Op::constant)
    return add_constant(is_whole ? static_cast<double>(size->integer) : size->real);
  if (size->op == Op::size) {
    const auto name = std::ranges::find(dimensions, size->name);
    if (name == dimensions.end()) internal_error("an extent uses a size that is not bound");
    return add_term(WEFT_SIZE_DIMENSION, static_cast<int32_t>(name - dimensions.begin()));
  }
  std::array<int32_t, 3> operands = {};
  if (size->args.size() > operands.size())
    internal_error("an extent uses an operation that sizes do not have");
  for (size_t i = 0; i < size->args.size(); ++i) operands[i] = term_for(size->args[i]);
  const int32_t a = operands[0];
  const int32_t b = operands[1];
  const auto of_both = [&](weft_size_operation operation) { return add_term(operation, a, b); };
  const auto negated = [&] { return add_term(WEFT_SIZE_SUBTRACT, add_constant(0), a); };
  const auto is_zero = [&](int32_t term) { return add_term(WEFT_SIZE_EQUAL, term, add_constant(0)); };
  const auto truncated_quotient = [&] { return add_term(WEFT_SIZE_TRUNCATE, of_both(WEFT_SIZE_DIVIDE)); };
  // clang-format off
  switch (size->op) {
    case Op::cast: return is_whole ? add_term(WEFT_SIZE_TRUNCATE, a) : a;
    case Op::negate: return negated();
    case Op::abs: return add_term(WEFT_SIZE_MAX, a, negated());
    case Op::floor: return add_term(WEFT_SIZE_FLOOR, a);
    case Op::add: return of_both(WEFT_SIZE_ADD);
    case Op::subtract: return of_both(WEFT_SIZE_SUBTRACT);
    case Op::multiply: return of_both(WEFT_SIZE_MULTIPLY);
    case Op::divide: return is_whole ? add_term(WEFT_SIZE_FLOOR, of_both(WEFT_SIZE_DIVIDE)) : of_both(WEFT_SIZE_DIVIDE);
    case Op::modulo: return of_both(WEFT_SIZE_MODULO);
    case Op::trunc_divide: return truncated_quotient();
    case Op::min: case Op::logical_and: return of_both(WEFT_SIZE_MIN);
    case Op::max: case Op::logical_or: return of_both(WEFT_SIZE_MAX);
    case Op::logical_not: return is_zero(a);
    case Op::equal: return of_both(WEFT_SIZE_EQUAL);
    case Op::not_equal: return is_zero(of_both(WEFT_SIZE_EQUAL));
    case Op::less: return of_both(WEFT_SIZE_LESS);
    case Op::less_equal: return of_both(WEFT_SIZE_LESS_EQUAL);
    case Op::select: return add_term(WEFT_SIZE_SELECT, a, b, operands[2]);
    case Op::trunc_modulo: break;
    default: internal_error("an extent uses an operation that sizes do not have");
  }
  // clang-format on
  const int32_t remainder =
      add_term(WEFT_SIZE_SUBTRACT, a, add_term(WEFT_SIZE_MULTIPLY, truncated_quotient(), b));
  return add_term(WEFT_SIZE_SELECT, b, remainder, b);
}

}  // namespace weft
