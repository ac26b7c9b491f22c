// Prints, multiplies and broadcasts shapes that may have named sizes, and resolves negative axes.

#include "weft/operators/symbolic_type.h"

#include <algorithm>

#include "weft/dsl/facts.h"
#include "weft/dsl/printer.h"
#include "weft/runtime/contains.h"
#include "weft/runtime/fail.h"
#include "weft/runtime/listed.h"

namespace weft {

bool SymbolicType::is_fixed() const {
  return std::ranges::all_of(shape, [](const Dim& extent) { return extent.as_integer().has_value(); });
}

TensorType SymbolicType::fixed() const {
  TensorType type{dtype, {}};
  for (const Dim& extent : shape) {
    const std::optional<int64_t> value = extent.as_integer();
    if (!value) fail("a constant shape is needed here, but {} has a size that varies", to_string(*this));
    type.shape.push_back(*value);
  }
  return type;
}

int64_t constant_extent(const Dim& extent) { return SymbolicType(f32, {extent}).fixed().shape[0]; }

std::string to_string(const std::vector<Dim>& shape) {
  return "[" + listed(shape, [](const Dim& extent) { return to_string(extent); }) + "]";
}

std::string to_string(const SymbolicType& type) { return to_string(type.dtype) + to_string(type.shape); }

Dim volume(const std::vector<Dim>& shape) {
  Shape constants;
  Expr named = Dim(1);
  for (const Dim& extent : shape) {
    if (const std::optional<int64_t> value = extent.as_integer()) {
      constants.push_back(*value);
    } else {
      named = named * extent;
    }
  }
  return Facts().simplify(named * Dim(element_count(constants)));
}

std::optional<Dim> exact_quotient(const Dim& whole, const Dim& part) {
  if (ir::same(whole, part)) return 1;
  if (part.as_integer() == 0) return std::nullopt;
  if (part->op == Op::multiply) {
    const std::optional<Dim> first = exact_quotient(whole, part->args[0]);
    return first ? exact_quotient(*first, part->args[1]) : std::nullopt;
  }
  // Knowing the divisor to be positive lets it cancel, and the result is checked without that.
  const Expr quotient = Facts().assuming(part >= 1).simplify(whole / part);
  return Facts().simplify(quotient * part - whole).as_integer() == 0 ? std::optional<Dim>(quotient)
                                                                     : std::nullopt;
}

bool same_extents(const std::vector<Dim>& a, const std::vector<Dim>& b) {
  return std::ranges::equal(a, b, ir::same);
}

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("there is no axis {} in a tensor of rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

std::vector<size_t> resolve_axes(const std::vector<int64_t>& axes, size_t rank) {
  std::vector<size_t> positions;
  for (const int64_t axis : axes) {
    const size_t position = resolve_axis(axis, rank);
    if (contains(positions, position)) fail("axis {} is given twice", position);
    positions.push_back(position);
  }
  return positions;
}

std::vector<Dim> broadcast_shape(const std::vector<std::vector<Dim>>& shapes) {
  std::vector<Dim> result;
  for (const std::vector<Dim>& shape : shapes) {
    std::vector<Dim> merged = result;
    if (shape.size() > merged.size()) merged.insert(merged.begin(), shape.size() - merged.size(), Dim(1));
    for (size_t i = 0; i < shape.size(); ++i) {
      Dim& so_far = merged[merged.size() - shape.size() + i];
      const std::optional<int64_t> old = so_far.as_integer();
      const std::optional<int64_t> next = shape[i].as_integer();
      if (next == 1) continue;
      if (old && next && old != 1 && old != next) {
        fail("the shapes {} and {} do not broadcast", to_string(result), to_string(shape));
      }
      if (old == 1 || next) so_far = shape[i];
    }
    result = std::move(merged);
  }
  return result;
}

}  // namespace weft
