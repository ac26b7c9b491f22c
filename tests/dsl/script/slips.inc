// Slips that must not compile. CTest defines one macro at a time, and looks for the compiler's message.

#include "weft/dsl/script.h"

using namespace weft;

Tensor slip(const Tensor& x) {
  return script("slip", [&](Script& s) {
    const Array y = s.output("y", f32, {4});
#if defined(native_if)
    if (x(0) > 0) y(0) = 1;
#elif defined(native_while)
    while (y(0) < 3) y(0) += 1;
#elif defined(store_to_input)
    x(0) = y(0);
#elif defined(returns_input)
    return x;
#endif
#if !defined(returns_input)
    return y;
#endif
  });
}
