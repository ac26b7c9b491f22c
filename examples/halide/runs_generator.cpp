// A Halide Generator whose middle stage is a Weft script, since its loops are steered by data.

#include <weft/generators/halide.h>
#include <weft/weft.h>

namespace {

/// For each row, the length of the longest run of true elements.
weft::Operator longest_run() {
  using namespace weft;
  const Dim rows("rows"), columns("columns");
  const Tensor marks = input("marks", boolean, {rows, columns});
  const Tensor longest = script("scan", [&](Script& s) {
    const Array result = s.output("longest", i32, {rows});
    for (const Expr& row : s.range("row", rows)) {
      Var start = s.var("start", 0);
      s.loop_while([&] { return start < columns; },
                   [&] {
                     Var end = s.var("end", start);
                     s.loop_while([&] { return end < columns && marks(row, end); }, [&] { end += 1; });
                     result(row) = max(result(row), end - start);
                     start = end + 1;
                   });
    }
    return result;
  });
  return {"longest_run", marks, longest};
}

class LongestRuns : public Halide::Generator<LongestRuns> {
 public:
  Input<Buffer<float, 2>> image{"image"};
  Input<float> threshold{"threshold"};
  Output<Buffer<int, 1>> lengths{"lengths"};

  void generate() {
    const Var x("x"), y("y");
    Func bright("bright");
    bright(x, y) = image(x, y) > threshold;
    const weft::HalideFuncs runs =
        weft::to_halide(longest_run(), {bright}, {{"rows", image.height()}, {"columns", image.width()}});
    lengths(y) = runs.outputs[0](y);
    weft::link_kernels(get_pipeline());
  }
};

}  // namespace

HALIDE_REGISTER_GENERATOR(LongestRuns, longest_runs)
