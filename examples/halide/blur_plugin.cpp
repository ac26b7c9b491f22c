// A plugin whose ONNX node, example.Blur, is a Halide Generator with its own schedule.

#include <weft/generators/halide.h>
#include <weft/graph/plugin.h>

namespace {

/// The mean of each element and its neighbours in the row.
class Blur : public Halide::Generator<Blur> {
 public:
  Input<Buffer<float, 2>> image{"image"};
  Output<Buffer<float, 2>> blurred{"blurred"};

  void generate() {
    const Var x("x"), y("y");
    const Func edged = Halide::BoundaryConditions::repeat_edge(image);
    blurred(x, y) = (edged(x - 1, y) + edged(x, y) + edged(x + 1, y)) / 3;
    blurred.vectorize(x, natural_vector_size<float>(), TailStrategy::GuardWithIf).parallel(y);
  }
};

}  // namespace

WEFT_PLUGIN(extensions) {
  using namespace weft;
  const std::vector<Dim> shape = {"rows", "columns"};
  const Operator blur = from_halide<Blur>("blur", {{"image", f32, shape}}, {{"blurred", f32, shape}});
  extensions.converters = extensions.converters.with(
      "example", "Blur", [blur](const OnnxCall& node) { return node.apply(blur, {node.input(0)}); });
}
