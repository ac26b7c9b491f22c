#pragma once
// An operator as a whole Halide pipeline.

#include "weft/generators/halide.h"

namespace weft::bridge {

/// With `is_for_reading`, as in `Scope`.
HalidePipeline exported(const Operator& op, const std::optional<Schedule>& schedule,
                        bool is_for_reading = false);

}  // namespace weft::bridge
