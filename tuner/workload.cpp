// Counts the arithmetic and the bytes of one call of an operator.

#include "weft/graph/program.h"
#include "weft/graph/single_operator.h"
#include "weft/tuner/tuner.h"

namespace weft {

Workload workload_of(const Operator& op) {
  Workload work;
  for (const Step& each : lower(graph_of(op), {.recipes = {}}).steps) {
    if (const auto* call = std::get_if<step::Call>(&each))
      work = {work.flops + call->flops, work.bytes + call->bytes};
  }
  return work;
}

}  // namespace weft
