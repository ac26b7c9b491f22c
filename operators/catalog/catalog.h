#pragma once
// What the files of registry entries share.

#include "weft/operators/authoring/sliding.h"
#include "weft/operators/registry.h"

namespace weft::catalog {

using In = const std::vector<SymbolicType>&;
using At = const Attributes&;
using Entries = std::vector<OperatorEntry>;

/// The attribute `name`, with a number for each of `count` axes. A single number serves for all of them.
std::vector<int64_t> per_axis(At attributes, const char* name, size_t count, int64_t if_absent);

Entries orderings();
Entries detections();
Entries transformers();

}  // namespace weft::catalog
