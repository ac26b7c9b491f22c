// The registry's entries for the operators of transformers.

#include "catalog/catalog.h"
#include "weft/operators/attention.h"
#include "weft/operators/normalization.h"
#include "weft/operators/quantized.h"
#include "weft/operators/scatter.h"
#include "weft/runtime/fail.h"

namespace weft::catalog {
namespace {

Operator attention(In in, At at) {
  return ops::attention({.q = {in[0]},
                         .k = {in[1]},
                         .v = {in[2]},
                         .scale = at.has("scale") ? std::optional(at.real("scale", 1)) : std::nullopt,
                         .cap = at.real("cap", 0),
                         .before = at.integer("before", -1),
                         .after = at.integer("after", -1)});
}

Operator block_dense(In in, At at) {
  if (in[0].rank() == 0 || in[1].rank() != 2)
    fail("block_dense needs x as (..., k) and scales as (n, blocks), not {} and {}", to_string(in[0]),
         to_string(in[1]));
  const Shape scales = in[1].fixed().shape;
  const int64_t depth = SymbolicType(f32, {in[0].shape.back()}).fixed().shape[0];
  return ops::block_dense(in[0],
                          {scales[0], depth, at.integer("block", 32), at.integer("bits", 4), in[1].dtype},
                          at.integer("rounds_x", 0) != 0);
}

Operator rotary(In in, At at) {
  const int64_t size = in[0].rank() == 0 ? 0 : in[0].shape.back().as_integer().value_or(0);
  return ops::rotary(in[0], in[1], in[1], at.integer("turned", size), at.integer("interleaved", 0) != 0);
}

Operator write_rows(In in, At at) {
  const int64_t axis = at.integer("axis", -2);
  return ops::write_rows(in[0], in[1].shape[resolve_axis(axis, in[1].rank())], axis);
}

}  // namespace

Entries transformers() {
  return {
      {"attention",
       "Values weighted by the softmax of queries times keys",
       {"q", "k", "v"},
       {"scale", "cap", "before", "after"},
       attention},
      {"block_dense",
       "Product with weights of a few bits, scaled by blocks",
       {"x", "scales"},
       {"block", "bits", "rounds_x"},
       block_dense},
      {"rms_norm",
       "Division by the root mean square",
       {"x"},
       {"axes", "epsilon"},
       [](In in, At at) {
         return ops::rms_norm(in[0], at.integers("axes", {-1}), at.real("epsilon", 1e-5));
       }},
      {"rotary",
       "Pairs of elements, turned by given angles",
       {"x", "cos"},
       {"turned", "interleaved"},
       rotary},
      {"write_rows",
       "New rows for a cache, from a position for each batch",
       {"x", "updates"},
       {"axis"},
       write_rows},
  };
}

}  // namespace weft::catalog
