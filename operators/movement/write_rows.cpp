// Defines the script that writes new rows into a cache.

#include "weft/operators/authoring/scripting.h"
#include "weft/operators/scatter.h"
#include "weft/runtime/fail.h"

namespace weft::ops {

Operator write_rows(const SymbolicType& x, const Dim& count, int64_t axis, int64_t batch_axis,
                    CacheWrite mode) {
  const size_t along = resolve_axis(axis, x.rank());
  const size_t across = resolve_axis(batch_axis, x.rank());
  if (along == across) fail("write_rows cannot have both its positions and its batch along axis {}", along);
  const Dim& room = x.shape[along];
  const Tensor source = declare("x", x);
  const Tensor starts = input("indices", i64, {x.shape[across]});
  const Tensor updates = input("updates", x.dtype, with_entry(x.shape, along, count));
  const Tensor result = script("write", [&](Script& s) {
    const Array y = s.output("y", source);
    // All checks come first, so that a cache that is full stays as it was.
    s.require(count <= room, "the cache is full: {0} rows do not fit its {1}", {count, room});
    for (const Expr& b : s.range("checked", x.shape[across])) {
      s.require(starts(b) >= 0, "rows cannot be written from position {0}", {starts(b)});
      if (mode != CacheWrite::circular) {
        s.require(starts(b) <= cast(i64, room - count),
                  "the cache is full: it has {0} positions, too few for rows from {1} on", {room, starts(b)});
      }
    }
    for (const Expr& b : s.range("b", x.shape[across])) {
      const Expr start = s.let("start", cast(i32, starts(b) % cast(i64, room)));
      const Nest row{with_entry(with_entry(x.shape, along, 1), across, 1)};
      const auto place = [&](const Indices& at, const Expr& position) {
        return with_entry(with_entry(at, along, position), across, b);
      };
      for (const Expr& t : s.range("t", count)) {
        const Expr position = s.let("position", select(t < room - start, start + t, t - (room - start)));
        row.run(s, [&](const Indices& at) { y(place(at, position)) = updates(place(at, t)); });
      }
      if (mode != CacheWrite::last) continue;
      for (const Expr& t : s.range("later", cast(i32, starts(b)) + count, room))
        row.run(s, [&](const Indices& at) { y(place(at, t)) = constant(x.dtype, 0); });
    }
    return y;
  });
  return define("write_rows", {source, starts, updates}, result,
                {{"axis", static_cast<int64_t>(along)},
                 {"batch_axis", static_cast<int64_t>(across)},
                 {"mode", static_cast<int64_t>(mode)}})
      .with_updates({{"y", "x"}});
}

}  // namespace weft::ops
