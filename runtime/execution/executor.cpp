// The one place where a network's steps are run and its size arithmetic is evaluated.

#include "weft/runtime/executor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "weft/runtime/allocate.h"
#include "weft/runtime/limits.h"

namespace weft {
namespace {

std::string in_node(const weft_step& step, const Error& error) {
  return std::string("node '") + step.text + "': " + error.what();
}

}  // namespace

void Executor::start(const weft_executable& executable) {
  executable_ = &executable;
  extents_given_ = 0;
  dimensions_.assign(executable.dimension_count, 0);
  terms_.clear();
  terms_.reserve(executable.term_count);
  loop_rounds_ = 0;
  slots_.resize(executable.slot_count);
  counters_.resize(executable.counter_count);
}

void Executor::add_input(std::span<const int64_t> shape) {
  for (const int64_t extent : shape) dimensions_.at(extents_given_++) = extent;
}

void Executor::drop_extents(size_t count) {
  extents_given_ -= count;
  terms_.clear();
}

double Executor::evaluate(const weft_size_term& term) const {
  if (term.operation == WEFT_SIZE_CONSTANT) return term.value;
  if (term.operation == WEFT_SIZE_DIMENSION) return static_cast<double>(dimensions_[term.operands[0]]);
  const double a = terms_[term.operands[0]];
  const double b = terms_[term.operands[1]];
  // clang-format off
  switch (term.operation) {
    case WEFT_SIZE_FLOOR: return std::floor(a);
    case WEFT_SIZE_TRUNCATE: return std::trunc(a);
    case WEFT_SIZE_SELECT: return a != 0 ? b : terms_[term.operands[2]];
    case WEFT_SIZE_ADD: return a + b;
    case WEFT_SIZE_SUBTRACT: return a - b;
    case WEFT_SIZE_MULTIPLY: return a * b;
    case WEFT_SIZE_DIVIDE: return b == 0 ? 0 : a / b;
    case WEFT_SIZE_MODULO: return b == 0 ? 0 : a - std::floor(a / b) * b;
    case WEFT_SIZE_MIN: return std::min(a, b);
    case WEFT_SIZE_MAX: return std::max(a, b);
    case WEFT_SIZE_LESS: return a < b;
    case WEFT_SIZE_LESS_EQUAL: return a <= b;
    default: return a == b;
  }
  // clang-format on
}

int64_t Executor::value(int32_t term) {
  while (std::ssize(terms_) <= term) terms_.push_back(evaluate(executable_->terms[terms_.size()]));
  // Sizes that are about to be refused may have any product.
  constexpr double widest = 0x1p62;
  return static_cast<int64_t>(std::fmax(std::fmin(terms_[term], widest), -widest));
}

std::span<const int64_t> Executor::values(const weft_range& sizes) {
  listed_.clear();
  for (int32_t i = 0; i < sizes.count; ++i) listed_.push_back(value(executable_->sizes[sizes.first + i]));
  return listed_;
}

void* Executor::address_of(const weft_place& place, std::span<void* const> blocks) {
  void* const start = place.block < 0 ? slots_[-1 - place.block].memory.get() : blocks[place.block];
  return static_cast<std::byte*>(start) + value(place.offset);
}

void* Executor::output(size_t index, std::span<void* const> blocks) {
  return address_of(executable_->places[executable_->output_places.first + index], blocks);
}

void Executor::set_dimension(int32_t term, int64_t value) {
  dimensions_[executable_->terms[term].operands[0]] = value;
  terms_.resize(std::min<size_t>(terms_.size(), term));
}

void Executor::set_dimensions(const weft_step& step) {
  const int32_t count = step.sizes.count / 2;
  const int32_t* term = executable_->sizes + step.sizes.first + count;
  for (const int64_t value : values({step.sizes.first, count})) set_dimension(*term++, value);
}

void Executor::read_dimension(const weft_step& step, std::span<void* const> blocks) {
  const void* const source = address_of(executable_->places[step.places.first], blocks);
  if (step.kind == WEFT_STEP_READ_FLAG)
    return set_dimension(step.operand, *static_cast<const uint8_t*>(source));
  set_dimension(step.operand, step.kind == WEFT_STEP_READ_DIMENSION ? *static_cast<const int32_t*>(source)
                                                                    : *static_cast<const int64_t*>(source));
}

const weft_step* Executor::check(std::span<void* const> blocks) {
  for (const weft_step& step : std::span(executable_->steps, executable_->check_count)) {
    if (step.kind != WEFT_STEP_REQUIRE) {
      read_dimension(step, blocks);
    } else if (value(step.operand) == 0) {
      return &step;
    }
  }
  return nullptr;
}

std::string Executor::refusal(const weft_step& failed) {
  std::string message = failed.text;
  const std::span<const int64_t> sizes = values(executable_->named_sizes);
  for (size_t i = 0; i < sizes.size(); ++i) {
    message.append(i == 0 ? ", with " : ", ").append(executable_->size_names[i]).append(" = ");
    message.append(std::to_string(sizes[i]));
  }
  return message;
}

void Executor::run(Context& context, std::span<void* const> blocks) {
  for (int32_t next = executable_->check_count; next < executable_->step_count;)
    next = run_step(next, context, blocks);
}

int32_t Executor::run_step(int32_t position, Context& context, std::span<void* const> blocks) {
  const weft_step& step = executable_->steps[position];
  const auto place = [&](int32_t i) {
    return address_of(executable_->places[step.places.first + i], blocks);
  };
  // clang-format off
  switch (step.kind) {
    case WEFT_STEP_CALL: call(step, context, blocks); break;
    case WEFT_STEP_REQUIRE: if (value(step.operand) == 0) throw Error(step.text); break;
    case WEFT_STEP_ASSUME: if (value(step.operand) == 0) throw UnmetAssumption(refusal(step)); break;
    case WEFT_STEP_SET_DIMENSIONS: set_dimensions(step); break;
    case WEFT_STEP_WRITE_SIZE: *static_cast<int64_t*>(place(0)) = value(step.operand); break;
    case WEFT_STEP_COUNT: *static_cast<int64_t*>(place(0)) = counters_[step.operand]++; break;
    case WEFT_STEP_JUMP: return after_jump(step, position);
    case WEFT_STEP_RESERVE: case WEFT_STEP_GROW: make_room(step); break;
    case WEFT_STEP_COPY: if (const int64_t bytes = value(step.operand); bytes > 0) std::memcpy(place(1), place(0), bytes); break;
    case WEFT_STEP_SWAP: std::swap(slot_at(step.places.first), slot_at(step.places.first + 1)); break;
    default: read_dimension(step, blocks);
  }
  // clang-format on
  return position + 1;
}

int32_t Executor::after_jump(const weft_step& step, int32_t position) {
  if (value(executable_->sizes[step.sizes.first]) != 0) return position + 1;
  if (step.operand < position && ++loop_rounds_ > max_loop_rounds) {
    throw Error(in_node(step, Error("the loop has not ended, and a run may have at most " +
                                    std::to_string(max_loop_rounds) + " iterations in all")));
  }
  return step.operand;
}

void Executor::make_room(const weft_step& step) {
  Block& slot = slot_at(step.places.first);
  const auto bytes = static_cast<size_t>(std::max<int64_t>(value(step.operand), 1));
  if (bytes <= slot.capacity) return;
  // What grows in each iteration of a loop is thus seldom moved.
  const size_t capacity = std::max(bytes, slot.capacity + slot.capacity / 2);
  if (step.kind == WEFT_STEP_RESERVE) slot = {};
  Allocation memory = allocate(capacity);
  if (!memory)
    throw OutOfMemory(in_node(step, Error("out of memory: it needs " + std::to_string(bytes) + " bytes")));
  if (slot.memory) std::memcpy(memory.get(), slot.memory.get(), slot.capacity);
  slot = {std::move(memory), capacity};
}

void Executor::call(const weft_step& step, Context& context, std::span<void* const> blocks) {
  buffers_.clear();
  sizes_.clear();
  for (int32_t i = 0; i < step.places.count; ++i)
    buffers_.push_back(address_of(executable_->places[step.places.first + i], blocks));
  for (const int64_t size : values(step.sizes)) sizes_.push_back(static_cast<int32_t>(size));
  try {
    context.run(executable_->kernels[step.operand], buffers_.data(), sizes_.data());
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(in_node(step, error));
  } catch (const Error& error) {
    throw Error(in_node(step, error));
  }
}

}  // namespace weft
