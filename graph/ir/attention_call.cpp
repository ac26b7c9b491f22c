// Takes a call of attention apart, and puts it together.

#include "weft/graph/attention_call.h"

namespace weft {

AttentionCall AttentionCall::of(const Node& node) {
  const ops::Attention given = ops::Attention::of(*node.op);
  auto next = node.inputs.begin();
  const auto take = [&](bool is_there = true) { return is_there ? *next++ : Value(); };
  return {take(),
          take(),
          take(),
          take(given.mask.has_value()),
          take(given.has_offsets),
          take(given.has_lengths),
          take(given.has_sinks),
          given};
}

ops::Attention AttentionCall::typed_parameters() const {
  ops::Attention typed = parameters;
  typed.q.type = q.type();
  typed.k.type = k.type();
  typed.v.type = v.type();
  typed.mask = mask.defined() ? std::optional(mask.type()) : std::nullopt;
  typed.has_offsets = offsets.defined();
  typed.has_lengths = lengths.defined();
  typed.has_sinks = sinks.defined();
  return typed;
}

std::vector<Value> AttentionCall::inputs() const {
  std::vector<Value> all = {q, k, v, mask, offsets, lengths, sinks};
  std::erase(all, Value());
  return all;
}

Value AttentionCall::result(const std::string& name) const {
  return call(ops::attention(typed_parameters()), inputs(), name, SourceLocation());
}

}  // namespace weft
