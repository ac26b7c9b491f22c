#include <weft/dsl/compute.h>
#include <weft/schedules/registration.h>

using namespace weft;

Operator square(const Dim& n) {
  const Tensor x = input("x", f32, {n});
  const Axis i("i", n);
  return Operator("square", {x}, {compute("y", i, x(i) * x(i))});
}

WEFT_OPERATOR(square, "n").schedule("wide", [](const Target& target) {
  return Schedule().vectorize("y", "i", target.lanes(f32));
});
