// The app's own operator, registered so that CMake can compile it ahead of time.

#include <weft/weft.h>

using namespace weft;

/// For each row: the columns whose value is above `threshold`, and how many there are.
Operator find_peaks(const Dim& rows, const Dim& columns, float threshold) {
  const Tensor x = input("x", f32, {rows, columns});
  const auto outputs = script("peaks", [&](Script& s) {
    auto found = s.output("found", i32, {rows, columns}, /*fill=*/-1);
    auto count = s.output("count", i32, {rows});
    for (const Expr& row : s.range("row", rows)) {
      auto next = s.var("next", 0);
      for (const Expr& column : s.range("column", columns)) {
        s.when(x(row, column) > threshold, [&] { found(row, next++) = column; });
      }
      count(row) = next;
    }
    return std::tuple{found, count};
  });
  return Operator("find_peaks", {x}, outputs);
}

WEFT_OPERATOR(find_peaks, "rows", "columns", "threshold")
    .schedule("default", Schedule().parallel("peaks", "row"));
