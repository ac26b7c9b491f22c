#pragma once
// Shorthands for testing a script from one list of integers to another.

#include "support/both_ways.h"
#include "weft/dsl/compute.h"
#include "weft/dsl/script.h"

namespace weft::test {

using testing::ElementsAre;
using Ints = std::vector<int32_t>;
using Body = std::function<void(Script&, const Tensor& x, const Array& y)>;

/// The script "s", from i32[n] to i32[outputs].
inline Operator on_ints(const Dim& outputs, const Body& body) {
  const Tensor x = input("x", i32, {"n"});
  return {"op", x, script("s", [&](Script& s) {
            const Array y = s.output("y", i32, {outputs});
            body(s, x, y);
            return y;
          })};
}

inline Ints run_ints(const Ints& x, const Dim& outputs, const Body& body) {
  return run_both_ways(on_ints(outputs, body), {list_of(x)})[0].to_vector<int32_t>();
}

}  // namespace weft::test
