// Notes which iteration touched each element, and reports the first conflict.

#include "interpreter/race_watch.h"

#include "weft/dsl/stage.h"
#include "weft/runtime/fail.h"

namespace weft {

void RaceWatch::note(const Expr& access, const Shape& indices, bool writes) {
  const Tensor& tensor = access->tensor;
  if (tensor.stage()->kind != StageKind::storage) return;
  for (OpenLoop& loop : loops_) {
    const Touch now{loop.iteration, writes, access->where};
    // Iterations run in order, so the first touch of an element tells whether any other iteration had it.
    Touch& first = loop.touched.try_emplace({tensor, generations_[tensor], indices}, now).first->second;
    if (first.iteration == now.iteration) {
      if (writes) first = now;
    } else if (writes || first.writes) {
      const auto describe = [](const Touch& touch) {
        return fmt::format("iteration {} {} it{}", touch.iteration, touch.writes ? "writes" : "reads",
                           touch.where.line() == 0 ? "" : " at " + to_string(touch.where));
      };
      fail("the iterations of the {} loop '{}' meet at element {} of '{}': {}, and {}",
           loop.kind == LoopKind::parallel ? "parallel" : "vectorized", loop.counter->name,
           to_string(indices), tensor.name(), describe(first), describe(now));
    }
  }
}

}  // namespace weft
