#pragma once
// The core's peak arithmetic rate, which kernels are measured against.

#include "race.h"

namespace weft::bench {

struct FmaLoop {
  Work work;
  double flops = 0;
};

/// Independent fused multiply-adds on this CPU's widest vectors, with no memory traffic.
FmaLoop fma_peak();

}  // namespace weft::bench
