#pragma once
// Loops along the first axis of tensors.

#include "converters/converters.h"

namespace weft::onnx_import {

/// A loop of `length` iterations. `body` gives what it carries, and then what it stacks.
Values repeat_for(Call c, const Dim& length, const Values& initial,
                  const std::function<Values(const Value& iteration, const Values& carried)>& body);

/// The part of `x` for that iteration, counted from either end.
Value step_of(Call c, const Value& x, const Value& iteration, bool from_end);

/// The length of each sequence in a batch, as i32. A run refuses one that is negative or above `longest`.
Value checked_lengths(Call c, const Value& lengths, const Dim& batch, const Dim& longest);

}  // namespace weft::onnx_import
