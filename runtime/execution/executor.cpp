// The one place where a network's steps are run and its size arithmetic is evaluated.

#include "weft/runtime/executor.h"

#include <algorithm>
#include <cmath>

#include "weft/runtime/allocate.h"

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
  return static_cast<std::byte*>(blocks[place.block]) + value(place.offset);
}

bool Executor::passes(const weft_step& step, std::span<void* const> blocks) {
  if (step.kind == WEFT_STEP_REQUIRE) return value(step.operand) != 0;
  const void* const source = address_of(executable_->places[step.places.first], blocks);
  dimensions_[step.operand] = step.kind == WEFT_STEP_READ_DIMENSION ? *static_cast<const int32_t*>(source)
                                                                    : *static_cast<const int64_t*>(source);
  return true;
}

const weft_step* Executor::check(std::span<void* const> blocks) {
  for (const weft_step& step : std::span(executable_->steps, executable_->check_count)) {
    if (!passes(step, blocks)) return &step;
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

std::span<const weft_step> Executor::steps() const {
  return std::span(executable_->steps, executable_->step_count).subspan(executable_->check_count);
}

void Executor::run(Context& context, std::span<void* const> blocks) {
  for (const weft_step& step : steps()) run_step(step, context, blocks);
}

void Executor::run_step(const weft_step& step, Context& context, std::span<void* const> blocks) {
  if (step.kind == WEFT_STEP_CALL) {
    call(step, context, blocks);
  } else if (!passes(step, blocks)) {
    throw Error(step.text);
  }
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
