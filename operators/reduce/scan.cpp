// Defines the running sums and products, and `nonzero`, as scripts.

#include "weft/operators/scan.h"

#include <functional>
#include "weft/operators/authoring/scripting.h"
#include "weft/runtime/fail.h"

namespace weft::ops {

namespace {

Operator running(const std::string& kind, const SymbolicType& x, int64_t axis, bool exclusive, bool reverse,
                 const Expr& start, const std::function<Expr(const Expr&, const Expr&)>& combine) {
  if (x.dtype == boolean) fail("{} takes numbers, not {}", kind, to_string(x));
  const size_t along = resolve_axis(axis, x.rank());
  const auto split = x.shape.begin() + static_cast<ptrdiff_t>(along);
  const Nest outer{.shape = {x.shape.begin(), split}};
  const Nest inner{.shape = {split + 1, x.shape.end()}, .prefix = "j"};
  const Tensor source = declare("x", x);

  const Tensor sums = script(kind, [&](Script& s) {
    const Array y = s.output("y", x.dtype, x.shape);
    outer.run(s, [&](const Indices& before) {
      const Array total = s.scratch("total", x.dtype, inner.shape, start);
      for (const Expr& step : s.range("step", *split)) {
        inner.run(s, [&](const Indices& after) {
          Indices at = before;
          at.push_back(reverse ? *split - 1 - step : step);
          at.insert(at.end(), after.begin(), after.end());
          const Expr so_far = total(after);
          const Expr sum = s.let("sum", combine(so_far, source(at)));
          total(after) = sum;
          y(at) = exclusive ? so_far : sum;
        });
      }
    });
    return y;
  });
  return define(kind, source, sums,
                {{"axis", static_cast<int64_t>(along)},
                 {"exclusive", int64_t{exclusive}},
                 {"reverse", int64_t{reverse}}});
}

}  // namespace

Operator cumsum(const SymbolicType& x, int64_t axis, bool exclusive, bool reverse) {
  return running("cumsum", x, axis, exclusive, reverse, 0, std::plus());
}

Operator cumprod(const SymbolicType& x, int64_t axis, bool exclusive, bool reverse) {
  return running("cumprod", x, axis, exclusive, reverse, 1, std::multiplies());
}

Operator log_cumsum_exp(const SymbolicType& x, int64_t axis) {
  require_float("log_cumsum_exp", x);
  return running("log_cumsum_exp", x, axis, false, false, lowest(x.dtype), [](const Expr& a, const Expr& b) {
    // Two equal infinities have no difference.
    return max(a, b) + log1p(exp(select(a == b, 0, -abs(a - b))));
  });
}

Operator nonzero(const SymbolicType& x) {
  const Tensor source = declare("x", x);
  return define("nonzero", source, script("nonzero", [&](Script& s) {
                  const Array indices = s.output("indices", i64, {x.rank(), volume(x.shape)}, -1);
                  const Array count = s.output("count", i32, {});
                  Var found = s.var("found", 0);
                  Nest{x.shape}.run(s, [&](const Indices& at) {
                    s.when(cast(boolean, source(at)), [&] {
                      for (size_t axis = 0; axis < at.size(); ++axis) indices(axis, found) = at[axis];
                      found += 1;
                    });
                  });
                  count() = found;
                  return std::pair{indices, count};
                }));
}

}  // namespace weft::ops
