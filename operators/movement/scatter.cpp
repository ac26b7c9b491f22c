// Defines the scripts that copy a tensor and then update it at indices which another tensor holds.

#include "weft/operators/scatter.h"

#include "weft/operators/authoring/scripting.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

Attribute name_of(ScatterReduction reduction) { return scatter_reductions[static_cast<size_t>(reduction)]; }

Expr combined(ScatterReduction reduction, const Expr& old, const Expr& update) {
  const bool is_bool = old.dtype() == boolean;
  switch (reduction) {
    case ScatterReduction::add:
      return is_bool ? old | update : old + update;
    case ScatterReduction::mul:
      return is_bool ? old & update : old * update;
    case ScatterReduction::min:
      return min(old, update);
    case ScatterReduction::max:
      return max(old, update);
    case ScatterReduction::none:
      break;
  }
  return update;
}

}  // namespace

Operator scatter_elements(const SymbolicType& x, const SymbolicType& indices, int64_t axis,
                          ScatterReduction reduction) {
  if (x.rank() != indices.rank()) {
    fail("scatter_elements needs equal ranks, but has {} and indices {}", to_string(x), to_string(indices));
  }
  const size_t along = resolve_axis(axis, x.rank());
  const Tensor source = declare("x", x);
  const Tensor positions = declare_indices(indices);
  const Tensor updates = input("updates", x.dtype, indices.shape);
  const Tensor result = script("scatter", [&](Script& s) {
    const Array y = s.output("y", source);
    Nest{indices.shape}.run(s, [&](const Indices& at) {
      const Indices target =
          with_entry(at, along, s.let("position", from_either_end(positions(at), x.shape[along])));
      y(target) = combined(reduction, y(target), updates(at));
    });
    return y;
  });
  return define("scatter_elements", {source, positions, updates}, result,
                {{"axis", static_cast<int64_t>(along)}, {"reduction", name_of(reduction)}})
      .with_updates({{"y", "x"}});
}

Operator scatter_nd(const SymbolicType& x, const SymbolicType& indices, ScatterReduction reduction) {
  const int64_t depth = indices.rank() == 0 ? -1 : indices.shape.back().as_integer().value_or(-1);
  if (depth < 0 || depth > static_cast<int64_t>(x.rank())) {
    fail("scatter_nd cannot index {} with {}", to_string(x), to_string(indices));
  }
  const Nest entries{{indices.shape.begin(), indices.shape.end() - 1}};
  const Nest slice{.shape = {x.shape.begin() + depth, x.shape.end()}, .prefix = "j"};
  const auto joined = []<class T>(std::vector<T> front, const std::vector<T>& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
  };
  const Tensor source = declare("x", x);
  const Tensor positions = declare_indices(indices);
  const Tensor updates = input("updates", x.dtype, joined(entries.shape, slice.shape));
  const Tensor result = script("scatter", [&](Script& s) {
    const Array y = s.output("y", source);
    entries.run(s, [&](const Indices& entry) {
      Indices start;
      for (int k = 0; k < depth; ++k) {
        start.push_back(s.let("position", from_either_end(positions(joined(entry, {k})), x.shape[k])));
      }
      slice.run(s, [&](const Indices& rest) {
        y(joined(start, rest)) = combined(reduction, y(joined(start, rest)), updates(joined(entry, rest)));
      });
    });
    return y;
  });
  return define("scatter_nd", {source, positions, updates}, result, {{"reduction", name_of(reduction)}})
      .with_updates({{"y", "x"}});
}

}  // namespace weft::ops
