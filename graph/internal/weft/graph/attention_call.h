#pragma once
// A call of attention, as the values that it reads.

#include "weft/graph/graph.h"
#include "weft/operators/attention.h"

namespace weft {

struct AttentionCall {
  Value q, k, v;
  Value mask = {}, offsets = {}, lengths = {}, sinks = {};  ///< Undefined if it has none.
  ops::Attention parameters = {};  ///< Its types, and which inputs it has, follow from the values.

  static AttentionCall of(const Node& node);

  [[nodiscard]] ops::Attention typed_parameters() const;
  [[nodiscard]] std::vector<Value> inputs() const;
  [[nodiscard]] Value result(const std::string& name) const;
};

}  // namespace weft
