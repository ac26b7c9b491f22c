#pragma once
// What the files of registry entries share.

#include "weft/operators/registry.h"
#include "weft/operators/window.h"

namespace weft::catalog {

using In = const std::vector<SymbolicType>&;
using At = const Attributes&;
using Entries = std::vector<OperatorEntry>;

/// The position among `choices` of a text attribute. The first is the default.
size_t choice(At attributes, const std::string& name, const std::vector<std::string>& choices);
ops::Layout layout(At attributes, const std::string& name);
std::vector<int64_t> per_axis(At attributes, const std::string& name, size_t count, int64_t if_absent);

Entries orderings();
Entries detections();

}  // namespace weft::catalog
