// Turns a `Program`, or an operator's shapes, into the executor's tables.

#include "weft/graph/executable_tables.h"

#include <algorithm>
#include <array>

#include "weft/runtime/allocate.h"
#include "weft/runtime/fail.h"

namespace weft {
namespace {

template <class Table>
int32_t end_of(const Table& table) {
  return static_cast<int32_t>(table.size());
}

}  // namespace

ExecutableTables::ExecutableTables(const Program& program, const Locate& locate) {
  std::vector<Dim> extents;
  for (const ProgramInput& input : program.inputs) {
    std::ranges::copy(input.type.shape, std::back_inserter(extents));
    if (!input.state_axis) continue;
    states.push_back({texts_.emplace_back(input.name).c_str(), static_cast<int32_t>(input.type.dtype),
                      end_of(input.type.shape), static_cast<int32_t>(*input.state_axis)});
  }
  bind_inputs(extents);

  std::vector<int32_t> offsets;
  const auto arena = end_of(program.inputs);
  const auto place_of = [&](const Place& place, size_t bytes) -> weft_place {
    if (place.space == Place::Space::arena) return {arena, offsets[place.position]};
    if (place.space == Place::Space::input) {
      return {static_cast<int32_t>(place.position),
              place.offset.defined() ? term_for(place.offset) : add_constant(static_cast<double>(bytes))};
    }
    const auto [block, offset] = locate(place.position);
    return {arena + 1 + static_cast<int32_t>(block), add_constant(static_cast<double>(offset))};
  };
  for (const Step& step : program.checks) {
    add_step(step, place_of);
    if (const auto* read = std::get_if<step::ReadDimension>(&step)) name_size(read->name);
  }
  ranges_.check_count = end_of(steps);
  ranges_.named_sizes = add_extents(named_);

  std::vector<Dim> greatest;
  extents.clear();
  for (const ProgramOutput& output : program.outputs) {
    std::ranges::copy(output.greatest_extents, std::back_inserter(greatest));
    std::ranges::copy(output.type.shape, std::back_inserter(extents));
  }
  ranges_.output_bounds = add_extents(greatest);
  offsets = place_activations(program.activations);
  ranges_.output_offsets = {end_of(sizes), end_of(program.outputs)};
  for (const ProgramOutput& output : program.outputs)
    sizes.push_back(output.is_in_state ? add_constant(-1) : offsets[output.activation]);
  for (const Step& step : program.steps) add_step(step, place_of);
  ranges_.output_extents = add_extents(extents);
}

ExecutableTables::ExecutableTables(const Operator& op) {
  bind_inputs(extents_of(op.inputs()));
  for (const stmt::Assert& check : op.size_checks()) add_requirement(check.condition, check.message);
  ranges_.check_count = end_of(steps);
  ranges_.named_sizes = add_extents(named_);
  ranges_.output_bounds = ranges_.output_extents = add_extents(extents_of(op.outputs()));
}

weft_executable ExecutableTables::view(const weft_kernel_function* kernels) const {
  weft_executable executable = ranges_;
  executable.steps = steps.data();
  executable.kernels = kernels;
  executable.places = places.data();
  executable.terms = terms.data();
  executable.sizes = sizes.data();
  executable.size_names = size_names.data();
  executable.states = states.data();
  executable.state_count = end_of(states);
  executable.step_count = end_of(steps);
  executable.term_count = end_of(terms);
  return executable;
}

// Each extent of an input is a dimension, and the named sizes are arithmetic on those.
void ExecutableTables::bind_inputs(const std::vector<Dim>& extents) {
  add_constant(0);
  std::vector<Dim> given;
  for (const Dim& extent : extents) {
    const int32_t dimension = ranges_.dimension_count++;
    // No name of a user's has a line break.
    given.emplace_back(fmt::format("\n{}", dimension));
    if (!extent.as_integer()) known_terms_.emplace(given.back(), add_term(WEFT_SIZE_DIMENSION, dimension));
  }
  const ir::Substitution values = bind_sizes(extents, given);
  for (const Dim& size : sizes_bound_by(extents)) {
    known_terms_.emplace(size, term_for(values.at(size)));
    name_size(size->name);
  }
  ranges_.input_extents = add_extents(extents);
}

void ExecutableTables::name_size(const std::string& name) {
  named_.emplace_back(name);
  size_names.push_back(texts_.emplace_back(name).c_str());
}

void ExecutableTables::add_step(const Step& step,
                                const std::function<weft_place(const Place&, size_t bytes)>& locate) {
  if (const auto* call = std::get_if<step::Call>(&step)) {
    const weft_range buffers = {end_of(places), end_of(call->buffers)};
    for (const Place& place : call->buffers) places.push_back(locate(place, 0));
    steps.push_back({WEFT_STEP_CALL, static_cast<int32_t>(call->kernel), buffers, add_sizes(call->sizes),
                     texts_.emplace_back(call->name).c_str()});
  } else if (const auto* read = std::get_if<step::ReadDimension>(&step)) {
    const int32_t dimension = ranges_.dimension_count++;
    steps.push_back({read->dtype == i32 ? WEFT_STEP_READ_DIMENSION : WEFT_STEP_READ_WIDE_DIMENSION,
                     dimension,
                     {end_of(places), 1},
                     {},
                     ""});
    places.push_back(locate(read->place, read->element * size_in_bytes(read->dtype)));
    known_terms_.emplace(Dim(read->name), add_term(WEFT_SIZE_DIMENSION, dimension));
  } else {
    const auto& check = std::get<step::Require>(step);
    add_requirement(check.condition, check.message);
  }
}

// Gives the term of each one's offset.
std::vector<int32_t> ExecutableTables::place_activations(const std::vector<Activation>& activations) {
  std::vector<int32_t> offsets;
  std::vector<int32_t> ends;
  for (const Activation& activation : activations) {
    int32_t offset = add_constant(static_cast<double>(activation.offset));
    for (const size_t below : activation.below) offset = add_term(WEFT_SIZE_MAX, offset, ends[below]);
    offsets.push_back(offset);
    const auto line = static_cast<double>(cache_line);
    ends.push_back(
        add_term(WEFT_SIZE_ADD, offset, term_for(floor((activation.bytes + (line - 1)) / line) * line)));
    ranges_.arena_bytes = add_term(WEFT_SIZE_MAX, ranges_.arena_bytes, ends.back());
  }
  return offsets;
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
  // What a model of fixed shapes adds up for its arena is worked out here, once.
  const auto is_constant = [&](int32_t term) { return terms[term].operation == WEFT_SIZE_CONSTANT; };
  if ((operation == WEFT_SIZE_ADD || operation == WEFT_SIZE_MAX) && is_constant(a) && is_constant(b)) {
    const double x = terms[a].value;
    const double y = terms[b].value;
    return add_constant(operation == WEFT_SIZE_ADD ? x + y : std::max(x, y));
  }
  const auto [known, is_new] = operations_.try_emplace({operation, a, b, c}, end_of(terms));
  if (is_new) terms.push_back({operation, {a, b, c}, 0});
  return known->second;
}

int32_t ExecutableTables::add_constant(double value) {
  const auto [known, is_new] = constants_.try_emplace(value, end_of(terms));
  if (is_new) terms.push_back({WEFT_SIZE_CONSTANT, {}, value});
  return known->second;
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
  if (size->op == Op::size) fail("no input gives the size '{}'", size->name);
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
