// The one place where a network's steps are run and its size arithmetic is evaluated.

#include "weft/runtime/executor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "weft/runtime/allocate.h"

namespace weft {
namespace {

void* address_of(const weft_place& place, std::span<void* const> blocks) {
  return static_cast<std::byte*>(blocks[place.block]) + place.offset;
}

std::string in_node(const weft_step& step, const Error& error) {
  return std::string("node '") + step.text + "': " + error.what();
}

}  // namespace

double evaluate_size(const weft_executable& executable, int32_t position,
                     std::span<const int32_t> dimensions) {
  const weft_size_term& term = executable.terms[position];
  const auto operand = [&](int i) { return evaluate_size(executable, term.operands[i], dimensions); };
  // clang-format off
  switch (term.operation) {
    case WEFT_SIZE_CONSTANT: return term.value;
    case WEFT_SIZE_DIMENSION: return dimensions[term.operands[0]];
    case WEFT_SIZE_FLOOR: return std::floor(operand(0));
    case WEFT_SIZE_TRUNCATE: return std::trunc(operand(0));
    case WEFT_SIZE_SELECT: return operand(operand(0) != 0 ? 1 : 2);
    default: break;
  }
  const double a = operand(0);
  const double b = operand(1);
  switch (term.operation) {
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

void evaluate_extents(const weft_executable& executable, std::span<const int32_t> dimensions,
                      int64_t* extents) {
  for (int32_t i = 0; i < executable.extents.count; ++i) {
    const int32_t term = executable.sizes[executable.extents.first + i];
    extents[i] = static_cast<int64_t>(evaluate_size(executable, term, dimensions));
  }
}

Executor::Executor(const weft_executable& executable)
    : executable_(&executable), dimensions_(executable.dimension_count) {
  for (const weft_step& step : steps()) {
    buffers_.resize(std::max<size_t>(buffers_.size(), step.places.count));
    sizes_.resize(std::max<size_t>(sizes_.size(), step.sizes.count));
  }
}

std::span<const weft_step> Executor::steps() const {
  return {executable_->steps, static_cast<size_t>(executable_->step_count)};
}

void Executor::run(Context& context, std::span<void* const> blocks) {
  for (const weft_step& step : steps()) run_step(step, context, blocks);
}

void Executor::run_step(const weft_step& step, Context& context, std::span<void* const> blocks) {
  if (step.kind == WEFT_STEP_CALL) {
    call(step, context, blocks);
  } else if (step.kind == WEFT_STEP_READ_DIMENSION) {
    const void* const source = address_of(executable_->places[step.places.first], blocks);
    std::memcpy(&dimensions_[step.operand], source, sizeof(int32_t));
  } else if (evaluate_size(*executable_, step.operand, dimensions_) == 0) {
    throw Error(step.text);
  }
}

void Executor::call(const weft_step& step, Context& context, std::span<void* const> blocks) {
  for (int32_t i = 0; i < step.places.count; ++i)
    buffers_[i] = address_of(executable_->places[step.places.first + i], blocks);
  for (int32_t i = 0; i < step.sizes.count; ++i) {
    const int32_t term = executable_->sizes[step.sizes.first + i];
    sizes_[i] = static_cast<int32_t>(evaluate_size(*executable_, term, dimensions_));
  }
  try {
    context.run(executable_->kernels[step.operand], buffers_.data(), sizes_.data());
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(in_node(step, error));
  } catch (const Error& error) {
    throw Error(in_node(step, error));
  }
}

}  // namespace weft
