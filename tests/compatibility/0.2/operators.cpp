// An operator with a named size, for the command and for CMake.

#include <weft/weft.h>

using namespace weft;

Operator square(const Dim& n) {
  const Tensor x = input("x", f32, {n});
  const Axis i("i", n);
  return Operator("square", {x}, {compute("y", i, x(i) * x(i))});
}
WEFT_OPERATOR(square, "n");
