// Makes counted loops whose stacks are known to have the counted length.

#include "converters/control/stepping.h"

#include "import/importer.h"
#include "weft/operators/authoring/scripting.h"

namespace weft::onnx_import {

Values repeat_for(Call c, const Dim& length, const Values& initial,
                  const std::function<Values(const Value& iteration, const Values& carried)>& body) {
  Values results = repeat(c, {filled_with(c, length, 1, i64)}, initial,
                          [&](const Value& iteration, const Values& carried) {
                            Values given = body(iteration, carried);
                            given.insert(given.begin(), number(boolean, 1));
                            return given;
                          });
  for (Value& stack : std::span(results).subspan(initial.size())) {
    std::vector<Dim> shape = stack.extents();
    shape[0] = length;
    stack = reshape(c, stack, shape);
  }
  return results;
}

Value step_of(Call c, const Value& x, const Value& iteration, bool from_end) {
  return gather(c, x, from_end ? map(c, "subtract", {number(i64, -1), iteration}) : iteration);
}

Value checked_lengths(Call c, const Value& lengths, const Dim& batch, const Dim& longest) {
  const Tensor given = ops::declare_indices({lengths.dtype(), {as_extent(batch)}});
  const Dim most = as_extent(longest);
  const Tensor checked = script("check", [&](Script& s) {
    const Array y = s.output("y", i32, given.shape());
    for (const Expr& i : s.range("i", given.dim(0))) {
      const Expr length = cast(i64, given(i));
      s.require(length >= 0 && length <= most, "a sequence of at most {0} cannot have the length {1}",
                {most, length});
      y(i) = cast(i32, length);
    }
    return y;
  });
  return c.apply(ops::define_with_sizes("checked_lengths", given, checked, {most}),
                 {reshape(c, lengths, {batch})});
}

}  // namespace weft::onnx_import
