// Defines `unique_rows`: a stable sort by each column, from the last, brings equal rows together.

#include "weft/operators/authoring/scripting.h"
#include "weft/operators/sorting.h"
#include "weft/runtime/fail.h"

namespace weft::ops {
namespace {

Array rows_in_order(Script& s, const Tensor& x) {
  const Dim& rows = x.dim(0);
  Array order = s.scratch("order", i32, {rows});
  for (const Expr& i : s.range("start", rows)) order(i) = i;
  for (const Expr& back : s.range("column", x.dim(1))) {
    const auto key = [&](const Expr& row) { return sort_key(x(row, x.dim(1) - 1 - back)); };
    Ranking ranking(s, "ranking", sort_key(constant(x.dtype(), 0)).dtype(), rows);
    const Array before = s.scratch("before", i32, {rows});
    for (const Expr& i : s.range("add", rows)) {
      before(i) = order(i);
      ranking.add(key(order(i)), i);
    }
    ranking.sort();
    for (const Expr& rank : s.range("move", rows)) order(rank) = before(ranking.item(rank));
  }
  return order;
}

}  // namespace

Operator unique_rows(const SymbolicType& x, bool sorted) {
  if (x.rank() != 2) fail("unique_rows takes a matrix, not {}", to_string(x));
  const Tensor source = declare("x", x);
  const Dim& rows = x.shape[0];
  return Operator("unique_rows", source, script("unique", [&](Script& s) {
                    const Array first = s.output("first", i64, {rows}),
                                inverse = s.output("inverse", i64, {rows});
                    const Array counts = s.output("counts", i64, {rows}), count = s.output("count", i32, {});
                    const Array order = rows_in_order(s, source);

                    const Array leader = s.scratch("leader", i32, {rows});  // The first row that equals each.
                    Var current = s.var("current", 0);
                    for (const Expr& rank : s.range("group", rows)) {
                      const Expr row = s.let("row", order(rank));
                      Var differs = s.var("differs", boolean, rank == 0);
                      for (const Expr& j : s.range("compare", x.shape[1]))
                        differs = differs || sort_key(source(row, j)) != sort_key(source(current, j));
                      s.when(differs, [&] { current = row; });
                      leader(row) = current;
                    }

                    Var found = s.var("found", 0);
                    for (const Expr& i : s.range("number", rows)) {
                      const Expr row = s.let("row", sorted ? Expr(order(i)) : cast(i32, i));
                      s.when(leader(row) == row, [&] {
                        first(found) = cast(i64, row);
                        inverse(row) = cast(i64, found++);
                      });
                      inverse(row) = inverse(leader(row));
                      counts(inverse(row)) += 1;
                    }
                    count() = found;
                    return std::tuple{first, inverse, counts, count};
                  }));
}

}  // namespace weft::ops
