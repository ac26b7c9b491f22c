#pragma once
// The cases that the script benchmark times.

#include <functional>
#include <string>
#include <vector>

#include "weft/dsl/operator.h"

namespace weft::bench {

using Buffers = std::vector<Buffer>;

/// A script operator, and plain C++ that writes the same outputs.
struct ScriptCase {
  std::string name;
  Operator op;
  Buffers inputs;
  std::function<void(const Buffers& inputs, const Buffers& outputs)> plain;
};

/// Every script operator, at the size that `anchors` gives an SSD detector.
std::vector<ScriptCase> script_cases(int anchors);

}  // namespace weft::bench
