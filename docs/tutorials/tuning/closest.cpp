// The operator that 04_tuning.cpp calls. It has no schedule: the tuner derives candidates from its loops.

#include "weft/dsl/script.h"
#include "weft/schedules/registration.h"

using namespace weft;

// For each value, the position of the closest level.
Operator closest(const Dim& n, const Dim& levels) {
  const Tensor values = input("values", f32, {n});
  const Tensor table = input("levels", f32, {levels});
  return Operator("closest", {values, table}, script("search", [&](Script& s) {
                    const Array positions = s.output("positions", i32, {n});
                    for (const Expr& i : s.range("i", n)) {
                      Var least = s.var("least", highest(f32));
                      for (const Expr& level : s.range("level", levels)) {
                        const Expr gap = abs(values(i) - table(level));
                        positions(i) = select(gap < least, level, positions(i));
                        least = min(least, gap);
                      }
                    }
                    return positions;
                  }));
}

WEFT_OPERATOR(closest, "n", "levels");
