// Defines rotary position embedding.

#include "weft/operators/attention.h"
#include "weft/operators/authoring/defining.h"
#include "weft/runtime/fail.h"

namespace weft::ops {

Operator rotary(const SymbolicType& x, const SymbolicType& cos, const SymbolicType& sin, int64_t turned,
                bool interleaved) {
  require_float("rotary", x);
  const int64_t size = x.rank() == 0 ? 0 : SymbolicType(f32, {x.shape.back()}).fixed().shape[0];
  if (turned < 2 || turned > size || turned % 2 != 0)
    fail("rotary cannot turn {} of a head's {} elements in pairs", turned, size);
  const int64_t half = turned / 2;
  const auto declare_table = [&](const char* name, const SymbolicType& table) {
    const int64_t width = table.rank() == 0 ? 0 : table.shape.back().as_integer().value_or(0);
    bool fits = table.dtype == x.dtype && table.rank() <= x.rank() && (width == half || width == turned);
    for (size_t back = 2; fits && back <= table.rank(); ++back) {
      const int64_t own = table.shape[table.rank() - back].as_integer().value_or(1);
      fits = own == 1 || own == x.shape[x.rank() - back].as_integer().value_or(own);
    }
    if (!fits)
      fail("'{}' is {}, which does not suit {} pairs of {}", name, to_string(table), half, to_string(x));
    std::vector<Dim> shape = x.shape;
    shape.back() = width;
    return declare_broadcast(name, table, shape);
  };
  const Tensor source = declare("x", x);
  const Tensor cosines = declare_table("cos", cos);
  const Tensor sines = declare_table("sin", sin);

  const std::vector<Axis> axes = axes_for(x.shape);
  const Axis& d = axes.back();
  const auto read = [&](const Tensor& tensor, const Expr& last) {
    Indices at = indices_of(axes);
    at.back() = last;
    return read_broadcast(tensor, at);
  };
  const auto turn = [&](const Expr& pair, const Expr& partner) {
    const auto entry = [&](const Tensor& table) {
      return read(table, table.shape().back().as_integer() == half ? pair : d);
    };
    return source(axes) * entry(cosines) + partner * entry(sines);
  };
  const Expr value = interleaved ? turn(d / 2, read(source, d + 1 - d % 2 * 2) * cast(x.dtype, d % 2 * 2 - 1))
                                 : select(d < half, turn(d, -read(source, d + half)),
                                          turn(d - half, read(source, d - half)));
  return define("rotary", {source, cosines, sines},
                compute("y", axes, turned == size ? value : select(d < turned, value, source(axes))),
                {{"turned", turned}, {"interleaved", int64_t{interleaved}}});
}

}  // namespace weft::ops
