// Turns a `Program`, or an operator's shapes, into the executor's tables.

#include "weft/graph/executable_tables.h"

#include <algorithm>
#include <array>

#include "weft/graph/sizes.h"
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
    states.push_back({kept(input.name), static_cast<int32_t>(input.type.dtype), end_of(input.type.shape),
                      static_cast<int32_t>(*input.state_axis)});
  }
  bind_inputs(extents);

  std::vector<int32_t> offsets;
  const auto arena = end_of(program.inputs);
  const auto place_of = [&](const Place& place, size_t bytes) -> weft_place {
    if (place.space == Place::Space::arena) return {arena, offsets[place.position]};
    if (place.space != Place::Space::constant) {
      const auto position = static_cast<int32_t>(place.position);
      return {place.space == Place::Space::slot ? -1 - position : position,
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

  std::vector<Expr> greatest, absent_axes;
  extents.clear();
  for (const ProgramOutput& output : program.outputs) {
    for (const Dim& most : output.greatest_extents)
      greatest.push_back(is_from_data(most) ? Expr(-1) : Expr(most));
    absent_axes.push_back(output.absent_axes.defined() ? output.absent_axes : Expr(0));
    std::ranges::copy(output.type.shape, std::back_inserter(extents));
  }
  ranges_.output_bounds = add_sizes(greatest);
  offsets = place_activations(program.activations);
  for (const Step& step : program.steps) {
    add_step(step, place_of);
    const auto* check = std::get_if<step::Require>(&step);
    if (check != nullptr && !is_from_data(check->condition)) steps.back().kind = WEFT_STEP_ASSUME;
  }
  ranges_.output_extents = add_extents(extents);
  ranges_.absent_axes = add_sizes(absent_axes);
  ranges_.output_places = {end_of(places), end_of(program.outputs)};
  for (const ProgramOutput& output : program.outputs) places.push_back(place_of(output.place, 0));
  ranges_.slot_count = static_cast<int32_t>(program.slot_count);
}

ExecutableTables::ExecutableTables(const Operator& op) {
  bind_inputs(extents_of(op.inputs()));
  for (const stmt::Assert& check : op.size_checks())
    steps.push_back(encode(step::Require{check.condition, check.message}));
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
  size_names.push_back(kept(name));
}

void ExecutableTables::add_step(Step step,
                                const std::function<weft_place(const Place&, size_t bytes)>& locate) {
  const auto* read = std::get_if<step::ReadDimension>(&step);
  const int32_t first = end_of(places);
  for (const Place* place : places_in(step))
    places.push_back(locate(*place, read != nullptr ? read->element * size_in_bytes(read->dtype) : 0));
  steps.push_back(std::visit([this](const auto& each) { return this->encode(each); }, step));
  steps.back().places = {first, end_of(places) - first};
}

weft_step ExecutableTables::encode(const step::Call& call) {
  return {WEFT_STEP_CALL, static_cast<int32_t>(call.kernel), {}, add_sizes(call.sizes), kept(call.name)};
}

weft_step ExecutableTables::encode(const step::ReadDimension& read) {
  const weft_step_kind of_integer =
      read.dtype == i32 ? WEFT_STEP_READ_DIMENSION : WEFT_STEP_READ_WIDE_DIMENSION;
  return {read.dtype == boolean ? WEFT_STEP_READ_FLAG : of_integer, dimension_for(read.name), {}, {}, ""};
}

weft_step ExecutableTables::encode(const step::Require& check) {
  return {WEFT_STEP_REQUIRE, term_for(check.condition), {}, {}, kept(check.message)};
}

weft_step ExecutableTables::encode(const step::SetDimensions& set) {
  weft_range both = add_sizes(set.values);
  for (const Dim& size : set.sizes) sizes.push_back(dimension_for(size));
  both.count *= 2;
  return {WEFT_STEP_SET_DIMENSIONS, 0, {}, both, ""};
}

weft_step ExecutableTables::encode(const step::Write& write) {
  if (write.size.defined()) return {WEFT_STEP_WRITE_SIZE, term_for(write.size), {}, {}, ""};
  return {WEFT_STEP_COUNT, ranges_.counter_count++, {}, {}, ""};
}

weft_step ExecutableTables::encode(const step::Jump& jump) {
  return {WEFT_STEP_JUMP,
          ranges_.check_count + static_cast<int32_t>(jump.target),
          {},
          add_sizes({jump.unless}),
          kept(jump.name)};
}

weft_step ExecutableTables::encode(const step::Reserve& reserve) {
  return {reserve.keeps_contents ? WEFT_STEP_GROW : WEFT_STEP_RESERVE,
          term_for(reserve.bytes),
          {},
          {},
          kept(reserve.name)};
}

weft_step ExecutableTables::encode(const step::Copy& copy) {
  return {WEFT_STEP_COPY, term_for(copy.bytes), {}, {}, ""};
}

weft_step ExecutableTables::encode(const step::Swap& /*swap*/) { return {WEFT_STEP_SWAP, 0, {}, {}, ""}; }

int32_t ExecutableTables::dimension_for(const Dim& size) {
  if (!known_terms_.contains(size))
    known_terms_[size] = add_term(WEFT_SIZE_DIMENSION, ranges_.dimension_count++);
  return known_terms_.at(size);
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
